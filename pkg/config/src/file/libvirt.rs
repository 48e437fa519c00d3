//! `platform.libvirt`, and the machines on it.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::types::VolumeFormat;

sections! {
    pub struct Libvirt {
        /// The daemon, local or remote, such as `qemu+ssh://host/system`. Default: `LIBVIRT_DEFAULT_URI`, else
        /// `qemu:///system`.
        #[serde(rename = "URI")]
        pub uri: Option<String>,
        /// The nodes' disk image: an http, https or file URL, which may end in `?sha256=<checksum>`. Required for a
        /// Kubernetes cluster.
        #[serde(rename = "clusterOSImage")]
        pub image: Option<String>,
        /// Emulate the processor even where libvirt offers KVM. Default: false.
        pub emulation: bool,
        /// The network of all machines. Default: a new NAT network.
        pub network: Network,
        /// The machines of every pool, unless the pool says otherwise. It does not apply to hosts.
        pub default_machine_platform: Domain,
    }

    pub struct Network {
        /// An existing network that has DHCP, such as `default`.
        pub name: Option<String>,
        /// The network's IPv4 range, in a file without a cluster. Default: that of the existing network, else
        /// `192.168.126.0/24`.
        pub cidr: Option<String>,
        /// The bridge of a new network. Default: libvirt's choice.
        #[serde(rename = "if")]
        pub bridge: Option<String>,
        /// Further options for the dnsmasq of a new network.
        pub dnsmasq_options: Vec<DnsmasqOption>,
    }

    pub struct DnsmasqOption {
        /// Required. The option, such as `address`.
        pub name: Option<String>,
        /// Its value.
        pub value: Option<String>,
    }

    pub struct Domain {
        /// In MiB. Default: 512 for a host, and 2048 for a node.
        pub memory: Option<u32>,
        /// Default: 1 for a host, and 2 for a node.
        pub vcpus: Option<u32>,
        /// Start the machine when libvirt starts. Default: true.
        pub autostart: Option<bool>,
        /// An existing storage pool of files, such as `default`. Default: a new one, named by the infra ID.
        pub storage_pool: Option<String>,
        /// Hosts only: the name of the disk's volume. Default: `<infraID>_<name>.<format>`.
        pub volume_name: Option<String>,
        /// The disk's size in GiB. Default: 10 for a host, and 20 for a node.
        pub volume_size: Option<u32>,
        /// The disk's format. `raw` is only for an empty disk. Default: `qcow2`.
        pub volume_format: Option<VolumeFormat>,
        /// Hosts only: the address, counted from the start of the network's range. Default: the first free one from 10.
        pub host_number: Option<u32>,
    }
}
