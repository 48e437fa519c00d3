//! `platform.openstack.clusterTemplates`.

use std::collections::BTreeMap;

use crate::file::{self, magnum::Template};
use crate::problem::{Report, excerpt};
use crate::syntax;
use crate::types::ClusterTemplate;

const PATH: &str = "platform.openstack.clusterTemplates";
/// Leaves room for the ending that a replaced template gets.
const MAX_NAME: usize = 200;
const SERVER_TYPES: &[&str] = &["vm", "bm"];
const COES: &[&str] = &["kubernetes", "swarm", "swarm-mode", "mesos", "dcos"];
/// Clears a default. An empty value would inherit it.
const NONE: &str = "none";

pub(super) fn templates(section: &file::OpenStack, report: &mut Report) -> Option<BTreeMap<String, ClusterTemplate>> {
    let file::magnum::ClusterTemplates { defaults, templates } = section.cluster_templates.as_ref()?;
    check(defaults, &format!("{PATH}.defaults"), report);
    let merged = |(name, own): (&String, &Template)| {
        let path = format!("{PATH}.templates.{}", excerpt(name));
        report.check(&path, syntax::plain_text(name, MAX_NAME));
        if uuid::Uuid::try_parse(name).is_ok() {
            report.error(&path, "Magnum would take this name for an ID");
        }
        check(own, &path, report);
        if own.image.is_none() && defaults.image.is_none() && !report.is_unreadable(&format!("{PATH}.defaults.image")) {
            report.error(&format!("{path}.image"), "is missing; name an image here or in the defaults");
        }
        let mut template = merge(own, defaults);
        template.external_network = template.external_network.or(section.external_network.clone());
        if template.fixed_subnet.is_some() && template.fixed_network.is_none() {
            report.error(&format!("{path}.fixedSubnet"), "needs fixedNetwork too");
        }
        (name.clone(), template)
    };
    Some(templates.iter().map(merged).collect())
}

fn check(template: &Template, path: &str, report: &mut Report) {
    for (field, value, choices) in [("serverType", &template.server_type, SERVER_TYPES), ("coe", &template.coe, COES)] {
        if let Some(value) = value.as_deref().filter(|value| !choices.contains(value)) {
            report.error(
                &format!("{path}.{field}"),
                format!("'{}' is not one of {}", excerpt(value), choices.join(", ")),
            );
        }
    }
    let registry = template.insecure_registry.as_deref();
    report.optional(&format!("{path}.insecureRegistry"), registry, |text: &str| syntax::plain_text(text, 255));
}

fn merge(own: &Template, defaults: &Template) -> ClusterTemplate {
    macro_rules! field {
        ($name:ident) => {
            own.$name.as_ref().or(defaults.$name.as_ref()).cloned()
        };
        ($name:ident or $default:expr) => {
            field!($name).unwrap_or_else(|| $default.into())
        };
    }
    let on_default_network = defaults.fixed_network.is_none() || field!(fixed_network) == defaults.fixed_network;
    ClusterTemplate {
        image: field!(image).unwrap_or_default(),
        flavor: field!(flavor),
        master_flavor: field!(master_flavor),
        network_driver: field!(network_driver or "calico"),
        volume_driver: field!(volume_driver or "cinder"),
        external_network: field!(external_network),
        fixed_network: field!(fixed_network).filter(|it| it != NONE),
        fixed_subnet: if on_default_network { field!(fixed_subnet) } else { own.fixed_subnet.clone() }
            .filter(|it| it != NONE),
        insecure_registry: field!(insecure_registry).filter(|it| it != NONE),
        docker_volume_size: field!(docker_volume_size).filter(|size| *size > 0),
        docker_storage_driver: field!(docker_storage_driver or "overlay2"),
        tls_disabled: field!(tls_disabled or false),
        master_load_balancer: field!(master_load_balancer or true),
        floating_ips: field!(floating_ips or false),
        coe: field!(coe or "kubernetes"),
        server_type: field!(server_type or "vm"),
        labels: defaults.labels.clone().into_iter().chain(own.labels.clone()).collect(),
    }
}
