//! What is refused of OpenShift's files. There are no credentials here, so all of it comes before the cloud.

#[allow(dead_code, reason = "shared with the lab tests")]
#[path = "../lab/openshift/files.rs"]
mod files;

use std::fs;

use serde_json::json;

use self::files::{ADOPTED, Files};
use super::{CONFIG, Folder, docs};

const CREATE: &[&str] = &["create", "cluster"];

fn config() -> String {
    fs::read_to_string(docs().join("examples/openshift.yaml")).unwrap()
}

fn folder(config: &str, files: &Files) -> Folder {
    let folder = Folder::with(config);
    files.write(&folder.path(""));
    folder
}

#[track_caller]
fn refuses(edit: impl FnOnce(&mut Files), message: &str) {
    let mut files = Files::new(&config());
    edit(&mut files);
    folder(&config(), &files).run(CREATE).exits(3).says(message);
}

#[test]
fn good_files_pass_and_no_command_changes_them() {
    let folder = folder(&config(), &Files::new(&config()));
    let before = ADOPTED.map(|name| folder.read(name));
    folder.run(&["validate", "--offline"]).succeeds().prints("distribution: openshift").never_shows("warning");
    for stage in ["manifests", "ignition-configs", "cloud-init"] {
        folder.run(&["create", stage]).exits(3).says("only openshift-install makes");
    }
    assert_eq!(ADOPTED.map(|name| folder.read(name)), before);
}

#[test]
fn a_missing_file_says_how_to_get_it() {
    let folder = folder(&config(), &Files::new(&config()));
    fs::remove_file(folder.path("worker.ign")).unwrap();
    folder.run(CREATE).exits(3).says("lacks worker.ign").says("run `openshift-install create ignition-configs`");
    fs::remove_file(folder.path(CONFIG)).unwrap();
    folder.run(CREATE).exits(3).says("openshift-install deletes the one that it reads");
}

#[test]
fn a_config_that_has_changed_since_the_files_is_refused() {
    let files = Files::new(&config());
    for (old, new, message) in [
        ("name: demo", "name: other", "metadata.name: is other, but bootstrap.ign was made with demo"),
        ("baseDomain: example.com", "baseDomain: example.org", "baseDomain: is example.org"),
        ("replicas: 3", "replicas: 1", "controlPlane.replicas: is 1"),
        ("cloud: lab", "apiVIPs: [10.0.0.9]", "apiVIPs: is 10.0.0.9, but bootstrap.ign was made with 10.0.0.5"),
        ("cloud: lab", "loadBalancer: {type: Octavia}", "must know as UserManaged"),
        ("apiVersion: v1", "apiVersion: v1\nnetworking: {machineNetwork: [{cidr: 10.0.0.0/24}]}", "machineNetwork"),
        ("clusterOSImage: rhcos", "", "clusterOSImage: is missing"),
    ] {
        folder(&config().replace(old, new), &files).run(CREATE).exits(3).says(message);
    }
}

#[test]
fn a_file_of_another_run_is_refused() {
    let (files, other) = (Files::new(&config()), folder(&config(), &Files::new(&config())));
    for (name, message) in [
        ("metadata.json", "but bootstrap.ign is for"),
        ("master.ign", "master.ign: does not trust"),
        ("worker.ign", "worker.ign: does not trust"),
        ("auth/kubeconfig", "auth/kubeconfig: does not trust"),
    ] {
        let folder = folder(&config(), &files);
        folder.write(name, other.read(name));
        folder.run(CREATE).exits(3).says(message);
    }
}

#[test]
fn files_that_cannot_give_a_cluster_are_refused() {
    refuses(Files::add_expired_certificate, "kubelet-signer.crt expired at 2020-01-02T00:00:00Z");
    refuses(|files| files.master["ignition"]["version"] = "2.2.0".into(), "master.ign: has Ignition version 2.2.0");
    refuses(|files| files.bootstrap = json!([]), "bootstrap.ign: is not an Ignition config");
    refuses(|files| files.worker["storage"] = 1.into(), "worker.ign: is not an Ignition config");
    refuses(|files| files.worker["storage"] = json!({"files": [{"path": "/etc/hostname"}]}), "one name");
    refuses(
        |files| {
            files.master["ignition"]["config"]["merge"][0]["source"] = "https://10.0.0.6:22623/config/master".into();
        },
        "is 10.0.0.5, but master.ign was made with 10.0.0.6",
    );
    refuses(|files| files.add_machine_set(0, "rhcos"), "has MachineSets that make none");
    refuses(|files| files.add_machine_set(2, &format!("{}-rhcos", files.infra_id)), "which only a URL makes");
}
