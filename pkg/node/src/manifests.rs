//! What the installer applies to the cluster: `manifests/`, and the Secrets that are kept out of it.

use std::collections::{BTreeMap, BTreeSet};

use keelstack_config::{InfraId, Ingress, InstallConfig, Pool};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::template::{embedded, render};
use crate::token::system_secret;
use crate::{Error, kubeadm, releases};

/// File name to YAML documents. None holds a secret.
pub fn manifests(config: &InstallConfig, infra_id: &InfraId) -> Result<BTreeMap<String, String>, Error> {
    let kubernetes = crate::kubernetes(config)?;
    let mut files = BTreeMap::new();
    let mut add = |name: &str, template, values: &Value| files.insert(name.to_owned(), render(template, values));
    if kubernetes.ingress == Ingress::Traefik {
        let values = json!({
            "image": releases::traefik_image(kubernetes),
            "addresses": config.platform.ingress_vips.first().as_slice(),
            "tolerated": ingress_tolerations(config),
        });
        add("traefik.yaml", embedded!("manifests/traefik.yaml.tera"), &values);
    }
    if config.platform.cloud_provider {
        let values = json!({ "cluster": infra_id, "images": releases::cloud_provider_images(kubernetes) });
        add("cloud-controller.yaml", embedded!("manifests/cloud-controller.yaml.tera"), &values);
        add("cinder-csi.yaml", embedded!("manifests/cinder-csi.yaml.tera"), &values);
    }
    Ok(files)
}

/// Traefik keeps off tainted pools, unless there are no others.
fn ingress_tolerations(config: &InstallConfig) -> BTreeSet<&str> {
    let pools: Vec<&Pool> = if kubeadm::has_workers(config) {
        config.compute.iter().filter(|pool| pool.replicas > 0).collect()
    } else {
        vec![&config.control_plane]
    };
    if pools.iter().any(|pool| pool.taints.is_empty()) {
        return BTreeSet::new();
    }
    pools.iter().flat_map(|pool| &pool.taints).map(|taint| taint.key.as_str()).collect()
}

/// How the cloud controller and Cinder CSI reach the cloud.
#[derive(Clone, Debug)]
pub struct CloudAccess {
    pub auth_url: String,
    pub region: Option<String>,
    /// An application credential made for this cluster.
    pub credential_id: String,
    pub credential_secret: SecretString,
    pub ca_bundle: Option<String>,
    pub verify_tls: bool,
    pub subnet_id: String,
    pub floating_network_id: Option<String>,
    pub has_octavia: bool,
}

/// The Secret `kube-system/cloud-config`.
pub fn cloud_config_secret(access: &CloudAccess) -> Value {
    let values = json!({
        "auth_url": access.auth_url,
        "region": access.region,
        "credential_id": access.credential_id,
        "credential_secret": access.credential_secret.expose_secret(),
        "has_ca": access.ca_bundle.is_some(),
        "verify_tls": access.verify_tls,
        "subnet_id": access.subnet_id,
        "floating_network_id": access.floating_network_id,
        "has_octavia": access.has_octavia,
    });
    let cloud_conf = render(embedded!("config/cloud.conf.tera"), &values);
    let ca = access.ca_bundle.as_deref().map(|bundle| ("ca.pem", bundle));
    system_secret("cloud-config", "Opaque", [("cloud.conf", cloud_conf.as_str())].into_iter().chain(ca))
}

/// The Secret from which kubelets take `pullSecret`, which so stays out of user data.
pub fn pull_secret(config: &InstallConfig) -> Option<Value> {
    let auths = config.pull_secret.as_ref()?.expose();
    Some(system_secret("keelstack-pull-secret", "kubernetes.io/dockerconfigjson", [(".dockerconfigjson", &*auths)]))
}
