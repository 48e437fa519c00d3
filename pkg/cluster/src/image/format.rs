//! Tells a disk image's format from its first bytes.

use std::path::PathBuf;

use anyhow::bail;
use tokio::io::AsyncReadExt;

use super::CachedImage;

/// A name, and the bytes that such a file has at an offset.
type Signature = (&'static str, usize, &'static [u8]);

const HEAD: u64 = 64 * 1024;

const DISKS: [Signature; 6] = [
    ("qcow2", 0, b"QFI\xfb"),
    ("vmdk", 0, b"KDMV"),
    ("vhdx", 0, b"vhdxfile"),
    ("vhd", 0, b"conectix"),
    ("vdi", 0x40, b"\x7f\x10\xda\xbe"),
    ("iso", 0x8001, b"CD001"),
];

/// A raw disk has no signature, so these would pass for one, and the servers would never boot.
const NOT_DISKS: [Signature; 7] = [
    ("a bzip2 file", 0, b"BZh"),
    ("a zstd file", 0, b"\x28\xb5\x2f\xfd"),
    ("a zip archive", 0, b"PK\x03\x04"),
    ("a tar archive", 257, b"ustar"),
    ("a web page", 0, b"<!doctype"),
    ("a web page", 0, b"<html"),
    ("an XML document", 0, b"<?xml"),
];

pub(super) async fn inspect(path: PathBuf) -> anyhow::Result<CachedImage> {
    let file = tokio::fs::File::open(&path).await?;
    let size = file.metadata().await?.len();
    let mut head = Vec::new();
    file.take(HEAD).read_to_end(&mut head).await?;
    let at = |&(_, offset, magic): &Signature| head.get(offset..offset + magic.len());
    if let Some((disk_format, ..)) = DISKS.into_iter().find(|disk| at(disk) == Some(disk.2)) {
        return Ok(CachedImage { path, size, disk_format });
    }
    if let Some((what, ..)) = NOT_DISKS.iter().find(|it| at(it).is_some_and(|bytes| bytes.eq_ignore_ascii_case(it.2))) {
        bail!("it is {what}; give the URL of a disk image, plain or compressed with gzip or xz");
    }
    anyhow::ensure!(size > 0, "it is empty");
    Ok(CachedImage { path, size, disk_format: "raw" })
}
