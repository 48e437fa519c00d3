//! The node description as cloud-config.

use serde_json::{Value, json};

use crate::description::{Description, File, User};
use crate::yaml;

const HEADER: &str = "#cloud-config";

pub fn render(description: &Description) -> String {
    let Description { users, keeps_default_user, files, units } = description;
    let login = |user: &User| {
        let User { name, groups, shell, ssh_keys } = user;
        filled(json!({ "name": name, "shell": shell, "groups": groups, "ssh_authorized_keys": ssh_keys }))
    };
    let users: Vec<_> =
        keeps_default_user.then(|| json!("default")).into_iter().chain(users.iter().map(login)).collect();
    let unit_files = units.iter().map(|unit| File::new(format!("/etc/systemd/system/{}", unit.name), unit.contents));
    let entries: Vec<Value> = files.iter().map(entry).chain(unit_files.map(|file| entry(&file))).collect();
    let enabled = units.iter().filter(|unit| unit.enabled);
    let commands: Vec<String> =
        enabled.map(|unit| format!("systemctl enable --now --no-block {}", unit.name)).collect();
    let config = filled(json!({ "users": users, "runcmd": commands, "write_files": entries }));
    format!("{HEADER}\n{}", yaml::document(&config))
}

/// cloud-init's schema allows no empty list.
fn filled(mut fields: Value) -> Value {
    fields.as_object_mut().expect("a mapping").retain(|_, value| *value != json!([]));
    fields
}

/// Puts the files at the head of `write_files`, where the role config's own entries overrule them.
///
/// The rest stays text: read as YAML 1.2 and written again, a user's `0644` or `no` would change its meaning.
pub fn add_files(role_config: &str, files: &[File]) -> Result<Vec<u8>, String> {
    if role_config.lines().next().map(str::trim_end) != Some(HEADER) {
        return Err(format!("the first line is not {HEADER}"));
    }
    let count = count_files(role_config)?;
    let not_a_list = || "write_files must be on a line of its own, followed by one '- ' item per file".to_owned();
    let code = |line: &str| line.split('#').next().unwrap_or_default().trim_end().to_owned();
    let mut lines: Vec<String> = role_config.lines().map(String::from).collect();
    let key = lines.iter().position(|line| code(line) == "write_files:").ok_or_else(not_a_list)?;
    let first_item = lines[key + 1..].iter().find(|line| !code(line).is_empty()).ok_or_else(not_a_list)?;
    let margin = " ".repeat(first_item.len() - first_item.trim_start().len());
    let items = yaml::document(&files.iter().map(entry).collect());
    let at = key + 1;
    lines.splice(at..at, items.lines().map(|line| format!("{margin}{line}")));
    let text = lines.join("\n") + "\n";
    if count_files(&text) != Ok(count + files.len()) {
        return Err(not_a_list());
    }
    Ok(text.into_bytes())
}

fn count_files(text: &str) -> Result<usize, String> {
    let config: serde_yaml::Value = serde_yaml::from_str(text).map_err(|error| error.to_string())?;
    config["write_files"].as_sequence().map(Vec::len).ok_or_else(|| "there is no list write_files".to_owned())
}

fn entry(file: &File) -> Value {
    json!({ "path": file.path, "permissions": format!("{:04o}", file.mode), "content": file.contents })
}
