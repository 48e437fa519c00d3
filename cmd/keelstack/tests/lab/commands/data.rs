//! What destroy does with users' data.

use serde_json::json;

use super::terminal::Terminal;
use crate::support::*;

const DESTROY: [&str; 6] = ["destroy", "cluster", "--infra-id", "old-x7k2p", "--cloud", "lab"];

#[test]
fn it_goes_only_after_a_yes_and_never_from_under_a_foreign_server() {
    let project = Project::new();
    let cluster = Cluster::blank(&project, "");
    let await_status = |path: &str, key: &str, status: &str| {
        eventually(path, || project.get(Api::Volume, path)[key]["status"] == status);
    };
    let marks = json!({"cinder.csi.openstack.org/cluster": "old-x7k2p"});
    let [free, held] = ["free", "held"].map(|name| {
        let id = project.create(Api::Volume, "volumes", &json!({"name": name, "size": 1, "metadata": marks}));
        await_status(&format!("volumes/{id}"), "volume", "available");
        id
    });
    let snapshot = project.create(Api::Volume, "snapshots", &json!({"volume_id": free, "metadata": marks}));
    await_status(&format!("snapshots/{snapshot}"), "snapshot", "available");
    let server = project.server(&json!({"name": "theirs"}));
    let attachment = json!({"volumeAttachment": {"volumeId": held}});
    project.post(Api::Compute, &format!("servers/{server}/os-volume_attachments"), &attachment);
    await_status(&format!("volumes/{held}"), "volume", "in-use");

    let before = project.listing();
    Terminal::start(&cluster.command(&DESTROY))
        .answer("Delete this data too?", "n")
        .expect("Your data was kept")
        .exits(0);
    assert_eq!(project.listing(), before);
    let mut terminal = Terminal::start(&cluster.command(&DESTROY));
    terminal.answer("Delete this data too?", "y").expect(&format!("server {server} has it attached")).exits(1);
    assert_eq!(project.listing().counts(), [("servers", 1), ("volumes", 1)]);
}
