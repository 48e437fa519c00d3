//! The network, its subnets and its router.

use std::sync::Arc;

use ipnet::IpNet;
use keelstack_asset::{Action, Change, Done, Graph, Output};
use keelstack_config::allocation_pools;
use openstack_client::{Error, Method, Network, Port, Router, Service, Subnet};
use serde_json::json;

use super::Assets;
use crate::inventory::{claim, is_router_interface};
use crate::write;

/// Where the nodes stand.
pub struct Ground {
    pub network: Output<Network>,
    /// In the order of `machineNetwork`.
    pub subnets: Vec<Output<Subnet>>,
}

impl Assets {
    pub(super) fn add_ground(&mut self, graph: &mut Graph) -> Ground {
        if let Some((network, subnets)) = self.facts.borrowed_network.clone() {
            let subnet = |subnet: Subnet| graph.given(format!("borrowed subnet {}", subnet.cidr), subnet);
            let subnets = subnets.into_iter().map(subnet).collect();
            return Ground { network: graph.given("borrowed network", network), subnets };
        }
        let name = self.scope.owner.name("openshift");
        let existing = claim(&mut self.left.networks, |network| network.name == name);
        let network_id = existing.as_ref().map(|network| network.id.clone());
        let network = self.ensure(graph, &name, existing, &[("network", 1)], (), |()| json!({}));
        let ranges = self.config.networking.machine.clone();
        let subnet = |range| self.add_subnet(graph, range, &network, network_id.as_deref());
        Ground { subnets: ranges.into_iter().map(subnet).collect(), network }
    }

    /// After these, floating IPs can be attached.
    pub(super) fn add_routing(&mut self, graph: &mut Graph, ground: &Ground, after: Done) -> Vec<Done> {
        let ranges = self.config.networking.machine.clone();
        // IPv6 nodes learn their prefix from a router, even one that leads nowhere.
        let needs_router = self.facts.external_network.is_some() || ranges.iter().any(|range| range.addr().is_ipv6());
        if self.facts.borrowed_network.is_some() || !needs_router {
            return Vec::new();
        }
        let router = self.add_router(graph, after);
        ground
            .subnets
            .iter()
            .zip(ranges)
            .map(|(subnet, range)| self.add_interface(graph, &router, subnet, range))
            .collect()
    }

    fn add_subnet(
        &mut self,
        graph: &mut Graph,
        range: IpNet,
        network: &Output<Network>,
        network_id: Option<&str>,
    ) -> Output<Subnet> {
        let is_ipv4 = range.addr().is_ipv4();
        let name = self.scope.owner.name(if is_ipv4 { "nodes" } else { "nodes-v6" });
        let existing =
            claim(&mut self.left.subnets, |subnet| subnet.name == name && Some(&*subnet.network_id) == network_id);
        let servers = self.config.platform.external_dns.iter().filter(|server| server.is_ipv4() == is_ipv4);
        let servers: Vec<_> = servers.map(ToString::to_string).collect();
        let pools = allocation_pools(range, &self.config.platform.vips());
        let mut fields = json!({
            "cidr": range,
            "ip_version": if is_ipv4 { 4 } else { 6 },
            "allocation_pools": pools.iter().map(|(start, end)| json!({"start": start, "end": end})).collect::<Vec<_>>(),
            "dns_nameservers": servers,
        });
        if !is_ipv4 {
            // SLAAC would leave no way to choose the VIPs.
            fields["ipv6_address_mode"] = "dhcpv6-stateful".into();
            fields["ipv6_ra_mode"] = "dhcpv6-stateful".into();
        }
        if let Some(subnet) = existing.clone().filter(|subnet| subnet.dns_nameservers != servers) {
            let scope = Arc::clone(&self.scope);
            graph.add(format!("name servers of {name}"), self.after, |step, ()| async move {
                let update = write::update::<Subnet>(&scope.cloud, &subnet.id, json!({"dns_nameservers": servers}));
                step.perform(Change::new(Action::Update, "subnet", &subnet.name).because("name servers"), update).await
            });
        }
        // Neutron's own port for DHCP counts against the project.
        let quota: super::Quota = if is_ipv4 { &[("subnet", 1), ("port", 1)] } else { &[("subnet", 1)] };
        self.ensure(graph, &name, existing, quota, network.clone(), move |network| {
            fields["network_id"] = network.id.into();
            fields
        })
    }

    fn add_router(&mut self, graph: &mut Graph, after: Done) -> Output<Router> {
        let name = self.scope.owner.name("external-router");
        let existing = claim(&mut self.left.routers, |router| router.name == name);
        let external = self.facts.external_network.as_ref();
        let fields = external.map_or(json!({}), |network| json!({"external_gateway_info": {"network_id": network.id}}));
        let lost_gateway = external.is_some() && existing.as_ref().is_some_and(|it| it.external_gateway_info.is_none());
        let (scope, gateway) = (Arc::clone(&self.scope), fields.clone());
        let router = self.ensure(graph, &name, existing, &[("router", 1)], after, |()| fields);
        if !lost_gateway {
            return router;
        }
        graph.add(format!("gateway of {name}"), router, |step, router| async move {
            let change = Change::new(Action::Update, "router", name).because("gateway");
            step.perform(change, write::update::<Router>(&scope.cloud, &router.id, gateway)).await?;
            Ok(router)
        })
    }

    pub(super) fn add_interface(
        &self,
        graph: &mut Graph,
        router: &Output<Router>,
        subnet: &Output<Subnet>,
        range: IpNet,
    ) -> Done {
        let (scope, known) = (Arc::clone(&self.scope), self.left.others.ports.clone());
        let parents = (router.clone(), subnet.clone());
        let interface =
            graph.add(format!("router interface on {range}"), parents, move |step, (router, subnet)| async move {
                let joins = |port: &Port| {
                    is_router_interface(port)
                        && port.device_id == router.id
                        && port.fixed_ips.iter().any(|fixed| fixed.subnet_id == subnet.id)
                };
                if known.iter().any(joins) {
                    return Ok(());
                }
                let add = || {
                    let call = scope.cloud.call(
                        Service::Network,
                        Method::PUT,
                        &["routers", &router.id, "add_router_interface"],
                    );
                    call.json(json!({"subnet_id": subnet.id})).unrepeatable().done()
                };
                let look = || async {
                    let ports = scope.cloud.list::<Port>(&[("device_id", &router.id)]).await?;
                    Ok::<_, Error>(ports.iter().any(joins).then_some(()))
                };
                let change =
                    Change::new(Action::Create, "router interface", format!("on {range}")).taking([("port", 1)]);
                step.perform(change, async { Ok(write::once(add, look).await?) }).await.map(drop)
            });
        interface.done()
    }
}
