//! Reading a bundle as a stream, within limits. Nothing is unpacked, so its paths lead nowhere.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;

pub(super) const MAX_BUNDLE_GIB: u64 = 4;
const MOST_BYTES: u64 = MAX_BUNDLE_GIB << 30;
const MOST_FILES: usize = 100_000;
/// The tar reader keeps a long name or an extended header in memory, whatever size that claims.
const LONGEST_HEADER: u64 = 64 << 10;

/// Fails once it has given what it was allowed to.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(length)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("{0}")]
    File(io::Error),
    #[error("it passes the limit of {MAX_BUNDLE_GIB} GiB, unpacked, or of {MOST_FILES} files")]
    TooLarge,
    #[error("it is not a whole .tar.gz file ({})", super::clues::printable(&.0.to_string()))]
    Damaged(#[from] io::Error),
}

/// Calls back with each file, and its path below the top folder.
pub(super) fn read(path: &Path, each: impl FnMut(&str, &mut dyn Read) -> io::Result<()>) -> Result<(), Unreadable> {
    read_file(File::open(path).map_err(Unreadable::File)?, each)
}

pub(crate) fn read_file(
    file: File,
    mut each: impl FnMut(&str, &mut dyn Read) -> io::Result<()>,
) -> Result<(), Unreadable> {
    if file.metadata()?.len() > MOST_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let allowance = Cell::new(LONGEST_HEADER);
    let mut archive = tar::Archive::new(Metered { inner: GzDecoder::new(file), allowance: &allowance });
    let mut total = 0_u64;
    for (index, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        total = total.saturating_add(entry.size()).saturating_add(LONGEST_HEADER - allowance.get());
        if total > MOST_BYTES || index == MOST_FILES {
            return Err(Unreadable::TooLarge);
        }
        allowance.set(entry.size());
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if let Some((_, name)) = name.trim_start_matches("./").split_once('/')
            && entry.header().entry_type().is_file()
        {
            each(name, &mut entry)?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(LONGEST_HEADER);
    }
    // The checksum comes after the archive's padding.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}
