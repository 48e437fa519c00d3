//! Users' data that the cluster stored: volumes, snapshots, shares and containers.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use futures::future::try_join_all;
use futures::join;
use keelstack_asset::{Action, Change, Done, Graph};
use keelstack_cluster::Item;
use openstack_client::{Error, Resource, Server, Service, Share, ShareSnapshot, Snapshot, Volume};

use super::Search;
use super::items::item;
use crate::inventory::has;
use crate::owner::{self, Owner};
use crate::scope::{Listing, Scope, listing, watch};
use crate::teardown::{add_foreign_hold, add_volume, deletion, label};
use crate::write;

const CINDER_CLUSTER: &str = "cinder.csi.openstack.org/cluster";
const MANILA_CLUSTER: &str = "manila.csi.openstack.org/cluster";

pub struct Data {
    volumes: Vec<Volume>,
    snapshots: Vec<Snapshot>,
    shares: Vec<Share>,
    share_snapshots: Vec<ShareSnapshot>,
    containers: Vec<String>,
}

fn names(metadata: &BTreeMap<String, String>, key: &str, owner: &Owner) -> bool {
    metadata.get(key).is_some_and(|id| id == owner.id.as_str())
}

impl Data {
    /// All but the volumes, whose listing also has the root volumes.
    pub(super) async fn find(search: &Search<'_>) -> Self {
        let (cloud, owner) = (&search.scope.cloud, &search.scope.owner);
        let (mut snapshots, mut shares, mut share_snapshots, containers) = join!(
            search.optional(Service::Volume, "volume snapshots", cloud.list::<Snapshot>(&[])),
            search.optional(Service::Share, "shares", cloud.list::<Share>(&[])),
            search.optional(Service::Share, "share snapshots", cloud.list::<ShareSnapshot>(&[])),
            search.optional(Service::ObjectStore, "containers", containers(search.scope)),
        );
        snapshots.retain(|snapshot| names(&snapshot.metadata, CINDER_CLUSTER, owner));
        shares.retain(|share| share.project_id == owner.project_id && names(&share.metadata, MANILA_CLUSTER, owner));
        share_snapshots.retain(|snapshot| has(&shares, &snapshot.share_id));
        Self { volumes: Vec::new(), snapshots, shares, share_snapshots, containers }
    }

    /// Before the CSI driver, a claim's volume had only its name to show.
    pub fn adopt_volumes(&mut self, owner: &Owner, mut volumes: Vec<Volume>) {
        let claimed = owner.name("dynamic-pvc-");
        volumes.retain(|volume| {
            names(&volume.metadata, CINDER_CLUSTER, owner)
                || crate::hosts::made_volume(owner, volume)
                || volume.name.starts_with(&claimed)
        });
        self.volumes = volumes;
    }

    pub fn items(&self) -> Vec<Item> {
        let container =
            |name: &String| Item { kind: "container", name: name.clone(), id: name.clone(), detail: String::new() };
        (self.volumes.iter().map(|volume| item(volume, format!("{} GiB", volume.size))))
            .chain(self.snapshots.iter().map(|snapshot| item(snapshot, &snapshot.status)))
            .chain(self.shares.iter().map(|share| item(share, &share.status)))
            .chain(self.share_snapshots.iter().map(|snapshot| item(snapshot, &snapshot.status)))
            .chain(self.containers.iter().map(container))
            .collect()
    }

    pub fn add_keeping(&self, graph: &mut Graph) {
        let items = self.items();
        graph.add("users' data", (), |step, ()| async move {
            for Item { kind, name, .. } in items {
                step.record(Change::new(Action::Keep, kind, name).because("users' data"));
            }
            Ok(())
        });
    }

    /// After the `ends` of the cluster's `servers`, which could still be writing.
    pub fn add_deletion(&self, graph: &mut Graph, scope: &Arc<Scope>, servers: &[Server], ends: &[Done]) {
        let snapshots = add_all(graph, scope, &self.snapshots, ends);
        for volume in &self.volumes {
            let of_it = self.snapshots.iter().zip(&snapshots).filter(|(snapshot, _)| snapshot.volume_id == volume.id);
            let mut parents: Vec<_> = of_it.map(|(_, gone)| *gone).chain(ends.iter().copied()).collect();
            parents.extend(add_foreign_hold(graph, volume, servers));
            add_volume(graph, scope, volume.clone(), parents);
        }
        let share_snapshots = add_all(graph, scope, &self.share_snapshots, ends);
        add_all(graph, scope, &self.shares, &[ends, &share_snapshots].concat());
        for name in self.containers.clone() {
            let cloud = scope.cloud.clone();
            graph.add(format!("container {name}"), ends.to_vec(), |step, _| async move {
                let delete = async { Ok(write::patiently(|| cloud.delete_container(&name)).await?) };
                step.perform(Change::new(Action::Delete, "container", &name), delete).await
            });
        }
    }
}

async fn containers(scope: &Scope) -> Result<Vec<String>, Error> {
    let all = scope.cloud.containers().await?;
    let metadata = try_join_all(all.iter().map(|name| scope.cloud.container_metadata(name))).await?;
    let is_ours = |(_, metadata): &(String, _)| names(metadata, &owner::KEY.to_lowercase(), &scope.owner);
    Ok(all.into_iter().zip(metadata).filter(is_ours).map(|(name, _)| name).collect())
}

/// For kinds that go some time after the request.
fn add_all<T: Resource + serde::Serialize>(
    graph: &mut Graph,
    scope: &Scope,
    items: &[T],
    parents: &[Done],
) -> Vec<Done> {
    let shared: Listing<T> = listing(&scope.cloud, Vec::new());
    let add = |item: &T| {
        let (cloud, shared, id, name) = (scope.cloud.clone(), Arc::clone(&shared), item.id().to_owned(), label(item));
        let gone = graph.add(format!("{} {name}", T::KIND.noun), parents.to_vec(), |step, _| async move {
            let delete = async {
                let requested = write::delete::<T>(&cloud, &id).await;
                // A repeat of a request whose reply was lost is refused, as the first is being carried out.
                watch(&shared, &id, |item| match item.map(|item| serde_json::json!(item)["status"].clone()) {
                    None => Ok(Some(())),
                    Some(status) if status == "deleting" => Ok(None),
                    Some(status) => match &requested {
                        Ok(()) => bail!("its deletion ended in status {status}"),
                        Err(cause) => bail!("{cause:#}"),
                    },
                })
                .await
            };
            step.perform(deletion::<T>(name), delete).await
        });
        gone.done()
    };
    items.iter().map(add).collect()
}
