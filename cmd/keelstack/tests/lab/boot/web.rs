//! A workload that shows whether traffic flows.

use std::net::SocketAddr;

use reqwest::blocking::Response;
use serde_json::Value;

use super::{
    api::http,
    live::{Live, is_ready},
};
use crate::support::*;

const PAGE_BYTES: usize = 100_000;

/// Has `create cluster` install it.
pub fn add_to_manifests(live: &Live) {
    live.write("manifests/web.yaml", include_str!("web.yaml"));
}

/// Asserts that the pod on each node gets the page from every pod and from the Service, by each of their addresses
/// and by name, and that it reaches Keystone.
pub fn traffic_flows(live: &Live, nodes: usize, families: usize) {
    let service = live.objects(&["services", "--field-selector", "metadata.name=web"]).remove(0);
    // Listed anew each time, since a pod's address changes with a reboot, and the API is late to show it.
    eventually("traffic between pods", || {
        let pods = eventually("a web pod on every node", || {
            let pods = live.objects(&["pods", "-l", "app=web"]);
            (pods.len() == nodes && pods.iter().all(is_ready)).then_some(pods)
        });
        let targets = sockets(&pods, &service);
        assert_eq!(targets.len(), (nodes + 1) * families, "{targets:?}");
        let script = format!(
            "for target in {} web.default.svc.cluster.local; do
                [ $(timeout 5 wget -qO- http://$target/ | wc -c) = {PAGE_BYTES} ]
            done
            timeout 5 wget -qO- http://{LAB_ADDRESS}:5000/v3 | grep -q stable",
            targets.join(" ")
        );
        let run = |pod: &Value| live.kubectl(&["exec", text(&pod["metadata"]["name"]), "--", "sh", "-efxc", &script]);
        let first_failure = pods[1..].iter().map(run).find(|output| output.code != Some(0));
        first_failure.unwrap_or_else(|| run(&pods[0]))
    });
    live.note("pod traffic flows");
}

fn sockets(pods: &[Value], service: &Value) -> Vec<String> {
    let socket = |address: &Value, port| SocketAddr::new(text(address).parse().unwrap(), port).to_string();
    let of_pods = pods.iter().flat_map(|pod| pod["status"]["podIPs"].as_array().unwrap());
    let of_service = service["spec"]["clusterIPs"].as_array().unwrap().iter();
    of_pods.map(|entry| socket(&entry["ip"], 8080)).chain(of_service.map(|address| socket(address, 80))).collect()
}

/// Over HTTP, and over HTTPS with Traefik's own certificate.
pub fn ingress_answers(address: &str) {
    let client = http().tls_danger_accept_invalid_certs(true).build().unwrap();
    for url in ["http", "https"].map(|scheme| format!("{scheme}://{address}/")) {
        eventually(&format!("the Ingress at {url}"), || {
            let page = client.get(&url).header("host", "web.example.com").send().and_then(Response::bytes);
            page.is_ok_and(|page| page.len() == PAGE_BYTES)
        });
    }
}
