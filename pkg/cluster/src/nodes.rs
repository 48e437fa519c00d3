//! Node objects.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Api, ApiError};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeNode {
    pub name: String,
    pub ready: bool,
    /// The kubelet's reason, while it is not ready.
    pub message: Option<String>,
    pub version: String,
    /// Its kubelet has stopped reporting.
    #[serde(skip)]
    pub silent: bool,
    #[serde(skip)]
    pub cordoned: bool,
    #[serde(skip)]
    pub resource_version: String,
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
    #[serde(skip)]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip)]
    pub taints: Vec<Value>,
}

impl KubeNode {
    fn read(node: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let map = |key| BTreeMap::deserialize(&node["metadata"][key]).unwrap_or_default();
        let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
        let condition = conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
        let ready = condition["status"] == "True";
        Self {
            name: text(&node["metadata"]["name"]),
            ready,
            message: (!ready).then(|| text(&condition["message"])),
            version: text(&node["status"]["nodeInfo"]["kubeletVersion"]),
            silent: condition["status"] == "Unknown",
            cordoned: node["spec"]["unschedulable"] == true,
            resource_version: text(&node["metadata"]["resourceVersion"]),
            labels: map("labels"),
            annotations: map("annotations"),
            taints: node["spec"]["taints"].as_array().cloned().unwrap_or_default(),
        }
    }
}

impl Api {
    /// By name. The read is linearizable, so an answer also proves that etcd has quorum.
    pub async fn nodes(&self) -> Result<BTreeMap<String, KubeNode>, ApiError> {
        let list = self.get(&["api", "v1", "nodes"], &[]).await?;
        let nodes = list["items"].as_array().into_iter().flatten().map(KubeNode::read);
        Ok(nodes.map(|node| (node.name.clone(), node)).collect())
    }

    pub async fn delete_node(&self, name: &str) -> Result<(), ApiError> {
        self.delete(&["api", "v1", "nodes", name]).await
    }
}
