//! A set of like machines.

use std::collections::BTreeMap;
use std::fmt;

keywords! {
    /// A processor family, by its name in Kubernetes.
    Architecture { Amd64 = "amd64", Arm64 = "arm64", Ppc64le = "ppc64le", S390x = "s390x" }
}

keywords! {
    /// How Nova spreads a pool over hosts.
    ServerGroupPolicy {
        SoftAntiAffinity = "soft-anti-affinity",
        AntiAffinity = "anti-affinity",
        SoftAffinity = "soft-affinity",
        Affinity = "affinity",
    }
}

keywords! {
    /// What a taint does to pods that do not tolerate it.
    TaintEffect { NoSchedule = "NoSchedule", PreferNoSchedule = "PreferNoSchedule", NoExecute = "NoExecute" }
}

/// A pool, already merged with `defaultMachinePlatform`. Its servers are `<infraID>-<name>-<index>`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    /// Where the pool is in the file: `controlPlane` or `compute[1]`.
    pub path: String,
    pub replicas: u32,
    pub architecture: Architecture,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// A name or an ID.
    pub flavor: String,
    pub zones: Vec<String>,
    pub root_volume: Option<RootVolume>,
    pub server_group_policy: ServerGroupPolicy,
    pub additional_network_ids: Vec<String>,
    pub additional_security_group_ids: Vec<String>,
}

/// A node taint. `Display` gives kubectl's `key=value:Effect`.
#[derive(Clone, Debug, PartialEq)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: TaintEffect,
}

/// A Cinder volume to boot from. An empty list leaves the choice to Cinder.
#[derive(Clone, Debug, PartialEq)]
pub struct RootVolume {
    /// In GiB.
    pub size: u32,
    pub types: Vec<String>,
    pub zones: Vec<String>,
}

/// Where one machine goes. `None` leaves the choice to the cloud.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub zone: Option<String>,
    pub volume_zone: Option<String>,
    pub volume_type: Option<String>,
}

impl Pool {
    /// Machines take the zones, volume zones and volume types in turn.
    pub fn placement(&self, index: u32) -> Placement {
        let pick = |choices: &[String]| choices.get((index as usize).checked_rem(choices.len())?).cloned();
        let volume = self.root_volume.as_ref();
        Placement {
            zone: pick(&self.zones),
            volume_zone: volume.and_then(|volume| pick(&volume.zones)),
            volume_type: volume.and_then(|volume| pick(&volume.types)),
        }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{}={value}:{}", self.key, self.effect),
            None => write!(f, "{}:{}", self.key, self.effect),
        }
    }
}
