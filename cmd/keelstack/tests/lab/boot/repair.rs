//! Scaling and repair of a running cluster, when they go wrong half way.

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::live::{API_VIP, CREATE, Live, is_ready};
use crate::support::*;
use crate::sweep::labels::{Labels, Names};

const NODES: [&str; 4] = ["master-0", "master-1", "master-2", "worker-0"];
const CONVERGE: [&str; 5] = ["create", "cluster", "--timeout", "10m", "--yes"];
const WORKERS: &str = "compute: [{name: worker, replicas: 1}]";
const OTHER_WORKERS: &str = "compute: [{name: edge, replicas: 1}]";

#[test]
#[ignore = "slow; hack/test --all runs it"]
fn a_running_cluster_comes_through_troubled_repairs_and_a_kill_at_each_write() {
    let (project, proxy) = (Project::for_nodes(), Proxy::start());
    let live = Live::new(&project, Cluster::new(&project, WORKERS).through(&proxy));
    live.patch("kubernetes: {ingress: None}");

    repairs_a_cluster_that_formed_unwatched(&live);
    takes_back_a_drain(&live);
    keeps_a_broken_master_that_the_quorum_needs(&live, &proxy);
    replaces_a_master_at_a_new_address_while_a_worker_is_down(&live);
    survives_a_kill_at_each_write(&live, &proxy);
    live.destroy_leaves_nothing();
}

fn await_set_up(live: &Live, node: &str) {
    eventually(&format!("{node} to finish its set-up"), || live.console(node).contains("keelstack: done"));
}

/// With the API out of reach at first, only the consoles say that there is a cluster to join.
fn repairs_a_cluster_that_formed_unwatched(live: &Live) {
    live.create(&["--no-wait"]);
    for node in NODES {
        await_set_up(live, node);
    }
    let addresses = live.project.get(Api::Network, &format!("floatingips?fixed_ip_address={API_VIP}"));
    let path = format!("floatingips/{}", text(&addresses["floatingips"][0]["id"]));
    live.project.put(Api::Network, &path, &json!({"floatingip": {"port_id": null}}));
    eventually("the API to be out of reach", || live.kubectl(&["version", "--request-timeout=2s"]).code != Some(0));
    live.lose(&["worker-0"]);
    live.create(&[]);
    assert!(live.console("worker-0").contains("keelstack: step dns"), "create ended before the new worker joined");
    live.has_ready_nodes(&NODES);
}

fn takes_back_a_drain(live: &Live) {
    live.kubectl(&["run", "guest", "--image=busybox:1", "--", "sleep", "inf"]).succeeds();
    live.kubectl(&["create", "pdb", "guest", "--selector=run=guest", "--min-available=1"]).succeeds();
    eventually("the pod to run", || live.objects(&["pods", "-l", "run=guest"]).iter().any(is_ready));
    live.patch(OTHER_WORKERS);
    let shrink = live.spawn(&CONVERGE);
    shrink.wait_until_it_says("default/guest");
    shrink.interrupt();

    live.patch(WORKERS);
    live.create(&["--yes"]).says("uncordoned");
    live.has_ready_nodes(&NODES);
    assert!(live.objects(&["nodes"]).iter().all(|node| node["spec"]["unschedulable"] != true));
    live.kubectl(&["delete", "pod/guest", "pdb/guest", "--force"]).succeeds();
}

/// Nova calls one master broken that still serves, and another ACTIVE that has fallen silent.
fn keeps_a_broken_master_that_the_quorum_needs(live: &Live, proxy: &Proxy) {
    live.on("master-1", "systemctl stop kubelet").succeeds();
    eventually("a master to fall silent", || !live.objects(&["nodes"]).iter().all(is_ready));
    let broken = Fault::edit_server(&live.server_id("master-0"), "status", "ERROR");
    proxy.always(|request| request.is("GET", "/servers/detail"), broken);
    let before = live.project.listing();
    live.run(&CONVERGE).exits(4).says("only 1 of 3 masters");
    assert_eq!(live.project.listing(), before);
    proxy.reset();
    live.on("master-1", "systemctl start kubelet").succeeds();
    eventually("it to report again", || live.objects(&["nodes"]).iter().all(is_ready));
    live.has_ready_nodes(&NODES);
}

fn replaces_a_master_at_a_new_address_while_a_worker_is_down(live: &Live) {
    live.stop(&["worker-0"]);
    live.lose(&["master-2"]);
    let listing = live.project.listing();
    for (kind, name) in [("trunks", "master-trunk-2"), ("ports", "master-2")] {
        live.project.delete(Api::Network, &format!("{kind}/{}", text(&listing.one(kind, name)["id"])));
    }
    let failed = live.run(&CREATE).says("is SHUTOFF").says("can have fetched them");
    assert!(failed.code != Some(0) && live.project.listing().of("images").is_empty(), "{failed}");
    await_set_up(live, "master-2");
    live.start(&["worker-0"]);
    live.create(&[]);
    assert_eq!(live.etcd_members("master-2").len(), 3);
}

/// Each run dies as soon as a write that no earlier run died at has taken effect.
fn survives_a_kill_at_each_write(live: &Live, proxy: &Proxy) {
    live.lose(&["master-1"]);
    live.patch(OTHER_WORKERS);
    let (names, fatal) = (Arc::new(Names::default()), Arc::new(Mutex::new(Labels::new())));
    let last = loop {
        proxy.reset();
        let (learner, names, fatal, kill) = (Arc::clone(&names), Arc::clone(&names), Arc::clone(&fatal), live.killer());
        let before = fatal.lock().unwrap().len();
        proxy.always(|_| true, Fault::edit_reply(move |reply| learner.learn(reply)));
        proxy.rule(move |request| {
            let mut fatal = fatal.lock().unwrap();
            let label = request.write.map(|_| names.label(request)).filter(|label| !fatal.contains(label))?;
            if fatal.len() > before {
                return Some(Fault::Hang);
            }
            fatal.insert(label);
            Some(Fault::After(Arc::clone(&kill)))
        });
        let output = live.run(&CONVERGE);
        if output.code.is_some() {
            break output;
        }
    };
    proxy.reset();
    last.succeeds();
    let fatal = fatal.lock().unwrap();
    live.note(format!("killed at {} writes: {fatal:#?}", fatal.len()));
    assert_eq!(fatal.iter().filter(|label| label.starts_with("POST") && label.contains("/servers ")).count(), 2);

    live.has_ready_nodes(&[&["edge-0"], &NODES[..3]].concat());
    assert_eq!(live.etcd_members("master-1").len(), 3);
    let listing = live.project.listing();
    assert_eq!((listing.duplicates(), listing.of("images").len()), (vec![], 0));
    for kind in ["servers", "ports", "trunks", "server_groups"] {
        assert!(listing.names(kind).iter().all(|name| !name.contains("-worker")), "{:?}", listing.names(kind));
    }
}
