//! A cluster that makes its own workers, behind Octavia.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::operators::Operators;
use super::{CREATE, DESTROY, NO_WAIT, address, openshift, shim_token};
use crate::support::{Api, Project, eventually, text};

const CONFIG: &str = "
compute: [{name: worker, replicas: 2, platform: {openstack: {type: m1.large, zones: [az1]}}}]
platform: {openstack: {loadBalancer: {type: Octavia}, apiVIPs: [10.0.0.5], ingressVIPs: [10.0.0.5]}}";

/// Without the infra ID.
fn members(project: &Project, id: &str, role: &str) -> Vec<String> {
    let pool = project.get(Api::LoadBalancer, &format!("lbaas/pools?name={id}-{role}"))["pools"][0].take();
    let listed = project.get(Api::LoadBalancer, &format!("lbaas/pools/{}/members", text(&pool["id"])));
    let name = |member: &Value| text(&member["name"])[id.len() + 1..].to_owned();
    let mut names: Vec<_> = listed["members"].as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[test]
#[ignore = "slow; hack/test --all runs it"]
fn the_clusters_own_workers_are_balanced_and_never_pruned() {
    let project = Project::new();
    let (cluster, mut files) = openshift(&project, CONFIG);
    files.add_machine_set(2, "blank");
    files.write(&cluster.dir());
    let (id, operators) = (&files.infra_id, Operators::start(&files));
    let made =
        cluster.run(&[NO_WAIT, &["-o", "json"]].concat()).succeeds().says("the cluster makes its own workers").json();
    let listing = project.listing();
    assert_eq!(listing.names("servers"), [format!("{id}-bootstrap"), format!("{id}-master-0")]);
    assert_eq!(listing.names("server_groups"), [format!("{id}-master"), format!("{id}-worker-az1")]);
    for role in ["api", "machine-config"] {
        assert_eq!(members(&project, id, role), ["bootstrap", "master-0"]);
    }
    assert_eq!(members(&project, id, "https"), [""; 0]);
    let listener = project.get(Api::LoadBalancer, "lbaas/listeners?protocol_port=22623")["listeners"][0].take();
    assert_eq!(listener["allowed_cidrs"], json!(["10.0.0.0/16"]));
    let is_open = |port| {
        let socket = SocketAddr::new(text(&made["ingress"]).parse().unwrap(), port);
        TcpStream::connect_timeout(&socket, Duration::from_secs(2)).is_ok()
    };
    eventually("the balancer", || is_open(6443));
    assert!(!is_open(22623));

    operators.install_kinds();
    let master = listing.one("servers", "-master-0");
    let _api = operators.serve_from(master, address(master));
    operators.set_bootstrap("complete");
    operators.remove_etcd_member();
    let token = shim_token(listing.one("servers", "-bootstrap"));
    // As after openshift-install's own wait, with nothing of ours to see the hand-over.
    cluster.run(&["destroy", "bootstrap"]).succeeds().says("So is the bootstrap machine");
    let left = project.listing();
    assert!(!format!("{left:?}").contains("bootstrap") && left.of("images").is_empty(), "{left:?}");
    assert!(!project.token_works(&token));
    for role in ["api", "machine-config"] {
        assert_eq!(members(&project, id, role), ["master-0"]);
    }

    // The Machine API's random suffix can be all digits, which reads like an index of ours.
    let run = cluster.spawn(CREATE);
    let (name, tag) = (format!("{id}-worker-0-24567"), format!("openshiftClusterID={id}"));
    let port = json!({"name": format!("{name}-0"), "network_id": listing.one("networks", "-openshift")["id"]});
    let port = project.create(Api::Network, "ports", &port);
    project.put(Api::Network, &format!("ports/{port}/tags"), &json!({"tags": [tag]}));
    project.server(&json!({"name": name, "networks": [{"port": port}], "metadata": {"openshiftClusterID": id}}));
    project.create(Api::Compute, "os-server-groups", &json!({"name": format!("{id}-worker"), "policy": "affinity"}));
    eventually("the worker to be balanced", || members(&project, id, "https") == ["worker-0-24567"]);
    run.wait_until_it_says(&format!("Updated load balancer pool {id}-https"));
    run.kill().never_shows("Created server");
    let plan = cluster.run(&["create", "cluster", "--dry-run", "-o", "json"]).succeeds().json();
    assert_eq!(plan["changes"], json!([]));

    cluster.run(DESTROY).succeeds();
    assert!(project.listing().is_empty(), "{:?}", project.listing());
}
