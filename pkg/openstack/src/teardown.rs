//! Deleting an inventory, each resource as soon as nothing holds it. Destroy and pruning share this.

mod addresses;
mod compute;
mod network;

use std::collections::BTreeMap;
use std::sync::Arc;

use keelstack_asset::{Action, Change, Done, Graph};
use openstack_client::Resource;

pub use self::compute::{add_balancer, add_foreign_hold, add_server, add_stored, add_volume, remove_server};
use crate::inventory::Inventory;
use crate::scope::Scope;
use crate::write;

pub struct Teardown<'a> {
    scope: &'a Arc<Scope>,
    doomed: &'a Inventory,
    /// Set when pruning: every deletion descends from it, and what is borrowed stays attached.
    after: Option<Done>,
    /// The asset that removes each resource, by its ID.
    gone: BTreeMap<String, Done>,
}

impl<'a> Teardown<'a> {
    pub fn new(scope: &'a Arc<Scope>, doomed: &'a Inventory, after: Option<Done>) -> Self {
        Self { scope, doomed, after, gone: BTreeMap::new() }
    }

    /// A server goes after its entry in `drained`. Gives the ends of the servers.
    pub fn add(mut self, graph: &mut Graph, drained: &BTreeMap<String, Done>) -> Vec<Done> {
        self.add_servers(graph, drained);
        self.add_floating_ips(graph);
        self.add_balancers(graph);
        self.add_ports(graph);
        self.add_security_groups(graph);
        self.add_networks_and_routers(graph);
        self.add_storage(graph);
        self.ends(&self.doomed.servers)
    }

    fn is_pruning(&self) -> bool {
        self.after.is_some()
    }

    /// The parents of whatever has to wait for the end of these. IDs of what stays are passed over.
    fn ends_of(&self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Done> {
        ids.into_iter().filter_map(|id| self.gone.get(id.as_ref()).copied()).chain(self.after).collect()
    }

    fn ends<'b, T: Resource>(&self, items: impl IntoIterator<Item = &'b T>) -> Vec<Done> {
        self.ends_of(items.into_iter().map(Resource::id))
    }

    fn add_plain<T: Resource>(&mut self, graph: &mut Graph, item: &T, parents: Vec<Done>) {
        self.gone.insert(item.id().to_owned(), add_deletion::<T>(graph, self.scope, item.id(), label(item), parents));
    }
}

pub fn label(item: &impl Resource) -> String {
    if item.name().is_empty() { item.id() } else { item.name() }.to_owned()
}

pub fn deletion<T: Resource>(name: impl Into<String>) -> Change {
    Change::new(Action::Delete, T::KIND.noun, name)
}

/// For a resource that is gone when its service has answered.
pub fn add_deletion<T: Resource>(
    graph: &mut Graph,
    scope: &Arc<Scope>,
    id: &str,
    name: String,
    parents: Vec<Done>,
) -> Done {
    let (cloud, id) = (scope.cloud.clone(), id.to_owned());
    let deleted = graph.add(format!("{} {name}", T::KIND.noun), parents, |step, _| async move {
        step.perform(deletion::<T>(name), write::delete::<T>(&cloud, &id)).await
    });
    deleted.done()
}

/// For a resource that something foreign holds. It fails in a plan too, and keeps all that depends on it.
pub fn add_blocked(graph: &mut Graph, name: String, cause: String) -> Done {
    graph.add(name, (), |_, ()| async move { Err::<(), _>(anyhow::Error::msg(cause)) }).done()
}
