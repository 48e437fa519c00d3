//! What a config asks for besides a cluster: plain hosts and Magnum's templates.

use std::collections::BTreeMap;
use std::net::IpAddr;

use async_trait::async_trait;
use keelstack_asset::{Change, Done, Graph, Output};
use keelstack_config::Problem;
use keelstack_node::FirstBoot;
use serde::Serialize;

use crate::Item;

/// Which of them a run converges.
#[derive(Clone, Debug, Default)]
pub struct Order {
    pub hosts: bool,
    /// Besides the platform's own, every region that has hosts or may have some left.
    pub regions: Vec<String>,
    /// By host name, for those that have user data.
    pub first_boots: BTreeMap<String, FirstBoot>,
    pub templates: bool,
    /// The same graph makes the cluster.
    pub with_cluster: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    /// As in the config.
    pub name: String,
    pub id: String,
    pub region: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub floating_addresses: Vec<IpAddr>,
    pub volumes: Vec<AttachedVolume>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct AttachedVolume {
    pub name: String,
    pub id: String,
    pub device: String,
}

/// What there is to tell once the graph has been walked.
#[derive(Default)]
pub struct Made {
    pub hosts: Vec<Output<HostStatus>>,
    pub templates: Vec<Output<Item>>,
}

/// The hosts of one region, or the templates, as they stood when the config was checked.
#[async_trait]
pub trait Extras: Send + Sync {
    fn warnings(&self) -> Vec<Problem>;

    /// Its assets descend from `after`, and those on the cluster's network from `cluster_network` too.
    fn add(&self, graph: &mut Graph, after: Done, cluster_network: &[Done], made: &mut Made);

    /// Whether it draws on the same quotas as the cluster.
    fn is_at_home(&self) -> bool;

    /// Refuses, with `Problems`, changes of its own that the project has no room for.
    async fn check_quota(&self, plan: &[Change]) -> anyhow::Result<()>;
}

impl HostStatus {
    pub fn all_addresses(&self) -> String {
        let all = self.addresses.iter().chain(&self.floating_addresses);
        all.map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }
}
