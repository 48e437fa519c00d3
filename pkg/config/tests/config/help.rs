//! The schema, `explain` and the reference.

use keelstack_config::{explain, json_schema, reference_markdown};
use serde_json::Value;

#[test]
fn every_field_is_described_in_explain_and_the_reference() {
    fn visit(path: &str, schema: &Value, reference: &str) {
        for (name, field) in schema.get("items").unwrap_or(schema)["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            let description = field["description"].as_str().unwrap_or_else(|| panic!("{path} has no description"));
            let explained = explain(&path).unwrap();
            assert!(description.split(' ').all(|word| explained.contains(word)), "{explained}");
            assert!(reference.contains(description), "{path}");
            visit(&path, field, reference);
        }
    }
    let schema = json_schema();
    assert!(schema["properties"]["platform"].is_object());
    visit("", &schema, &reference_markdown());
}

#[test]
fn explain_takes_the_paths_of_errors_and_of_openshift_install() {
    assert!(explain("compute[1].replicas").unwrap().starts_with("compute.replicas <integer>"));
    assert_eq!(explain("installconfig.platform"), explain("platform"));
    assert!(explain("").unwrap().contains("baseDomain <string>"));
    assert!(explain("platform.openstak").unwrap_err().message.contains("'platform.openstack'"));
}
