//! Records the commit that `keelstack version` shows.

use std::path::Path;
use std::process::Command;

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

fn main() {
    let commit = git(&["rev-parse", "HEAD"]).unwrap_or_else(|| "unknown".to_owned());
    println!("cargo::rustc-env=KEELSTACK_COMMIT={commit}");
    // The reflog grows whenever HEAD moves. Cargo would rebuild every time for a file that does not exist.
    let reflog = git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|path| Path::new(path).exists());
    println!("cargo::rerun-if-changed={}", reflog.as_deref().unwrap_or("build.rs"));
}
