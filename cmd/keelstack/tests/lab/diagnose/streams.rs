//! A node's output at its worst. A script stands in for `ssh`, and there is no cloud.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::bundle::Bundle;
use crate::support::Output;

const NODE: &str = r#"#!/bin/bash
[[ ${*: -1} != echo* ]] || { echo keelstack-host node; exec cat; }
read -r boundary _ && cat > /dev/null
begin() { echo "${boundary#*=} $1"; }
echo a login banner
begin ../../../escaped; printf 'no line feed'
begin journals/journal.log.gz
yes 'kubelet[812]: I0104 11:20:31.000000 812 reconciler.go:251] "Volume is attached" pod="kube-system/etcd"' | head -n 1000000
echo token=at-the-very-end
printf 'half a secret: gAAAAAhalf'
echo Connection reset by peer >&2; exit 255
"#;

#[test]
fn a_100_mb_journal_passes_through_64_mib_of_memory() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("ssh"), NODE).unwrap();
    fs::set_permissions(folder.path().join("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut gather = Command::new("bash");
    gather.args(["-c", r#"ulimit -d 65536; PATH=$PWD:$PATH exec "$@""#, "-", env!("CARGO_BIN_EXE_keelstack")]);
    gather.args(["gather", "bootstrap", "--infra-id", "lab-abcde", "--cloud", "absent", "--bootstrap", "node"]);
    let gathered = Output::of(gather.current_dir(folder.path())).succeeds();
    gathered.says("lacks servers, consoles").says("lacks some logs of node: Connection reset by peer");

    let bundle = Bundle::newest(folder.path());
    let journal = &bundle.0["bootstrap/journals/journal.log"];
    assert!(journal.len() > 100_000_000 && journal.ends_with("\ntoken=REDACTED\n"));
    assert_eq!(bundle.0["bootstrap/_/.._.._escaped"], "no line feed\n");
}
