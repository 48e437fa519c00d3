//! The cluster's own network and the user's, and mending both.

use serde_json::{Value, json};

use super::{CREATE, DESTROY, smallest};
use crate::support::*;

fn values<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = list.as_array().unwrap().iter().map(|item| text(&item[key])).collect();
    values.sort_unstable();
    values
}

#[test]
fn what_is_deleted_from_its_own_network_comes_back() {
    let project = Project::new();
    let (side_network, _) = project.network(&json!({"name": "side"}), "192.168.20.0/24");
    let group = project.create(Api::Network, "security-groups", &json!({"name": "extra"}));
    let theirs = project.listing();
    let cluster = smallest(&project);
    let extras = json!({"additionalNetworkIDs": [side_network], "additionalSecurityGroupIDs": [group]});
    let openstack = json!({
        "externalNetwork": project.id_of(Api::Network, "networks", "external"),
        "apiFloatingIP": "auto",
        "externalDNS": ["198.51.100.53"],
        "apiVIPs": ["10.0.0.20"],
        "ingressVIPs": ["10.0.0.21"],
    });
    let workers = json!([{"name": "worker", "replicas": 1, "platform": {"openstack": extras}}]);
    cluster.patch(&json!({"compute": workers, "platform": {"openstack": openstack}}).to_string());
    cluster.run(CREATE).succeeds();

    let made = project.listing();
    assert_eq!(made.one("subnets", "-nodes")["dns_nameservers"], json!(["198.51.100.53"]));
    assert_eq!(made.of("floatingips")[0]["fixed_ip_address"], "10.0.0.20");
    let port = made.one("ports", "-worker-0");
    assert_eq!(values(&port["allowed_address_pairs"], "ip_address"), ["10.0.0.21", "10.128.0.0/14"]);
    assert!(port["security_groups"].as_array().unwrap().contains(&json!(group)));
    assert_eq!(made.one("servers", "-worker-0")["addresses"]["side"].as_array().unwrap().len(), 1);
    cluster.run(CREATE).succeeds().says("There was nothing to change");

    let rule = made.of("security_group_rules").into_iter().find(|rule| rule["port_range_min"] == 6443).unwrap();
    project.delete(Api::Network, &format!("security-group-rules/{}", text(&rule["id"])));
    for name in ["-api-port", "-worker-0"] {
        project.delete(Api::Network, &format!("ports/{}", text(&made.one("ports", name)["id"])));
    }
    cluster.patch("platform: {openstack: {externalDNS: [198.51.100.54]}}");
    cluster.run(&["create", "cluster", "--no-wait"]).exits(1).says("its port is gone");
    cluster.run(CREATE).succeeds();

    let mended = project.listing();
    assert_eq!(mended.counts(), made.counts());
    assert_eq!(mended.one("subnets", "-nodes")["dns_nameservers"], json!(["198.51.100.54"]));
    assert_eq!(mended.of("floatingips")[0]["port_id"], mended.one("ports", "-api-port")["id"]);
    assert_eq!(mended.one("servers", "-master-0")["id"], made.one("servers", "-master-0")["id"]);
    assert_eq!(mended.one("ports", "-worker-0")["device_id"], mended.one("servers", "-worker-0")["id"]);
    cluster.run(DESTROY).succeeds();
    assert_eq!(project.listing(), theirs);
}

#[test]
fn a_dual_stack_network_with_no_router_and_its_vip_ports_are_only_borrowed() {
    let project = Project::new();
    let (network, _) = project.network(&json!({"name": "team"}), "192.168.10.0/24");
    let stateful = "dhcpv6-stateful";
    let v6 = json!({"name": "team-v6", "network_id": network, "ip_version": 6, "cidr": "fd00:10::/64", "ipv6_address_mode": stateful});
    project.create(Api::Network, "subnets", &v6);
    let fixed_ips = json!([{"ip_address": "192.168.10.5"}, {"ip_address": "fd00:10::5"}]);
    project.create(Api::Network, "ports", &json!({"name": "my-api", "network_id": network, "fixed_ips": fixed_ips}));
    let before = project.listing();
    let cluster = smallest(&project);
    cluster.patch(
        "
        networking:
          machineNetwork: [{cidr: 192.168.10.0/24}, {cidr: 'fd00:10::/64'}]
          serviceNetwork: [172.30.0.0/16, 'fd02::/112']
          clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}, {cidr: 'fd01::/48', hostPrefix: 64}]
        platform:
          openstack:
            controlPlanePort: {network: {name: team}, fixedIPs: [{subnet: {name: team-v6}}, {subnet: {name: team}}]}
            apiVIPs: [192.168.10.5, 'fd00:10::5']
            ingressVIPs: [192.168.10.7, 'fd00:10::7']
        ",
    );
    cluster.run(CREATE).succeeds().says("https://192.168.10.5:6443");

    let made = project.listing();
    assert_eq!((made.of("networks").len(), made.of("routers").len(), made.of("floatingips").len()), (1, 0, 0));
    assert_eq!(values(&made.one("ports", "-ingress-port")["fixed_ips"], "ip_address"), ["192.168.10.7", "fd00:10::7"]);
    let port = made.one("ports", "-master-0");
    assert_eq!(port["fixed_ips"].as_array().unwrap().len(), 2);
    assert_eq!(port["allowed_address_pairs"].as_array().unwrap().len(), 6);
    cluster.run(CREATE).succeeds().says("There was nothing to change");
    cluster.run(DESTROY).succeeds();
    assert_eq!(project.listing(), before);
}
