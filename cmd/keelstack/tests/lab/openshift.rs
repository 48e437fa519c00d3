//! `distribution: openshift`. The cloud, Ignition and the API server are real; the tests play OpenShift itself.

mod bootstrap_machine;
mod files;
mod install;
mod machine_sets;
mod measure;
mod operators;
mod requests;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use self::files::Files;
use crate::support::{Api, Cluster, Project, Session, text};

const CREATE: &[&str] = &["create", "cluster"];
const NO_WAIT: &[&str] = &["create", "cluster", "--no-wait"];
const DESTROY: &[&str] = &["destroy", "cluster"];

/// The example with one master and one worker on `blank`, patched, and the files made from that but not yet written.
fn openshift(project: &Project, patch: &str) -> (Cluster, Files) {
    let cluster = Cluster::blank(project, "{kubernetes: null, platform: {openstack: {defaultMachinePlatform: null}}}");
    cluster.patch(include_str!("../../../../docs/examples/openshift.yaml"));
    cluster.patch(
        "controlPlane: {replicas: 1}
compute: [{name: worker, replicas: 1, platform: {openstack: {type: m1.large}}}]
platform: {openstack: {clusterOSImage: blank, trunkSupport: null}}",
    );
    cluster.patch(patch);
    let config = cluster.read("install-config.yaml").replace("type: Octavia", "type: UserManaged");
    (cluster, Files::new(&config))
}

fn user_data(server: &Value) -> Value {
    let whole = Session::admin().get(Api::Compute, &format!("servers/{}", text(&server["id"])));
    serde_json::from_slice(&BASE64_STANDARD.decode(text(&whole["server"]["OS-EXT-SRV-ATTR:user_data"])).unwrap())
        .unwrap()
}

fn shim_token(bootstrap: &Value) -> String {
    text(&user_data(bootstrap)["ignition"]["config"]["merge"][0]["httpHeaders"][0]["value"]).to_owned()
}

fn address(server: &Value) -> &str {
    text(&server["addresses"].as_object().unwrap().values().next().unwrap()[0]["addr"])
}
