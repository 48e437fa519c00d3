//! Many hosts at once. `HOSTS=20` gives the manual's figures.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use serde_json::json;

use super::CREATE;
use crate::support::{Cluster, Fault, Project, Proxy};

#[test]
#[expect(clippy::print_stderr, reason = "the figures are for the manual")]
fn no_host_waits_for_another() {
    let count = std::env::var("HOSTS").map_or(4, |count| count.parse().expect("HOSTS is a number"));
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
    for run in ["create", "create again"] {
        let began = Instant::now();
        cluster.run(CREATE).succeeds();
        let (calls, writes) = (proxy.requests().len(), proxy.writes().len());
        eprintln!("{count} hosts, {run}: {:.1} s, {calls} calls, {writes} writes", began.elapsed().as_secs_f64());
        assert!(run == "create" || (writes == 0 && calls < 40));
        proxy.reset();
    }
    assert_eq!(project.listing().of("servers").iter().filter(|server| server["status"] == "ACTIVE").count(), count);
}
