//! A mistake or a doubt, tied to the field that it is about.

use std::collections::HashSet;
use std::fmt;

/// One finding about one field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Problem {
    /// Such as `compute[1].replicas`, or the file's name when no field is to blame.
    pub path: String,
    pub message: String,
}

impl Problem {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }
}

/// Every mistake that was found, shown one per line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// Collects findings, so that one run shows them all.
#[derive(Default)]
pub(crate) struct Report {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    unreadable: HashSet<String>,
}

impl Report {
    pub fn error(&mut self, path: &str, message: impl Into<String>) {
        if !self.is_unreadable(path) {
            self.errors.push(Problem::new(path, message));
        }
    }

    pub fn warn(&mut self, path: &str, message: impl Into<String>) {
        self.warnings.push(Problem::new(path, message));
    }

    /// Records a check's failure, or hands on its value.
    pub fn check<T>(&mut self, path: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.error(path, message)).ok()
    }

    /// Checks a value that may be unset.
    pub fn optional<T>(&mut self, path: &str, text: Option<&str>, check: impl Check<T>) -> Option<T> {
        self.check(path, check(text?))
    }

    /// Checks a value that must be set.
    pub fn required<T>(&mut self, path: &str, text: Option<&str>, hint: &str, check: impl Check<T>) -> Option<T> {
        self.check(path, text.ok_or_else(|| format!("is missing; {hint}")).and_then(check))
    }

    /// Checks every entry of a list, and returns the good ones.
    pub fn each<T>(&mut self, path: &str, texts: &[String], check: impl Check<T>) -> Vec<T> {
        texts.iter().enumerate().filter_map(|(i, text)| self.check(&format!("{path}[{i}]"), check(text))).collect()
    }

    /// Silences errors at and below `path`, which would only follow from one that is already recorded.
    pub fn mark_unreadable(&mut self, path: &str) {
        self.unreadable.insert(path.to_owned());
    }

    pub fn is_unreadable(&self, path: &str) -> bool {
        let parents = path.match_indices(['.', '[']).map(|(end, _)| &path[..end]);
        parents.chain([path]).any(|path| self.unreadable.contains(path))
    }
}

/// Turns text into a value, or says what is wrong with it.
pub(crate) trait Check<T>: Fn(&str) -> Result<T, String> {}
impl<T, F: Fn(&str) -> Result<T, String>> Check<T> for F {}

/// The user's text, made short and printable for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 70;
    let mut shown: String = text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(MAX_CHARS).is_some() {
        shown.push_str("...");
    }
    shown
}
