//! Reading manifests and applying them on the server's side.

use anyhow::{Context, ensure};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;

use crate::{Api, ApiError};

/// The objects in a YAML or JSON file, with lists unfolded.
pub fn parse_manifests(bytes: &[u8]) -> anyhow::Result<Vec<Value>> {
    let text = std::str::from_utf8(bytes).context("it is not UTF-8 text")?.trim_start_matches('\u{feff}');
    let mut objects = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut yaml = serde_yaml::Value::deserialize(document)?;
        yaml.apply_merge()?;
        let mut value = serde_json::to_value(yaml)?;
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if is_list && let Some(Value::Array(items)) = value.get_mut("items") {
            objects.append(items);
        } else if !value.is_null() {
            objects.push(value);
        }
    }
    for (position, object) in objects.iter().enumerate() {
        for (key, value) in [
            ("apiVersion", &object["apiVersion"]),
            ("kind", &object["kind"]),
            ("metadata.name", &object["metadata"]["name"]),
        ] {
            ensure!(value.is_string(), "object {} has no {key}", position + 1);
        }
    }
    Ok(objects)
}

impl Api {
    /// A kind that the server does not know yet gives 404, as does a missing namespace.
    pub async fn apply(&self, object: &Value) -> Result<(), ApiError> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let (version, kind) = (text("/apiVersion").unwrap_or_default(), text("/kind").unwrap_or_default());
        let mut path = vec![if version.contains('/') { "apis" } else { "api" }];
        path.extend(version.split('/'));
        let discovery = self.find(&path).await?.unwrap_or_default();
        let is_it =
            |entry: &&Value| entry["kind"] == kind && entry["name"].as_str().is_some_and(|name| !name.contains('/'));
        let Some(resource) = discovery["resources"].as_array().into_iter().flatten().find(is_it) else {
            return Err(ApiError::Refused {
                code: 404,
                message: format!("the cluster has no kind {kind} in {version}"),
            });
        };
        if resource["namespaced"] == true {
            path.extend(["namespaces", text("/metadata/namespace").unwrap_or("default")]);
        }
        path.extend([resource["name"].as_str(), text("/metadata/name")].into_iter().flatten());
        let request = self
            .request(Method::PATCH, &path)
            .query(&[("fieldManager", "keelstack"), ("force", "true"), ("fieldValidation", "Strict")])
            .header(CONTENT_TYPE, "application/apply-patch+yaml")
            .json(object);
        self.send(request).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_documents_and_lists_as_people_save_them() {
        let text = "\u{feff}---\r\n# nothing\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems:\r\n\
                    - &a {apiVersion: v1, kind: Secret, metadata: {name: a}}\r\n- {<<: *a, metadata: {name: b}}\r\n";
        let objects = parse_manifests(text.as_bytes()).unwrap();
        let names: Vec<_> = objects.iter().map(|object| (&object["kind"], &object["metadata"]["name"])).collect();
        assert_eq!(serde_json::json!(names), serde_json::json!([["Secret", "a"], ["Secret", "b"]]));
    }

    #[test]
    fn names_what_an_object_lacks() {
        let error = parse_manifests(b"apiVersion: v1\nkind: Secret\n").unwrap_err();
        assert_eq!(error.to_string(), "object 1 has no metadata.name");
    }
}
