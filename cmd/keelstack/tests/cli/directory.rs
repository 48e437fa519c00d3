//! A directory that is damaged, full or somebody else's.

use crate::{CONFIG, Folder, STATE, example};

fn started() -> Folder {
    let folder = Folder::with(example());
    folder.run(&["create", "manifests"]).succeeds();
    folder
}

#[test]
fn truncated_or_newer_state_is_named_and_left_as_it_is() {
    let folder = started();
    let state = folder.read(STATE);
    let newer = state.replacen("\"format\": 1", "\"format\": 2", 1);
    for (content, message) in
        [(&state[..state.len() / 2], "ends early"), ("", "ends early"), (&newer, "use a newer keelstack")]
    {
        folder.write(STATE, content);
        let before = folder.files();
        for command in [["create", "cloud-init"], ["create", "cluster"], ["validate", "--offline"]] {
            folder.run(&command).exits(1).says("state.json").says(message).never_shows("PRIVATE KEY");
        }
        assert_eq!(folder.files(), before);
    }
}

#[test]
fn a_write_that_fails_halfway_loses_nothing() {
    let folder = started();
    folder.run(&["create", "ignition-configs"]).succeeds();
    folder.write(CONFIG, example() + "imageDigestSources: [{source: docker.io, mirrors: [mirror.example.com]}]\n");
    let before = folder.files();
    // No file may grow past 1 KiB, so each write fails as on a disk that has just filled up.
    folder.shell("trap '' XFSZ; ulimit -f 1; exec $0 create ignition-configs").exits(1).says("cannot write");
    assert_eq!(folder.files(), before);
    folder.run(&["create", "ignition-configs"]).succeeds().says("Updated file master.ign");
}

#[test]
fn role_configs_outlive_a_new_name_but_not_their_keys() {
    let folder = started();
    folder.run(&["create", "ignition-configs"]).succeeds();
    let with_the_first_ca = folder.read("master.ign");
    folder.write(CONFIG, example().replace("name: lab", "name: renamed"));
    folder.run(&["create", "ignition-configs"]).succeeds();
    assert!(folder.read("master.ign") == with_the_first_ca && folder.read(STATE).contains("\"renamed-"));

    std::fs::remove_dir_all(folder.path(".keelstack")).unwrap();
    folder.run(&["create", "ignition-configs"]).exits(1).says("master.ign, worker.ign are not in this directory");
}

#[test]
fn commands_about_a_cluster_say_so_when_there_is_none() {
    let folder = started();
    for command in [&["destroy", "cluster"][..], &["destroy", "bootstrap"], &["status"]] {
        folder.run(command).exits(1).says("there is no metadata.json").says("--infra-id");
    }
    folder.run(&["wait-for", "install-complete"]).exits(1).says("run `keelstack create cluster` first");
}

#[test]
fn an_empty_or_partial_infra_id_is_refused_before_any_login() {
    let folder = Folder::empty();
    for id in ["", "demo", "demo-", "demo-x7k", "-x7k2p", "*"] {
        folder.run(&["destroy", "cluster", &format!("--infra-id={id}")]).exits(1).says("is not an infra ID");
        folder.write("metadata.json", format!(r#"{{"infraID": "{id}", "openstack": {{}}}}"#));
        folder.run(&["destroy", "cluster"]).exits(1).says("metadata.json").says("is not an infra ID");
    }
}
