//! What a host is on OpenStack.

use std::collections::BTreeMap;

use super::{Context, Unique, at_most_one};
use crate::file::{File, OpenStack, hosts as file};
use crate::problem::{Report, excerpt};
use crate::syntax;
use crate::types::{Disk, HostAddress, Interface, Keypair, Link, NewVolume, Password, Server, Volume, VolumeSource};

/// Of names, descriptions and metadata, in Nova and in Cinder.
const MAX_TEXT: usize = 255;

pub(super) struct Servers<'a> {
    platform: Option<&'a OpenStack>,
    context: &'a Context<'a>,
    /// What two hosts of one region cannot share, by region.
    taken: BTreeMap<Option<String>, Unique>,
}

impl<'a> Servers<'a> {
    pub fn new(file: &'a File, context: &'a Context<'a>) -> Self {
        Self { platform: file.platform.openstack.as_ref(), context, taken: BTreeMap::new() }
    }

    pub fn server(&mut self, section: &file::Host, host: &str, report: &mut Report) -> Option<Server> {
        let (platform, context) = (self.platform?, self.context);
        let taken = self.taken.entry(section.region.clone()).or_default();
        let path = |field: &str| format!("{host}.{field}");
        let networks = interfaces(&section.networks, &path("networks"), context, taken, report);
        let floating_ip = report.optional(&path("floatingIP"), section.floating_ip.as_deref(), |text: &str| {
            floating_ip(text, platform, networks.first(), context)
        });
        if let Some(HostAddress::Existing(address)) = floating_ip {
            taken.note(&path("floatingIP"), format!("the floating IP {address}"), report);
        }
        if !section.security_groups.is_empty() && networks.iter().any(|it| matches!(it.link, Link::Port(_))) {
            report.warn(&path("securityGroups"), "is not applied to an existing port, which keeps its own groups");
        }
        let mut devices = Unique::default();
        let volumes = section.volumes.iter().enumerate().filter_map(|(index, section)| {
            let path = path(&format!("volumes[{index}]"));
            let device = report.optional(&format!("{path}.device"), section.device.as_deref(), device);
            if let Some(device) = &device {
                devices.note(&format!("{path}.device"), device.clone(), report);
            }
            let disk = disk(section, &path, report)?;
            let (Disk::Existing { existing: name } | Disk::New(NewVolume { name, .. })) = &disk;
            taken.note(&path, format!("the volume '{}'", excerpt(name)), report);
            Some(Volume { disk, device })
        });
        let volumes = volumes.collect();
        let image =
            report.required(&path("image"), section.image.as_deref(), "name an image in Glance", |name: &str| {
                if name.contains("://") {
                    Err("must be in Glance; upload it, and give its name".into())
                } else {
                    text(name)
                }
            });
        Some(Server {
            image: image.unwrap_or_default(),
            flavor: report.required(&path("flavor"), section.flavor.as_deref(), "name one", text).unwrap_or_default(),
            region: section.region.clone(),
            zone: section.zone.clone(),
            keypair: keypair(&section.keypair, &path("keypair"), report),
            config_drive: section.config_drive.unwrap_or(true),
            metadata: metadata(&section.metadata, &path("metadata"), report),
            admin_password: section.admin_password.clone().map(Password),
            networks,
            security_groups: section.security_groups.clone(),
            floating_ip,
            volumes,
        })
    }
}

fn text(text: &str) -> Result<String, String> {
    syntax::plain_text(text, MAX_TEXT)
}

fn keypair(section: &file::Keypair, path: &str, report: &mut Report) -> Option<Keypair> {
    let key = |line: &str| syntax::check_ssh_key(line).map(|()| Keypair::PublicKey(line.to_owned()));
    let imported = report.optional(&format!("{path}.publicKey"), section.public_key.as_deref(), key);
    at_most_one(path, [("name", section.name.clone().map(Keypair::Name)), ("publicKey", imported)], report)
}

fn metadata(entries: &BTreeMap<String, String>, path: &str, report: &mut Report) -> BTreeMap<String, String> {
    for (key, value) in entries {
        let path = format!("{path}.{}", excerpt(key));
        let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_:. ".contains(c));
        if key == "openshiftClusterID" || key.starts_with("keelstack") {
            report.error(&path, "is reserved, as it marks what keelstack owns");
        } else if key.is_empty() || key.len() > MAX_TEXT || !is_plain {
            report.error(&path, format!("a key is up to {MAX_TEXT} letters, digits, spaces, '-', '_', ':' and '.'"));
        } else if value.chars().count() > MAX_TEXT {
            report.error(&path, format!("is longer than {MAX_TEXT} characters"));
        }
    }
    entries.clone()
}

fn interfaces(
    sections: &[file::Interface],
    path: &str,
    context: &Context,
    taken: &mut Unique,
    report: &mut Report,
) -> Vec<Interface> {
    let has_cluster = context.has_cluster;
    if sections.is_empty() {
        if !has_cluster {
            report.error(path, "is missing; name a network, a subnet or a port");
        }
        return vec![Interface { link: Link::Cluster(()), fixed_ip: None }];
    }
    let interface = |(index, section): (usize, &file::Interface)| {
        let path = format!("{path}[{index}]");
        let links = [
            ("network", section.network.clone().map(Link::Network)),
            ("subnet", section.subnet.clone().map(Link::Subnet)),
            ("port", section.port.clone().map(Link::Port)),
            ("cluster", section.cluster.then_some(Link::Cluster(()))),
        ];
        let link = at_most_one(&path, links, report).ok_or("needs one of network, subnet, port and cluster".to_owned());
        let address_path = format!("{path}.fixedIP");
        let fixed_ip = report.optional(&address_path, section.fixed_ip.as_deref(), syntax::address);
        let link = report.check(&path, link)?;
        match (&link, fixed_ip) {
            (Link::Cluster(()), _) if !has_cluster => report.error(&path, "this file has no cluster"),
            (Link::Port(_), Some(_)) => report.error(&address_path, "cannot be set for an existing port"),
            (Link::Port(name), None) => taken.note(&path, format!("the port '{}'", excerpt(name)), report),
            (Link::Network(name) | Link::Subnet(name), Some(address)) => {
                taken.note(&address_path, format!("{address} on '{}'", excerpt(name)), report);
                let range = context.resources.network(name).map(|network| network.cidr);
                if let Some(range) = range.filter(|range| range.prefix_len() > 0) {
                    // The first host is the gateway, and Neutron gives the next to DHCP.
                    if !range.contains(&address) || crate::types::offset(range, address) < 3 {
                        report.error(&address_path, format!("{address} is not in {range}, from its third host on"));
                    }
                }
            }
            (Link::Cluster(()), Some(address)) => taken.note(&address_path, address.to_string(), report),
            (_, None) => {}
        }
        Some(Interface { link, fixed_ip })
    };
    sections.iter().enumerate().filter_map(interface).collect()
}

fn floating_ip(
    text: &str,
    platform: &OpenStack,
    first: Option<&Interface>,
    context: &Context,
) -> Result<HostAddress, String> {
    if let Some(Link::Network(name)) = first.map(|interface| &interface.link)
        && context.resources.network(name).is_some_and(|network| network.external_network.is_none())
    {
        return Err(format!("needs a router; give the network '{name}' an externalNetwork"));
    }
    match text.parse() {
        Ok(address) => Ok(HostAddress::Existing(address)),
        Err(_) if text != "auto" => Ok(HostAddress::Pool(text.to_owned())),
        Err(_) => (platform.external_network.clone().map(HostAddress::Pool))
            .ok_or("'auto' needs platform.openstack.externalNetwork; or name the external network here".to_owned()),
    }
}

fn device(text: &str) -> Result<String, String> {
    let is_good = text
        .strip_prefix("/dev/")
        .is_some_and(|name| (1..=8).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_lowercase()));
    if is_good { Ok(text.to_owned()) } else { Err(format!("'{}' is not a disk such as /dev/vdb", excerpt(text))) }
}

fn disk(section: &file::Volume, path: &str, report: &mut Report) -> Option<Disk> {
    let field = |name: &str| format!("{path}.{name}");
    let sources = [
        ("fromImage", section.from_image.clone().map(VolumeSource::Image)),
        ("fromSnapshot", section.from_snapshot.clone().map(VolumeSource::Snapshot)),
        ("fromVolume", section.from_volume.clone().map(VolumeSource::Volume)),
    ];
    let source = at_most_one(path, sources, report);
    if let Some(existing) = section.existing.clone() {
        let has_text =
            [&section.name, &section.description, &section.kind, &section.zone].iter().any(|it| it.is_some());
        if has_text || source.is_some() || section.size.is_some() || !section.metadata.is_empty() {
            report.error(path, "an existing volume is attached as it is, so only device goes with it");
        }
        return Some(Disk::Existing { existing });
    }
    let has_own_size = matches!(source, Some(VolumeSource::Snapshot(_) | VolumeSource::Volume(_)));
    if section.size == Some(0) || (section.size.is_none() && !has_own_size) {
        report.error(&field("size"), "must be given, as 1 GiB or more");
    }
    let description = report.optional(&field("description"), section.description.as_deref(), text);
    let metadata = metadata(&section.metadata, &field("metadata"), report);
    let name =
        report.required(&field("name"), section.name.as_deref(), "name a new volume, or an existing one", text)?;
    let (size, kind, zone) = (section.size, section.kind.clone(), section.zone.clone());
    Some(Disk::New(NewVolume { name, description, size, kind, zone, metadata, source }))
}
