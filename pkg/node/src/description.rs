//! What a machine is to have at first boot, in no particular format.

pub struct Description {
    pub user: User,
    pub files: Vec<File>,
    pub units: Vec<Unit>,
}

pub struct User {
    pub name: &'static str,
    pub ssh_keys: Vec<String>,
}

/// A file that root owns.
pub struct File {
    pub path: String,
    pub mode: u32,
    pub contents: String,
}

pub struct Unit {
    pub name: &'static str,
    pub contents: &'static str,
    /// Whether it starts by itself, from the first boot on.
    pub enabled: bool,
}

impl File {
    pub fn new(path: impl Into<String>, contents: impl Into<String>) -> Self {
        Self { path: path.into(), mode: 0o644, contents: contents.into() }
    }

    /// A file in the directory that the scripts read.
    pub fn config(name: &str, contents: impl Into<String>) -> Self {
        Self::new(format!("/etc/keelstack/{name}"), contents)
    }

    pub fn private(self) -> Self {
        Self { mode: 0o600, ..self }
    }
}
