//! The node description as Ignition 3.2.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::description::{Description, File, User};
use crate::user_data::gzip;

pub fn render(description: &Description) -> String {
    let Description { users, files, units, .. } = description;
    let login = |user: &User| {
        let mut entry = json!({ "name": user.name, "shell": user.shell, "sshAuthorizedKeys": user.ssh_keys });
        if !user.groups.is_empty() {
            entry["groups"] = json!(user.groups);
        }
        entry
    };
    let units: Vec<Value> = units
        .iter()
        .map(|unit| {
            let mut entry = json!({ "name": unit.name, "contents": unit.contents });
            // `false` would disable the unit.
            if unit.enabled {
                entry["enabled"] = true.into();
            }
            entry
        })
        .collect();
    let config = json!({
        "ignition": { "version": "3.2.0" },
        "passwd": { "users": users.iter().map(login).collect::<Vec<_>>() },
        "storage": { "files": files.iter().map(entry).collect::<Vec<_>>() },
        "systemd": { "units": units },
    });
    format!("{config:#}\n")
}

/// Adds the files whose paths the role config does not have.
pub fn add_files(role_config: &str, files: &[File]) -> Result<Vec<u8>, String> {
    let mut config: Value = serde_json::from_str(role_config).map_err(|error| error.to_string())?;
    if !config["ignition"]["version"].as_str().is_some_and(|version| version.starts_with("3.")) {
        return Err("ignition.version is not 3.x".to_owned());
    }
    let entries = config.pointer_mut("/storage/files").and_then(Value::as_array_mut);
    let entries = entries.ok_or("there is no list storage.files")?;
    for file in files {
        if entries.iter().all(|entry| entry["path"] != file.path) {
            entries.push(entry(file));
        }
    }
    Ok(config.to_string().into_bytes())
}

fn entry(file: &File) -> Value {
    json!({
        "path": file.path,
        "mode": file.mode,
        "overwrite": true,
        "contents": resource(&file.contents),
    })
}

pub fn resource(contents: &str) -> Value {
    let source = format!("data:;base64,{}", BASE64_STANDARD.encode(gzip(contents.as_bytes())));
    json!({ "compression": "gzip", "source": source })
}
