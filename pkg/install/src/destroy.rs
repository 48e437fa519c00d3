//! `destroy cluster`: find what is ours, delete it, and look again until nothing is left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use keelstack_asset::{Access, Action, Change, Directory, Files, Mode, OnFailure, Versioned, Walk};
use keelstack_cluster::{Holdings, Item, Platform};
use keelstack_config::{InfraId, Metadata};
use secrecy::SecretString;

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
            let bare = Metadata {
                cluster_name: None,
                cluster_id: None,
                infra_id,
                cloud: None,
                project_id: None,
                regions: vec![],
            };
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

    /// All that the private state holds which must stay out of logs.
    pub fn secrets(&self) -> Vec<SecretString> {
        self.state().map(|state| state.read(State::secrets)).unwrap_or_default()
    }

    /// A damaged state file must not stand in the way of a destroy; its tokens expire by themselves.
    fn state(&self) -> Option<Versioned<State>> {
        State::load(self.directory.as_ref()?).ok()?
    }

    async fn revoke_key_tokens(&self, platform: &dyn Platform) -> anyhow::Result<()> {
        let tokens = self.state().and_then(|state| state.read(State::issued_key_tokens)).unwrap_or_default();
        try_join_all(tokens.iter().map(|token| platform.revoke(token))).await.map(drop)
    }
}

/// A cluster as found, ready to be deleted.
pub struct Destruction {
    target: Target,
    regions: Vec<Region>,
}

struct Region {
    platform: Arc<dyn Platform>,
    holdings: Box<dyn Holdings>,
}

impl Destruction {
    /// `platforms` has one for each region that the cluster may be in.
    pub async fn new(target: Target, platforms: Vec<Arc<dyn Platform>>, timeout: Duration) -> Result<Self, Error> {
        let deadline = Instant::now() + timeout;
        let search = |platform: Arc<dyn Platform>| async {
            target.check_account(platform.as_ref())?;
            let holdings = before(deadline, platform.discover(&target.metadata.infra_id)).await?;
            Ok::<_, Error>(Region { platform, holdings })
        };
        let regions = try_join_all(platforms.into_iter().map(search)).await?;
        Ok(Self { target, regions })
    }

    /// Users' data, which goes only when they say so.
    pub fn data(&self) -> Vec<Item> {
        self.regions.iter().flat_map(|region| region.holdings.data()).collect()
    }

    pub async fn plan(&self, delete_data: bool) -> Vec<Change> {
        let mut changes = Vec::new();
        for Region { holdings, .. } in &self.regions {
            let report = Walk::quiet(Mode::Plan).run(holdings.teardown(delete_data)).await;
            for warning in
                Error::from_failures(Class::Other, &report.failures).causes.iter().chain(&holdings.unchecked())
            {
                tracing::warn!("{warning}");
            }
            changes.extend(report.changes);
        }
        changes
    }

    /// A region that cannot be emptied does not keep the others from it.
    pub async fn apply(self, run: &Run, delete_data: bool) -> Result<Vec<Change>, Error> {
        let Self { target, regions } = self;
        let (mut changes, mut causes) = (Vec::new(), Vec::new());
        if let Some(Region { platform, .. }) = regions.first()
            && let Err(cause) = before(run.deadline(), target.revoke_key_tokens(platform.as_ref())).await
        {
            causes.push(format!("the masters' token is not revoked: {cause:#}"));
        }
        for region in regions {
            match region.empty(run, &target.metadata.infra_id, delete_data).await {
                Ok(made) => changes.extend(made),
                Err(error) => causes.extend(error.causes),
            }
        }
        if !causes.is_empty() {
            let hint = "put that right and run the same command again; it deletes what is left";
            return Err(Error { class: Class::Other, causes, hint: None }.hint(hint));
        }
        if let Some(directory) = &target.directory {
            clear(directory, &target.metadata)?;
        }
        Ok(changes)
    }
}

impl Region {
    async fn empty(mut self, run: &Run, infra_id: &InfraId, delete_data: bool) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let report = run.walk(self.holdings.teardown(delete_data), OnFailure::Continue).await;
            if !report.failures.is_empty() {
                return Err(remains(&report));
            }
            let (kept, gone): (Vec<_>, Vec<_>) =
                report.changes.into_iter().partition(|change| change.action == Action::Keep);
            if gone.is_empty() {
                changes.extend(kept);
                let causes = self.holdings.unchecked();
                return if causes.is_empty() {
                    Ok(changes)
                } else {
                    Err(Error { class: Class::Other, causes, hint: None })
                };
            }
            changes.extend(gone);
            self.holdings = before(run.deadline(), self.platform.discover(infra_id)).await?;
        }
        Err(Error::new(Class::Other, format!("new resources of {infra_id} keep appearing")))
    }
}

/// `destroy bootstrap`. Kubernetes needs no bootstrap machine, so all there is to remove is the masters' way to their keys.
pub async fn destroy_bootstrap(target: &Target, platform: &dyn Platform) -> Result<(), Error> {
    target.check_account(platform)?;
    let (revoked, removed) =
        tokio::join!(target.revoke_key_tokens(platform), platform.remove_key_object(&target.metadata.infra_id));
    revoked.and(removed)?;
    if let Some(state) = target.state() {
        state.update(|state| state.key_tokens = None)?;
    }
    Ok(())
}

/// Holds work that is no asset to the deadline too.
async fn before<T>(deadline: Instant, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let outcome = tokio::time::timeout_at(deadline.into(), work).await;
    outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("time ran out while waiting for the cloud")))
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
