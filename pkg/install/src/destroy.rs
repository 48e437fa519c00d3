//! `destroy cluster`: find what is ours, delete it, and look again until nothing is left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use keelstack_asset::{Action, Change, Mode, OnFailure, Walk};
use keelstack_cluster::{Holdings, Item, Platform};
use keelstack_config::InfraId;

use crate::error::some_of;
use crate::{Class, Error, Run, Target};

/// A dying cluster can make a last balancer or volume. More rounds than this mean that something else is at work.
const MAX_ROUNDS: usize = 4;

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
        target.clear_directory()?;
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

/// `destroy bootstrap`: the key object with its token, and OpenShift's bootstrap machine. Gives what went of the latter.
pub async fn destroy_bootstrap(target: &Target, platform: &dyn Platform, run: &Run) -> Result<Vec<Change>, Error> {
    target.check_account(platform)?;
    let (revoked, removed) =
        tokio::join!(target.revoke_key_tokens(platform), platform.remove_key_object(&target.metadata.infra_id));
    revoked.and(removed)?;
    if let Some(state) = target.state() {
        state.update(|state| (state.key_tokens, state.had_bootstrap) = (None, true))?;
    }
    remove_bootstrap_machine(&target.metadata.infra_id, platform, run).await
}

pub(crate) async fn remove_bootstrap_machine(
    infra_id: &InfraId,
    platform: &dyn Platform,
    run: &Run,
) -> Result<Vec<Change>, Error> {
    let holdings = before(run.deadline(), platform.discover(infra_id)).await?;
    let report = run.walk(holdings.bootstrap_teardown(), OnFailure::Continue).await;
    if report.failures.is_empty() {
        return Ok(report.changes);
    }
    Err(remains(&report).hint("put that right and run the same command again; it deletes what is left"))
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
