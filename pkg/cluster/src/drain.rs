//! Moving a node's pods elsewhere, as `kubectl drain` does.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{Api, ApiError};

/// Pods that would only come back on the same node, or that have ended. An evicted pod ends a moment before its
/// kubelet removes it, and its successor may be waiting for that.
fn stays(pod: &Value) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let has_ended = pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
    owners.any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
        || (has_ended && pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0) == 0)
}

impl Api {
    pub async fn set_cordoned(&self, node: &str, cordoned: bool) -> Result<(), ApiError> {
        match self.merge(&["api", "v1", "nodes", node], &json!({"spec": {"unschedulable": cordoned}})).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Asks each pod on the node to leave, and describes those still there.
    pub async fn evict_pods(&self, node: &str) -> Result<Vec<String>, ApiError> {
        let pods = self.get(&["api", "v1", "pods"], &[("fieldSelector", &format!("spec.nodeName={node}"))]).await?;
        let mut remaining = Vec::new();
        for pod in pods["items"].as_array().into_iter().flatten().filter(|pod| !stays(pod)) {
            let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap_or_default());
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
            let path = ["api", "v1", "namespaces", namespace, "pods", name, "eviction"];
            match self.send(self.request(Method::POST, &path).json(&eviction)).await {
                Ok(_) => remaining.push(format!("{namespace}/{name}")),
                Err(error) if error.code() == Some(404) => {}
                Err(error) if error.code() == Some(429) => {
                    remaining.push(format!("{namespace}/{name} (held by a disruption budget)"));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(remaining)
    }
}
