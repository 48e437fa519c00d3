//! Names for writes. Writes run in parallel and IDs are random, so neither order nor URL tells which one it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{LazyLock, Mutex},
};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::support::Request;

pub(super) const CLUSTER_NAME: &str = "sweep";

static INFRA_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("{CLUSTER_NAME}-[a-z0-9]{{5}}")).unwrap());
static UUID: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}").unwrap());

/// Such as `PUT /v2.0/ports/<ID-master-0>/tags`.
pub type Labels = BTreeSet<String>;

/// What each ID that the services have shown stands for.
#[derive(Default)]
pub struct Names(Mutex<BTreeMap<String, String>>);

impl Names {
    pub fn learn(&self, reply: &Value) {
        if let (Some(id), Some(name)) = (reply["id"].as_str(), name_of(reply)) {
            self.0.lock().unwrap().entry(id.to_owned()).or_insert_with(|| name.to_owned());
        }
        children(reply).for_each(|child| self.learn(child));
    }

    pub fn label(&self, write: &Request) -> String {
        let subject = if write.method == "POST" { subject_of(&write.body) } else { None };
        self.steady(format!("{} {} {}", write.method, write.path, subject.unwrap_or_default()).trim_end())
    }

    /// The text, without what differs from one cluster to the next.
    pub(super) fn steady(&self, text: &str) -> String {
        let names = self.0.lock().unwrap();
        let spelled =
            UUID.replace_all(text, |id: &Captures| format!("<{}>", names.get(&id[0]).map_or("", String::as_str)));
        INFRA_ID.replace_all(&UUID.replace_all(&spelled, ""), "ID").into_owned()
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(serde_json::Map::values))
}

/// Rules, floating IPs and router interfaces have no names.
fn name_of(item: &Value) -> Option<&str> {
    let keys = ["name", "security_group_id", "description", "device_owner"];
    keys.into_iter().find_map(|key| item[key].as_str().filter(|name| !name.is_empty()))
}

fn subject_of(body: &Value) -> Option<&str> {
    name_of(body).or_else(|| children(body).find_map(subject_of))
}
