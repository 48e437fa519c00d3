//! A thin client for the Kubernetes API, from a kubeconfig.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Identity, Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

/// Short: while a cluster boots, packets to its address vanish, and a new attempt beats TCP's own backoff.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the Kubernetes API at {server} does not answer: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the Kubernetes API answered {code}: {message}")]
    Refused { code: u16, message: String },
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Unreachable { .. } => None,
            Self::Refused { code, .. } => Some(*code),
        }
    }

    /// Sending the same request again cannot help.
    pub fn is_invalid_request(&self) -> bool {
        match self {
            // Server-side apply reports a field that the schema lacks as its own fault.
            Self::Refused { code: 500, message } => message.contains("failed to create typed patch object"),
            _ => matches!(self.code(), Some(400 | 405 | 413 | 415 | 422)),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Kubeconfig {
    current_context: String,
    clusters: Vec<Named<Cluster>>,
    users: Vec<Named<User>>,
    contexts: Vec<Named<KubeContext>>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(alias = "cluster", alias = "user", alias = "context")]
    value: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Url,
    certificate_authority_data: Option<String>,
    proxy_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

#[derive(Deserialize)]
struct KubeContext {
    cluster: String,
    user: String,
}

fn named<T>(list: Vec<Named<T>>, name: &str) -> anyhow::Result<T> {
    let entry = list.into_iter().find(|entry| entry.name == name);
    entry.map(|entry| entry.value).with_context(|| format!("it has no entry named {name}"))
}

fn embedded(data: Option<String>, key: &str) -> anyhow::Result<Vec<u8>> {
    BASE64_STANDARD.decode(data.with_context(|| format!("it has no {key}"))?).with_context(|| format!("bad {key}"))
}

#[derive(Clone, Debug)]
pub struct Api {
    http: reqwest::Client,
    server: Url,
}

pub(crate) fn install_tls_provider() {
    // Fails only when a provider is installed already.
    #[expect(deprecated, reason = "the same provider as the cloud's client has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Api {
    /// With an `address`, the server's name is not looked up, but its certificate must still have that name.
    pub fn from_kubeconfig(text: &[u8], address: Option<IpAddr>) -> anyhow::Result<Self> {
        let file: Kubeconfig = serde_yaml::from_slice(text)?;
        let context = named(file.contexts, &file.current_context)?;
        let (cluster, user) = (named(file.clusters, &context.cluster)?, named(file.users, &context.user)?);
        let authority = embedded(cluster.certificate_authority_data, "certificate-authority-data")?;
        let certificate = embedded(user.client_certificate_data, "client-certificate-data")?;
        let identity = [certificate, embedded(user.client_key_data, "client-key-data")?].join(&b'\n');
        install_tls_provider();
        let mut http = reqwest::Client::builder()
            .tls_certs_only(Certificate::from_pem_bundle(&authority)?)
            .identity(Identity::from_pem(&identity)?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);
        if let Some((name, address)) = cluster.server.domain().zip(address) {
            http = http.resolve(name, SocketAddr::new(address, 0));
        }
        if let Some(proxy) = cluster.proxy_url {
            http = http.proxy(reqwest::Proxy::all(proxy)?);
        }
        anyhow::ensure!(cluster.server.scheme() == "https", "its server is not an https URL");
        Ok(Self { http: http.build()?, server: cluster.server })
    }

    pub fn server(&self) -> &str {
        self.server.as_str().trim_end_matches('/')
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, ApiError> {
        self.send(self.request(Method::GET, path).query(query)).await
    }

    pub async fn find(&self, path: &[&str]) -> Result<Option<Value>, ApiError> {
        match self.get(path, &[]).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Absent is done.
    pub async fn delete(&self, path: &[&str]) -> Result<(), ApiError> {
        match self.send(self.request(Method::DELETE, path)).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn merge(&self, path: &[&str], changes: &Value) -> Result<Value, ApiError> {
        self.send(self.request(Method::PATCH, path).header(CONTENT_TYPE, "application/merge-patch+json").json(changes))
            .await
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.server.clone();
        url.path_segments_mut().expect("an https URL has a path").pop_if_empty().extend(path);
        self.http.request(method, url)
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Value, ApiError> {
        let unreachable = |error: reqwest::Error| {
            let cause = if error.is_timeout() {
                "timed out".to_owned()
            } else {
                anyhow::Error::new(error).root_cause().to_string()
            };
            ApiError::Unreachable { server: self.server().to_owned(), cause }
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let text = response.text().await.map_err(unreachable)?;
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        if status.is_success() {
            return Ok(body);
        }
        let message = body["message"].as_str().or(body.as_str()).unwrap_or_default().trim().to_owned();
        Err(ApiError::Refused { code: status.as_u16(), message })
    }
}
