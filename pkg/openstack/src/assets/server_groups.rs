//! One server group for each pool that has servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelstack_asset::{Action, Change, Graph};
use keelstack_cluster::Slot;
use keelstack_config::Distribution;
use openstack_client::ServerGroup;
use serde_json::json;

use super::Assets;
use crate::inventory::claim;
use crate::write;

impl Assets {
    pub(super) fn add_server_groups(&mut self, graph: &mut Graph, slots: &[Slot]) {
        let (config, mut wanted) = (Arc::clone(&self.config), BTreeMap::new());
        for pool in config.pools().filter(|pool| pool.replicas > 0) {
            let name = self.scope.owner.server_group_name(&pool.name);
            // OpenShift's MachineSets look for one group in each zone.
            if pool.name == "worker" && !pool.zones.is_empty() && slots.iter().all(Slot::is_master) {
                wanted.extend(pool.zones.iter().map(|zone| (format!("{name}-{zone}"), pool)));
            } else {
                wanted.insert(name, pool);
            }
        }
        if config.distribution == Distribution::OpenShift {
            // The others may be its Machine API's, which makes those that it misses.
            self.left.server_groups.retain(|group| wanted.contains_key(&group.name) || group.name.contains(':'));
        }
        for (name, pool) in wanted {
            let (scope, policy) = (Arc::clone(&self.scope), pool.server_group_policy.as_str());
            let zones = pool.zones.clone();
            // An empty group with another policy is left over, and makes way.
            let is_it =
                |group: &ServerGroup| group.name == name && (group.policy == policy || !group.members.is_empty());
            let existing = claim(&mut self.left.server_groups, is_it);
            let group = graph.add(format!("server group {name}"), self.after, move |step, ()| async move {
                if let Some(existing) = existing {
                    return Ok(existing.id);
                }
                let is_it = |group: &ServerGroup| {
                    group.name == name && group.policy == policy && scope.owner.owns_server_group(group, &zones)
                };
                let create = write::create(&scope.cloud, json!({"name": name, "policy": policy}), &[], is_it);
                let change = Change::new(Action::Create, "server group", &name).taking([("server_groups", 1)]);
                Ok(step.perform(change, create).await?.unwrap_or_default().id)
            });
            self.server_groups.insert(pool.name.clone(), group);
        }
    }
}
