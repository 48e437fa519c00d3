//! What servers get of the user's own Ignition files.

use keelstack_node::openshift::{HOSTNAME, Ignition, shim};
use keelstack_node::{KeySource, USER_DATA_LIMIT};
use serde_json::{Value, json};

fn parse(config: &Value) -> Ignition {
    Ignition::parse(config.to_string().as_bytes()).unwrap()
}

#[test]
fn every_field_of_any_version_3_is_passed_through() {
    for version in ["3.0.0", "3.5.0", "3.99.0-experimental"] {
        let original = json!({
            "ignition": {"version": version, "unknown": [null, 1.5, u64::MAX]},
            "storage": {"luks": [{"name": "root"}], "files": [{"path": "/a", "unknown": {"": "\u{0}é"}}]},
            "kernelArguments": {"shouldExist": ["a=b"]},
        });
        let file = parse(&original);
        for (made, added) in [(file.for_node("n-0"), 1), (file.for_bootstrap("n-0", Some("CA")), 2)] {
            let mut made: Value = serde_json::from_slice(&made.unwrap()).unwrap();
            assert_eq!(parse(&made).file(HOSTNAME).unwrap(), b"n-0\n");
            assert_eq!(made["storage"]["files"].as_array_mut().unwrap().split_off(1).len(), added);
            assert_eq!(made, original);
        }
    }
}

#[test]
fn a_file_that_the_user_added_by_hand_is_not_added_twice() {
    let own = json!({"path": HOSTNAME, "contents": {"source": "data:,my%20own"}});
    let file = parse(&json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [own]}}));
    let made = Ignition::parse(&file.for_bootstrap("n", None).unwrap()).unwrap();
    assert_eq!((made.paths().count(), made.file(HOSTNAME).unwrap()), (1, b"my own".to_vec()));
}

#[test]
fn a_role_file_past_novas_limit_is_refused() {
    let file = parse(&json!({"ignition": {"version": "3.2.0"}, "large": "x".repeat(USER_DATA_LIMIT)}));
    assert!(file.for_node("n").unwrap_err().contains("Nova takes 65535"));
}

#[test]
fn the_shim_has_the_token_the_hash_the_proxy_and_only_certificates() {
    let example = include_str!("../../../../docs/examples/openshift.yaml");
    let text = format!("{example}proxy: {{httpsProxy: 'http://me:pw@proxy.example.com:3128', noProxy: a.example.com}}");
    let ca = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let source = KeySource {
        url: "https://glance.example.com/v2/images/1/file".into(),
        token: "a\"token".into(),
        sha256: "ab".into(),
        ca_bundle: Some(format!("# A comment\n{ca}\n{ca}and a last word")),
        verify_tls: true,
    };
    let bytes = shim(&keelstack_config::parse(text.as_bytes()).unwrap().config, &source).unwrap();
    assert_eq!(Ignition::parse(&bytes).unwrap().authorities().len(), 2);
    let section = serde_json::from_slice::<Value>(&bytes).unwrap()["ignition"].take();
    let header = json!({"name": "X-Auth-Token", "value": "a\"token"});
    let merged = json!({"source": source.url, "httpHeaders": [header], "verification": {"hash": "sha256-ab"}});
    assert_eq!(section["config"]["merge"], json!([merged]));
    assert_eq!(section["proxy"]["httpsProxy"], "http://me:pw@proxy.example.com:3128");
    assert_eq!(section["proxy"]["noProxy"][0], "a.example.com");
}
