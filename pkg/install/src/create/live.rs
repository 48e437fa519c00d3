//! What a running cluster must do before its nodes come or go.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use keelstack_asset::{Action, Change, Directory, Done, Graph, Output, Versioned};
use keelstack_cluster::Api;
use keelstack_config::Version;
use keelstack_node::JoinToken;

use crate::finish::patience::{keep_trying, pause};
use crate::finish::renew_join_token;
use crate::state::State;
use crate::workspace::connect_api;

/// Long enough for a rule or a floating IP that was just repaired to take effect.
const PATIENCE: Duration = Duration::from_mins(1);

/// Absent in a plan, which must work with the API out of reach.
pub(super) type Live = Output<Option<(Api, Version)>>;

pub(super) fn add_cluster(graph: &mut Graph, directory: Directory, after: Vec<Done>) -> Live {
    graph.add("running cluster", after, |step, _| async move {
        if step.is_plan() {
            return Ok(None);
        }
        let api = connect_api(&directory)?.context("there is no kubeconfig")?;
        if tokio::time::timeout(PATIENCE, keep_trying(&step, || api.nodes())).await.is_err() {
            api.nodes().await.context("nodes can come and go only while the API answers and etcd has quorum")?;
        }
        let answer = keep_trying(&step, || api.get(&["version"], &[])).await?;
        let version = answer["gitVersion"].as_str().unwrap_or_default();
        let release = version.split(['-', '+']).next().unwrap_or_default();
        Ok(Some((api, release.parse().map_err(|cause| anyhow!("the control plane's version: {cause}"))?)))
    })
}

pub(super) fn add_admission(graph: &mut Graph, live: &Live, token: &Output<JoinToken>, timeout: Duration) -> Done {
    let admitted =
        graph.add("join token in the cluster", (live.clone(), token.clone()), move |step, (live, token)| async move {
            match live {
                Some((api, _)) => renew_join_token(&step, &api, &token, timeout).await,
                None => Ok(()),
            }
        });
    admitted.done()
}

/// The cloud can call a master running whose host is dead, and one broken that still holds up the quorum.
pub(super) fn add_quorum_check(graph: &mut Graph, live: &Live, staying: Vec<String>, masters: usize) -> Done {
    let checked = graph.add("quorum of the masters that stay", live.clone(), move |step, live| async move {
        let Some((api, _)) = live else { return Ok(()) };
        // A master that was only just started reports a little after its etcd is back.
        let began = Instant::now();
        loop {
            let nodes = keep_trying(&step, || api.nodes()).await?;
            let reporting = staying.iter().filter(|name| nodes.get(*name).is_some_and(|node| !node.silent)).count();
            if reporting > masters / 2 {
                return Ok(());
            }
            let lack = format!("only {reporting} of {masters} masters both run and report to the cluster");
            ensure!(began.elapsed() < PATIENCE, "{lack}, too few for etcd to take a new one");
            step.waiting(lack);
            pause().await;
        }
    });
    checked.done()
}

/// kubeadm refuses to join under the name of a Node that still looks Ready.
pub(super) fn add_forgetting(graph: &mut Graph, live: &Live, name: &str, after: Option<Done>) -> Done {
    let name = name.to_owned();
    let forgotten = graph.add(format!("old Node {name}"), (live.clone(), after), |step, (live, _)| async move {
        match live {
            Some((api, _)) => keep_trying(&step, || api.delete_node(&name)).await,
            None => Ok(()),
        }
    });
    forgotten.done()
}

pub(super) fn add_drain(graph: &mut Graph, live: &Live, state: Versioned<State>, name: &str) -> Done {
    let name = name.to_owned();
    let drained = graph.add(format!("drain {name}"), live.clone(), |step, live| async move {
        if let Some((api, _)) = live {
            while let Some(node) = keep_trying(&step, || api.nodes()).await?.get(&name) {
                if !node.cordoned {
                    state.update(|state| state.cordoned.extend([name.clone()]))?;
                    keep_trying(&step, || api.set_cordoned(&name, true)).await?;
                }
                let pods = keep_trying(&step, || api.evict_pods(&name)).await?;
                // A kubelet that is gone will never confirm that its pods have ended.
                if pods.is_empty() || !node.ready {
                    break;
                }
                step.waiting(format!("pods are still there: {}", crate::error::some_of(&pods)));
                pause().await;
            }
        }
        step.record(Change::new(Action::Update, "node", name).because("drained"));
        Ok(())
    });
    drained.done()
}

/// For a node whose drain was begun, and that the config wants again.
pub(super) fn add_reprieve(graph: &mut Graph, live: &Live, state: Versioned<State>, name: &str) {
    let name = name.to_owned();
    graph.add(format!("uncordoning of {name}"), live.clone(), |step, live| async move {
        if let Some((api, _)) = live {
            keep_trying(&step, || api.set_cordoned(&name, false)).await?;
            state.update(|state| state.cordoned.retain(|other| *other != name))?;
        }
        step.record(Change::new(Action::Update, "node", name).because("uncordoned"));
        Ok(())
    });
}
