//! The Kubernetes API without kubectl, whose start-up time and keep-alive pings would blur what is observed.

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{
    Certificate, Identity,
    blocking::{Client, ClientBuilder},
};
use serde_json::{Value, json};

use crate::support::*;

pub struct KubeApi {
    pub url: String,
    ca: Certificate,
    admin: Client,
}

pub fn http() -> ClientBuilder {
    openstack_client::install_tls_provider();
    Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(Duration::from_secs(10))
}

pub fn decode(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(base64)).unwrap()
}

impl KubeApi {
    pub fn of(cluster: &Cluster) -> Self {
        let config: Value = serde_yaml::from_str(&cluster.read("auth/kubeconfig")).unwrap();
        let (server, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
        let ca = Certificate::from_pem(&decode(&server["certificate-authority-data"])).unwrap();
        let identity = [decode(&user["client-key-data"]), decode(&user["client-certificate-data"])].concat();
        let admin = http().tls_certs_only([ca.clone()]).identity(Identity::from_pem(&identity).unwrap());
        Self { url: text(&server["server"]).to_owned(), ca, admin: admin.build().unwrap() }
    }

    /// Whether the token passes authentication, whatever it may then do.
    pub fn knows_token(&self, token: &str) -> bool {
        let client = http().tls_certs_only([self.ca.clone()]).build().unwrap();
        let ask = || client.get(format!("{}/api", self.url)).bearer_auth(token).send().ok();
        eventually("the API to answer", ask).status() != 401
    }

    /// Holds a watch in which nothing happens, and asserts that it is the API server that ends it.
    pub fn watch_in_silence(&self, seconds: u64) {
        let query = format!("watch=true&fieldSelector=metadata.name=none&timeoutSeconds={seconds}");
        let request = self.admin.get(format!("{}/api/v1/namespaces/default/configmaps?{query}", self.url));
        let began = Instant::now();
        let reply = request.timeout(Duration::from_secs(2 * seconds)).send().unwrap().error_for_status().unwrap();
        assert_eq!(reply.text().expect("the watch was cut"), "");
        assert!(began.elapsed().as_secs() >= seconds, "the watch ended early");
    }

    fn write(&self) -> bool {
        let patch = json!({"metadata": {"annotations": {"probe": fastrand::u64(..).to_string()}}});
        let request = self.admin.patch(format!("{}/api/v1/namespaces/default", self.url));
        let request = request.header("content-type", "application/merge-patch+json").body(patch.to_string());
        request.timeout(Duration::from_secs(2)).send().is_ok_and(|reply| reply.status().is_success())
    }
}

/// Writes to the API five times a second.
pub struct Writer {
    stop: Sender<()>,
    thread: JoinHandle<Duration>,
}

impl Writer {
    pub fn start(cluster: &Cluster) -> Self {
        let (api, (stop, stopped)) = (KubeApi::of(cluster), channel());
        eventually("a first write", || api.write());
        let thread = std::thread::spawn(move || {
            let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                if api.write() {
                    longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                }
            }
            eventually("a last write", || api.write());
            longest.max(last.elapsed())
        });
        Self { stop, thread }
    }

    /// Waits for one more write to succeed, and gives the longest time between two that did, in seconds.
    pub fn longest_gap(self) -> f64 {
        drop(self.stop);
        self.thread.join().unwrap().as_secs_f64()
    }
}
