//! What libvirt is given: XML, and cloud-init's seed.

use std::io::Cursor;

use anyhow::Context;
use hadris_iso::read::PathSeparator;
use hadris_iso::write::options::{CreationFeatures, IsoFormatOptions};
use hadris_iso::write::{InputEntry, InputTree, IsoImageWriter};
use serde_json::{Value, json};

use crate::inventory::Reservation;
use crate::layout::{FIRST_HOST, Layout, Wanted};
use crate::names::{self, CONSOLE, IGNITION, KEYS, KEYS_SERIAL, KEYS_TARGET, NAMESPACE, SEED};

/// Room for an ISO's own structures.
const ISO_OVERHEAD: usize = 256 << 10;
const SECTOR: usize = 2048;

/// Every value is escaped.
fn render(template: &str, values: &Value) -> String {
    let context = tera::Context::from_serialize(values).expect("template values are an object");
    tera::Tera::new().render_str(template, &context, true).expect("built-in templates are valid")
}

pub fn network(layout: &Layout) -> String {
    let (settings, hosts) = (&layout.settings, || layout.range.hosts());
    let option =
        |(name, value): &(String, Option<String>)| value.as_ref().map_or(name.clone(), |it| format!("{name}={it}"));
    let values = json!({
        "namespace": NAMESPACE,
        "infra_id": layout.id(),
        "bridge": settings.bridge.clone().unwrap_or_default(),
        "gateway": hosts().next(),
        "prefix": layout.range.prefix_len(),
        "first": hosts().nth(FIRST_HOST - 1),
        "last": hosts().next_back(),
        "options": settings.dnsmasq_options.iter().map(option).collect::<Vec<_>>(),
    });
    render(include_str!("../../../templates/libvirt/network.xml.tera"), &values)
}

pub fn reservation(Reservation { name, mac, address }: &Reservation) -> String {
    let values = json!({"name": name, "mac": mac, "ip": address});
    render(r#"<host mac="{{ mac }}" name="{{ name }}" ip="{{ ip }}"/>"#, &values)
}

/// `extras` are the endings of the volumes that it has besides its disk and its console.
pub fn domain(layout: &Layout, machine: &Wanted, uuid: &str, extras: &[&str], ready: bool) -> String {
    let path = |ending| format!("{}/{}", machine.directory, names::volume(layout.id(), &machine.name, ending));
    let drives = [(SEED, "vdb", "cidata"), (KEYS, KEYS_TARGET, KEYS_SERIAL)].into_iter();
    let drives = drives.filter(|(ending, ..)| extras.contains(ending));
    let drives =
        drives.map(|(ending, target, serial)| json!({"path": path(ending), "target": target, "serial": serial}));
    let values = json!({
        "namespace": NAMESPACE,
        "infra_id": layout.id(),
        "kvm": layout.kvm,
        "network": layout.network,
        "name": machine.name,
        "uuid": uuid,
        "host": machine.host.clone().unwrap_or_default(),
        "pool": machine.pool,
        "disk": machine.disk,
        "disk_path": format!("{}/{}", machine.directory, machine.disk),
        "format": machine.hardware.volume_format,
        "address": machine.address,
        "mac": names::mac(layout.id(), &machine.name),
        "memory": machine.hardware.memory,
        "vcpus": machine.hardware.vcpus,
        "ready": ready,
        "ignition": if extras.contains(&IGNITION) { path(IGNITION) } else { String::new() },
        "drives": drives.collect::<Vec<_>>(),
        "console": path(CONSOLE),
    });
    render(include_str!("../../../templates/libvirt/domain.xml.tera"), &values)
}

/// A NoCloud ISO. With no network config in it, cloud-init uses DHCP.
pub fn seed(name: &str, uuid: &str, user_data: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let mut image = Cursor::new(vec![0; (user_data.len() + ISO_OVERHEAD).next_multiple_of(SECTOR)]);
    let meta_data = json!({"instance-id": uuid, "local-hostname": name}).to_string();
    let files = vec![InputEntry::file("meta-data", meta_data), InputEntry::file("user-data", user_data)];
    let options = IsoFormatOptions {
        volume_name: "CIDATA".to_owned(),
        system_id: None,
        volume_set_id: None,
        publisher_id: None,
        preparer_id: None,
        application_id: None,
        sector_size: SECTOR,
        features: CreationFeatures::extensions(),
        path_separator: PathSeparator::ForwardSlash,
        strict_charset: false,
    };
    IsoImageWriter::create(&mut image, InputTree::new(PathSeparator::ForwardSlash, files), options)
        .context("cannot write cloud-init's ISO")?;
    Ok(image.into_inner())
}
