//! Magnum's cluster templates.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

sections! {
    pub struct ClusterTemplates {
        /// What all templates share.
        pub defaults: Template,
        /// The templates, by name. Each overrides `defaults` field by field, and its labels key by key.
        pub templates: BTreeMap<String, Template>,
    }

    pub struct Template {
        /// Required. The name or ID of an image that has the property `os_distro`.
        pub image: Option<String>,
        /// The workers' flavor. Default: Magnum's.
        pub flavor: Option<String>,
        /// The masters' flavor. Default: Magnum's.
        pub master_flavor: Option<String>,
        /// The pod network. Default: `calico`.
        pub network_driver: Option<String>,
        /// The driver of persistent volumes. Default: `cinder`.
        pub volume_driver: Option<String>,
        /// The network of floating IPs. Default: `platform.openstack.externalNetwork`, else Magnum's.
        pub external_network: Option<String>,
        /// An existing network for the nodes. Default: a new one for each cluster.
        pub fixed_network: Option<String>,
        /// A subnet of `fixedNetwork`.
        pub fixed_subnet: Option<String>,
        /// A registry that nodes may reach without TLS.
        pub insecure_registry: Option<String>,
        /// The size in GiB of each node's volume for containers. Default: no such volume.
        pub docker_volume_size: Option<u32>,
        /// The containers' storage driver. Default: `overlay2`.
        pub docker_storage_driver: Option<String>,
        /// Serve the API without TLS. Default: false.
        pub tls_disabled: Option<bool>,
        /// Put a load balancer before the masters. Default: true.
        pub master_load_balancer: Option<bool>,
        /// Give every node a floating IP. Default: false.
        #[serde(rename = "floatingIPs")]
        pub floating_ips: Option<bool>,
        /// The container orchestration engine. Default: `kubernetes`.
        pub coe: Option<String>,
        /// `vm`, the default, or `bm` for bare metal.
        pub server_type: Option<String>,
        /// Magnum's labels. Each value is passed on as the text that you wrote.
        pub labels: BTreeMap<String, String>,
    }
}
