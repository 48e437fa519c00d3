//! Checking a config against a daemon: every machine's pool, disk and address.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use ipnet::IpNet;
use keelstack_cluster::Slot;
use keelstack_config::{self as config, Distribution, Image, InfraId, InstallConfig, Libvirt, Problem, Problems};

use crate::inventory::{self, Inventory, Network};
use crate::names;
use crate::virsh::Virsh;

const PATH: &str = "platform.libvirt";
const POOL_ROOT: &str = "/var/lib/libvirt/images";
/// Hosts below this are kept for the gateway and the VIPs.
pub const FIRST_HOST: usize = 10;

/// A node or a host, as it is to be.
#[derive(Clone)]
pub struct Wanted {
    pub name: String,
    /// Its name in the config, if it is a host.
    pub host: Option<String>,
    pub hardware: config::Domain,
    pub image: Option<Image>,
    pub pool: String,
    pub directory: String,
    pub disk: String,
    pub address: IpAddr,
    /// Where its hardware is in the file.
    path: String,
}

/// Nodes and hosts share a network, so addresses are dealt to all of them, whichever a run is about.
pub struct Layout {
    pub virsh: Arc<Virsh>,
    pub settings: Libvirt,
    pub inventory: Inventory,
    pub machines: Vec<Wanted>,
    pub network: String,
    pub range: IpNet,
    pub kvm: bool,
    pub warnings: Vec<Problem>,
}

impl Layout {
    pub async fn new(virsh: &Arc<Virsh>, config: &InstallConfig, id: &InfraId) -> anyhow::Result<Arc<Self>> {
        let settings =
            config.libvirt.clone().context("this directory's machines are on libvirt, and its config is not")?;
        if config.distribution == Distribution::OpenShift {
            let message = "keelstack installs OpenShift only on OpenStack; on libvirt, set 'distribution: kubernetes'";
            return Err(Problems::from(Problem::new("distribution", message)).into());
        }
        let kvm = virsh.run(&["domcapabilities", "--virttype", "kvm", "--arch", "x86_64"]);
        let (inventory, kvm) = tokio::join!(Inventory::take(virsh, id), kvm);
        let mut this = Self {
            virsh: Arc::clone(virsh),
            inventory: inventory?,
            machines: Vec::new(),
            network: settings.existing_network.clone().unwrap_or(id.to_string()),
            range: settings.range.unwrap_or_default(),
            kvm: kvm.is_ok() && !settings.emulation,
            warnings: Vec::new(),
            settings,
        };
        let mut problems = Vec::new();
        this.place(config, &mut problems);
        match this.check_network() {
            Ok(range) => {
                this.range = range;
                let is_active = this.found_network().is_some_and(|network| network.active);
                let leases = if is_active { inventory::leases(virsh, &this.network).await? } else { Vec::new() };
                this.deal_addresses(&config.platform.vips(), leases, &mut problems);
            }
            Err(message) => problems.push(Problem::new(format!("{PATH}.network"), message)),
        }
        if problems.is_empty() { Ok(Arc::new(this)) } else { Err(Problems(problems).into()) }
    }

    pub fn id(&self) -> &InfraId {
        &self.inventory.id
    }

    pub fn own_directory(&self) -> String {
        format!("{POOL_ROOT}/{}", self.id())
    }

    pub fn found_network(&self) -> Option<&Network> {
        self.inventory.networks.iter().find(|network| network.name == self.network)
    }

    /// For the run that makes these machines.
    pub fn emulation_warning(&self, are_hosts: bool) -> Option<Problem> {
        let is_new = |it: &Wanted| it.host.is_some() == are_hosts && self.inventory.domain(&it.name).is_none();
        (!self.kvm && !self.settings.emulation && self.machines.iter().any(is_new))
            .then(|| Problem::new(PATH, "KVM is not available there, so machines are emulated, which is far slower"))
    }

    fn place(&mut self, config: &InstallConfig, problems: &mut Vec<Problem>) {
        let id = self.id().clone();
        let nodes = Slot::all(config, &id).into_iter().map(|slot| {
            let (hardware, path) = (self.settings.pools[&slot.pool.name].clone(), format!("{}.{PATH}", slot.pool.path));
            (slot.name, None, hardware, config.platform.image.clone(), path)
        });
        let hosts = config.hosts.iter().filter_map(|host| {
            let (guest, path) = (host.guest.clone()?, format!("{}.libvirt", host.path));
            Some((format!("{id}-{}", host.name), Some(host.name.clone()), guest.domain, guest.image, path))
        });
        let mut disks = HashSet::new();
        for (name, host, hardware, image, path) in nodes.chain(hosts).collect::<Vec<_>>() {
            let mut refuse = |field: &str, message: String| {
                let problem = Problem::new(format!("{path}.{field}"), message);
                problems.extend((!problems.contains(&problem)).then_some(problem));
            };
            let pool = hardware.storage_pool.clone().unwrap_or(id.to_string());
            let directory = match self.inventory.pool(&pool) {
                found if hardware.storage_pool.is_none() => {
                    found.and_then(|it| it.directory.clone()).or(Some(self.own_directory()))
                }
                found => found.filter(|it| it.active).and_then(|it| it.directory.clone()),
            };
            if directory.is_none() {
                refuse("storagePool", format!("libvirt has no active pool '{pool}' of type dir, fs or netfs"));
            }
            let disk = hardware.volume_name.clone();
            let disk = disk.unwrap_or_else(|| names::volume(&id, &name, hardware.volume_format.as_str()));
            let old = self.inventory.domain(&name);
            let is_its = old.is_some_and(|old| old.pool == pool && old.disk == disk);
            let is_taken = hardware.volume_name.is_some() && !is_its && self.inventory.has_volume(&pool, &disk);
            if is_taken || !disks.insert((pool.clone(), disk.clone())) {
                refuse("volumeName", format!("'{disk}' is taken in the pool '{pool}'"));
            }
            if self.inventory.strangers.iter().any(|(other, _)| *other == name) {
                refuse("name", format!("a domain that keelstack did not make is called {name}"));
            }
            if old.is_some_and(|old| old.ready) && !is_its {
                self.warnings
                    .push(Problem::new(&path, format!("{name} keeps its disk; only a new machine takes the change")));
            }
            let (directory, address) = (directory.unwrap_or_default(), self.range.addr());
            self.machines.push(Wanted { name, host, hardware, image, pool, directory, disk, address, path });
        }
    }

    fn check_network(&self) -> Result<IpNet, String> {
        let (name, is_borrowed) = (&self.network, self.settings.existing_network.is_some());
        let Some(found) = self.found_network() else {
            let overlaps = |other: &&Network| {
                other.active
                    && other
                        .gateway
                        .is_some_and(|it| it.contains(&self.range.addr()) || self.range.contains(&it.addr()))
            };
            return match self.inventory.networks.iter().find(overlaps) {
                _ if is_borrowed => Err(format!("libvirt has no network '{name}'")),
                Some(other) => {
                    Err(format!("{} overlaps the network '{}'; choose another range", self.range, other.name))
                }
                None => Ok(self.range),
            };
        };
        if !is_borrowed && self.inventory.own_network().is_none() {
            return Err(format!("a network that keelstack did not make is called {name}"));
        }
        if is_borrowed && !found.active {
            return Err(format!("the network '{name}' is not active; `virsh net-start` starts it"));
        }
        let range = found.gateway.ok_or(format!("the network '{name}' has no DHCP for IPv4"))?.trunc();
        match self.settings.range {
            Some(wanted) if wanted != range => {
                Err(format!("the network '{name}' has {range}, and the config {wanted}"))
            }
            _ => Ok(range),
        }
    }

    /// A machine keeps the address that it has. Then come those with a host number, and then the rest.
    fn deal_addresses(&mut self, vips: &[IpAddr], mut taken: Vec<(String, IpAddr)>, problems: &mut Vec<Problem>) {
        let (id, range, network) = (self.id().clone(), self.range, self.found_network());
        taken.extend(network.iter().flat_map(|it| &it.reservations).map(|it| (it.mac.clone(), it.address)));
        let gateway = network.and_then(|it| it.gateway).map(|it| it.addr()).or(range.hosts().next());
        taken.extend(gateway.map(|address| ("the gateway".to_owned(), address)));
        for vip in vips {
            if let Some((holder, _)) = taken.iter().find(|(_, address)| address == vip) {
                problems.push(Problem::new(format!("{PATH}.network"), format!("the VIP {vip} is taken by {holder}")));
            }
            taken.push(("a VIP".to_owned(), *vip));
        }
        let held = |name: &str| self.inventory.domain(name).filter(|old| old.ready).and_then(|old| old.address);
        let mut in_turn: Vec<_> = self.machines.iter_mut().collect();
        in_turn.sort_by_key(|machine| (held(&machine.name).is_none(), machine.hardware.host_number.is_none()));
        for machine in in_turn {
            let (mac, path) = (names::mac(&id, &machine.name), format!("{}.hostNumber", machine.path));
            let holder =
                |wanted: IpAddr| taken.iter().find(|(other, it)| *it == wanted && *other != mac).map(|(it, _)| it);
            let numbered = machine.hardware.host_number.map(|number| {
                let address = (number as usize).checked_sub(1).and_then(|index| range.hosts().nth(index));
                address.ok_or(format!("{range} has no host {number}"))
            });
            let address = match (held(&machine.name), numbered) {
                (Some(address), numbered) if range.contains(&address) => {
                    if numbered.is_some_and(|numbered| numbered != Ok(address)) {
                        self.warnings.push(Problem::new(&path, format!("{} keeps {address}", machine.name)));
                    }
                    Ok(address)
                }
                (Some(address), _) => Err(format!("{} is at {address}, and cannot move to {range}", machine.name)),
                (None, Some(numbered)) => numbered.and_then(|address| match holder(address) {
                    Some(holder) => Err(format!("{address} is taken by {holder}")),
                    None => Ok(address),
                }),
                (None, None) => (range.hosts().skip(FIRST_HOST - 1).find(|address| holder(*address).is_none()))
                    .ok_or(format!("{range} has no free address for {}", machine.name)),
            };
            match address {
                Ok(address) => machine.address = address,
                Err(message) => problems.push(Problem::new(path, message)),
            }
            taken.push((machine.name.clone(), machine.address));
        }
    }
}
