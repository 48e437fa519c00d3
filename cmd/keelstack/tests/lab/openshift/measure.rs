//! The figures in docs/openshift.md. They need a quiet machine, so they run only when asked for.

#![expect(clippy::print_stdout, reason = "the figures are the result")]

use std::time::{Duration, Instant};

use super::operators::Operators;
use super::requests::Request;
use super::{CREATE, DESTROY, NO_WAIT, openshift};
use crate::support::{Cluster, Project, text};

const RUNS: usize = 3;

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
        for (name, cluster) in [("OpenShift, 3 + 2 + bootstrap", openshift), ("Kubernetes, 3 + 3", kubernetes)] {
            let began = Instant::now();
            cluster.run(NO_WAIT).succeeds();
            println!("{name}: {:.1} s", began.elapsed().as_secs_f64());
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
    time("does not answer", &mut || vip = Some(operators.serve_from(master, "10.0.0.5")), "Kubernetes API: ended");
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
