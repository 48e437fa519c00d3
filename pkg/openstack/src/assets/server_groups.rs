//! One server group for each pool that has servers.

use std::sync::Arc;

use keelstack_asset::{Action, Change, Graph};
use openstack_client::ServerGroup;
use serde_json::json;

use super::Assets;
use crate::inventory::claim;
use crate::write;

impl Assets {
    pub(super) fn add_server_groups(&mut self, graph: &mut Graph) {
        for pool in Arc::clone(&self.config).pools().filter(|pool| pool.replicas > 0) {
            let (scope, policy) = (Arc::clone(&self.scope), pool.server_group_policy.as_str());
            let name = scope.owner.server_group_name(&pool.name);
            // An empty group with another policy is left over, and makes way.
            let is_it =
                |group: &ServerGroup| group.name == name && (group.policy == policy || !group.members.is_empty());
            let existing = claim(&mut self.left.server_groups, is_it);
            let group = graph.add(format!("server group {name}"), self.after, move |step, ()| async move {
                if let Some(existing) = existing {
                    return Ok(existing.id);
                }
                let is_it = |group: &ServerGroup| {
                    group.name == name && group.policy == policy && scope.owner.owns_server_group(group, &[])
                };
                let create = write::create(&scope.cloud, json!({"name": name, "policy": policy}), &[], is_it);
                let change = Change::new(Action::Create, "server group", &name).taking([("server_groups", 1)]);
                Ok(step.perform(change, create).await?.unwrap_or_default().id)
            });
            self.server_groups.insert(pool.name.clone(), group);
        }
    }
}
