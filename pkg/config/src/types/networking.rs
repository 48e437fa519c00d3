//! Address ranges, and the addresses that are handed out from them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// Hosts below this are kept for the gateway and the default VIPs.
const FIRST_POOL_HOST: u128 = 10;

/// No two ranges overlap, and each list starts with the primary family.
/// Under Kubernetes each list has exactly one range per family.
#[derive(Clone, Debug, PartialEq)]
pub struct Networking {
    pub network_type: NetworkType,
    pub machine: Vec<IpNet>,
    pub service: Vec<IpNet>,
    pub cluster: Vec<ClusterNetwork>,
}

/// A range for pods, of which each node gets a `/host_prefix`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClusterNetwork {
    pub cidr: IpNet,
    pub host_prefix: u8,
}

/// The pod network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NetworkType {
    Native,
    Calico,
    Cilium,
    Flannel,
    /// Only under OpenShift.
    OvnKubernetes,
    /// Only under OpenShift.
    Other(String),
}

impl Networking {
    /// The machine, service and pod ranges.
    pub fn ranges(&self) -> impl Iterator<Item = IpNet> {
        self.machine.iter().chain(&self.service).copied().chain(self.cluster.iter().map(|pods| pods.cidr))
    }
}

impl NetworkType {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Native => "Native",
            Self::Calico => "Calico",
            Self::Cilium => "Cilium",
            Self::Flannel => "Flannel",
            Self::OvnKubernetes => "OVNKubernetes",
            Self::Other(name) => name,
        }
    }
}

impl fmt::Display for NetworkType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for ClusterNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (hostPrefix {})", self.cidr, self.host_prefix)
    }
}

/// The inclusive ranges that Neutron may allocate from: host 10 to the last usable one, less `reserved`.
pub fn allocation_pools(cidr: IpNet, reserved: &[IpAddr]) -> Vec<(IpAddr, IpAddr)> {
    let mut holes: Vec<u128> =
        reserved.iter().filter(|address| cidr.contains(*address)).map(|address| offset(cidr, *address)).collect();
    holes.sort_unstable();
    let mut spans = Vec::new();
    let mut first = FIRST_POOL_HOST;
    for hole in holes {
        if hole >= first {
            spans.push((first, hole - 1));
            first = hole.saturating_add(1);
        }
    }
    spans.push((first, last_host(cidr)));
    spans
        .into_iter()
        .filter(|(first, last)| first <= last)
        .filter_map(|(first, last)| host(cidr, first).zip(host(cidr, last)))
        .collect()
}

/// The address `index` places after the network's own, if a host can have it.
pub(crate) fn host(cidr: IpNet, index: u128) -> Option<IpAddr> {
    if index == 0 || index > last_host(cidr) {
        return None;
    }
    let bits = bits(cidr.network()) + index;
    Some(match cidr {
        IpNet::V4(_) => Ipv4Addr::from_bits(bits.try_into().ok()?).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(bits).into(),
    })
}

/// The inverse of [`host`], for an address inside `cidr`.
pub(crate) fn offset(cidr: IpNet, address: IpAddr) -> u128 {
    bits(address) - bits(cidr.network())
}

fn last_host(cidr: IpNet) -> u128 {
    // Only IPv4 has a broadcast address.
    bits(cidr.hostmask()).saturating_sub(cidr.addr().is_ipv4().into())
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}
