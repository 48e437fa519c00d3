//! Releasing the cluster's floating IPs, and detaching those that it borrowed.

use std::sync::Arc;

use keelstack_asset::{Action, Change, Done, Graph};
use openstack_client::{FloatingIp, LoadBalancer, Port, Resource, Server};
use serde_json::json;

use super::network::untag;
use super::{Teardown, deletion};
use crate::hosts::host_of;
use crate::inventory::{address_of, has};
use crate::owner::in_tag;
use crate::scope::Scope;
use crate::write;

impl Teardown<'_> {
    /// The floating IPs on a port, ours or not.
    pub(super) fn addresses_on<'b>(&'b self, port_id: &'b str) -> impl Iterator<Item = &'b str> {
        let all = self.doomed.floating_ips.iter().chain(&self.doomed.others.floating_ips);
        all.filter(move |address| address.port_id.as_deref() == Some(port_id)).map(Resource::id)
    }

    pub(super) fn add_floating_ips(&mut self, graph: &mut Graph) {
        let doomed = self.doomed;
        for address in &doomed.floating_ips {
            self.gone.insert(address.id.clone(), self.add_own_address(graph, address.clone()));
        }
        let is_ours = |port: &String| {
            doomed.ports.iter().any(|it| it.id == *port && self.foreign_server_on(it).is_none())
                || doomed.balancers.iter().any(|balancer| balancer.vip_port_id == *port)
                || (!self.is_pruning() && has(&doomed.others.borrowed_ports, port))
                || doomed.others.ports.iter().any(|it| it.id == *port && has(&doomed.servers, &it.device_id))
        };
        let attached =
            doomed.others.floating_ips.iter().filter(|address| address.port_id.as_ref().is_some_and(is_ours));
        for address in attached.cloned().collect::<Vec<_>>() {
            let (cloud, id, name) = (self.scope.cloud.clone(), address.id.clone(), address_of(&address));
            // While pruning, the server behind it serves until it is drained.
            let port = doomed.ports.iter().find(|port| Some(&port.id) == address.port_id.as_ref());
            let parents = self.ends_of(port.map(|port| &port.device_id).filter(|_| self.is_pruning()));
            let detached = graph.add(format!("borrowed floating IP {name}"), parents, |step, _| async move {
                let detach = async {
                    // Its owner may have moved it since it was listed.
                    if cloud.get::<FloatingIp>(&address.id).await?.is_some_and(|now| now.port_id == address.port_id) {
                        write::update::<FloatingIp>(&cloud, &address.id, json!({"port_id": null})).await?;
                    }
                    Ok(())
                };
                step.perform(Change::new(Action::Detach, "floating IP", name), detach).await
            });
            self.gone.insert(id, detached.done());
        }
    }

    /// An address cannot be had back, so one that has been moved to something else is only unmarked.
    fn add_own_address(&self, graph: &mut Graph, address: FloatingIp) -> Done {
        let (doomed, scope, name) = (self.doomed, Arc::clone(self.scope), address_of(&address));
        let goes = |port: &String| {
            has(&doomed.ports, port)
                || doomed.balancers.iter().any(|it| it.vip_port_id == *port)
                || has(&doomed.others.borrowed_ports, port)
        };
        let other_port = address.port_id.clone().filter(|port| scope.owner.owns(&address) && !goes(port));
        let gone = graph.add(format!("floating IP {name}"), self.after, |step, _| async move {
            if let Some(port) = other_port
                && serves_another(&scope, &port, &address).await?
            {
                let unmark = async {
                    if scope.owner.made(&address) {
                        write::update::<FloatingIp>(&scope.cloud, &address.id, json!({"description": ""})).await?;
                    }
                    untag(&scope, &address, &scope.owner.tag).await
                };
                let change = Change::new(Action::Detach, "floating IP", name);
                return step
                    .perform(change.because(format!("from the cluster; it stays on port {port}")), unmark)
                    .await;
            }
            step.perform(deletion::<FloatingIp>(name), write::delete::<FloatingIp>(&scope.cloud, &address.id)).await
        });
        gone.done()
    }
}

async fn serves_another(scope: &Scope, port: &str, address: &FloatingIp) -> anyhow::Result<bool> {
    let Scope { cloud, owner, .. } = scope;
    let Some(port) = cloud.get::<Port>(port).await? else { return Ok(false) };
    if owner.owns(&port) || port.tags.contains(&owner.borrowed_tag()) {
        return Ok(false);
    }
    // A holder that is gone by now was being deleted by this very run.
    Ok(match port.device_id.strip_prefix("lb-") {
        Some(id) => cloud.get::<LoadBalancer>(id).await?.is_some_and(|it| !owner.owns(&it)),
        None if port.device_owner.starts_with("compute:") => {
            cloud.get::<Server>(&port.device_id).await?.is_some_and(|it| !owner.owns_server(&it))
        }
        // A host may stand on a port of the user's, which nothing marks once its server is gone.
        None => {
            host_of(owner, address).is_none()
                || !port.device_id.is_empty()
                || port.tags.iter().any(|tag| in_tag(tag).is_some())
        }
    })
}
