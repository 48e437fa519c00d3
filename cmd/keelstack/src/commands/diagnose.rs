//! `gather bootstrap` and `analyze`, and what every install leaves behind to explain itself.

use std::path::{Path, PathBuf};
use std::time::Duration;

use keelstack_asset::{Access, Directory};
use keelstack_cluster::{MachineState, Platform};
use keelstack_install::{
    Bundle, Class, Error, GatherOptions, Gathering, Run, TIMELINE, Target, Timeline, Workspace, newest_bundle,
};

use crate::args::GatherBootstrap;
use crate::interrupt::{interruptible, resumable};
use crate::terminal::{confirm, print};
use crate::{cloud, log};

const GAPS_SHOWN: usize = 5;
/// A cloud that has just failed a create may not answer at all.
const GLANCE_AT_SERVERS: Duration = Duration::from_secs(20);
const DOOR_LEFT: &str = "the next `keelstack gather bootstrap` or `destroy cluster` removes the temporary floating IP";

pub(super) async fn gather(directory: &Directory, args: GatherBootstrap) -> Result<(), Error> {
    let target = Target::find(directory, args.cluster.infra_id)?;
    let options = GatherOptions { bootstrap: args.bootstrap, masters: args.master, keys: args.key };
    let platform = match interruptible(cloud::of_target(&target, args.cluster.cloud.as_deref())).await {
        Err(error) if error.class == Class::Interrupted => return Err(error),
        connected => connected.map_err(|error| error.to_string()),
    };
    let platform = platform.as_deref().map_err(String::clone);
    tracing::info!("Gathering the logs of {}", target.metadata.infra_id);
    let mut gathering = interruptible(Gathering::start(directory, &target, platform.clone(), &options)).await?;

    let mut closed = Ok(());
    if let Ok(platform) = platform {
        let entered = enter_by_door(&mut gathering, platform, args.yes).await;
        // With or without a door of our own, since a run that was killed may have left one.
        closed = resumable(DOOR_LEFT, gathering.close_doors(platform)).await.map_err(|error| error.hint(DOOR_LEFT));
        if let Err(error) = entered {
            return closed.and(Err(error));
        }
    }
    let bundle = finish(gathering)?;
    if !args.skip_analysis {
        print(&keelstack_install::analyze(&bundle.path)?.to_string())?;
    }
    closed
}

async fn enter_by_door(gathering: &mut Gathering, platform: &dyn Platform, yes: bool) -> Result<(), Error> {
    let Some(machine) = gathering.wants_door() else { return Ok(()) };
    let door = format!("a temporary floating IP on {}, open to SSH", machine.name);
    if !yes && !confirm(&format!("No node answers over SSH. Add {door}, and remove it afterwards?")).await? {
        tracing::info!("No node answers over SSH. With --yes, gather tries {door}");
        return Ok(());
    }
    tracing::info!("Adding {door}");
    // A signal during this step takes effect at the next, when the cloud can tell what there is to remove.
    let Some(address) = gathering.open_door(platform).await else { return Ok(()) };
    interruptible(gathering.use_door(address)).await
}

fn finish(gathering: Gathering) -> Result<Bundle, Error> {
    let bundle = gathering.finish(log::FILE)?;
    for gap in bundle.missing.iter().take(GAPS_SHOWN) {
        tracing::warn!("the bundle lacks {gap}");
    }
    if bundle.missing.len() > GAPS_SHOWN {
        tracing::warn!("and {} more, which its missing.txt lists", bundle.missing.len() - GAPS_SHOWN);
    }
    tracing::info!("Log bundle: {}", bundle.path.display());
    Ok(bundle)
}

pub(super) async fn analyze(directory: &Directory, file: Option<PathBuf>) -> Result<(), Error> {
    let in_directory = |file: &Path| Some(directory.root().join(file)).filter(|path| path.exists());
    let path = if let Some(file) = file {
        in_directory(&file).unwrap_or(file)
    } else {
        let newest = newest_bundle(directory)?;
        tracing::info!("Reading {}", newest.display());
        newest
    };
    // On a thread of its own, so that signals are still heard.
    let reading = tokio::task::spawn_blocking(move || keelstack_install::analyze(&path));
    print(&interruptible(async { reading.await.expect("the analysis does not panic") }).await?.to_string())
}

/// Says where the time went, and leaves the picture.
pub(super) fn timeline(workspace: &Workspace, run: &Run) {
    let Some(timeline) = Timeline::new(&run.spans()) else { return };
    let (directory, picture) = (&workspace.directory, timeline.svg(workspace.infra_id().as_str()));
    match directory.write(TIMELINE, picture.as_bytes(), Access::Public) {
        Ok(()) => tracing::info!("{timeline}Picture: {}", directory.path(TIMELINE).display()),
        Err(cause) => tracing::warn!("{cause}"),
    }
}

/// Reports a failed install at once, and then looks for its cause. What it returns has only the exit code left to give.
pub(super) async fn explain(workspace: &Workspace, platform: &dyn Platform, run: &Run, error: Error) -> Error {
    let concerns_nodes = match error.class {
        Class::Bootstrap | Class::Install | Class::Operators => true,
        // Otherwise the cloud's own answer is the cause, and servers that have only just started would mislead.
        Class::Infrastructure => {
            let machines = tokio::time::timeout(GLANCE_AT_SERVERS, platform.machines(&workspace.infra_id())).await;
            machines.into_iter().flatten().flatten().any(|machine| machine.state == MachineState::Broken)
        }
        Class::Other | Class::Config | Class::Interrupted => false,
    };
    if !concerns_nodes {
        return error;
    }
    timeline(workspace, run);
    log::failure(&error);
    if let Err(cause) = interruptible(gather_unasked(&workspace.directory, platform)).await {
        tracing::warn!("no log bundle was analyzed: {cause}");
    }
    Error { class: error.class, causes: Vec::new(), hint: None }
}

/// Changes nothing in the cloud, and asks nothing: whoever started the install may have walked away.
async fn gather_unasked(directory: &Directory, platform: &dyn Platform) -> Result<(), Error> {
    tracing::info!("Gathering logs to find the cause");
    let target = Target::find(directory, None)?;
    let gathering = Gathering::start(directory, &target, Ok(platform), &GatherOptions::default()).await?;
    let wants_door = gathering.wants_door().is_some();
    let bundle = finish(gathering)?;
    if wants_door {
        tracing::info!("For the nodes' own logs, `keelstack gather bootstrap` offers a temporary floating IP");
    }
    tracing::info!("\n{}", keelstack_install::analyze(&bundle.path)?.to_string().trim_end());
    Ok(())
}
