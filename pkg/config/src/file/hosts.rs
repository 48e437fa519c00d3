//! Plain hosts, and the networks and security groups that are made for them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::types::{Direction, UserDataFormat};

sections! {
    pub struct Host {
        /// Required. Up to 30 lower-case letters, digits and dashes. The machine is called `<infraID>-<name>`.
        pub name: Option<String>,
        /// Required on OpenStack: the name or ID of an image in Glance. On libvirt, a URL like `clusterOSImage`;
        /// without one the disk is empty.
        pub image: Option<String>,
        /// Required on OpenStack. The name or ID of a flavor.
        pub flavor: Option<String>,
        /// The region of the host and of all that it uses. Default: that of the credentials.
        pub region: Option<String>,
        /// The Nova availability zone. Default: Nova's choice.
        pub zone: Option<String>,
        /// The keypair of the image's own user. Default: none.
        pub keypair: Keypair,
        /// Whether user data comes on a drive, and not only from the metadata service. Default: true.
        pub config_drive: Option<bool>,
        /// The server's metadata.
        pub metadata: BTreeMap<String, String>,
        /// The administrator's password, on clouds that can set one. It is treated as a secret.
        pub admin_password: Option<String>,
        /// One entry for each interface. Default: the cluster's network, if there is a cluster.
        pub networks: Vec<Interface>,
        /// Names from `platform.openstack.securityGroups`, or names or IDs of existing groups. Default: nothing may
        /// come in, and all may go out.
        pub security_groups: Vec<String>,
        /// For the first interface: an address that you allocated, the name or ID of an external network to allocate
        /// one from, or `auto` for `platform.openstack.externalNetwork`. Default: none.
        #[serde(rename = "floatingIP")]
        pub floating_ip: Option<String>,
        /// Volumes to attach. They are your data, and are deleted only by `destroy cluster --delete-volumes`.
        pub volumes: Vec<Volume>,
        /// Accounts to create. Default: `core` with `sshKey` and sudo, if there is an `sshKey` and no `userData`.
        pub users: Vec<User>,
        /// Your own user data, in place of `users`.
        pub user_data: UserData,
        /// How `users` is written. Default: from the image's `os_distro`, else `cloud-init`.
        pub user_data_format: Option<UserDataFormat>,
        /// The machine on libvirt.
        pub libvirt: super::libvirt::Domain,
    }

    pub struct Keypair {
        /// The name of a keypair that Nova has.
        pub name: Option<String>,
        /// A public key to import, in place of `name`.
        pub public_key: Option<String>,
    }

    pub struct Interface {
        /// A name from `platform.openstack.networks`, or the name or ID of an existing network.
        pub network: Option<String>,
        /// The name or ID of an existing subnet, in place of `network`.
        pub subnet: Option<String>,
        /// The name or ID of an existing port, in place of `network`. It keeps its addresses and security groups.
        pub port: Option<String>,
        /// True for the network of the cluster's nodes, in place of `network`.
        pub cluster: bool,
        /// The interface's address. Default: Neutron's choice.
        #[serde(rename = "fixedIP")]
        pub fixed_ip: Option<String>,
    }

    #[expect(clippy::struct_field_names, reason = "they are the keys of the file")]
    pub struct Volume {
        /// The name or ID of a volume that exists. Only `device` goes with it.
        pub existing: Option<String>,
        /// The name of a new volume. Required, unless `existing` is set.
        pub name: Option<String>,
        /// Its description.
        pub description: Option<String>,
        /// In GiB. Default: that of `fromSnapshot` or `fromVolume`; otherwise required.
        pub size: Option<u32>,
        /// The volume type. Default: Cinder's choice.
        #[serde(rename = "type")]
        pub kind: Option<String>,
        /// The Cinder availability zone. Default: Cinder's choice.
        pub zone: Option<String>,
        /// The volume's metadata.
        pub metadata: BTreeMap<String, String>,
        /// The name or ID of an image to fill it from.
        pub from_image: Option<String>,
        /// The name or ID of a snapshot to fill it from.
        pub from_snapshot: Option<String>,
        /// The name or ID of a volume to clone.
        pub from_volume: Option<String>,
        /// Such as `/dev/vdb`. Some hypervisors choose for themselves; `status` shows the outcome.
        pub device: Option<String>,
    }

    pub struct User {
        /// Required. The login name.
        pub name: Option<String>,
        /// Further groups.
        pub groups: Vec<String>,
        /// The login shell. Default: `/bin/bash`.
        pub shell: Option<String>,
        /// Whether the user may run anything as root, without a password. Default: false.
        pub sudo: bool,
        /// Public keys, one `authorized_keys` line each. Default: `sshKey`.
        pub ssh_keys: Vec<String>,
    }

    pub struct UserData {
        /// A file that is passed on as it is. The path is relative to the config's folder.
        pub file: Option<String>,
        /// A tera template, in place of `file`. It sees `name` and the `variables`.
        pub template: Option<String>,
        /// Values for the template.
        pub variables: BTreeMap<String, String>,
    }

    #[expect(clippy::struct_field_names, reason = "they are the keys of the file")]
    pub struct Network {
        /// Required. What hosts call it. It is created as `<infraID>-host:<name>`.
        pub name: Option<String>,
        /// Required. The range of its subnet.
        pub cidr: Option<String>,
        /// The network that its router leads to. Default: `platform.openstack.externalNetwork`, else no way out.
        pub external_network: Option<String>,
        /// Its name servers. Default: the cloud's.
        pub dns: Vec<String>,
    }

    pub struct SecurityGroup {
        /// Required. What hosts and rules call it. It is created as `<infraID>-host:<name>`.
        pub name: Option<String>,
        /// Up to 150 characters.
        pub description: Option<String>,
        /// All that the group allows. If no rule is for `egress`, all may go out.
        pub rules: Vec<Rule>,
    }

    pub struct Rule {
        /// Default: `ingress`.
        pub direction: Option<Direction>,
        /// Required. `tcp`, `udp`, `sctp`, `icmp`, a protocol number, or `any`.
        pub protocol: Option<String>,
        /// A port, or a range such as `8000-8080`. Default: all.
        pub ports: Option<String>,
        /// The other end's range, of either family. `0.0.0.0/0` is everywhere. Required, unless `group` is set.
        pub cidr: Option<String>,
        /// The other end's security group, in place of `cidr`: a name from this list, or an existing name or ID.
        pub group: Option<String>,
    }
}
