//! Temporary SSH access to a node: a floating IP and a rule, both marked so that any later run can remove them.

use std::net::IpAddr;

use anyhow::Context;
use futures::future::try_join_all;
use futures::try_join;
use keelstack_cluster::Machine;
use openstack_client::{FloatingIp, Port, Router, SecurityGroup, SecurityGroupRule, Tagged};
use serde_json::json;

use crate::firewall::Rule;
use crate::inventory::is_router_interface;
use crate::scope::Scope;
use crate::write;

const PURPOSE: &str = "temporary SSH access";
const SSH_PORT: u16 = 22;

pub async fn open(scope: &Scope, machine: &Machine) -> anyhow::Result<IpAddr> {
    let ports: Vec<Port> = scope.cloud.list(&[("device_id", &machine.id)]).await?;
    let own = ports.iter().filter(|port| port.device_id == machine.id && scope.owner.owns(*port));
    let port = own.min_by_key(|port| &port.name).with_context(|| format!("{} has no port", machine.name))?;
    let (address, ()) = try_join!(add_address(scope, port), add_rule(scope, port))?;
    address.floating_ip_address.context("Neutron gave the floating IP no address")
}

async fn add_address(scope: &Scope, port: &Port) -> anyhow::Result<FloatingIp> {
    let neighbours: Vec<Port> = scope.cloud.list(&[("network_id", &port.network_id)]).await?;
    let interfaces = neighbours.iter().filter(|it| it.network_id == port.network_id && is_router_interface(it));
    let routers = try_join_all(interfaces.map(|interface| scope.cloud.get::<Router>(&interface.device_id))).await?;
    let gateway = routers.into_iter().find_map(|router| router?.external_gateway_info);
    let gateway = gateway.context("the nodes' network has no router to an external network")?;
    let description = scope.owner.description_for(PURPOSE);
    let fields = json!({"floating_network_id": gateway.network_id, "port_id": port.id, "description": description});
    let is_it = |address: &FloatingIp| address.description == description && address.port_id.as_ref() == Some(&port.id);
    write::create(&scope.cloud, fields, &[("port_id", &port.id)], is_it).await
}

async fn add_rule(scope: &Scope, port: &Port) -> anyhow::Result<()> {
    let groups = try_join_all(port.security_groups.iter().map(|id| scope.cloud.get::<SecurityGroup>(id))).await?;
    let wanted = Rule::tcp_from_anywhere(SSH_PORT, true);
    let Some(group) = groups.into_iter().flatten().find(|group| scope.owner.owns(group)) else { return Ok(()) };
    let is_it = |rule: &SecurityGroupRule| rule.security_group_id == group.id && Rule::of(rule) == wanted;
    if !group.security_group_rules.iter().any(is_it) {
        let fields = wanted.fields(&group.id, &scope.owner.description_for(PURPOSE));
        write::create(&scope.cloud, fields, &[("security_group_id", &group.id)], is_it).await?;
    }
    Ok(())
}

pub async fn close(scope: &Scope) -> anyhow::Result<()> {
    let (addresses, rules) = futures::join!(remove::<FloatingIp>(scope), remove::<SecurityGroupRule>(scope));
    addresses.and(rules)
}

async fn remove<T: Tagged>(scope: &Scope) -> anyhow::Result<()> {
    let description = scope.owner.description_for(PURPOSE);
    let items: Vec<T> = scope.cloud.list(&[("description", &description)]).await?;
    let doors = items.iter().filter(|item| item.description() == description && scope.owner.made(*item));
    try_join_all(doors.map(|item| write::delete::<T>(&scope.cloud, item.id()))).await.map(drop)
}
