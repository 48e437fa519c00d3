//! The addresses of the API and of ingress: VIPs and floating IPs.

use std::net::IpAddr;

use super::{conflict, either, family};
use crate::file;
use crate::problem::{Report, excerpt};
use crate::syntax;
use crate::types::{FloatingIp, LoadBalancer, Networking, comma_list, host, offset};

const API_VIPS: &str = "platform.openstack.apiVIPs";
const INGRESS_VIPS: &str = "platform.openstack.ingressVIPs";
const API_FLOATING_IP: &str = "platform.openstack.apiFloatingIP";
const INGRESS_FLOATING_IP: &str = "platform.openstack.ingressFloatingIP";
const API_HOST: u128 = 5;
const INGRESS_HOST: u128 = 7;

/// Where the VIPs live.
pub(super) struct Site<'a> {
    pub networking: Option<&'a Networking>,
    pub balancer: &'a LoadBalancer,
    pub creates_network: bool,
}

/// The API's VIPs and those of ingress.
pub(super) fn vips(section: &file::OpenStack, site: &Site, report: &mut Report) -> (Vec<IpAddr>, Vec<IpAddr>) {
    let api = given(API_VIPS, &section.api_vips, section.api_vip.as_deref(), site, report);
    let ingress = given(INGRESS_VIPS, &section.ingress_vips, section.ingress_vip.as_deref(), site, report);
    let api = api.unwrap_or_else(|| default(API_VIPS, API_HOST, site, report));
    if let LoadBalancer::Octavia { .. } = site.balancer {
        if ingress.is_some_and(|ingress| ingress != api) {
            let message = format!("is ignored: Octavia serves ingress at the API's address, {}", comma_list(&api));
            report.warn(INGRESS_VIPS, message);
        }
        return (api.clone(), api);
    }
    let ingress = ingress.unwrap_or_else(|| default(INGRESS_VIPS, INGRESS_HOST, site, report));
    if let Some(shared) = ingress.iter().find(|vip| api.contains(vip) && *site.balancer == LoadBalancer::Keepalived) {
        report.error(INGRESS_VIPS, format!("{shared} is also the API's VIP; the two must differ"));
    }
    (api, ingress)
}

fn given(path: &str, new: &[String], old: Option<&str>, site: &Site, report: &mut Report) -> Option<Vec<IpAddr>> {
    if new.is_empty() && old.is_none() {
        return None;
    }
    let old_path = path.trim_end_matches('s');
    let mut vips = report.each(path, new, |text: &str| vip(text, site));
    match report.optional(old_path, old, |text: &str| vip(text, site)) {
        Some(old) if new.is_empty() => vips.push(old),
        Some(old) if !vips.contains(&old) => conflict(old_path, path.trim_start_matches("platform.openstack."), report),
        _ => {}
    }
    if vips.len() > 2 || matches!(vips[..], [first, second] if first.is_ipv4() == second.is_ipv4()) {
        report.error(path, "must be one address, or one of each family");
    }
    if let Some(networking) = site.networking.filter(|_| !vips.is_empty()) {
        let primary = networking.machine[0].addr().is_ipv4();
        vips.sort_by_key(|vip| vip.is_ipv4() != primary);
        if vips[0].is_ipv4() != primary && vips.len() >= new.len() {
            report.error(path, format!("needs an {} address, because that is the primary family", family(primary)));
        }
    }
    Some(vips)
}

fn vip(text: &str, site: &Site) -> Result<IpAddr, String> {
    let vip = syntax::address(text)?;
    let Some(networking) = site.networking else { return Ok(vip) };
    let range = networking.ranges().find(|range| range.contains(&vip));
    match range {
        Some(range) if !networking.machine.contains(&range) => {
            Err(format!("{vip} is inside {range}, which the cluster takes for pods or Services"))
        }
        Some(range) if host(range, offset(range, vip)).is_none() => {
            Err(format!("{vip} is the network or broadcast address of {range}"))
        }
        Some(range) if site.creates_network && offset(range, vip) == 1 => {
            Err(format!("{vip} is the gateway of {range}"))
        }
        None if *site.balancer != LoadBalancer::UserManaged => {
            Err(format!("{vip} is outside networking.machineNetwork ({})", comma_list(&networking.machine)))
        }
        _ => Ok(vip),
    }
}

fn default(path: &str, index: u128, site: &Site, report: &mut Report) -> Vec<IpAddr> {
    if *site.balancer == LoadBalancer::UserManaged {
        report.error(path, "is missing; with a UserManaged balancer, give the address at which it listens");
        return Vec::new();
    }
    let Some(cidr) = site.networking.map(|networking| networking.machine[0]) else { return Vec::new() };
    let vip =
        host(cidr, index).ok_or_else(|| format!("has no default, because {cidr} is too small for a host {index}"));
    report.check(path, vip).into_iter().collect()
}

/// The API's floating IP and that of ingress, given the VIPs that they lead to.
pub(super) fn floating_ips(
    section: &file::OpenStack,
    balancer: &LoadBalancer,
    vips: [&[IpAddr]; 2],
    report: &mut Report,
) -> [Option<FloatingIp>; 2] {
    let old_path = "platform.openstack.lbFloatingIP";
    let new = section.api_floating_ip.as_deref();
    let api = either((new, "apiFloatingIP"), (section.lb_floating_ip.as_deref(), old_path), report);
    let api_path = if new.is_some() { API_FLOATING_IP } else { old_path };
    let wanted = [(api_path, api, vips[0]), (INGRESS_FLOATING_IP, section.ingress_floating_ip.as_deref(), vips[1])];
    let [api, ingress] = wanted.map(|(path, text, vips)| {
        let floating_ip = report.optional(path, text, floating_ip)?;
        if *balancer == LoadBalancer::UserManaged {
            report.warn(path, "is ignored: a UserManaged balancer has no port of the cluster's to attach it to");
            return None;
        }
        if section.external_network.is_none() && !report.is_unreadable("platform.openstack.externalNetwork") {
            report.error(path, "needs platform.openstack.externalNetwork, the network that floating IPs come from");
        }
        if !vips.is_empty() && !vips.iter().any(IpAddr::is_ipv4) {
            report.error(path, format!("needs an IPv4 VIP to lead to, and there is only {}", comma_list(vips)));
        }
        Some(floating_ip)
    });
    if let LoadBalancer::Octavia { .. } = balancer {
        return [shared_floating_ip(api_path, api, ingress, report), None];
    }
    if api == ingress && matches!(api, Some(FloatingIp::Existing(_))) {
        report.error(INGRESS_FLOATING_IP, "is also the API's floating IP; the two must differ");
    }
    [api, ingress]
}

fn shared_floating_ip(
    api_path: &str,
    api: Option<FloatingIp>,
    ingress: Option<FloatingIp>,
    report: &mut Report,
) -> Option<FloatingIp> {
    match (api, ingress) {
        (Some(api), Some(ingress)) if api != ingress => report.error(
            INGRESS_FLOATING_IP,
            format!("differs from {api_path}, but Octavia serves both at one address; keep one of them"),
        ),
        (None, Some(_)) => report.warn(INGRESS_FLOATING_IP, "exposes the API too: Octavia serves both at one address"),
        _ => {}
    }
    api.or(ingress)
}

fn floating_ip(text: &str) -> Result<FloatingIp, String> {
    match syntax::address(text) {
        Ok(address) if address.is_ipv4() => Ok(FloatingIp::Existing(address)),
        _ if text.eq_ignore_ascii_case("auto") => Ok(FloatingIp::Auto),
        _ => Err(format!("'{}' is neither an IPv4 address nor 'auto'", excerpt(text))),
    }
}
