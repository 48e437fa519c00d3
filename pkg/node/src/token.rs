//! The short-lived token with which nodes join.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// 32 of the 36 characters that kubeadm allows, so that a random byte picks one without bias.
const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

/// A Kubernetes bootstrap token. `Debug` shows only its public ID.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinToken {
    id: String,
    secret: String,
}

fn random_word<const LENGTH: usize>() -> String {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    bytes.iter().map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect()
}

impl JoinToken {
    pub fn generate() -> Self {
        Self { id: random_word::<6>(), secret: random_word::<16>() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The whole token.
    pub fn expose(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    /// The name of its Secret in `kube-system`.
    pub fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }

    /// The Secret that makes the token valid until the given time.
    pub fn secret(&self, expires_rfc3339: &str) -> Value {
        let entries = [
            ("token-id", self.id.as_str()),
            ("token-secret", &self.secret),
            ("expiration", expires_rfc3339),
            ("usage-bootstrap-authentication", "true"),
            ("usage-bootstrap-signing", "true"),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token"),
        ];
        system_secret(&self.secret_name(), "bootstrap.kubernetes.io/token", entries)
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.REDACTED", self.id)
    }
}

/// A Secret in `kube-system`. It has `data`, as server-side apply does not track `stringData`.
pub(crate) fn system_secret<'a>(
    name: &str,
    kind: &str,
    entries: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Value {
    let data: Map<_, _> =
        entries.into_iter().map(|(key, value)| (key.to_owned(), BASE64_STANDARD.encode(value).into())).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": name, "namespace": "kube-system" },
        "type": kind,
        "data": data,
    })
}
