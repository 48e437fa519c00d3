//! Removing OpenShift's bootstrap machine, with all that is there for it alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelstack_asset::Graph;
use keelstack_cluster::BOOTSTRAP;
use openstack_client::{FloatingIp, Port, SecurityGroupRule};

use crate::assets::remove_members;
use crate::inventory::{Inventory, has};
use crate::scope::Scope;
use crate::teardown::{Teardown, add_deletion};

/// As `data/firewall-openshift.yaml` has it.
const RULE_PURPOSE: &str = "SSH to the bootstrap machine";

pub fn teardown(scope: &Arc<Scope>, all: &Inventory) -> Graph {
    let (owner, mut graph) = (&scope.owner, Graph::default());
    let name = owner.name(BOOTSTRAP);
    let mut doomed = Inventory::default();
    doomed.others.floating_ips.clone_from(&all.others.floating_ips);
    doomed.others.servers.clone_from(&all.others.servers);
    doomed.servers.extend(all.servers.iter().filter(|server| server.name == name).cloned());
    doomed.root_volumes.extend(all.root_volumes.iter().filter(|volume| volume.name == name).cloned());
    let is_its = |port: &&Port| {
        port.name == name || port.name.starts_with(&format!("{name}-net-")) || has(&doomed.servers, &port.device_id)
    };
    doomed.ports = all.ports.iter().filter(is_its).cloned().collect();
    let is_its = |address: &&FloatingIp| {
        address.description == owner.description_for(BOOTSTRAP)
            || address.port_id.as_ref().is_some_and(|port| has(&doomed.ports, port))
    };
    doomed.floating_ips = all.floating_ips.iter().filter(is_its).cloned().collect();

    let rules = all.security_groups.iter().flat_map(|group| &group.security_group_rules);
    for rule in rules.filter(|rule| rule.description == owner.description_for(RULE_PURPOSE)) {
        add_deletion::<SecurityGroupRule>(&mut graph, scope, &rule.id, format!("for {RULE_PURPOSE}"), Vec::new());
    }
    // The balancer lets go of it first, so that no call to the API meets a dying server.
    let (shared, balancers) = (Arc::clone(scope), all.balancers.clone());
    let released = graph.add("members for the bootstrap machine", (), |step, ()| async move {
        for balancer in balancers.iter().filter(|balancer| shared.owner.made(*balancer)) {
            remove_members(&step, &shared, balancer, &name).await?;
        }
        Ok(())
    });
    Teardown::new(scope, &doomed, Some(released.done())).add(&mut graph, &BTreeMap::new());
    graph
}
