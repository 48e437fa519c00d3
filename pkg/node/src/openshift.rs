//! The Ignition files that `openshift-install` wrote: reading them, and what each server gets of them.

mod x509;

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use keelstack_config::{InstallConfig, ProxyUrl};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

pub use self::x509::{Certificate, NodeRequest, certificates};
use crate::description::File;
use crate::user_data::encoded_size;
use crate::{KeySource, USER_DATA_LIMIT, ignition};

pub const HOSTNAME: &str = "/etc/hostname";
/// Where the bootstrap machine's scripts look for the cloud's CA.
const CLOUD_CA: &str = "/opt/openshift/tls/cloud-ca-cert.pem";
const LARGEST_EMBEDDED_FILE: u64 = 16 << 20;
/// Glance can be slow to begin an answer.
const HEADER_TIMEOUT_SECONDS: u32 = 120;

/// A config of any version 3. It stays plain JSON, so that no field is lost, known or not.
#[derive(Clone)]
pub struct Ignition(Value);

impl Ignition {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut config: Value = serde_json::from_slice(bytes).map_err(|cause| format!("is not JSON: {cause}"))?;
        match config["ignition"]["version"].as_str() {
            Some(version) if version.starts_with("3.") => {}
            Some(version) => return Err(format!("has Ignition version {version:.20}, and only version 3 is read")),
            None => return Err("is not an Ignition config: it has no ignition.version".to_owned()),
        }
        let (storage, files) = (&config["storage"], &config["storage"]["files"]);
        if !(storage.is_null() || storage.is_object()) || !(files.is_null() || files.is_array()) {
            return Err("is not an Ignition config: storage.files is not a list".to_owned());
        }
        if files.is_null() {
            config["storage"]["files"] = json!([]);
        }
        Ok(Self(config))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.list("/storage/files").filter_map(|entry| entry["path"].as_str())
    }

    /// The content of a file that the config holds itself.
    pub fn file(&self, path: &str) -> Option<Vec<u8>> {
        embedded(&self.list("/storage/files").find(|entry| entry["path"] == path)?["contents"])
    }

    /// The URLs of the configs that it merges.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.list("/ignition/config/merge").filter_map(|entry| entry["source"].as_str())
    }

    /// Whom it trusts for those.
    pub fn authorities(&self) -> Vec<Certificate> {
        let bundles = self.list("/ignition/security/tls/certificateAuthorities").filter_map(embedded);
        bundles.flat_map(|bundle| certificates(&bundle)).collect()
    }

    /// A role's config as the user data of one server.
    pub fn for_node(&self, name: &str) -> Result<Vec<u8>, String> {
        within_limit(self.with(&[hostname(name)])?, "shorten what was added to its Ignition file")
    }

    /// `bootstrap.ign` as the bootstrap machine fetches it.
    pub fn for_bootstrap(&self, name: &str, cloud_ca: Option<&str>) -> Result<Vec<u8>, String> {
        let files = [hostname(name)].into_iter().chain(cloud_ca.map(|bundle| File::new(CLOUD_CA, bundle)));
        self.with(&files.collect::<Vec<_>>())
    }

    fn with(&self, files: &[File]) -> Result<Vec<u8>, String> {
        ignition::add_files(&self.0.to_string(), files)
    }

    fn list(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.0.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
    }
}

/// The bootstrap machine's user data. Ignition merges configs of different versions, so this one's is fixed.
pub fn shim(config: &InstallConfig, source: &KeySource) -> Result<Vec<u8>, String> {
    let mut section = json!({
        "version": "3.2.0",
        "config": {"merge": [{
            "source": source.url,
            "httpHeaders": [{"name": "X-Auth-Token", "value": source.token.expose_secret()}],
            "verification": {"hash": format!("sha256-{}", source.sha256)},
        }]},
        "timeouts": {"httpResponseHeaders": HEADER_TIMEOUT_SECONDS},
    });
    // A proxy may answer with a certificate of its own. Ignition refuses a bundle that has anything but certificates.
    let bundles = source.ca_bundle.iter().chain(config.proxy.as_ref().and(config.additional_trust_bundle.as_ref()));
    let trusted: String = bundles.flat_map(|bundle| certificates(bundle.as_bytes())).map(|it| it.pem()).collect();
    if !trusted.is_empty() {
        section["security"] = json!({"tls": {"certificateAuthorities": [ignition::resource(&trusted)]}});
    }
    if let Some(proxy) = &config.proxy {
        section["proxy"] = json!({"noProxy": config.no_proxy()});
        for (key, url) in [("httpProxy", &proxy.http_proxy), ("httpsProxy", &proxy.https_proxy)] {
            if let Some(url) = url.as_ref().map(ProxyUrl::expose) {
                section["proxy"][key] = url.into();
            }
        }
    }
    let shim = json!({"ignition": section}).to_string().into_bytes();
    within_limit(shim, "leave only the cloud's own CA in the cacert file of clouds.yaml")
}

fn hostname(name: &str) -> File {
    File::new(HOSTNAME, format!("{name}\n"))
}

fn within_limit(data: Vec<u8>, hint: &str) -> Result<Vec<u8>, String> {
    match encoded_size(&data) {
        size if size > USER_DATA_LIMIT => {
            Err(format!("it is {size} bytes in base64, and Nova takes {USER_DATA_LIMIT}; {hint}"))
        }
        _ => Ok(data),
    }
}

/// What a resource holds in a data URL.
fn embedded(resource: &Value) -> Option<Vec<u8>> {
    let (kind, data) = resource["source"].as_str()?.strip_prefix("data:")?.split_once(',')?;
    let mut bytes: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
    if kind.ends_with(";base64") {
        bytes = BASE64_STANDARD.decode(bytes).ok()?;
    }
    if resource["compression"] != "gzip" {
        return Some(bytes);
    }
    let mut plain = Vec::new();
    GzDecoder::new(&bytes[..]).take(LARGEST_EMBEDDED_FILE).read_to_end(&mut plain).ok().map(|_| plain)
}
