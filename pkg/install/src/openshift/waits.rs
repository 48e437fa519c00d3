//! From running servers to an installed OpenShift, by the signs that `openshift-install` waits for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use keelstack_asset::{Action, Change, Done, Graph, OnFailure, Step};
use keelstack_cluster::{Api, Platform, Slot};
use keelstack_config::LoadBalancer;
use serde_json::Value;
use tokio::sync::Mutex;

use super::Adopted;
use super::approval::Approver;
use super::conditions;
use crate::destroy::remove_bootstrap_machine;
use crate::error::some_of;
use crate::finish::GO_ON;
use crate::finish::patience::{keep_trying, pause};
use crate::finish::watch::Watch;
use crate::{Class, Error, Goal, Run, Workspace};

const BOOTSTRAP_STATUS: &[&str] = &["api", "v1", "namespaces", "kube-system", "configmaps", "bootstrap"];
const ETCD: &[&str] = &["apis", "operator.openshift.io", "v1", "etcds", "cluster"];
const VERSION: &[&str] = &["apis", "config.openshift.io", "v1", "clusterversions", "version"];
pub(crate) const OPERATORS: &[&str] = &["apis", "config.openshift.io", "v1", "clusteroperators"];
const CONSOLE: &[&str] = &["apis", "route.openshift.io", "v1", "namespaces", "openshift-console", "routes", "console"];
const CONSOLE_PATIENCE: Duration = Duration::from_mins(2);
const WORKERS_INTERVAL: Duration = Duration::from_secs(5);
const SETTLING: &str = "settling of the operators";

struct Waits {
    workspace: Workspace,
    platform: Arc<dyn Platform>,
    api: Api,
    nodes: Vec<Slot>,
    has_bootstrap: bool,
    /// Only our own balancer needs to be told of the workers that the cluster makes.
    follows_workers: bool,
    approver: Mutex<Approver>,
}

pub(crate) async fn wait_for(
    workspace: &Workspace,
    files: &Adopted,
    platform: &Arc<dyn Platform>,
    api: Api,
    run: &Run,
    goal: Goal,
) -> Result<Vec<Change>, Error> {
    let infra_id = workspace.infra_id();
    let (machines, mut nodes) = (platform.machines(&infra_id).await?, workspace.slots());
    if workspace.state.read(|state| state.formed) {
        files.drop_retired_masters(&mut nodes, &machines);
    }
    let bootstrap = Slot::bootstrap(&workspace.config, &infra_id);
    let names = nodes.iter().map(|slot| slot.name.clone()).collect();
    let has_octavia = matches!(workspace.config.platform.load_balancer, LoadBalancer::Octavia { .. });
    let waits = Arc::new(Waits {
        approver: Mutex::new(Approver::new(&api, platform, infra_id, names, &machines)),
        workspace: workspace.clone(),
        platform: Arc::clone(platform),
        api,
        nodes,
        has_bootstrap: machines.iter().any(|machine| machine.name == bootstrap.name),
        follows_workers: has_octavia && files.makes_workers(),
    });
    let outcome = waits.walk(run, goal, bootstrap).await;
    waits.approver.lock().await.report(Duration::ZERO);
    outcome
}

/// After `--no-wait` or a crash, the control plane may have taken over with nobody there to note it.
pub(crate) async fn has_taken_over(api: &Api) -> bool {
    let found = tokio::try_join!(api.get(BOOTSTRAP_STATUS, &[]), api.get(ETCD, &[]));
    found.is_ok_and(|(status, etcd)| conditions::bootstrap(&status).and(conditions::etcd(&etcd)).is_ok())
}

impl Waits {
    async fn walk(self: &Arc<Self>, run: &Run, goal: Goal, bootstrap: Slot) -> Result<Vec<Change>, Error> {
        let walk = async |graph, class| {
            let report = run.walk(graph, OnFailure::Stop).await;
            match &report.failures[..] {
                [] => Ok(report.changes),
                [only] if only.asset == SETTLING => Err(Error::from_failures(Class::Operators, &report.failures)),
                failures => Err(Error::from_failures(class, failures)),
            }
            .map_err(|error| error.hint(GO_ON))
        };
        let mut changes = walk(self.hand_over(bootstrap), Class::Bootstrap).await?;
        if goal == Goal::Install {
            let (state, infra_id) = (&self.workspace.state, self.workspace.infra_id());
            if !state.read(|state| state.bootstrap_removed) {
                changes.extend(remove_bootstrap_machine(&infra_id, self.platform.as_ref(), run).await?);
                state.update(|state| state.bootstrap_removed = true)?;
            }
            changes.extend(walk(self.install(run.deadline()), Class::Install).await?);
        }
        Ok(changes)
    }

    fn hand_over(self: &Arc<Self>, bootstrap: Slot) -> Graph {
        let is_formed = self.workspace.state.read(|state| state.formed);
        let needed = (self.has_bootstrap && !is_formed).then_some(bootstrap);
        let mut chain = Chain::new(self, &self.nodes.iter().cloned().chain(needed).collect::<Vec<_>>());
        chain.then("Kubernetes API", |this, step| async move {
            keep_trying(&step, || this.api.get(&["version"], &[])).await.map(drop)
        });
        if !is_formed {
            chain.then("bootstrap", |this, step| async move {
                if !this.has_bootstrap && conditions::bootstrap(&this.read(&step, BOOTSTRAP_STATUS).await?).is_err() {
                    bail!("its machine was removed before it was done; run `keelstack destroy cluster` to start anew");
                }
                this.until(&step, BOOTSTRAP_STATUS, conditions::bootstrap).await
            });
            chain.then("etcd hand-over", |this, step| async move {
                this.until(&step, ETCD, conditions::etcd).await?;
                Ok(this.workspace.state.update(|state| state.formed = true)?)
            });
        }
        if self.workspace.state.read(|state| state.key_tokens.is_some()) {
            chain.then("withdrawal of bootstrap.ign", |this, step| async move {
                this.workspace.withdraw_keys(this.platform.as_ref()).await?;
                step.record(Change::new(Action::Delete, "key object and its token", "of the bootstrap machine"));
                Ok(())
            });
        }
        chain.graph
    }

    fn install(self: &Arc<Self>, deadline: Instant) -> Graph {
        let mut chain = Chain::new(self, &self.nodes);
        chain.then("node certificates", |this, step| async move {
            loop {
                let round = this.approver.lock().await.round(&step).await;
                match round {
                    Ok(late) if late.is_empty() => return Ok(()),
                    Ok(late) => step.waiting(format!("the kubelet has not asked for both on {}", some_of(&late))),
                    Err(cause) => step.waiting(format!("{cause:#}")),
                }
                pause().await;
            }
        });
        let watch = Arc::clone(&chain.watch);
        chain.then("nodes Ready", |this, step| async move {
            let names: Vec<_> = this.nodes.iter().map(|slot| slot.name.as_str()).collect();
            watch.every(&step, &names, "are Ready", |node| node.ready).await
        });
        chain.then("ClusterVersion", |this, step| async move {
            loop {
                let (version, operators) = tokio::try_join!(this.read(&step, VERSION), this.read(&step, OPERATORS))?;
                let Err(reason) = conditions::version(&version, &operators) else { return Ok(()) };
                step.waiting(reason);
                pause().await;
            }
        });
        chain.then(SETTLING, |this, step| async move {
            this.until(&step, OPERATORS, |operators| conditions::settled(operators, jiff::Timestamp::now())).await
        });
        chain.then("console", move |this, step| async move {
            let patience = CONSOLE_PATIENCE.min(deadline.saturating_duration_since(Instant::now()) / 2);
            let url = tokio::time::timeout(patience, this.console(&step)).await.unwrap_or_else(|_| {
                tracing::warn!("no router has admitted the console's route");
                Ok(None)
            })?;
            // So that the report has all that is pending at the end.
            let _ = this.approver.lock().await.round(&step).await;
            Ok(this.workspace.state.update(|state| state.console = url)?)
        });
        chain.graph
    }

    /// A cluster can be installed without one.
    async fn console(&self, step: &Step) -> anyhow::Result<Option<String>> {
        if self.read(step, CONSOLE).await?.is_null() {
            return Ok(None);
        }
        self.until(step, CONSOLE, conditions::route).await.map(Some)
    }

    /// Null while the object, or its kind, does not exist.
    async fn read(&self, step: &Step, path: &[&str]) -> anyhow::Result<Value> {
        Ok(keep_trying(step, || self.api.find(path)).await?.unwrap_or_default())
    }

    async fn until<T>(
        &self,
        step: &Step,
        path: &[&str],
        check: impl Fn(&Value) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        loop {
            match check(&self.read(step, path).await?) {
                Ok(value) => return Ok(value),
                Err(reason) => step.waiting(reason),
            }
            pause().await;
        }
    }

    async fn keep_approving(&self, step: &Step) -> anyhow::Result<()> {
        loop {
            pause().await;
            if let Err(cause) = self.approver.lock().await.round(step).await {
                tracing::debug!("certificate requests: {cause:#}");
            }
        }
    }

    /// The console and the login are reached through the routers, so the install cannot end without this.
    async fn keep_following_workers(&self, step: &Step) -> anyhow::Result<()> {
        if !self.follows_workers || self.workspace.state.read(|state| !state.formed) {
            return std::future::pending().await;
        }
        let (config, infra_id) = (&self.workspace.config, self.workspace.infra_id());
        let mut known = None;
        loop {
            let round = async {
                let machines = self.platform.machines(&infra_id).await?;
                let addresses: BTreeSet<_> = machines.iter().flat_map(|it| it.addresses.clone()).collect();
                if known.as_ref() != Some(&addresses) {
                    self.platform.balance_ingress(step, config, &infra_id, &self.nodes).await?;
                }
                anyhow::Ok(addresses)
            };
            match round.await {
                Ok(addresses) => known = Some(addresses),
                Err(cause) => tracing::warn!("the balancer may lack the cluster's workers: {cause:#}"),
            }
            tokio::time::sleep(WORKERS_INTERVAL).await;
        }
    }
}

/// Waits that follow each other. During each, the nodes are looked after, and one that cannot start ends it.
struct Chain {
    graph: Graph,
    last: Option<Done>,
    waits: Arc<Waits>,
    watch: Arc<Watch>,
}

impl Chain {
    fn new(waits: &Arc<Waits>, servers: &[Slot]) -> Self {
        let watch = Arc::new(Watch::new(&waits.api, &waits.platform, waits.workspace.infra_id(), servers));
        Self { graph: Graph::default(), last: None, waits: Arc::clone(waits), watch }
    }

    fn then<F>(&mut self, name: &str, work: impl FnOnce(Arc<Waits>, Step) -> F + Send + 'static)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let (waits, watch) = (Arc::clone(&self.waits), Arc::clone(&self.watch));
        let done = self.graph.add(name, self.last, |step, _| async move {
            tokio::select! {
                outcome = work(Arc::clone(&waits), step.clone()) => outcome,
                failure = watch.failure() => failure,
                never = waits.keep_approving(&step) => never,
                never = waits.keep_following_workers(&step) => never,
            }
        });
        self.last = Some(done.done());
    }
}
