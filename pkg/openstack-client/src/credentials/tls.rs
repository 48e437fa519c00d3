//! Whom to trust, and which certificate to show.

use reqwest::{Certificate, ClientBuilder, Identity};
use secrecy::{ExposeSecret, SecretString};

use super::{
    environment::{Environment, read_text},
    settings::Settings,
};
use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Tls {
    pub(super) verify: bool,
    pub(super) ca_bundle: Option<String>,
    /// The client's certificate and key, in PEM.
    pub(super) identity: Option<SecretString>,
}

impl Tls {
    pub(super) fn read(settings: &Settings, environment: &Environment) -> Result<Self, Error> {
        let pem = |key: &str| match settings.get(key) {
            Some(text) if text.contains("-----BEGIN ") => Ok(Some(text.to_owned())),
            Some(path) => {
                let path = environment.resolve(path);
                // What is neither PEM nor a plausible path may be a mangled key, and is not shown.
                let shown = if path.as_os_str().len() < 200 { format!(" {}", path.display()) } else { String::new() };
                read_text(&path)
                    .map(Some)
                    .map_err(|error| settings.problem(&format!("cannot read {key}{shown}: {error}")))
            }
            None => Ok(None),
        };
        let flag = |key: &str| settings.get(key).and_then(parse_flag);
        if settings.get("insecure").is_some() && flag("insecure").is_none() {
            return Err(settings.problem("insecure must be true or false"));
        }
        let verify = flag("verify") != Some(false) && flag("insecure") != Some(true);

        // As in the CLI, `verify` may itself name the bundle.
        let ca_key = if settings.get("cacert").is_none() && flag("verify").is_none() { "verify" } else { "cacert" };
        let ca_bundle = if verify { pem(ca_key)?.as_deref().map(certificates) } else { None };
        if ca_bundle.as_ref().is_some_and(String::is_empty) {
            return Err(settings.problem(&format!("{ca_key} holds no PEM certificate")));
        }
        let identity = match (pem("cert")?, pem("key")?) {
            (Some(cert), key) => Some(format!("{cert}\n{}", key.unwrap_or_default())),
            (None, Some(_)) => return Err(settings.problem("key is set, but cert is missing")),
            (None, None) => None,
        };
        if identity.as_ref().is_some_and(|pem| Identity::from_pem(pem.as_bytes()).is_err()) {
            return Err(settings.problem("cert and key must hold a PEM certificate and its unencrypted private key"));
        }
        Ok(Self { verify, ca_bundle, identity: identity.map(SecretString::from) })
    }

    pub(crate) fn configure(&self, mut builder: ClientBuilder) -> reqwest::Result<ClientBuilder> {
        if let Some(bundle) = &self.ca_bundle {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(bundle.as_bytes())?);
        }
        if let Some(pem) = &self.identity {
            builder = builder.identity(Identity::from_pem(pem.expose_secret().as_bytes())?);
        }
        Ok(builder.tls_danger_accept_invalid_certs(!self.verify))
    }
}

/// The CLI reads YAML 1.1, which has more words for true and false.
fn parse_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The certificates alone. The bundle is handed to servers, and the file may also hold a private key.
fn certificates(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let lines = bodies.flat_map(|body| [BEGIN].into_iter().chain(body.split_whitespace()).chain([END]));
    lines.flat_map(|line| [line, "\n"]).collect()
}
