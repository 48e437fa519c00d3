//! The commands that stop at a file.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::{CONFIG, Folder, STATE, example};

const STAGES: [&str; 3] = ["manifests", "ignition-configs", "cloud-init"];

fn create_all(folder: &Folder) -> String {
    STAGES.map(|stage| folder.run(&["create", stage]).succeeds().stderr).concat()
}

#[test]
fn the_config_is_never_rewritten_and_a_second_run_changes_nothing() {
    let config = format!("# Mine, as I left it.\r\n{}", example());
    let folder = Folder::with(&config);
    let inode = || fs::metadata(folder.path(CONFIG)).unwrap().ino();
    let original = inode();
    create_all(&folder);
    let first = folder.files();
    assert!(create_all(&folder).contains("up to date"));
    assert_eq!(folder.files(), first);
    assert_eq!((folder.read(CONFIG), inode()), (config, original));
    assert!(
        folder.read("master.ign").contains("\"ignition\"")
            && folder.read("worker.cloud-init.yaml").starts_with("#cloud-config")
    );
}

#[test]
fn private_files_are_for_their_owner() {
    let folder = Folder::with(example());
    create_all(&folder);
    for name in [STATE, "keelstack.log", "master.ign", "worker.cloud-init.yaml"] {
        assert_eq!(fs::metadata(folder.path(name)).unwrap().mode() & 0o777, 0o600, "{name}");
    }
}

#[test]
fn edited_files_win_and_the_others_follow_the_config() {
    let folder = Folder::with(example());
    create_all(&folder);
    let edits = ["manifests/traefik.yaml", "master.ign", "master.cloud-init.yaml"]
        .map(|name| (name, folder.read(name) + "\n\n"));
    for (name, text) in &edits {
        folder.write(name, text);
    }
    let key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    folder.write(CONFIG, format!("{}sshKey: {key}\n", example()));
    let said = create_all(&folder);
    for (name, text) in edits {
        assert_eq!(folder.read(name), text);
        assert!(said.contains(&format!("Kept file {name} (edited by you)")), "{said}");
    }
    assert!(folder.read("worker.ign").contains(key) && folder.read("worker.cloud-init.yaml").contains(key));
}

#[test]
fn a_broken_manifest_is_named_before_anything_is_written() {
    let folder = Folder::with(example());
    folder.write("manifests/mine.yaml", "apiVersion: v1\nkind: ConfigMap\n");
    for command in [["validate", "--offline"], ["create", "ignition-configs"]] {
        folder.run(&command).exits(3).says("manifests/mine.yaml: object 1 has no metadata.name");
    }
    assert!(!folder.path("master.ign").exists());
}

#[test]
fn the_survey_never_replaces_a_config() {
    let folder = Folder::with("mine");
    folder.run(&["create", "install-config"]).exits(1).says("exists already");
    assert_eq!(folder.read(CONFIG), "mine");
}

#[test]
fn without_a_terminal_the_survey_shows_a_file_that_works() {
    let folder = Folder::empty();
    let advice = folder.run(&["create", "install-config"]).exits(1).says("needs a terminal").stderr;
    assert!(folder.files().is_empty());
    folder.write(CONFIG, &advice[advice.find("apiVersion").unwrap()..]);
    folder.run(&["validate", "--offline"]).succeeds();
}
