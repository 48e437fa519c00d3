use keelstack_config::UserDataFormat::{CloudInit, Ignition};
use keelstack_node::{Error, Role, role_config, user_data};
use serde_json::{Value, json};

use crate::fixture::*;

#[test]
fn both_formats_write_the_same_files_and_only_where_every_system_allows() {
    let config = config();
    for node in [first_master(&config), worker(&config)] {
        let [cloud_init, ignition] = FORMATS.map(|format| unpack(&render(&config, &node, format), format));
        assert_eq!(cloud_init, ignition);
        assert!(ignition.keys().all(|path| path.starts_with("/etc/") || path.starts_with("/opt/")));
    }
}

#[test]
fn no_private_key_or_pull_secret_is_in_user_data_and_tokens_are_private() {
    let config = config_with(
        "distribution: kubernetes\npullSecret: '{\"auths\":{\"a.example\":{\"auth\":\"dTpodW50ZXIy\"}}}'",
        "",
    );
    for node in [first_master(&config), worker(&config)] {
        for (path, (mode, text)) in unpack(&render(&config, &node, Ignition), Ignition) {
            assert!(!PKI.secrets().iter().any(|secret| text.contains(secret)), "{path}");
            assert!(!text.contains("dTpodW50ZXIy"), "{path}");
            assert!(mode == 0o600 || !(text.contains("key-token") || text.contains("0123456789abcdef")), "{path}");
        }
    }
}

#[test]
fn an_edited_cloud_config_keeps_its_text_however_it_was_saved() {
    let config = config();
    let addition = "  - {path: /etc/motd, permissions: 0644, content: hi}\nssh_pwauth: no # YAML 1.1\n";
    let edited = role_config(&config, &PKI, Role::Worker, CloudInit).unwrap() + addition;
    let make = |role: &str| user_data(&config, &PKI, CloudInit, role, &worker(&config)).unwrap();
    assert!(make(&edited).ends_with(addition.as_bytes()));
    assert_eq!(make(&format!("\u{feff}{}", edited.replace('\n', "\r\n"))), make(&edited));
    let flush_left =
        "#cloud-config\nwrite_files: # mine\n\n- {path: /etc/hostname, permissions: '0644', content: own}\n";
    assert_eq!(unpack(&make(flush_left), CloudInit)["/etc/hostname"].1, "own");
}

#[test]
fn an_edited_ignition_config_keeps_unknown_fields_and_its_own_files() {
    let config = config();
    let own = json!({ "path": "/etc/hostname", "future": 1 });
    let role = json!({ "ignition": { "version": "3.4.0" }, "storage": { "files": [own] }, "other": [true] });
    let data = user_data(&config, &PKI, Ignition, &role.to_string(), &worker(&config)).unwrap();
    let mut result: Value = serde_json::from_slice(&data).unwrap();
    let added = result["storage"]["files"].as_array_mut().unwrap().split_off(1);
    assert_eq!(result, role);
    assert!(!added.is_empty() && added.iter().all(|file| file["path"] != "/etc/hostname"));
}

#[test]
fn a_broken_role_config_is_refused_with_the_reason() {
    let config = config();
    for (format, role, reason) in [
        (CloudInit, "{}", "first line"),
        (CloudInit, "#cloud-config\nusers: []\n", "no list write_files"),
        (CloudInit, "#cloud-config\nwrite_files: []\n", "line of its own"),
        (CloudInit, "#cloud-config\nwrite_files:\n  []\n", "line of its own"),
        (Ignition, "#cloud-config", "line 1"),
        (Ignition, "[]", "ignition.version"),
    ] {
        let message = user_data(&config, &PKI, format, role, &worker(&config)).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_large_trust_bundle_fits_and_a_huge_one_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut config = config();
    let mut with_bundle = |size: usize, format| {
        config.additional_trust_bundle = Some((0..size).map(|_| random.alphanumeric()).collect());
        let role = role_config(&config, &PKI, Role::Master, format).unwrap();
        user_data(&config, &PKI, format, &role, &first_master(&config))
    };
    assert!(gunzip(&with_bundle(30_000, CloudInit).unwrap()).starts_with("#cloud-config\n"));
    assert!(with_bundle(15_000, Ignition).is_ok());
    for format in FORMATS {
        let error = with_bundle(70_000, format).unwrap_err();
        assert!(matches!(error, Error::TooLarge { encoded, .. } if encoded > 65_535), "{error}");
    }
}
