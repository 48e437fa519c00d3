//! One authenticated call, with its retries.

use reqwest::{
    Method,
    header::{HeaderMap, HeaderValue},
};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{
    Cloud, Error, Service,
    retry::Repeat,
    transport::{Reply, secret_header},
};

/// A create gets this many timeouts. A slow service goes on with one that was given up, so the next would be its twin.
const CREATE_PATIENCE: u32 = 5;

/// A request being built. GET, HEAD, PUT and DELETE are repeated after any passing fault; POST and PATCH only when
/// they certainly had no effect.
#[must_use]
pub struct Call {
    cloud: Cloud,
    service: Service,
    method: Method,
    url: Result<Url, Error>,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
    repeat: Repeat,
}

impl Call {
    pub(crate) fn new(cloud: Cloud, service: Service, method: Method, url: Result<Url, Error>) -> Self {
        let repeat = if method.is_idempotent() { Repeat::Freely } else { Repeat::IfNoEffect };
        let call = Self { cloud, service, method, url, headers: HeaderMap::new(), body: None, repeat };
        match service.microversion_header() {
            Some((name, version)) => call.header(name, version),
            None => call,
        }
    }

    pub fn query(mut self, pairs: &[(&str, &str)]) -> Self {
        if let (Ok(url), false) = (&mut self.url, pairs.is_empty()) {
            url.query_pairs_mut().extend_pairs(pairs);
        }
        self
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers build the body in place")]
    pub fn json(mut self, body: Value) -> Self {
        self.headers.entry("content-type").or_insert(HeaderValue::from_static("application/json"));
        self.bytes(body.to_string().into_bytes())
    }

    pub(crate) fn bytes(mut self, body: Vec<u8>) -> Self {
        self.body = Some(body);
        self
    }

    /// Sets a header, whose name must be in lower case.
    pub fn header(self, name: &'static str, value: &'static str) -> Self {
        self.header_value(name, HeaderValue::from_static(value))
    }

    pub(crate) fn header_value(mut self, name: &'static str, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Declares that sending this twice does no harm.
    pub fn repeatable(mut self) -> Self {
        self.repeat = Repeat::Freely;
        self
    }

    /// Declares that this is as unsafe to repeat as a create, as is Neutron's PUT that adds a router interface.
    pub fn unrepeatable(mut self) -> Self {
        self.repeat = Repeat::IfNoEffect;
        self
    }

    /// Sends the request and reads the whole body as `T`.
    pub async fn send<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.reply().await?.json()
    }

    /// Sends the request and ignores the body.
    pub async fn done(self) -> Result<(), Error> {
        self.reply().await.map(drop)
    }

    pub(crate) async fn reply(self) -> Result<Reply, Error> {
        let url = self.url.clone()?;
        self.repeat.run(|| self.authenticated(&url)).await
    }

    async fn authenticated(&self, url: &Url) -> Result<Reply, Error> {
        let token = self.cloud.token(None).await?;
        match self.attempt(url, &token).await {
            Err(error) if error.status() == Some(401) => {
                self.attempt(url, &self.cloud.token(Some(&token)).await?).await
            }
            other => other,
        }
    }

    async fn attempt(&self, url: &Url, token: &SecretString) -> Result<Reply, Error> {
        let transport = self.cloud.transport();
        let mut request = transport.request(self.method.clone(), url.clone()).headers(self.headers.clone());
        if self.repeat == Repeat::IfNoEffect {
            request = request.timeout(self.cloud.credentials().timeout * CREATE_PATIENCE);
        }
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        transport.send(self.service, request.header("x-auth-token", secret_header(token)?)).await
    }
}
