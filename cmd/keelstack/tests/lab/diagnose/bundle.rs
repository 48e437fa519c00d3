//! A bundle as its reader gets it, unpacked by the system's tools.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Output;

/// Each file's text, by its path below the top folder.
pub struct Bundle(pub BTreeMap<String, String>);

/// The bundles in a directory, the oldest first.
pub fn bundles(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("log-bundle-"));
    paths.sort();
    paths
}

impl Bundle {
    pub fn newest(directory: &Path) -> Self {
        let (path, folder) = (bundles(directory).pop().expect("there is a bundle"), tempfile::tempdir().unwrap());
        Output::of(Command::new("tar").arg("-xzf").arg(&path).arg("-C").arg(folder.path())).succeeds();
        let top = folder.path().join(path.file_name().unwrap().to_str().unwrap().strip_suffix(".tar.gz").unwrap());
        Output::of(Command::new("gunzip").arg("-r").arg(&top)).succeeds();
        let names =
            Output::of(Command::new("find").arg(&top).args(["-type", "f", "-printf", "%P\n"])).succeeds().stdout;
        let read =
            |name: &str| (name.to_owned(), String::from_utf8_lossy(&fs::read(top.join(name)).unwrap()).into_owned());
        Self(names.lines().map(read).collect())
    }

    /// How many files have `name` in their path and `words` in their text.
    pub fn count(&self, name: &str, words: &str) -> usize {
        self.0.iter().filter(|(path, text)| path.contains(name) && text.contains(words)).count()
    }

    #[track_caller]
    pub fn has(&self, count: usize, name: &str, words: &str) -> &Self {
        let (paths, missing) = (self.0.keys(), &self.0["missing.txt"]);
        assert_eq!(self.count(name, words), count, "files like {name} with \"{words}\" in {paths:#?}\n{missing}");
        self
    }
}
