//! `metadata.json` and infra IDs.

use keelstack_config::{InfraId, Metadata};

#[test]
fn the_shape_is_that_of_openshift_install() {
    let text = concat!(
        r#"{"clusterName":"demo","clusterID":"11111111-2222-4333-8444-555555555555","infraID":"demo-bcd24","#,
        r#""openstack":{"cloud":"mine","identifier":{"openshiftClusterID":"demo-bcd24"}},"#,
        r#""featureSet":"","customFeatureSet":null}"#,
        "\n"
    );
    assert_eq!(Metadata::parse(text.as_bytes()).unwrap().to_json(), text);
}

#[test]
fn project_and_regions_read_back() {
    let metadata = Metadata { project_id: Some("p".into()), regions: vec!["one".into()], ..Metadata::new("demo") };
    assert_eq!(Metadata::parse(metadata.to_json().as_bytes()).unwrap(), metadata);
}

#[test]
fn a_recovery_file_needs_only_ids_that_agree() {
    let file = |tag: &str| {
        format!(
            r#"{}{{"infraID":"demo-aeiou","openstack":{{"identifier":{{"openshiftClusterID":"{tag}"}}}}}}"#,
            '\u{feff}'
        )
    };
    let metadata = Metadata::parse(file("demo-aeiou").as_bytes()).unwrap();
    assert_eq!((metadata.infra_id.as_str(), metadata.cloud), ("demo-aeiou", None));
    assert!(Metadata::parse(file("other-aeiou").as_bytes()).unwrap_err().message.contains("same cluster"));
    assert!(Metadata::parse(br#"{"infraID":"demo-aeiou","aws":{}}"#).unwrap_err().message.contains("OpenStack"));
}

#[test]
fn generated_ids_are_short_and_well_formed() {
    for (name, stem) in
        [("demo", "demo"), ("a.b--c", "a-b-c"), ("twenty-characters-ab-and-more", "twenty-characters-ab")]
    {
        let id = InfraId::generate(name);
        assert_eq!(id.as_str().rsplit_once('-').unwrap().0, stem);
        assert_eq!(id.as_str().parse(), Ok(id.clone()));
    }
}

#[test]
fn malformed_ids_are_refused() {
    for text in ["", "demo", "demo-", "-bcd24", "demo-*", "de mo-bcd24", "a,b-bcd24"] {
        assert!(text.parse::<InfraId>().is_err(), "{text}");
    }
}
