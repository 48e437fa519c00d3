//! The real binary, with no cloud and no root.

mod directory;
mod files;
mod help;
mod login;
mod openshift;
#[allow(dead_code, reason = "shared with the lab tests")]
#[path = "../lab/support/process.rs"]
mod process;
#[allow(dead_code, reason = "shared with the lab tests")]
#[path = "../lab/commands/terminal.rs"]
mod terminal;
mod validate;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use self::process::Output;

const KEELSTACK: &str = env!("CARGO_BIN_EXE_keelstack");
const CONFIG: &str = "install-config.yaml";
const STATE: &str = ".keelstack/state.json";

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

fn example() -> String {
    fs::read_to_string(docs().join("examples/lab.yaml")).unwrap()
}

/// A cluster's directory, which is also the home and the working directory.
struct Folder(TempDir);

impl Folder {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(config: impl AsRef<[u8]>) -> Self {
        let folder = Self::empty();
        folder.write(CONFIG, config);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Every file but the log, with its content.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if !path.ends_with("keelstack.log") {
                files.insert(path.clone(), fs::read(path).unwrap());
            }
        }
        files
    }

    /// With none of this machine's credentials.
    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir(self.0.path()).env("HOME", self.0.path());
        command
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(KEELSTACK);
        command.args(args);
        command
    }

    fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// `$0` is the binary.
    fn shell(&self, script: &str) -> Output {
        Output::of(self.program("bash").args(["-c", script, KEELSTACK]))
    }
}

/// What `process` waits with.
fn eventually(what: &str, mut attempt: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !attempt() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
