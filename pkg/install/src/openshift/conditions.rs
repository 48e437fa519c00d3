//! What the cluster's own objects say of its install. An error says what is not done yet.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// An operator has settled once it has not been progressing for this long.
const SETTLING: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn older_than(time: &Value, age: SignedDuration, now: Timestamp) -> bool {
    text(time).parse().is_ok_and(|time| now.duration_since(time) > age)
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    each(&status["conditions"]).find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn is(object: &Value, kind: &str, status: &str) -> bool {
    condition(&object["status"], kind)["status"] == status
}

pub(super) fn bootstrap(config_map: &Value) -> Result<(), String> {
    match text(&config_map["data"]["status"]) {
        "complete" => Ok(()),
        _ => Err("the bootstrap machine has not handed the control plane over".to_owned()),
    }
}

pub(super) fn etcd(operator: &Value) -> Result<(), String> {
    let running = condition(&operator["status"], "EtcdRunningInCluster");
    // Releases without the first condition say it in the second.
    if is(operator, "EtcdBootstrapMemberRemoved", "True") || running["reason"] == "BootstrapAlreadyRemoved" {
        return Ok(());
    }
    Err(with_message("the bootstrap machine is still a member of etcd", running))
}

pub(super) fn version(version: &Value, operators: &Value) -> Result<(), String> {
    if is(version, "Available", "True") && is(version, "Failing", "False") && is(version, "Progressing", "False") {
        return Ok(());
    }
    let is_done =
        |it: &Value| is(it, "Available", "True") && is(it, "Progressing", "False") && !is(it, "Degraded", "True");
    let progress = all(operators, "are done", is_done).err().unwrap_or_else(|| "the release is not complete".into());
    let telling = if is(version, "Failing", "True") { "Failing" } else { "Progressing" };
    Err(with_message(&progress, condition(&version["status"], telling)))
}

pub(super) fn settled(operators: &Value, now: Timestamp) -> Result<(), String> {
    all(operators, "have settled", |it| {
        is(it, "Progressing", "False")
            && older_than(&condition(&it["status"], "Progressing")["lastTransitionTime"], SETTLING, now)
    })
}

/// The URL of a route that a router has admitted.
pub(super) fn route(route: &Value) -> Result<String, String> {
    let admitted = each(&route["status"]["ingress"]).find(|it| condition(it, "Admitted")["status"] == "True");
    admitted.map(|it| format!("https://{}", text(&it["host"]))).ok_or_else(|| "no router has admitted it".to_owned())
}

fn all(operators: &Value, what: &str, test: impl Fn(&Value) -> bool) -> Result<(), String> {
    let count = each(&operators["items"]).count();
    let late: Vec<_> =
        each(&operators["items"]).filter(|it| !test(it)).map(|it| text(&it["metadata"]["name"])).collect();
    match late.len() {
        _ if count == 0 => Err("no operator has reported".to_owned()),
        0 => Ok(()),
        rest => Err(format!("{} of {count} operators {what}; in progress: {}", count - rest, late.join(", "))),
    }
}

fn with_message(state: &str, condition: &Value) -> String {
    match text(&condition["message"]).lines().next() {
        Some(message) => format!("{state} ({message})"),
        None => state.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(name: &str, conditions: &[(&str, &str)]) -> Value {
        let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "lastTransitionTime": "2030-01-01T00:00:00Z"});
        json!({"metadata": {"name": name}, "status": {"conditions": conditions.iter().map(condition).collect::<Value>()}})
    }

    #[test]
    fn the_release_needs_all_three_conditions() {
        let good = [("Available", "True"), ("Failing", "False"), ("Progressing", "False")];
        assert_eq!(version(&object("version", &good), &Value::Null), Ok(()));
        for index in 0..good.len() {
            let mut conditions = good;
            conditions[index].1 = "Unknown";
            assert!(version(&object("version", &conditions), &Value::Null).is_err());
        }
    }

    #[test]
    fn an_operator_settles_after_thirty_quiet_seconds() {
        let at = |time: &str| format!("2030-01-01T{time}Z").parse().unwrap();
        let quiet = json!({"items": [object("dns", &[("Progressing", "False")])]});
        assert_eq!(settled(&quiet, at("00:00:30")).unwrap_err(), "0 of 1 operators have settled; in progress: dns");
        assert_eq!(settled(&quiet, at("00:00:31")), Ok(()));
        for busy in [json!([]), json!([object("dns", &[])]), json!([object("dns", &[("Progressing", "True")])])] {
            assert!(settled(&json!({"items": busy}), at("01:00:00")).is_err());
        }
    }
}
