//! What machines use of a libvirt daemon.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::Serialize;

keywords! {
    /// How a disk is stored.
    VolumeFormat { Qcow2 = "qcow2", Raw = "raw" }
}

/// `platform.libvirt`. The URI, the nodes' image and the VIPs are in [`InstallConfig::platform`](crate::InstallConfig).
#[derive(Clone, Debug, PartialEq)]
pub struct Libvirt {
    pub emulation: bool,
    /// The name of a network to borrow.
    pub existing_network: Option<String>,
    /// IPv4. Unset only for an existing network.
    pub range: Option<IpNet>,
    pub bridge: Option<String>,
    /// Names, each with its value if it takes one.
    pub dnsmasq_options: Vec<(String, Option<String>)>,
    /// By pool.
    pub pools: BTreeMap<String, Domain>,
}

/// A virtual machine's hardware. It serializes as it is written in the file.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Domain {
    /// In MiB.
    pub memory: u32,
    pub vcpus: u32,
    pub autostart: bool,
    pub storage_pool: Option<String>,
    pub volume_name: Option<String>,
    /// In GiB.
    pub volume_size: u32,
    pub volume_format: VolumeFormat,
    pub host_number: Option<u32>,
}

/// A host in libvirt's terms.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Guest {
    /// Always a URL. Without one the disk is empty.
    pub image: Option<super::Image>,
    #[serde(rename = "libvirt")]
    pub domain: Domain,
}
