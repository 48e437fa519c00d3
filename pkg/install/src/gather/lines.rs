//! Splitting a stream into lines, in bounded memory.

use std::io::{self, BufRead, Read};

const LONGEST: usize = 64 << 10;
const CUT: &[u8] = b" [line cut]";

#[derive(Default)]
pub(crate) struct Lines {
    pending: Vec<u8>,
}

impl Lines {
    pub fn of(mut source: impl Read, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let (mut lines, mut buffer) = (Self::default(), [0; 8192]);
        loop {
            match source.read(&mut buffer)? {
                0 => return lines.finish(each),
                length => lines.feed(&buffer[..length], &mut each)?,
            }
        }
    }

    /// Calls back with each line that these bytes complete, without its line feed.
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes.read_until(b'\n', &mut self.pending)?;
            let is_whole = self.pending.pop_if(|last| *last == b'\n').is_some();
            self.pending.truncate(LONGEST + 1);
            if is_whole {
                self.emit(&mut each)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.emit(each) }
    }

    fn emit(&mut self, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.pending.len() > LONGEST {
            // Between words, since half a secret would not be recognised.
            self.pending.truncate(self.pending.iter().rposition(|byte| b" ,\"".contains(byte)).unwrap_or(0));
            self.pending.extend(CUT);
        }
        each(&self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_cut_between_words() {
        let source = b"first\n\nword ".chain(io::repeat(b'x').take(1 << 20)).chain(&b"\nlast"[..]);
        let mut lines = Vec::new();
        Lines::of(source, |line| {
            lines.push(String::from_utf8(line.to_vec()).unwrap());
            Ok(())
        })
        .unwrap();
        assert_eq!(lines, ["first", "", "word [line cut]", "last"]);
    }
}
