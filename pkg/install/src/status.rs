//! `status`: what a cluster has on the platform, and how its nodes are.

use keelstack_cluster::{Item, KubeNode, Machine, Platform};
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
    pub resources: Vec<Item>,
    pub data: Vec<Item>,
    pub unchecked: Vec<String>,
}

pub async fn status(target: &Target, platform: &dyn Platform) -> Result<Status, Error> {
    target.check_account(platform)?;
    let api = target.directory.as_ref().map(connect_api).transpose()?.flatten();
    let nodes = async {
        match &api {
            Some(api) => api.nodes().await.map_err(|error| error.to_string()),
            None => Err("there is no kubeconfig for this cluster here".to_owned()),
        }
    };
    let (holdings, nodes) = tokio::join!(platform.discover(&target.metadata.infra_id), nodes);
    let holdings = holdings?;
    Ok(Status {
        infra_id: target.metadata.infra_id.to_string(),
        api: api.map(|api| api.server().to_owned()),
        api_error: nodes.as_ref().err().cloned(),
        nodes: nodes.unwrap_or_default().into_values().collect(),
        machines: holdings.machines(),
        resources: holdings.infrastructure(),
        data: holdings.data(),
        unchecked: holdings.unchecked(),
    })
}
