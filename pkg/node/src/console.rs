//! The lines that a node's set-up writes to its console.

pub const STEP: &str = "keelstack: step ";
pub const RETRYING: &str = "keelstack: retrying ";
pub const FAILED: &str = "keelstack: failed ";
pub const KEYS_FETCHED: &str = "keelstack: keys fetched";
pub const DONE: &str = "keelstack: done";

/// One such line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    Step(&'a str),
    /// The node goes on trying. Any later line means that this trouble is over.
    Retrying {
        step: &'a str,
        cause: &'a str,
    },
    /// The node has given up.
    Failed {
        step: &'a str,
        cause: &'a str,
    },
    KeysFetched,
    Done,
}

impl<'a> Progress<'a> {
    /// Finds the marker anywhere in the line, since a login prompt or a time stamp may come before it.
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line[line.find("keelstack: ")?..].trim_end();
        let with_cause = |marker| line.strip_prefix(marker)?.split_once(':').map(|(step, cause)| (step, cause.trim()));
        match line {
            KEYS_FETCHED => Some(Self::KeysFetched),
            DONE => Some(Self::Done),
            _ => (line.strip_prefix(STEP).map(Self::Step))
                .or_else(|| with_cause(RETRYING).map(|(step, cause)| Self::Retrying { step, cause }))
                .or_else(|| with_cause(FAILED).map(|(step, cause)| Self::Failed { step, cause })),
        }
    }
}
