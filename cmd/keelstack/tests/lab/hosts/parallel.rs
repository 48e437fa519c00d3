//! Many hosts at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::CREATE;
use crate::support::{Cluster, Fault, Project, Proxy};

#[test]
fn no_host_waits_for_another() {
    let count = 4;
    let (project, proxy) = (Project::new(), Proxy::start());
    let cluster = Cluster::example(&project, "hosts.yaml").through(&proxy);
    let host = |n| json!({"name": format!("h{n}"), "image": "blank", "flavor": "m1.tiny", "networks": [{"network": "inside"}]});
    cluster.patch(&json!({"hosts": (0..count).map(host).collect::<Vec<_>>()}).to_string());

    // Every server seems to be building until the last has been asked for, which a run in turns would never do.
    let launches = AtomicUsize::new(0);
    proxy.rule(move |request| {
        let so_far = launches.fetch_add(request.is("POST", "/servers").into(), Ordering::SeqCst);
        (so_far < count && request.is("GET", "/servers/detail")).then(|| {
            Fault::edit_reply(|reply| {
                reply["servers"].as_array_mut().into_iter().flatten().for_each(|it| it["status"] = json!("BUILD"));
            })
        })
    });
    cluster.run(CREATE).succeeds();
    proxy.reset();
    cluster.run(CREATE).succeeds();
    assert!(proxy.writes().is_empty() && proxy.requests().len() < 40);
    assert_eq!(project.listing().of("servers").iter().filter(|server| server["status"] == "ACTIVE").count(), count);
}
