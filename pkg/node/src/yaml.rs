//! Writes YAML that means the same in versions 1.1 and 1.2.
//!
//! cloud-init and Kubernetes read 1.1, where `no`, `1:30` and `2024-01-01` are not strings. `serde_yaml` writes 1.2,
//! and leaves those unquoted.

use serde_json::Value;

pub fn document(value: &Value) -> String {
    block(value).join("\n") + "\n"
}

pub fn documents(values: &[Value]) -> String {
    crate::join(values.iter().map(document), "---\n")
}

/// A double-quoted string in plain ASCII. It is valid TOML too.
pub fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        ' '..='~' => c.to_string(),
        '\0'..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str());
    if is_word { text.to_owned() } else { quote(text) }
}

/// Whether a literal block gives the text back exactly.
fn fits_literal(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_graphic())
        && text.strip_suffix('\n').is_some_and(|rest| rest.ends_with(|c: char| c.is_ascii_graphic()))
        && text.chars().all(|c| matches!(c, '\n' | ' '..='~'))
}

fn is_nested(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty()) || value.as_object().is_some_and(|map| !map.is_empty())
}

fn indent(line: String) -> String {
    if line.is_empty() { line } else { format!("  {line}") }
}

/// `head`, which is a key or a dash, with the value starting on the same line.
fn after(head: &str, value: &Value) -> Vec<String> {
    let mut lines = block(value).into_iter();
    let first = format!("{head} {}", lines.next().unwrap_or_default());
    std::iter::once(first).chain(lines.map(indent)).collect()
}

fn block(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if fits_literal(text) => ["|"].into_iter().chain(text.lines()).map(String::from).collect(),
        Value::String(text) => vec![scalar(text)],
        Value::Array(items) if is_nested(value) => items.iter().flat_map(|item| after("-", item)).collect(),
        Value::Object(map) if is_nested(value) => map
            .iter()
            .flat_map(|(key, value)| {
                let head = format!("{}:", scalar(key));
                if is_nested(value) {
                    std::iter::once(head).chain(block(value).into_iter().map(indent)).collect()
                } else {
                    after(&head, value)
                }
            })
            .collect(),
        other => vec![other.to_string()],
    }
}
