//! The OpenStack client against the real services, with faults from the proxy.

mod faults;
mod login;
mod services;

use std::sync::LazyLock;

use openstack_client::{Cloud, Credentials, Environment, Error};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{Project, Proxy, merge};

fn wait<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Logs in with a clouds.yaml entry, changed by a merge patch.
fn connect(entry: &Value, patch: &Value) -> Result<Cloud, Error> {
    let (dir, mut entry) = (tempfile::tempdir().unwrap(), entry.clone());
    merge(&mut entry, patch);
    std::fs::write(dir.path().join("clouds.yaml"), json!({"clouds": {"lab": entry}}).to_string()).unwrap();
    let environment = Environment { current_dir: dir.path().into(), ..Environment::default() };
    wait(Cloud::connect(Credentials::load_from(&environment, Some("lab"))?))
}

fn proxied() -> (Project, Proxy, Cloud) {
    let (project, proxy) = (Project::new(), Proxy::start());
    let cloud = connect(&proxy.front(project.cloud()), &json!({})).unwrap();
    (project, proxy, cloud)
}

#[track_caller]
fn assert_says(error: &Error, parts: &[&str]) {
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "expected {parts:?} in: {error}");
}
