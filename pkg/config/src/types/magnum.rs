//! Magnum's cluster templates.

use std::collections::BTreeMap;

use serde::Serialize;

/// A template, already merged with the defaults. It serializes as it is written in the file.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTemplate {
    pub image: String,
    pub flavor: Option<String>,
    pub master_flavor: Option<String>,
    pub network_driver: String,
    pub volume_driver: String,
    pub external_network: Option<String>,
    pub fixed_network: Option<String>,
    pub fixed_subnet: Option<String>,
    pub insecure_registry: Option<String>,
    pub docker_volume_size: Option<u32>,
    pub docker_storage_driver: String,
    pub tls_disabled: bool,
    pub master_load_balancer: bool,
    #[serde(rename = "floatingIPs")]
    pub floating_ips: bool,
    pub coe: String,
    pub server_type: String,
    pub labels: BTreeMap<String, String>,
}
