//! `create cluster`. A first install, a resume, scaling and repair are all this one walk.

mod assets;
mod extras;
mod fate;
mod live;
mod openshift;
mod record;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use keelstack_asset::{Change, Graph, Mode, OnFailure, Outline, Output, Walk};
use keelstack_cluster::{Endpoints, HostStatus, Item, MACHINE_CONFIG_PORT, Machine, Made, Platform, Site, Slot};
use keelstack_config::{API_PORT, InstallConfig, LoadBalancer, Problem, UserDataFormat};

use self::extras::Annex;
pub use self::extras::{Part, check_user_data};
use self::fate::Roster;
use crate::error::some_of;
use crate::file_assets::{add_identity, unused_role_configs};
use crate::finish::{self, Goal};
use crate::state::Pinned;
use crate::workspace::METADATA;
use crate::{Class, Error, Run, Workspace};

const RESUME: &str = "put that right and run the same command again; it goes on from where it stopped";

/// What a run would do, worked out with no write.
pub struct Plan {
    workspace: Workspace,
    platform: Arc<dyn Platform>,
    /// Absent in a run for hosts or templates alone.
    cluster: Option<Blueprint>,
    annex: Annex,
    pub changes: Vec<Change>,
    pub warnings: Vec<Problem>,
}

/// All that the cluster's graph is built from. The plan and the real run each build their own.
struct Blueprint {
    workspace: Workspace,
    platform: Arc<dyn Platform>,
    site: Box<dyn Site>,
    format: UserDataFormat,
    roster: Roster,
}

#[derive(Debug)]
pub struct Outcome {
    /// Those of the cluster, if the run was about one.
    pub endpoints: Option<Endpoints>,
    pub hosts: Vec<HostStatus>,
    pub templates: Vec<Item>,
    pub changes: Vec<Change>,
}

impl Plan {
    pub async fn new(workspace: &Workspace, platform: &Arc<dyn Platform>, part: Part) -> Result<Self, Error> {
        workspace.check_account(platform.as_ref())?;
        let cluster = async {
            if part == Part::Everything && workspace.config.has_cluster() {
                return Blueprint::new(workspace, platform).await.map(Some);
            }
            workspace.check_for_stale_files().map(|()| None)
        };
        let (cluster, annex) = tokio::join!(cluster, Annex::inspect(workspace, platform.as_ref(), part));
        let (cluster, annex) = extras::both(cluster, annex)?;
        let (cluster, warnings): (_, Option<Vec<_>>) = cluster.unzip();
        let mut warnings: Vec<_> = warnings.into_iter().flatten().chain(annex.warnings()).collect();
        if annex.order.hosts {
            warnings.extend(settings::changed_on_hosts(workspace));
        }
        let (workspace, platform) = (workspace.clone(), Arc::clone(platform));
        let mut plan = Self { workspace, platform, cluster, annex, changes: Vec::new(), warnings };

        let report = Walk::quiet(Mode::Plan).run(plan.graph(Duration::ZERO).0).await;
        if !report.failures.is_empty() {
            return Err(Error::from_failures(Class::Config, &report.failures));
        }
        let at_home = plan.annex.check_quota(&report.changes).await?;
        if let Some(cluster) = &plan.cluster {
            cluster.site.check_quota(&at_home).await?;
        }
        plan.changes = report.changes;
        Ok(plan)
    }

    pub fn outline(&self) -> Vec<Outline> {
        self.graph(Duration::ZERO).0.outline().to_vec()
    }

    fn graph(&self, timeout: Duration) -> (Graph, Option<Output<Endpoints>>, Made) {
        let order = &self.annex.order;
        let Some(cluster) = &self.cluster else {
            let mut graph = Graph::default();
            let identity = add_identity(&mut graph, &self.workspace);
            let recorded = record::add(&mut graph, identity, &self.workspace, self.platform.account(), order, None);
            let made = self.annex.add(&mut graph, recorded, &[]);
            return (graph, None, made);
        };
        let (mut graph, recorded, network) = cluster.graph(timeout, order);
        let made = self.annex.add(&mut graph, recorded, &network.reachable);
        (graph, Some(network.endpoints), made)
    }

    /// With `wait`, it succeeds only once every node is Ready and cluster DNS answers.
    pub async fn apply(self, run: &Run, wait: bool) -> Result<Outcome, Error> {
        let mut result = self.converge(run, wait).await;
        let Some(Blueprint { workspace, platform, roster, .. }) = &self.cluster else { return result };
        // A master from an earlier run may only now have found its token dead. It holds nothing, so start it anew.
        if result.as_ref().is_err_and(|error| error.class == Class::Bootstrap)
            && let Ok(again) = Self::new(workspace, platform, Part::Everything).await
            && again.cluster.as_ref().is_some_and(|cluster| cluster.roster.replaces_a_master_kept_by(roster))
            && !again.changes.iter().any(|change| change.destructive)
        {
            result = again.converge(run, wait).await;
        }
        if result.is_err() {
            if roster.formed && workspace.adopted.is_none() {
                finish::let_fetch_keys(workspace, platform, run).await;
            }
            if let Err(cause) = workspace.withdraw_keys(platform.as_ref()).await {
                tracing::warn!("the masters' key object or its token may be left, until the next run: {cause:#}");
            }
        }
        result
    }

    async fn converge(&self, run: &Run, wait: bool) -> Result<Outcome, Error> {
        if let Some(cluster) = &self.cluster {
            cluster.note_launch_of_bootstrap()?;
        }
        let (graph, endpoints, made) = self.graph(run.timeout());
        let report = run.walk(graph, OnFailure::Continue).await;
        if !report.failures.is_empty() {
            return Err(Error::from_failures(Class::Infrastructure, &report.failures).hint(RESUME));
        }
        let (endpoints, mut changes) = (endpoints.and_then(|output| output.get().cloned()), report.changes);
        if let Some((cluster, endpoints)) = self.cluster.as_ref().zip(endpoints.as_ref()) {
            cluster.note_bootstrap(endpoints)?;
            if self.workspace.config.platform.load_balancer == LoadBalancer::UserManaged {
                cluster.announce_back_ends().await?;
            }
            if wait {
                changes.extend(finish::wait_for(&self.workspace, &self.platform, run, Goal::Install).await?);
            }
        }
        let mut hosts: Vec<_> = made.hosts.iter().filter_map(Output::get).cloned().collect();
        hosts.sort_by_key(|host| self.workspace.config.hosts.iter().position(|it| it.name == host.name));
        let templates = made.templates.iter().filter_map(Output::get).cloned().collect();
        Ok(Outcome { endpoints, hosts, templates, changes })
    }
}

impl Blueprint {
    async fn new(workspace: &Workspace, platform: &Arc<dyn Platform>) -> Result<(Self, Vec<Problem>), Error> {
        let pinned = workspace.state.read(|state| state.pinned.clone());
        let unused = pinned.is_none() && workspace.metadata.is_none();
        let pinned = pinned.filter(Pinned::has_cluster);
        let site = platform.inspect(&workspace.config, &workspace.infra_id(), unused).await?;
        let machines = site.machines();
        if pinned.is_none() && !machines.is_empty() {
            return Err(keys_are_lost(&machines));
        }
        workspace.check_for_stale_files()?;
        let format = (pinned.map(|pinned| pinned.user_data_format))
            .or(workspace.config.user_data_format)
            .or(site.user_data_format())
            .unwrap_or(UserDataFormat::CloudInit);
        let roster = match &workspace.adopted {
            Some(files) => Roster::of_openshift(workspace, files, platform.as_ref(), &machines).await?,
            None => Roster::new(workspace, platform.as_ref(), &machines).await?,
        };
        let mut warnings = site.warnings();
        warnings.extend(unused_role_configs(workspace, format));
        warnings.extend(
            keepalived_may_be_missing(&workspace.config, format).filter(|_| roster.launching().next().is_some()),
        );
        if !machines.is_empty() {
            warnings.extend(settings::changed(workspace));
        }
        let blueprint = Self { workspace: workspace.clone(), platform: Arc::clone(platform), site, format, roster };
        warnings.extend(blueprint.openshift_warnings()?);
        Ok((blueprint, warnings))
    }

    async fn announce_back_ends(&self) -> Result<(), Error> {
        let machines = self.platform.machines(&self.workspace.infra_id()).await?;
        let (config, slots) = (&self.workspace.config, self.roster.slots());
        let (platform, on_masters) = (&config.platform, Slot::masters_serve_ingress(config, &slots));
        let adopted = self.workspace.adopted.as_ref();
        let ports = [API_PORT].into_iter().chain(adopted.map(|_| MACHINE_CONFIG_PORT)).chain([80, 443]);
        for (port, is_ingress) in ports.map(|port| (port, port <= 443)) {
            for &vip in if is_ingress { &platform.ingress_vips } else { &platform.api_vips } {
                let has_role = |slot: &Slot| match (is_ingress, slot.is_master()) {
                    (true, true) => on_masters && !slot.is_bootstrap(),
                    (is_ingress, is_master) => is_ingress != is_master,
                };
                let serves = |machine: &&Machine| slots.iter().any(|slot| slot.name == machine.name && has_role(slot));
                let address = |machine: &Machine| {
                    machine.addresses.iter().copied().find(|address| {
                        address.is_ipv4() == vip.is_ipv4()
                            && config.networking.machine.iter().any(|range| range.contains(address))
                    })
                };
                let socket = |address| std::net::SocketAddr::new(address, port).to_string();
                let mut back_ends: Vec<_> = machines.iter().filter(serves).filter_map(address).map(socket).collect();
                if is_ingress && adopted.is_some_and(|files| files.makes_workers()) {
                    back_ends.push("the workers that the cluster makes".to_owned());
                }
                let limit = if port == MACHINE_CONFIG_PORT { ", for the machine network alone" } else { "" };
                tracing::info!("Your balancer must forward TCP {} to {}{limit}", socket(vip), back_ends.join(", "));
            }
        }
        Ok(())
    }
}

fn keepalived_may_be_missing(config: &InstallConfig, format: UserDataFormat) -> Option<Problem> {
    let has_no_image = config.kubernetes.as_ref()?.images.keepalived.is_none();
    let message = "is not set, so the nodes' image must have keepalived, which stock Fedora CoreOS and Flatcar do not";
    (has_no_image && format == UserDataFormat::Ignition && config.platform.load_balancer == LoadBalancer::Keepalived)
        .then(|| Problem::new("kubernetes.images.keepalived", message))
}

fn keys_are_lost(machines: &[Machine]) -> Error {
    let names: Vec<_> = machines.iter().map(|machine| &machine.name).collect();
    let cause =
        format!("the cluster in {METADATA} has servers ({}), but its keys are not in this directory", some_of(&names));
    Error::new(Class::Other, cause)
        .hint("restore the .keelstack folder from a backup, or run `keelstack destroy cluster` to start anew")
}
