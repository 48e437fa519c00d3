//! What a machine is to have at first boot, in no particular format.

pub struct Description {
    pub users: Vec<User>,
    /// Whether cloud-init also makes the image's own account.
    pub keeps_default_user: bool,
    pub files: Vec<File>,
    pub units: Vec<Unit>,
}

pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    pub shell: String,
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

    /// Lets the users run anything as root.
    pub fn sudoers(users: &[&str]) -> Self {
        let rule = format!("{} ALL=(ALL) NOPASSWD: ALL\n", users.join(", "));
        Self { mode: 0o440, ..Self::new("/etc/sudoers.d/keelstack", rule) }
    }

    pub fn private(self) -> Self {
        Self { mode: 0o600, ..self }
    }
}
