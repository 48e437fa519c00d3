//! The figures in docs/openshift.md. They need a quiet machine, so they run only when asked for.

#![expect(clippy::print_stdout, reason = "the figures are the result")]

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::json;

use super::operators::Operators;
use super::requests::Request;
use super::{CREATE, DESTROY, NO_WAIT, openshift};
use crate::support::{Cluster, Project, text};

const RUNS: usize = 3;

/// OpenShift has 39 inbound rules to our 16, and its bootstrap machine has a floating IP.
fn one_more_like_the_bootstrap_machine() -> String {
    let rules: Vec<_> =
        (1..=39 - 16).map(|port| json!({"protocol": "tcp", "ports": port, "cidr": "10.0.0.0/16"})).collect();
    let host = json!({"name": "more", "image": "blank", "flavor": "m1.large", "floatingIP": "auto", "securityGroups": ["more"]});
    json!({"hosts": [host], "platform": {"openstack": {"securityGroups": [{"name": "more", "rules": rules}]}}})
        .to_string()
}

#[test]
#[ignore = "a measurement"]
fn infrastructure() {
    let project = Project::new();
    let pools = |workers| {
        format!(
            "controlPlane: {{replicas: 3, platform: {{openstack: {{type: m1.xlarge}}}}}}
compute: [{{name: worker, replicas: {workers}, platform: {{openstack: {{type: m1.large}}}}}}]
platform: {{openstack: {{trunkSupport: null}}}}"
        )
    };
    for _ in 0..RUNS {
        let (openshift, files) = openshift(&project, &pools(2));
        files.write(&openshift.dir());
        let kubernetes = Cluster::blank(&project, &pools(3));
        let alike = Cluster::blank(&project, &pools(2));
        alike.patch(&one_more_like_the_bootstrap_machine());
        for (name, cluster) in [
            ("OpenShift, 3 + 2 + bootstrap", openshift),
            ("Kubernetes, 3 + 3", kubernetes),
            ("Kubernetes, 3 + 2 + a host with a floating IP, as many rules", alike),
        ] {
            let began = Instant::now();
            cluster.run(NO_WAIT).succeeds();
            println!("{name}: {:.1} s", began.elapsed().as_secs_f64());
            let listing = project.listing();
            let rules = listing.of("security_group_rules").into_iter().filter(|rule| rule["direction"] == "ingress");
            println!("  {} inbound rules", rules.count());
            cluster.run(DESTROY).succeeds();
        }
    }
}

#[test]
#[ignore = "a measurement"]
fn waits() {
    let project = Project::new();
    let (cluster, files) = openshift(&project, "");
    files.write(&cluster.dir());
    let operators = Operators::start(&files);
    cluster.run(NO_WAIT).succeeds();
    operators.install_kinds();
    let listing = project.listing();
    let [master, worker] = ["-master-0", "-worker-0"].map(|name| listing.one("servers", name));
    operators.join(text(&master["name"]));
    Request::serving(master).send(&operators, "master");
    operators.set_operator("dns", "True");
    operators.set_console("False");

    let run = cluster.spawn(CREATE);
    let logs = |line: &str| {
        let began = Instant::now();
        while !cluster.read("keelstack.log").contains(line) {
            assert!(began.elapsed() < Duration::from_mins(3), "the log lacks \"{line}\"");
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    // Each condition comes true just after a poll has found it false, which is the worst moment.
    let time = |waiting: &str, act: &mut dyn FnMut(), noticed: &str| {
        logs(waiting);
        act();
        let began = Instant::now();
        logs(noticed);
        println!("{noticed}: {:.2} s", began.elapsed().as_secs_f64());
    };
    let mut vip = None;
    let addresses = listing.of("floatingips");
    let public = addresses.iter().find(|it| it["fixed_ip_address"] == "10.0.0.5").unwrap();
    let public = SocketAddr::new(text(&public["floating_ip_address"]).parse().unwrap(), 6443);
    let mut serve = || {
        vip = Some(operators.serve_from(master, "10.0.0.5"));
        // The cloud takes a while to carry packets there, and until then there is nothing to notice.
        while TcpStream::connect_timeout(&public, Duration::from_millis(50)).is_err() {
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    time("does not answer", &mut serve, "Kubernetes API: ended");
    time("has not handed", &mut || operators.set_bootstrap("complete"), " bootstrap: ended");
    time("still a member", &mut || operators.remove_etcd_member(), "etcd hand-over: ended");
    let (name, request) = (text(&worker["name"]), Request::serving(worker));
    time("has not asked", &mut || Request::client(name).send(&operators, "client"), "approved the client");
    operators.join(name);
    time("", &mut || request.send(&operators, "serving"), "node certificates: ended");
    time("operators are done", &mut || operators.complete_version(), "ClusterVersion: ended");
    time("have settled", &mut || operators.set_operator("dns", "False"), "settling of the operators: ended");
    time("no router has", &mut || operators.set_console("True"), "console: ended");
    run.wait().succeeds();
}
