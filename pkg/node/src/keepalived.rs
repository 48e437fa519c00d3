//! Which VIPs a node may hold, and keepalived's config for them.

use std::net::IpAddr;

use ipnet::IpNet;
use keelstack_config::{InstallConfig, LoadBalancer};
use serde::Serialize;
use serde_json::json;

use crate::description::File;
use crate::template::{embedded, render};
use crate::{Node, Start, kubeadm};

/// One VRRP instance. The address of the other family moves with the advertised one.
#[derive(Serialize)]
pub struct Vip {
    pub name: &'static str,
    router_id: u8,
    advertised: String,
    others: Vec<String>,
}

pub fn vips(config: &InstallConfig, node: &Node) -> Vec<Vip> {
    let platform = &config.platform;
    if platform.load_balancer != LoadBalancer::Keepalived {
        return Vec::new();
    }
    let is_master = node.master.is_some();
    let api = instance("api", &platform.api_vips, None);
    let ingress = instance("ingress", &platform.ingress_vips, api.as_ref().map(|api| api.router_id));
    // Without Traefik the VIP follows whichever controller the user puts on port 80.
    let holds_ingress = !is_master || !kubeadm::has_workers(config);
    api.filter(|_| is_master).into_iter().chain(ingress.filter(|_| holds_ingress)).collect()
}

pub fn file(config: &InstallConfig, node: &Node) -> Option<File> {
    let vips = vips(config, node);
    // A higher priority waits less before it claims a free VIP, and distinct ones keep nodes from claiming at once.
    let is_first = matches!(node.start(), Some(Start::Found { first: true, .. }));
    let priority = if is_first { 254 } else { 1 + last_byte(node.address()) % 200 };
    let values = json!({ "vips": vips, "priority": priority });
    (!vips.is_empty())
        .then(|| File::config("keepalived.conf", render(embedded!("config/keepalived.conf.tera"), &values)))
}

fn instance(name: &'static str, addresses: &[IpAddr], taken_id: Option<u8>) -> Option<Vip> {
    // VRRP over IPv6 comes from link-local addresses, which are outside the machine network.
    let advertised = *addresses.iter().min_by_key(|address| address.is_ipv6())?;
    let id = last_byte(advertised).max(1);
    let others = addresses.iter().filter(|address| **address != advertised);
    Some(Vip {
        name,
        router_id: if taken_id == Some(id) { id % u8::MAX + 1 } else { id },
        advertised: address_line(advertised),
        others: others.copied().map(address_line).collect(),
    })
}

/// A deprecated IPv6 address is never chosen as the source of the node's own connections.
fn address_line(address: IpAddr) -> String {
    format!("{}{}", IpNet::from(address), if address.is_ipv6() { " preferred_lft 0" } else { "" })
}

fn last_byte(address: IpAddr) -> u8 {
    match address {
        IpAddr::V4(address) => address.octets()[3],
        IpAddr::V6(address) => address.octets()[15],
    }
}
