//! `status`: what a cluster has on the platform, and how its nodes are.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use keelstack_cluster::{HostStatus, Item, KubeNode, Machine, Platform};
use serde::Serialize;

use crate::workspace::connect_api;
use crate::{Error, Target};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(rename = "infraID")]
    pub infra_id: String,
    pub api: Option<String>,
    /// Why there are no nodes to show.
    pub api_error: Option<String>,
    pub nodes: Vec<KubeNode>,
    pub machines: Vec<Machine>,
    pub hosts: Vec<HostStatus>,
    pub resources: Vec<Item>,
    pub data: Vec<Item>,
    pub unchecked: Vec<String>,
}

/// `regions` has a platform for each region that the cluster may be in.
pub async fn status(target: &Target, regions: &[Arc<dyn Platform>]) -> Result<Status, Error> {
    regions.iter().try_for_each(|platform| target.check_account(platform.as_ref()))?;
    let api = target.directory.as_ref().map(connect_api).transpose()?.flatten();
    let nodes = async {
        match &api {
            Some(api) => api.nodes().await.map_err(|error| error.to_string()),
            None => Err("there is no kubeconfig for this cluster here".to_owned()),
        }
    };
    let holdings = try_join_all(regions.iter().map(|platform| platform.discover(&target.metadata.infra_id)));
    let (holdings, nodes) = tokio::join!(holdings, nodes);
    let holdings = holdings?;
    Ok(Status {
        infra_id: target.metadata.infra_id.to_string(),
        api: api.map(|api| api.server().to_owned()),
        api_error: nodes.as_ref().err().cloned(),
        nodes: nodes.unwrap_or_default().into_values().collect(),
        machines: each_once(holdings.iter().flat_map(|it| it.machines()), |it| it.id.clone()),
        hosts: each_once(holdings.iter().flat_map(|it| it.hosts()), |it| it.id.clone()),
        resources: each_once(holdings.iter().flat_map(|it| it.infrastructure()), |it| format!("{} {}", it.kind, it.id)),
        data: each_once(holdings.iter().flat_map(|it| it.data()), |it| it.id.clone()),
        unchecked: holdings.iter().flat_map(|it| it.unchecked()).collect(),
    })
}

/// Regions can share a service.
fn each_once<T>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> String) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(key(item))).collect()
}
