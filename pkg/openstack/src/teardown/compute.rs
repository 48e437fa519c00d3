//! Deleting what takes a while to go: servers, balancers and volumes, and what they hold on to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use keelstack_asset::{Change, Done, Graph, Step};
use keelstack_cluster::{BOOTSTRAP, MachineState};
use openstack_client::{BriefServer, Error, LoadBalancer, Resource, Server, Volume};

use super::{Teardown, add_blocked, deletion, label};
use crate::inventory::has;
use crate::scope::{Listing, Scope, leaves_soon, listing, watch};
use crate::{machines, write};

/// A service that has given up on a deletion this often will not manage the next either.
const MAX_REQUESTS: u32 = 5;
const REMINDER: Duration = Duration::from_mins(1);

/// What to do about a resource that is still there.
enum Next {
    Request,
    Wait,
    /// Wait, and ask again now and then. Nova gives up on a dead host's server only when it is asked.
    Remind,
}

impl Teardown<'_> {
    pub(super) fn add_servers(&mut self, graph: &mut Graph, drained: &BTreeMap<String, Done>) {
        for server in &self.doomed.servers {
            let holds_data = server.launched_at.is_some() && server.name != self.scope.owner.name(BOOTSTRAP);
            let change = deletion::<Server>(&server.name).destructive(self.is_pruning() && holds_data);
            let parents = self.after.into_iter().chain(drained.get(&server.name).copied()).collect();
            self.gone.insert(server.id.clone(), add_server(graph, self.scope, server.clone(), change, parents));
        }
        for group in &self.doomed.server_groups {
            // While pruning, a member may stay for want of a drain.
            self.add_plain(graph, group, self.ends_of(group.members.iter().filter(|_| self.is_pruning())));
        }
    }

    /// Its floating IP goes first, as the link between them may be all that says whose that is.
    pub(super) fn add_balancers(&mut self, graph: &mut Graph) {
        for balancer in &self.doomed.balancers {
            let mut parents = self.ends_of(self.addresses_on(&balancer.vip_port_id));
            if !self.scope.owner.made(balancer) {
                // The cluster's controller would make it again.
                parents.extend(self.ends(&self.doomed.servers));
            }
            self.gone.insert(balancer.id.clone(), add_balancer(graph, self.scope, balancer.clone(), parents));
        }
    }

    pub(super) fn add_storage(&mut self, graph: &mut Graph) {
        let servers = &self.doomed.servers;
        for volume in &self.doomed.root_volumes {
            let gone = add_foreign_hold(graph, volume, servers).unwrap_or_else(|| {
                let holds = |server: &&Server| {
                    server.name == volume.name || volume.attachments.iter().any(|it| it.server_id == server.id)
                };
                add_volume(graph, self.scope, volume.clone(), self.ends(servers.iter().filter(holds)))
            });
            self.gone.insert(volume.id.clone(), gone);
        }
        // On Ceph, disks are clones that hold their image.
        let holders = [self.ends(servers), self.ends(&self.doomed.root_volumes)].concat();
        for image in &self.doomed.images {
            let is_booted = image.name == self.scope.owner.image_name();
            let parents = if is_booted { holders.clone() } else { self.after.into_iter().collect() };
            self.add_plain(graph, image, parents);
        }
    }
}

pub fn add_server(graph: &mut Graph, scope: &Arc<Scope>, server: Server, change: Change, parents: Vec<Done>) -> Done {
    let scope = Arc::clone(scope);
    let gone = graph.add(format!("old server {}", server.name), parents, |step, _| async move {
        step.perform(change, remove_server(&step, &scope, server)).await
    });
    gone.done()
}

pub async fn remove_server(step: &Step, scope: &Scope, server: Server) -> anyhow::Result<()> {
    let next = |server: &Server| {
        let is_going = machines::state(server) == MachineState::Deleting;
        if is_going { (Next::Remind, "being deleted".to_owned()) } else { (Next::Request, server.status.clone()) }
    };
    if server.name.starts_with(&scope.owner.name("")) {
        return remove(step, scope, (&scope.servers, Some(&scope.existing)), server, next).await;
    }
    // The shared polls go by the cluster's names, and so miss one that was named otherwise.
    let own_poll = listing(&scope.cloud, vec![("name", format!("^{}$", regex::escape(&server.name)))]);
    remove(step, scope, (&own_poll, None), server, next).await
}

/// For snapshots and shares, which go some time after the request.
pub fn add_stored<T: Resource>(
    graph: &mut Graph,
    scope: &Arc<Scope>,
    items: &[T],
    status: fn(&T) -> &String,
    parents: &[Done],
) -> Vec<Done> {
    let shared: Listing<T> = listing(&scope.cloud, Vec::new());
    let add = |item: &T| {
        let (scope, shared, item, name) = (Arc::clone(scope), Arc::clone(&shared), item.clone(), label(item));
        let gone = graph.add(format!("{} {name}", T::KIND.noun), parents.to_vec(), move |step, _| async move {
            let next = |item: &T| {
                let is_busy = ["creating", "deleting"].contains(&status(item).as_str());
                (if is_busy { Next::Wait } else { Next::Request }, status(item).clone())
            };
            step.perform(deletion::<T>(name), remove(&step, &scope, (&shared, None), item, next)).await
        });
        gone.done()
    };
    items.iter().map(add).collect()
}

pub fn add_balancer(graph: &mut Graph, scope: &Arc<Scope>, balancer: LoadBalancer, parents: Vec<Done>) -> Done {
    let (scope, name) = (Arc::clone(scope), label(&balancer));
    let gone = graph.add(format!("old load balancer {name}"), parents, |step, _| async move {
        let next = |balancer: &LoadBalancer| {
            let status = balancer.provisioning_status.clone();
            (if status.starts_with("PENDING") || status == "DELETED" { Next::Wait } else { Next::Request }, status)
        };
        let change = deletion::<LoadBalancer>(name).taking([("load_balancer", -1), ("port", -1)]);
        step.perform(change, remove(&step, &scope, (&scope.balancers, None), balancer, next)).await
    });
    gone.done()
}

/// An asset that fails, if a server other than the cluster's `servers` has the volume attached.
pub fn add_foreign_hold(graph: &mut Graph, volume: &Volume, servers: &[Server]) -> Option<Done> {
    let foreign = volume.attachments.iter().find(|it| !has(servers, &it.server_id))?;
    let cause = format!("server {} has it attached, and is not this cluster's", foreign.server_id);
    Some(add_blocked(graph, format!("volume {}", label(volume)), cause))
}

/// Nova may be deleting it already, or be about to let go of it.
pub fn add_volume(graph: &mut Graph, scope: &Arc<Scope>, volume: Volume, parents: Vec<Done>) -> Done {
    let (scope, name) = (Arc::clone(scope), label(&volume));
    let gone = graph.add(format!("old volume {name}"), parents, |step, _| async move {
        let next = |volume: &Volume| {
            let is_idle = volume.status == "available" || volume.status.starts_with("error");
            (if is_idle { Next::Request } else { Next::Wait }, volume.status.clone())
        };
        let change = deletion::<Volume>(name).taking([("volumes", -1), ("gigabytes", -volume.size.cast_signed())]);
        step.perform(change, remove(&step, &scope, (&scope.volumes, None), volume, next)).await
    });
    gone.done()
}

/// Asks for the deletion whenever `next` says that none is under way, until the item is gone.
async fn remove<T: Resource>(
    step: &Step,
    scope: &Scope,
    (listing, brief): (&Listing<T>, Option<&Listing<BriefServer>>),
    item: T,
    next: impl Fn(&T) -> (Next, String),
) -> anyhow::Result<()> {
    let (mut due, mut refusal) = (!matches!(next(&item).0, Next::Wait), None);
    let ask = || async {
        match write::delete::<T>(&scope.cloud, item.id()).await {
            // Cinder says 400 and Octavia 409 to a request that another has overtaken, such as our own whose reply was
            // lost.
            Err(cause) if matches!(cause.downcast_ref().and_then(Error::status), Some(400 | 409)) => Ok(Some(cause)),
            other => other.map(|()| None),
        }
    };
    for _ in 0..=MAX_REQUESTS {
        if due {
            refusal = ask().await?;
        }
        let mut asked = Instant::now();
        loop {
            if let Some(brief) = brief
                && leaves_soon(brief, item.id()).await?
            {
                return Ok(());
            }
            let Some((next, status)) = watch(listing, item.id(), |item| Ok(Some(item.map(&next)))).await? else {
                return Ok(());
            };
            step.waiting(format!("it is still {status}"));
            match next {
                Next::Request => break,
                Next::Remind if asked.elapsed() > REMINDER => {
                    ask().await?;
                    asked = Instant::now();
                }
                Next::Remind | Next::Wait => {}
            }
        }
        due = true;
    }
    bail!(refusal.unwrap_or_else(|| anyhow!("the cloud accepts its deletion, but then keeps it")))
}
