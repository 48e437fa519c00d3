//! The one way into a bundle. Files are redacted as they arrive, and wait on disk since tar needs their sizes first.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::lines::Lines;
use super::redact::{Context, Redactor};

/// Has no name on disk, so nothing is left of it however the process ends.
pub(super) struct Spool {
    redactor: Arc<Redactor>,
    file: File,
    /// Each name, and where its content ends.
    entries: Vec<(String, u64)>,
    open: Option<(String, Sink, Context)>,
}

enum Sink {
    Plain(BufWriter<File>),
    Packed(BufWriter<GzEncoder<File>>),
}

impl Spool {
    pub fn new(folder: &Path, redactor: &Arc<Redactor>) -> io::Result<Self> {
        Ok(Self {
            redactor: Arc::clone(redactor),
            file: tempfile::tempfile_in(folder)?,
            entries: Vec::new(),
            open: None,
        })
    }

    pub fn files(&self) -> usize {
        self.entries.len() + usize::from(self.open.is_some())
    }

    /// Starts a file, which is compressed if its name says so.
    pub fn begin(&mut self, name: &str) -> io::Result<()> {
        self.end()?;
        let file = self.file.try_clone()?;
        let sink = if Path::new(name).extension().is_some_and(|extension| extension == "gz") {
            Sink::Packed(BufWriter::new(GzEncoder::new(file, Compression::fast())))
        } else {
            Sink::Plain(BufWriter::new(file))
        };
        self.open = Some((self.redactor.text(name), sink, Context::default()));
        Ok(())
    }

    /// Lines before the first file are dropped.
    pub fn line(&mut self, line: &[u8]) -> io::Result<()> {
        let Some((_, sink, context)) = &mut self.open else { return Ok(()) };
        let writer: &mut dyn Write = match sink {
            Sink::Plain(writer) => writer,
            Sink::Packed(writer) => writer,
        };
        writer.write_all(&self.redactor.line(line, context))?;
        writer.write_all(b"\n")
    }

    pub fn add(&mut self, name: &str, content: impl Read) -> io::Result<()> {
        self.begin(name)?;
        Lines::of(content, |line| self.line(line))
    }

    pub fn add_json(&mut self, name: &str, mut value: Value) -> io::Result<()> {
        self.redactor.json(&mut value);
        self.begin(name)?;
        self.file.write_all(format!("{value:#}\n").as_bytes())
    }

    fn end(&mut self) -> io::Result<()> {
        let Some((name, sink, _)) = self.open.take() else { return Ok(()) };
        match sink {
            Sink::Plain(writer) => writer.into_inner()?,
            Sink::Packed(writer) => writer.into_inner()?.finish()?,
        };
        self.entries.push((name, self.file.stream_position()?));
        Ok(())
    }

    fn append_to(mut self, archive: &mut tar::Builder<impl Write>, top: &str, time: u64) -> io::Result<()> {
        self.end()?;
        self.file.rewind()?;
        let mut start = 0;
        for (name, end) in &self.entries {
            let mut header = tar::Header::new_gnu();
            header.set_size(end - start);
            header.set_mode(0o644);
            header.set_mtime(time);
            archive.append_data(&mut header, format!("{top}/{name}"), (&self.file).take(end - start))?;
            start = *end;
        }
        Ok(())
    }
}

/// Writes a `.tar.gz` with everything in the folder `top`.
pub(super) fn pack(spools: Vec<Spool>, top: &str, into: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(into, Compression::fast()));
    let time = jiff::Timestamp::now().as_second().unsigned_abs();
    for spool in spools {
        spool.append_to(&mut archive, top, time)?;
    }
    archive.into_inner()?.finish()?.flush()
}

#[cfg(test)]
mod tests {
    use flate2::read::GzDecoder;

    use super::*;

    #[test]
    fn every_file_is_redacted_even_a_compressed_one() {
        let mut spool = Spool::new(&std::env::temp_dir(), &Arc::new(Redactor::new(&[]))).unwrap();
        spool.add("a.log", &b"token=1\r\nlast"[..]).unwrap();
        spool.add("b.log.gz", &b"token=2\n"[..]).unwrap();
        spool.add_json("c.json", "token=3".into()).unwrap();
        spool.add("empty", io::empty()).unwrap();
        let mut packed = Vec::new();
        pack(vec![spool], "top", &mut packed).unwrap();

        let mut archive = tar::Archive::new(GzDecoder::new(&packed[..]));
        let files = archive.entries().unwrap().map(Result::unwrap).map(|entry| {
            let name = entry.path().unwrap().display().to_string();
            let text = if name.contains(".gz") {
                io::read_to_string(GzDecoder::new(entry))
            } else {
                io::read_to_string(entry)
            };
            format!("{name} {}", text.unwrap())
        });
        assert_eq!(
            files.collect::<Vec<_>>(),
            [
                "top/a.log token=REDACTED\nlast\n",
                "top/b.log.gz token=REDACTED\n",
                "top/c.json \"token=REDACTED\"\n",
                "top/empty "
            ]
        );
    }
}
