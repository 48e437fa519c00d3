//! `platform.libvirt`, and what pools and hosts are on it.

use ipnet::IpNet;

use super::clusterless;
use crate::file::{self, File, libvirt as section};
use crate::problem::{Report, excerpt};
use crate::syntax;
use crate::types::{
    Architecture, Distribution, Domain, Guest, Image, InstallConfig, Libvirt, Networking, OpenStack, VolumeFormat, host,
};

const PATH: &str = "platform.libvirt";
const DEFAULT_RANGE: &str = "192.168.126.0/24";
const VIP_HOSTS: [u128; 2] = [5, 7];
/// Memory in MiB, vCPUs and disk in GiB.
const HOST_SIZE: (u32, u32, u32) = (512, 1, 10);
const NODE_SIZE: (u32, u32, u32) = (2048, 2, 20);
/// What kubeadm's own preflight demands of a master.
const MASTER_MIB: u32 = 1700;
const MASTER_VCPUS: u32 = 2;

/// Those defaults of a cluster that differ on libvirt, as they did in `openshift-install`.
pub(crate) fn fill_defaults(file: &mut File) {
    if file.platform.libvirt.is_none() || clusterless::applies(file) {
        return;
    }
    let compute = file.compute.get_or_insert_with(|| vec![file::Pool::default()]);
    for pool in compute.iter_mut().chain([&mut file.control_plane]) {
        pool.replicas.get_or_insert(1);
    }
    let networking = &mut file.networking;
    if networking.machine_network.is_empty() && networking.machine_cidr.is_none() {
        networking.machine_network.push(file::MachineNetwork { cidr: Some(DEFAULT_RANGE.to_owned()) });
    }
}

/// What a cluster needs of any platform.
pub(super) fn platform(
    section: &section::Libvirt,
    distribution: Distribution,
    networking: Option<&Networking>,
    report: &mut Report,
) -> OpenStack {
    let (path, text) = (format!("{PATH}.clusterOSImage"), section.image.as_deref());
    let image = match distribution {
        Distribution::Kubernetes => report.required(&path, text, "give the URL of a disk image", image),
        Distribution::OpenShift => report.optional(&path, text, image),
    };
    let ranges = networking.map_or(&[][..], |networking| &networking.machine);
    if ranges.iter().any(|range| range.addr().is_ipv6()) {
        report.error("networking.machineNetwork", "must be IPv4 alone on libvirt");
    }
    let [api_vips, ingress_vips] =
        VIP_HOSTS.map(|number| ranges.first().and_then(|range| host(*range, number)).into_iter().collect());
    OpenStack { api_vips, ingress_vips, image, ..OpenStack::default() }
}

fn image(text: &str) -> Result<Image, String> {
    match super::openstack::image(text)? {
        Image::Named(name) => Err(format!("'{}' is not an http, https or file URL", excerpt(&name))),
        url @ Image::Url { .. } => Ok(url),
    }
}

/// Completes a config whose cluster, if it has one, is checked.
pub(super) fn complete(file: &File, config: &mut InstallConfig, report: &mut Report) {
    let Some(section) = &file.platform.libvirt else { return };
    if file.platform.openstack.is_some() {
        report.error("platform", "has openstack and libvirt; keep one of them");
    }
    config.platform.cloud = report.optional(&format!("{PATH}.URI"), section.uri.as_deref(), |text: &str| {
        let is_uri = text.contains("://") && !text.contains(char::is_whitespace);
        if is_uri {
            Ok(text.to_owned())
        } else {
            Err(format!("'{}' is not a URI such as qemu:///system", excerpt(text)))
        }
    });
    let (network, path) = (&section.network, |field: &str| format!("{PATH}.network.{field}"));
    let given = report.optional(&path("cidr"), network.cidr.as_deref(), |text: &str| {
        syntax::cidr(text).ok().filter(|range| range.addr().is_ipv4() && range.prefix_len() <= 28).ok_or_else(|| {
            format!("'{}' is not an IPv4 range of 16 addresses or more, such as {DEFAULT_RANGE}", excerpt(text))
        })
    });
    let of_cluster = config.networking.machine.first().copied();
    if of_cluster.zip(given).is_some_and(|(one, other)| one != other) {
        report.error(&path("cidr"), "differs from networking.machineNetwork, which is where a cluster's range is set");
    }
    let default = network.name.is_none().then(|| DEFAULT_RANGE.parse::<IpNet>().expect("a range"));
    if network.name.is_some() && (network.bridge.is_some() || !network.dnsmasq_options.is_empty()) {
        report
            .error(&path("name"), "an existing network is used as it is, so 'if' and dnsmasqOptions do not go with it");
    }
    let option = |(index, option): (usize, &section::DnsmasqOption)| {
        let path = |field: &str| path(&format!("dnsmasqOptions[{index}].{field}"));
        let value =
            report.optional(&path("value"), option.value.as_deref(), |text: &str| syntax::plain_text(text, 1000));
        Some((
            report.required(&path("name"), option.name.as_deref(), "name the option", |it: &str| word(it, 60))?,
            value,
        ))
    };
    config.libvirt = Some(Libvirt {
        dnsmasq_options: network.dnsmasq_options.iter().enumerate().filter_map(option).collect(),
        emulation: section.emulation,
        existing_network: network.name.clone(),
        range: of_cluster.or(given).or(default),
        bridge: report.optional(&path("if"), network.bridge.as_deref(), |text: &str| word(text, 15)),
        pools: pools(file, &section.default_machine_platform, config, report).into_iter().collect(),
    });
}

fn pools(
    file: &File,
    defaults: &section::Domain,
    config: &InstallConfig,
    report: &mut Report,
) -> Vec<(String, Domain)> {
    if !config.has_cluster() {
        return Vec::new();
    }
    if config.control_plane.architecture != Architecture::Amd64 {
        report.error("controlPlane.architecture", "must be amd64 on libvirt");
    }
    let (mut sections, none) =
        (std::iter::once(&file.control_plane).chain(file.compute.iter().flatten()), section::Domain::default());
    let pool = |pool: &crate::Pool| {
        let path = format!("{}.{PATH}", pool.path);
        let domain =
            domain(sections.next().map_or(&none, |it| &it.platform.libvirt), defaults, NODE_SIZE, &path, report);
        if domain.volume_name.is_some() || domain.host_number.is_some() || domain.volume_format == VolumeFormat::Raw {
            report.error(&path, "volumeName, hostNumber and a raw volumeFormat are only for hosts");
        }
        if pool.path == "controlPlane" && (domain.memory < MASTER_MIB || domain.vcpus < MASTER_VCPUS) {
            report.error(&path, format!("kubeadm needs {MASTER_VCPUS} vCPUs and {MASTER_MIB} MiB on a master"));
        }
        (pool.name.clone(), domain)
    };
    config.pools().map(pool).collect()
}

fn domain(
    own: &section::Domain,
    defaults: &section::Domain,
    (memory, vcpus, disk): (u32, u32, u32),
    path: &str,
    report: &mut Report,
) -> Domain {
    let mut amount = |field: &str, given: Option<u32>, default| {
        if given == Some(0) {
            report.error(&format!("{path}.{field}"), "must be at least 1");
        }
        given.unwrap_or(default)
    };
    let volume_name = own.volume_name.as_deref().or(defaults.volume_name.as_deref());
    Domain {
        memory: amount("memory", own.memory.or(defaults.memory), memory),
        vcpus: amount("vcpus", own.vcpus.or(defaults.vcpus), vcpus),
        volume_size: amount("volumeSize", own.volume_size.or(defaults.volume_size), disk),
        autostart: own.autostart.or(defaults.autostart).unwrap_or(true),
        storage_pool: own.storage_pool.clone().or(defaults.storage_pool.clone()),
        volume_name: report.optional(&format!("{path}.volumeName"), volume_name, |text: &str| word(text, 200)),
        volume_format: own.volume_format.or(defaults.volume_format).unwrap_or(VolumeFormat::Qcow2),
        host_number: own.host_number.or(defaults.host_number),
    }
}

fn word(text: &str, max_length: usize) -> Result<String, String> {
    let is_good = text.len() <= max_length
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let complaint = format!("must be up to {max_length} letters, digits, '-', '_' and '.'");
    if is_good { Ok(text.to_owned()) } else { Err(format!("'{}' {complaint}", excerpt(text))) }
}

pub(super) fn guest(section: &file::hosts::Host, host: &str, report: &mut Report) -> Guest {
    let path = |field: &str| format!("{host}.{field}");
    for (field, is_set) in [
        ("flavor", section.flavor.is_some()),
        ("region", section.region.is_some()),
        ("zone", section.zone.is_some()),
        ("keypair", section.keypair.name.is_some() || section.keypair.public_key.is_some()),
        ("configDrive", section.config_drive.is_some()),
        ("metadata", !section.metadata.is_empty()),
        ("adminPassword", section.admin_password.is_some()),
        ("networks", !section.networks.is_empty()),
        ("securityGroups", !section.security_groups.is_empty()),
        ("floatingIP", section.floating_ip.is_some()),
    ] {
        if is_set {
            report.warn(&path(field), "is ignored: it is for OpenStack");
        }
    }
    if !section.volumes.is_empty() {
        report.error(&path("volumes"), "is for OpenStack; on libvirt a host has one disk");
    }
    let image = report.optional(&path("image"), section.image.as_deref(), image);
    let domain = domain(&section.libvirt, &section::Domain::default(), HOST_SIZE, &path("libvirt"), report);
    if image.is_some() && domain.volume_format == VolumeFormat::Raw {
        report.error(&path("libvirt.volumeFormat"), "must be qcow2 with an image, as the disk is an overlay on it");
    }
    Guest { image, domain }
}
