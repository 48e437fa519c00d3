//! The masters' and the workers' security groups, and their rules.

use std::sync::Arc;

use futures::future::try_join_all;
use keelstack_asset::{Action, Change, Done, Graph, Output, Step};
use keelstack_cluster::Slot;
use openstack_client::{SecurityGroup, SecurityGroupRule};
use serde_json::json;

use super::Assets;
use crate::firewall::{self, Rule, Target};
use crate::inventory::claim;
use crate::scope::Scope;
use crate::write;

#[derive(Clone)]
pub struct Groups {
    pub master: Output<SecurityGroup>,
    pub worker: Output<SecurityGroup>,
    masters_serve_ingress: bool,
    exposes_bootstrap: bool,
}

impl Groups {
    pub fn of(&self, slot: &Slot) -> Output<SecurityGroup> {
        if slot.is_master() { &self.master } else { &self.worker }.clone()
    }
}

impl Assets {
    pub(super) fn add_security_groups(&mut self, graph: &mut Graph, slots: &[Slot]) -> Groups {
        let [(master, old_master), (worker, _)] = ["master", "worker"].map(|role| {
            let name = self.scope.owner.name(role);
            let existing = claim(&mut self.left.security_groups, |group| group.name == name);
            let quota = &[("security_group", 1), ("security_group_rule", 2)];
            (self.ensure(graph, &name, existing.clone(), quota, (), |()| json!({})), existing)
        });
        // Masters that began without workers keep the ingress VIP when workers come.
        let is_for_ingress = |rule: &SecurityGroupRule| self.scope.owner.made(rule) && rule.port_range_min == Some(443);
        let masters_serve_ingress = Slot::masters_serve_ingress(&self.config, slots)
            || old_master.is_some_and(|group| group.security_group_rules.iter().any(is_for_ingress));
        Groups { master, worker, masters_serve_ingress, exposes_bootstrap: self.exposed_bootstrap(slots).is_some() }
    }

    pub(super) fn add_all_rules(&self, graph: &mut Graph, groups: &Groups, after: Done) -> Vec<Done> {
        let master_targets = [Target::Master]
            .into_iter()
            .chain(groups.masters_serve_ingress.then_some(Target::Ingress))
            .chain(groups.exposes_bootstrap.then_some(Target::Bootstrap));
        vec![
            self.add_rules(graph, "master", master_targets.collect(), groups, after),
            self.add_rules(graph, "worker", vec![Target::Worker, Target::Ingress], groups, after),
        ]
    }

    /// Rules that others added stay.
    fn add_rules(&self, graph: &mut Graph, role: &str, targets: Vec<Target>, groups: &Groups, after: Done) -> Done {
        let (scope, config, name) = (Arc::clone(&self.scope), Arc::clone(&self.config), self.scope.owner.name(role));
        let parents = (groups.master.clone(), groups.worker.clone(), after);
        let rules = graph.add(format!("rules of {name}"), parents, move |step, (master, worker, ())| async move {
            let ids = [master.id.clone(), worker.id.clone()];
            let group = if targets.contains(&Target::Master) { master } else { worker };
            let wanted = firewall::rules(&config, &targets, &ids);
            converge_rules(&step, &scope, &name, &group, &wanted, |rule| scope.owner.made(rule)).await
        });
        rules.done()
    }
}

/// Adds the `wanted` rules, each with its purpose, and deletes those others that it may.
pub(super) async fn converge_rules(
    step: &Step,
    scope: &Scope,
    name: &str,
    group: &SecurityGroup,
    wanted: &[(Rule, String)],
    may_delete: impl Fn(&SecurityGroupRule) -> bool,
) -> anyhow::Result<()> {
    let mut present: Vec<_> = group.security_group_rules.iter().map(Rule::of).collect();
    if group.id.is_empty() {
        present.extend([true, false].map(Rule::outbound));
    }
    let missing: Vec<_> = wanted.iter().filter(|(rule, _)| !present.contains(rule)).collect();
    if !missing.is_empty() {
        let fields =
            missing.iter().map(|(rule, purpose)| rule.fields(&group.id, &scope.owner.description_for(purpose)));
        let filters = [("security_group_id", group.id.as_str())];
        let is_it = |index: usize, rule: &SecurityGroupRule| {
            rule.security_group_id == group.id && Rule::of(rule) == missing[index].0
        };
        let change = Change::new(Action::Create, "rules of", name).because(missing.len().to_string());
        let change = change.taking(missing.iter().map(|_| ("security_group_rule", 1)));
        step.perform(change, write::create_all(&scope.cloud, fields.collect(), &filters, is_it)).await?;
    }
    let is_stale =
        |rule: &&SecurityGroupRule| may_delete(rule) && !wanted.iter().any(|(wanted, _)| *wanted == Rule::of(rule));
    let stale: Vec<_> = group.security_group_rules.iter().filter(is_stale).collect();
    if !stale.is_empty() {
        let deletes = stale.iter().map(|rule| write::delete::<SecurityGroupRule>(&scope.cloud, &rule.id));
        let change = Change::new(Action::Delete, "rules of", name).because(stale.len().to_string());
        step.perform(change, try_join_all(deletes)).await?;
    }
    Ok(())
}
