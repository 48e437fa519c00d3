//! Keeping each node's labels and taints as its pool has them, and touching no others.

use std::collections::BTreeMap;

use keelstack_asset::{Action, Change, Step};
use keelstack_cluster::{Api, KubeNode, Slot};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::patience::keep_trying;

/// Remembers on the node what came from the config, so that what is dropped there can be removed here.
const ANNOTATION: &str = "keelstack.io/pool-settings";

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    labels: BTreeMap<String, String>,
    taints: Vec<Value>,
}

impl Settings {
    fn of(slot: &Slot) -> Self {
        let mut labels = slot.pool.labels.clone();
        if !slot.is_master() {
            labels.entry(format!("node-role.kubernetes.io/{}", slot.pool.name)).or_default();
        }
        let taint =
            |taint: &keelstack_config::Taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect});
        Self { labels, taints: slot.pool.taints.iter().map(taint).collect() }
    }
}

fn patch(node: &KubeNode, wanted: &Settings) -> Option<Value> {
    let before: Settings =
        node.annotations.get(ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    if before == *wanted {
        return None;
    }
    let mut labels: Map<_, _> = before.labels.into_keys().map(|key| (key, Value::Null)).collect();
    labels.extend(wanted.labels.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
    let is_ours = |taint: &Value| {
        before
            .taints
            .iter()
            .chain(&wanted.taints)
            .any(|ours| ours["key"] == taint["key"] && ours["effect"] == taint["effect"])
    };
    let taints: Vec<_> = node.taints.iter().filter(|taint| !is_ours(taint)).chain(&wanted.taints).collect();
    let annotations = json!({ANNOTATION: json!(wanted).to_string()});
    // Taints are replaced as a whole, so the patch must fail if a controller changed them meanwhile.
    let metadata = json!({"resourceVersion": node.resource_version, "labels": labels, "annotations": annotations});
    Some(json!({"metadata": metadata, "spec": {"taints": taints}}))
}

pub(super) async fn converge(step: &Step, api: &Api, slots: &[Slot]) -> anyhow::Result<()> {
    keep_trying(step, || async {
        let nodes = api.nodes().await?;
        for slot in slots {
            if let Some(patch) = nodes.get(&slot.name).and_then(|node| patch(node, &Settings::of(slot))) {
                api.merge(&["api", "v1", "nodes", &slot.name], &patch).await?;
                step.record(Change::new(Action::Update, "node", &slot.name).because("labels and taints"));
            }
        }
        Ok(())
    })
    .await
}
