//! Values that hold credentials. Only `expose` shows them.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use url::{Position, Url};

pub(crate) const REDACTED: &str = "REDACTED";

/// Registry credentials, in the format of Docker's `config.json`.
#[derive(Clone, PartialEq)]
pub struct PullSecret {
    pub(crate) auths: Map<String, Value>,
}

impl PullSecret {
    /// The JSON text, credentials included.
    pub fn expose(&self) -> String {
        json!({ "auths": self.auths }).to_string()
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        let proofs = self.auths.values().flat_map(|entry| ["auth", "password", "identitytoken"].map(|key| &entry[key]));
        let mut secrets = vec![BASE64_STANDARD.encode(self.expose())];
        for proof in proofs.filter_map(Value::as_str) {
            let login = BASE64_STANDARD.decode(proof).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            secrets.extend(login.and_then(|login| Some(login.split_once(':')?.1.to_owned())));
            secrets.push(proof.to_owned());
        }
        secrets
    }

    /// A well-formed pull secret for the same registries that opens none of them.
    pub(crate) fn redacted(&self) -> String {
        let auths = self.auths.keys().map(|registry| (registry.clone(), json!({ "auth": REDACTED }))).collect();
        Self { auths }.expose()
    }
}

impl fmt::Debug for PullSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

/// A proxy's address. `Display` and `Debug` hide its credentials.
#[derive(Clone, PartialEq)]
pub struct ProxyUrl(pub(crate) Url);

impl ProxyUrl {
    /// The URL, credentials included.
    pub fn expose(&self) -> String {
        self.with_credentials(&self.0[Position::BeforeUsername..Position::BeforeHost])
    }

    /// The password, or a name that stands alone.
    pub(crate) fn secret(&self) -> Option<String> {
        Some(self.0.password().unwrap_or(self.0.username()).to_owned()).filter(|secret| !secret.is_empty())
    }

    /// Always names the port, because curl takes a proxy without one to be on 1080.
    fn with_credentials(&self, credentials: &str) -> String {
        let (scheme, host) = (self.0.scheme(), self.0.host_str().unwrap_or_default());
        format!("{scheme}://{credentials}{host}:{}", self.0.port_or_known_default().unwrap_or_default())
    }
}

impl fmt::Display for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let credentials = match (self.0.username(), self.0.password()) {
            ("", None) => String::new(),
            // A name that stands alone is a token.
            (_, None) => format!("{REDACTED}@"),
            (user, Some(_)) => format!("{user}:{REDACTED}@"),
        };
        f.write_str(&self.with_credentials(&credentials))
    }
}

impl fmt::Debug for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A password. It serializes redacted.
#[derive(Clone, PartialEq)]
pub struct Password(pub(crate) String);

impl Password {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

impl serde::Serialize for Password {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(REDACTED)
    }
}
