//! Plain hosts. They serialize as they are written in the file.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Serialize, Serializer};

use super::{Password, UserDataFormat};

keywords! {
    /// Which way the traffic of a rule goes.
    Direction { Ingress = "ingress", Egress = "egress" }
}

/// A machine that is no node. It is called `<infraID>-<name>`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    pub name: String,
    /// Where the host is in the file, such as `hosts[1]`.
    #[serde(skip)]
    pub path: String,
    /// Empty if there is `user_data`.
    pub users: Vec<User>,
    pub user_data: Option<UserData>,
    pub user_data_format: Option<UserDataFormat>,
    /// Present exactly on OpenStack.
    #[serde(flatten)]
    pub server: Option<Server>,
    /// Present exactly on libvirt.
    #[serde(flatten)]
    pub guest: Option<super::Guest>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    pub shell: String,
    pub sudo: bool,
    pub ssh_keys: Vec<String>,
}

/// Paths are relative to the config's folder.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum UserData {
    File { file: String },
    Template { template: String, variables: BTreeMap<String, String> },
}

/// A host in OpenStack's terms. What exists already is given by name or ID.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub image: String,
    pub flavor: String,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub keypair: Option<Keypair>,
    pub config_drive: bool,
    pub metadata: BTreeMap<String, String>,
    pub admin_password: Option<Password>,
    /// At least one.
    pub networks: Vec<Interface>,
    pub security_groups: Vec<String>,
    #[serde(rename = "floatingIP")]
    pub floating_ip: Option<HostAddress>,
    pub volumes: Vec<Volume>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Keypair {
    Name(String),
    PublicKey(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Interface {
    #[serde(flatten)]
    pub link: Link,
    #[serde(rename = "fixedIP")]
    pub fixed_ip: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Link {
    /// One of [`HostResources::networks`], or else one that exists.
    Network(String),
    Subnet(String),
    Port(String),
    #[serde(serialize_with = "yes")]
    Cluster(()),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum HostAddress {
    Existing(IpAddr),
    /// Allocated from this external network.
    Pool(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Volume {
    #[serde(flatten)]
    pub disk: Disk,
    pub device: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Disk {
    Existing { existing: String },
    New(NewVolume),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NewVolume {
    pub name: String,
    pub description: Option<String>,
    /// In GiB. Unset only if a snapshot or a volume is the source.
    pub size: Option<u32>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub zone: Option<String>,
    pub metadata: BTreeMap<String, String>,
    #[serde(flatten)]
    pub source: Option<VolumeSource>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum VolumeSource {
    #[serde(rename = "fromImage")]
    Image(String),
    #[serde(rename = "fromSnapshot")]
    Snapshot(String),
    #[serde(rename = "fromVolume")]
    Volume(String),
}

/// Each is made in every region in which a host uses it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostResources {
    pub networks: Vec<HostNetwork>,
    pub security_groups: Vec<SecurityGroup>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostNetwork {
    pub name: String,
    pub cidr: IpNet,
    pub external_network: Option<String>,
    pub dns: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SecurityGroup {
    pub name: String,
    pub description: Option<String>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rule {
    pub direction: Direction,
    /// A name or a number, or `any`.
    pub protocol: String,
    pub ports: Option<Ports>,
    #[serde(flatten)]
    pub peer: Peer,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Peer {
    Cidr(IpNet),
    /// One of [`HostResources::security_groups`], or else one that exists.
    Group(String),
}

/// The first and the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ports(pub u16, pub u16);

impl Host {
    /// `None` stands for that of the credentials.
    pub fn region(&self) -> Option<&str> {
        self.server.as_ref()?.region.as_deref()
    }
}

impl HostResources {
    pub fn network(&self, name: &str) -> Option<&HostNetwork> {
        self.networks.iter().find(|network| network.name == name)
    }

    pub fn security_group(&self, name: &str) -> Option<&SecurityGroup> {
        self.security_groups.iter().find(|group| group.name == name)
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == self.1 { self.0.fmt(f) } else { write!(f, "{}-{}", self.0, self.1) }
    }
}

impl Serialize for Ports {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn yes<S: Serializer>(_: &impl Sized, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(true)
}
