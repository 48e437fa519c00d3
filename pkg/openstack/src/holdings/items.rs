//! An inventory as lines for people to read.

use keelstack_cluster::Item;
use openstack_client::{Port, Resource, SecurityGroup};

use crate::firewall::{Remote, Rule};
use crate::inventory::{Inventory, address_of};
use crate::teardown::label;

pub fn item<T: Resource>(resource: &T, detail: impl Into<String>) -> Item {
    Item { kind: T::KIND.noun, name: label(resource), id: resource.id().to_owned(), detail: detail.into() }
}

pub fn of(inventory: &Inventory) -> Vec<Item> {
    fn each<T: Resource>(resources: &[T], detail: impl Fn(&T) -> String) -> Vec<Item> {
        resources.iter().map(|resource| item(resource, detail(resource))).collect()
    }
    let addresses = inventory.floating_ips.iter().map(|address| {
        let target = address.fixed_ip_address.map_or("not attached".to_owned(), |fixed| format!("to {fixed}"));
        Item { name: address_of(address), ..item(address, target) }
    });
    [
        each(&inventory.networks, |network| network.status.clone()),
        each(&inventory.subnets, |subnet| subnet.cidr.to_string()),
        each(&inventory.routers, |router| router.status.clone()),
        each(&inventory.security_groups, admitted),
        each(&inventory.ports, port),
        each(&inventory.trunks, |trunk| trunk.status.clone()),
        addresses.collect(),
        each(&inventory.balancers, |balancer| {
            format!("{}, {}", balancer.provisioning_status, balancer.operating_status)
        }),
        each(&inventory.images, |image| image.status.clone()),
        each(&inventory.root_volumes, |volume| format!("{} GiB, {}", volume.size, volume.status)),
        each(&inventory.server_groups, |group| group.policy.clone()),
        each(&inventory.servers, |server| server.status.clone()),
    ]
    .concat()
}

fn port(port: &Port) -> String {
    let addresses = port.fixed_ips.iter().map(|fixed| fixed.ip_address.to_string());
    addresses.chain([port.status.clone()]).collect::<Vec<_>>().join(", ")
}

fn admitted(group: &SecurityGroup) -> String {
    let line = |rule: Rule| {
        let ports = match rule.ports {
            Some((first, last)) if first == last => format!(" {first}"),
            Some((first, last)) => format!(" {first}-{last}"),
            None => String::new(),
        };
        let from = match rule.remote {
            Remote::Any => String::new(),
            Remote::Range(range) => format!(" from {range}"),
            Remote::Group(id) => format!(" from group {id}"),
        };
        format!("{}{ports}{from}", rule.protocol.as_deref().unwrap_or("all"))
    };
    let mut lines: Vec<_> =
        group.security_group_rules.iter().map(Rule::of).filter(|rule| rule.inbound).map(line).collect();
    lines.sort();
    lines.dedup();
    lines.join(", ")
}
