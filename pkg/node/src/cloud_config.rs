//! The node description as cloud-config.

use serde_json::{Value, json};

use crate::description::{Description, File};
use crate::yaml;

const HEADER: &str = "#cloud-config";

pub fn render(description: &Description) -> String {
    let Description { user, files, units } = description;
    let mut login = json!({ "name": user.name, "shell": "/bin/bash" });
    if !user.ssh_keys.is_empty() {
        login["ssh_authorized_keys"] = json!(user.ssh_keys);
    }
    let unit_files = units.iter().map(|unit| File::new(format!("/etc/systemd/system/{}", unit.name), unit.contents));
    let entries: Vec<Value> = files.iter().map(entry).chain(unit_files.map(|file| entry(&file))).collect();
    let enabled = units.iter().filter(|unit| unit.enabled);
    let commands: Vec<String> =
        enabled.map(|unit| format!("systemctl enable --now --no-block {}", unit.name)).collect();
    format!("{HEADER}\n{}", yaml::document(&json!({ "users": [login], "runcmd": commands, "write_files": entries })))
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
