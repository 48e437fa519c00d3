//! `destroy cluster`: find what is ours, delete it, and look again until nothing is left.

use std::sync::Arc;

use futures::future::try_join_all;
use keelstack_asset::{Access, Action, Change, Directory, Files, Mode, OnFailure, Walk};
use keelstack_cluster::{Holdings, Item, Platform};
use keelstack_config::{InfraId, Metadata};

use crate::error::some_of;
use crate::file_assets::MANIFESTS;
use crate::state::{self, State};
use crate::workspace::{METADATA, check_project, read_metadata};
use crate::{Class, Error, Run};

/// The last `metadata.json`, kept so that destroying twice still has something to check.
const TOMBSTONE: &str = "destroyed.json";
/// A dying cluster can make a last balancer or volume. More rounds than this mean that something else is at work.
const MAX_ROUNDS: usize = 4;

/// The cluster that a command without a config is about.
#[derive(Clone)]
pub struct Target {
    pub metadata: Metadata,
    /// Set when the directory belongs to this cluster.
    pub directory: Option<Directory>,
}

impl Target {
    pub fn find(directory: &Directory, infra_id: Option<InfraId>) -> Result<Self, Error> {
        let in_directory = |metadata| Self { metadata, directory: Some(directory.clone()) };
        let current = read_metadata(directory, METADATA);
        if let Some(infra_id) = infra_id {
            let bare = Metadata { cluster_name: None, cluster_id: None, infra_id, cloud: None, project_id: None, regions: vec![] };
            let same = current.ok().flatten().filter(|metadata| metadata.infra_id == bare.infra_id);
            return Ok(same.map_or(Self { metadata: bare, directory: None }, in_directory));
        }
        if let Some(metadata) = current? {
            return Ok(in_directory(metadata));
        }
        let root = directory.root().display();
        if let Some(state) = State::load(directory)?.map(|state| state.get())
            && let Some(pinned) = state.pinned
        {
            return Ok(in_directory(Metadata {
                cluster_name: Some(state.cluster_name),
                cluster_id: state.cluster_id,
                infra_id: state.infra_id,
                cloud: Some(pinned.cloud),
                project_id: Some(pinned.project_id),
                regions: pinned.region.into_iter().collect(),
            }));
        }
        let destroyed = read_metadata(directory, &Directory::private(TOMBSTONE))?;
        destroyed.map(|metadata| Self { metadata, directory: None }).ok_or_else(|| {
            Error::new(Class::Other, format!("there is no {METADATA} in {root}, so no cluster was created from it"))
                .hint("name the cluster's folder with --dir, or find it with `keelstack list clusters` and pass --infra-id")
        })
    }

    pub(crate) fn check_account(&self, platform: &dyn Platform) -> Result<(), Error> {
        check_project(self.metadata.project_id.as_deref(), &platform.account())
    }
}

/// A cluster as found, ready to be deleted.
pub struct Destruction {
    target: Target,
    platform: Arc<dyn Platform>,
    holdings: Box<dyn Holdings>,
}

impl Destruction {
    pub async fn new(target: Target, platform: Arc<dyn Platform>) -> Result<Self, Error> {
        target.check_account(platform.as_ref())?;
        let holdings = platform.discover(&target.metadata.infra_id).await?;
        Ok(Self { target, platform, holdings })
    }

    /// Users' data, which goes only when they say so.
    pub fn data(&self) -> Vec<Item> {
        self.holdings.data()
    }

    pub async fn plan(&self, delete_data: bool) -> Vec<Change> {
        let report = Walk::quiet(Mode::Plan).run(self.holdings.teardown(delete_data)).await;
        for warning in Error::from_failures(Class::Other, &report.failures).causes.iter().chain(&self.holdings.unchecked()) {
            tracing::warn!("{warning}");
        }
        report.changes
    }

    pub async fn apply(mut self, run: &Run, delete_data: bool) -> Result<Vec<Change>, Error> {
        const AGAIN: &str = "put that right and run the same command again; metadata.json is kept until nothing remains";
        let infra_id = self.target.metadata.infra_id.clone();
        let (revoked, changes) = tokio::join!(self.revoke_key_tokens(), async {
            let report = run.walk(self.holdings.teardown(delete_data), OnFailure::Continue).await;
            if report.failures.is_empty() { Ok(report.changes) } else { Err(remains(&report).hint(AGAIN)) }
        });
        let mut changes = changes?;
        revoked?;
        let mut deleted = changes.iter().any(|change| change.action != Action::Keep);
        for round in 1.. {
            if !deleted {
                break;
            }
            if round == MAX_ROUNDS {
                return Err(Error::new(Class::Other, format!("new resources of {infra_id} keep appearing")).hint(AGAIN));
            }
            self.holdings = self.platform.discover(&infra_id).await?;
            let report = run.walk(self.holdings.teardown(delete_data), OnFailure::Continue).await;
            if !report.failures.is_empty() {
                return Err(remains(&report).hint(AGAIN));
            }
            deleted = report.changes.iter().any(|change| change.action != Action::Keep);
            changes.extend(report.changes.into_iter().filter(|change| change.action != Action::Keep));
        }
        let causes = self.holdings.unchecked();
        if !causes.is_empty() {
            return Err(Error { class: Class::Other, causes, hint: None }.hint(AGAIN));
        }
        if let Some(directory) = &self.target.directory {
            clear(directory, &self.target.metadata)?;
        }
        Ok(changes)
    }

    /// A damaged state file must not stand in the way of a destroy; its tokens expire by themselves.
    async fn revoke_key_tokens(&self) -> anyhow::Result<()> {
        let state = self.target.directory.as_ref().and_then(|directory| State::load(directory).ok().flatten());
        let tokens = state.and_then(|state| state.read(State::issued_key_tokens)).unwrap_or_default();
        try_join_all(tokens.iter().map(|token| self.platform.revoke(token))).await.map(drop)
    }
}

fn remains(report: &keelstack_asset::Report) -> Error {
    let mut error = Error::from_failures(Class::Other, &report.failures);
    let skipped: Vec<_> = report.skipped().collect();
    if !skipped.is_empty() {
        error.causes.push(format!("so these remain too: {}", some_of(&skipped)));
    }
    error
}

/// Leaves the user's own files, and a directory in which create works again. `metadata.json` goes last.
fn clear(directory: &Directory, metadata: &Metadata) -> Result<(), Error> {
    directory.write(&Directory::private(TOMBSTONE), metadata.to_json().as_bytes(), Access::Secret)?;
    for name in Files::open(directory)?.clear()?.iter().filter(|name| !name.starts_with(MANIFESTS)) {
        // It trusts a CA that is gone, and would win over the next cluster's own.
        let aside = format!("{name}.{}", metadata.infra_id);
        directory.rename(name, &aside)?;
        tracing::info!("Your edited {name} belonged to this cluster, and is now {aside}");
    }
    directory.remove(&Directory::private(state::FILE))?;
    Ok(directory.remove(METADATA)?)
}
