use jiff::{SignedDuration, Timestamp};
use keelstack_node::{JoinToken, Pki};

use crate::fixture::*;

#[test]
fn the_key_bundle_is_the_same_after_a_trip_through_the_state_file() {
    let reloaded: Pki = serde_json::from_str(&serde_json::to_string(&*PKI).unwrap()).unwrap();
    let bundle = reloaded.key_bundle();
    assert_eq!(bundle, PKI.key_bundle());
    let mut archive = tar::Archive::new(bundle.as_slice());
    let entries = archive.entries().unwrap().map(Result::unwrap);
    let listing: Vec<String> = entries
        .map(|entry| format!("{}:{:o}", entry.path().unwrap().display(), entry.header().mode().unwrap()))
        .collect();
    assert_eq!(
        listing.join(" "),
        "ca.crt:644 ca.key:600 front-proxy-ca.crt:644 front-proxy-ca.key:600 etcd/ca.crt:644 etcd/ca.key:600 \
         sa.pub:644 sa.key:600"
    );
}

#[test]
fn the_admin_certificate_is_renewed_only_when_due() {
    let mut pki = PKI.clone();
    let in_days = |days: i64| Timestamp::now() + SignedDuration::from_hours(24 * days);
    assert!(!pki.renew_admin(in_days(300)).unwrap());
    assert!(pki.renew_admin(in_days(400)).unwrap());
    assert!(!pki.renew_admin(in_days(700)).unwrap());
    assert_ne!(pki.kubeconfig("a", "https://a"), PKI.kubeconfig("a", "https://a"));
    assert_eq!(pki.key_bundle(), PKI.key_bundle());
}

#[test]
fn secrets_cover_the_kubeconfig_and_stay_out_of_debug_output() {
    let kubeconfig = documents(&PKI.kubeconfig("no", "https://[fd00::5]:6443")).remove(0);
    assert_eq!(kubeconfig["clusters"][0]["name"], "no");
    assert!(PKI.secrets().iter().any(|secret| kubeconfig["users"][0]["user"]["client-key-data"] == *secret));
    let debug = format!("{:?} {:?}", *PKI, first_master(&config()));
    assert!(["PRIVATE", "key-token", "0123456789abcdef"].iter().all(|secret| !debug.contains(secret)));
}

#[test]
fn join_tokens_have_the_shape_that_kubernetes_wants() {
    let token = JoinToken::generate();
    assert_ne!(token, JoinToken::generate());
    assert_eq!(bash(&format!("[[ {} =~ ^{}\\.[a-z0-9]{{16}}$ ]]", token.expose(), token.id())).0, 0);
    assert_eq!(token.secret("2030-01-01T00:00:00Z")["metadata"]["name"], format!("bootstrap-token-{}", token.id()));
}
