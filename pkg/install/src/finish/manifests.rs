//! Getting `manifests/` into the cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use keelstack_asset::{Action, Change, Graph, Output, Step};
use keelstack_cluster::Api;

use super::patience::pause;
use crate::Workspace;
use crate::file_assets::Manifests;

/// How long a missing kind or namespace gets to appear, counted from the last object that went in.
const MISSING_GRACE: Duration = Duration::from_mins(2);

/// Applying only after a change leaves alone what operators have since edited in the cluster.
fn due(workspace: &Workspace, manifests: &Manifests) -> Option<Change> {
    let applied = workspace.state.read(|state| state.applied_manifests.clone());
    let action = if applied.is_some() { Action::Update } else { Action::Create };
    (applied != Some(manifests.digest()) && !manifests.0.is_empty())
        .then(|| Change::new(action, "objects of", "manifests/"))
}

/// Shows in a plan what the waits will apply.
pub(crate) fn add_plan(graph: &mut Graph, workspace: &Workspace, manifests: Output<Arc<Manifests>>) {
    let workspace = workspace.clone();
    graph.add("manifests to apply", manifests, |step, manifests| async move {
        if let Some(change) = due(&workspace, &manifests).filter(|_| step.is_plan()) {
            step.record(change);
        }
        Ok(())
    });
}

/// Goes round until all are in, so that the order of the files never matters.
pub(super) async fn apply(step: &Step, workspace: &Workspace, api: &Api, manifests: &Manifests) -> anyhow::Result<()> {
    let Some(change) = due(workspace, manifests) else { return Ok(()) };
    let mut pending: Vec<_> =
        manifests.0.iter().flat_map(|(file, objects)| objects.iter().map(move |object| (file, object))).collect();
    let mut last_progress = Instant::now();
    loop {
        let mut again = Vec::new();
        for (file, object) in pending {
            let Err(error) = api.apply(object).await else {
                last_progress = Instant::now();
                continue;
            };
            let [kind, name] =
                [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
            let cause = format!("{kind} {name} in {file}: {error}");
            if error.is_invalid_request() || (error.code() == Some(404) && last_progress.elapsed() > MISSING_GRACE) {
                return Err(anyhow!(cause));
            }
            step.waiting(cause);
            again.push((file, object));
        }
        if again.is_empty() {
            break;
        }
        pending = again;
        pause().await;
    }
    workspace.state.update(|state| state.applied_manifests = Some(manifests.digest()))?;
    step.record(change);
    Ok(())
}
