//! What a daemon has, read from its XML.

use std::net::IpAddr;

use anyhow::Context;
use futures::future::try_join_all;
use futures::try_join;
use ipnet::IpNet;
use keelstack_cluster::{Machine, MachineState};
use keelstack_config::InfraId;
use roxmltree::{Document, Node};

use crate::names::{self, KEYS_SERIAL, NAMESPACE};
use crate::virsh::Virsh;

/// Keeps one command well below the longest argument that a system takes.
const DUMPS_AT_ONCE: usize = 200;
pub const ETHERNET_MTU: u32 = 1500;

/// A domain that has our metadata.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Domain {
    pub uuid: String,
    pub name: String,
    pub infra_id: String,
    /// Its name in the config, if it is a host.
    pub host: Option<String>,
    pub pool: String,
    pub disk: String,
    pub address: Option<IpAddr>,
    /// Its volumes were all made, so it may have run.
    pub ready: bool,
    pub has_keys: bool,
    /// In MiB.
    pub memory: u32,
    pub vcpus: u32,
    pub active: bool,
    pub autostart: bool,
}

#[derive(Clone)]
pub struct Network {
    pub name: String,
    pub infra_id: Option<String>,
    /// The IPv4 address that serves DHCP, with its prefix.
    pub gateway: Option<IpNet>,
    pub mtu: u32,
    pub reservations: Vec<Reservation>,
    pub active: bool,
    pub autostart: bool,
}

#[derive(Clone, PartialEq)]
pub struct Reservation {
    pub name: String,
    pub mac: String,
    pub address: IpAddr,
}

#[derive(Clone)]
pub struct Pool {
    pub name: String,
    /// Set if its volumes are files.
    pub directory: Option<String>,
    pub volumes: Vec<String>,
    pub active: bool,
    pub autostart: bool,
}

#[derive(Clone)]
pub struct Inventory {
    pub id: InfraId,
    /// Only ours.
    pub domains: Vec<Domain>,
    /// The name of every other domain, with the networks that it is on.
    pub strangers: Vec<(String, Vec<String>)>,
    pub networks: Vec<Network>,
    pub pools: Vec<Pool>,
}

fn child<'a, 'x>(node: Node<'a, 'x>, tag: &str) -> Option<Node<'a, 'x>> {
    node.children().find(|child| child.has_tag_name(tag))
}

fn text(node: Node, tag: &str) -> String {
    child(node, tag).and_then(|child| child.text()).unwrap_or_default().to_owned()
}

fn mark<'a, 'x>(node: Node<'a, 'x>) -> Option<Node<'a, 'x>> {
    child(node, "metadata")?.children().find(|child| child.has_tag_name((NAMESPACE, "owner")))
}

/// Reads all objects of a kind. `read` gets each with whether it is active, and whether it starts by itself.
async fn dump<T>(virsh: &Virsh, kind: &str, read: impl Fn(Node, bool, bool) -> T) -> anyhow::Result<Vec<T>> {
    let list = format!("{kind}list");
    let (all, active, autostart) =
        ([&list, "--uuid", "--all"], [&list, "--uuid"], [&list, "--uuid", "--all", "--autostart"]);
    let (all, active, autostart) = try_join!(virsh.list(&all), virsh.list(&active), virsh.list(&autostart))?;
    let mut xml = String::new();
    for uuids in all.chunks(DUMPS_AT_ONCE) {
        // A batch has the exit code of its last command, so one that went away meanwhile is only left out.
        let commands: Vec<_> = uuids.iter().map(|uuid| format!("{kind}dumpxml {uuid} --inactive;")).collect();
        xml += &virsh.run(&[&format!("{} echo", commands.concat())]).await?;
    }
    let xml = format!("<all>{xml}</all>");
    let document = Document::parse(&xml).context("virsh printed XML that cannot be read")?;
    let objects: Vec<_> = document.root_element().children().filter(Node::is_element).collect();
    if objects.len() < all.len() {
        let still = virsh.list(&[&list, "--uuid", "--all"]).await?;
        let is_unread = |uuid: &&String| still.contains(uuid) && !objects.iter().any(|it| text(*it, "uuid") == **uuid);
        if let Some(uuid) = all.iter().find(is_unread) {
            anyhow::bail!("virsh {kind}dumpxml failed for {uuid}");
        }
    }
    let read = |node: Node| read(node, active.contains(&text(node, "uuid")), autostart.contains(&text(node, "uuid")));
    Ok(objects.into_iter().map(read).collect())
}

fn read_domain(node: Node, active: bool, autostart: bool) -> Option<Domain> {
    mark(node)
        .map(|mark| {
            let value = |key| mark.attribute(key).unwrap_or_default().to_owned();
            Domain {
                uuid: text(node, "uuid"),
                name: text(node, "name"),
                infra_id: value("infraID"),
                host: Some(value("host")).filter(|name| !name.is_empty()),
                pool: value("pool"),
                disk: value("disk"),
                address: value("address").parse().ok(),
                ready: value("ready") == "true",
                has_keys: node.descendants().any(|it| it.has_tag_name("serial") && it.text() == Some(KEYS_SERIAL)),
                memory: text(node, "memory").parse::<u64>().map_or(0, |kib| (kib >> 10).try_into().unwrap_or(u32::MAX)),
                vcpus: text(node, "vcpu").parse().unwrap_or_default(),
                active,
                autostart,
            }
        })
        .filter(Domain::has_its_own_name)
}

/// For its definition alone.
pub async fn domain(virsh: &Virsh, uuid: &str) -> anyhow::Result<Option<Domain>> {
    let xml = virsh.run(&["dumpxml", "--domain", uuid, "--inactive"]).await?;
    Ok(read_domain(Document::parse(&xml)?.root_element(), false, false))
}

/// Each one as ours, if it is that of any infra ID, and its name and networks.
pub async fn domains(virsh: &Virsh) -> anyhow::Result<Vec<(Option<Domain>, String, Vec<String>)>> {
    dump(virsh, "", |node, active, autostart| {
        let networks =
            node.descendants().filter(|it| it.has_tag_name("source")).filter_map(|it| it.attribute("network"));
        (read_domain(node, active, autostart), text(node, "name"), networks.map(str::to_owned).collect())
    })
    .await
}

pub async fn own_domains(virsh: &Virsh, id: &InfraId) -> anyhow::Result<Vec<Domain>> {
    Ok(domains(virsh).await?.into_iter().filter_map(|(it, ..)| it).filter(|it| it.infra_id == id.as_str()).collect())
}

pub async fn networks(virsh: &Virsh) -> anyhow::Result<Vec<Network>> {
    let gateway = |ip: Node| {
        let address = ip.attribute("address")?.parse().ok().filter(IpAddr::is_ipv4)?;
        match ip.attribute("prefix") {
            Some(prefix) => IpNet::new(address, prefix.parse().ok()?).ok(),
            None => IpNet::with_netmask(address, ip.attribute("netmask")?.parse().ok()?).ok(),
        }
    };
    let reservation = |host: Node| {
        let value = |key| host.attribute(key).unwrap_or_default().to_owned();
        Some(Reservation { name: value("name"), mac: value("mac"), address: value("ip").parse().ok()? })
    };
    dump(virsh, "net-", |node, active, autostart| Network {
        name: text(node, "name"),
        infra_id: mark(node).and_then(|mark| mark.attribute("infraID")).map(str::to_owned),
        gateway: node.children().filter(|ip| child(*ip, "dhcp").is_some()).find_map(gateway),
        mtu: child(node, "mtu").and_then(|mtu| mtu.attribute("size")?.parse().ok()).unwrap_or(ETHERNET_MTU),
        reservations: node.descendants().filter(|it| it.has_tag_name("host")).filter_map(reservation).collect(),
        active,
        autostart,
    })
    .await
}

async fn pools(virsh: &Virsh) -> anyhow::Result<Vec<Pool>> {
    let pools = dump(virsh, "pool-", |node, active, autostart| {
        let has_files = matches!(node.attribute("type"), Some("dir" | "fs" | "netfs"));
        let directory = child(node, "target").filter(|_| has_files).map(|target| text(target, "path"));
        Pool { name: text(node, "name"), directory, volumes: Vec::new(), active, autostart }
    });
    try_join_all(pools.await?.into_iter().map(|mut pool| async move {
        if pool.active && pool.directory.is_some() {
            match virsh.list(&["vol-list", "--pool", &pool.name]).await {
                Ok(volumes) => pool.volumes = volumes,
                // Another's pool may go at any moment.
                Err(cause) if virsh.list(&["pool-list", "--name"]).await?.contains(&pool.name) => return Err(cause),
                Err(_) => pool.active = false,
            }
        }
        Ok(pool)
    }))
    .await
}

/// The MAC and IP addresses of a network's leases.
pub async fn leases(virsh: &Virsh, network: &str) -> anyhow::Result<Vec<(String, IpAddr)>> {
    let lease = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let at = words.iter().position(|word| *word == "ipv4")?;
        Some(((*words.get(at.checked_sub(1)?)?).to_owned(), words.get(at + 1)?.parse::<IpNet>().ok()?.addr()))
    };
    Ok(virsh.run(&["net-dhcp-leases", "--network", network]).await?.lines().filter_map(lease).collect())
}

impl Inventory {
    pub async fn take(virsh: &Virsh, id: &InfraId) -> anyhow::Result<Self> {
        let (all, networks, pools) = try_join!(domains(virsh), networks(virsh), pools(virsh))?;
        let mut this = Self { id: id.clone(), domains: Vec::new(), strangers: Vec::new(), networks, pools };
        for (domain, name, networks) in all {
            match domain.filter(|domain| domain.infra_id == id.as_str()) {
                Some(domain) => this.domains.push(domain),
                None => this.strangers.push((name, networks)),
            }
        }
        this.domains.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(this)
    }

    pub fn domain(&self, name: &str) -> Option<&Domain> {
        self.domains.iter().find(|domain| domain.name == name)
    }

    /// Such a pool lists no volumes, though it has them.
    pub fn is_stopped(&self, pool: &str) -> bool {
        self.pool(pool).is_some_and(|it| !it.active)
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }

    pub fn own_network(&self) -> Option<&Network> {
        self.networks
            .iter()
            .find(|network| network.infra_id.as_deref() == Some(self.id.as_str()) && network.name == self.id.as_str())
    }

    pub fn has_volume(&self, pool: &str, name: &str) -> bool {
        self.pool(pool).is_some_and(|pool| pool.volumes.iter().any(|volume| volume == name))
    }

    /// Each of our volumes by pool and name, with its machine unless it is an image.
    pub fn volumes(&self) -> Vec<(String, String, Option<String>)> {
        let all = self.pools.iter().flat_map(|pool| pool.volumes.iter().map(|volume| (&pool.name, volume)));
        all.filter_map(|(pool, volume)| {
            let named = self.domains.iter().find(|domain| domain.pool == *pool && domain.disk == *volume);
            let machine = named.map(|domain| Some(domain.name.clone())).or(names::machine_of(&self.id, volume))?;
            Some((pool.clone(), volume.clone(), machine))
        })
        .collect()
    }

    /// Ours, each with its network.
    pub fn reservations(&self) -> impl Iterator<Item = (&Network, &Reservation)> {
        let all = self.networks.iter().flat_map(|network| network.reservations.iter().map(move |it| (network, it)));
        all.filter(|(_, reservation)| reservation.mac == names::mac(&self.id, &reservation.name))
    }

    pub fn describe(&self, domain: &Domain) -> Machine {
        let machine = domain.describe();
        let lost_disk =
            self.pool(&domain.pool).is_none_or(|it| it.active) && !self.has_volume(&domain.pool, &domain.disk);
        if domain.ready && lost_disk {
            return Machine { state: MachineState::Broken, fault: Some("its disk is gone".to_owned()), ..machine };
        }
        machine
    }
}

impl Domain {
    /// A clone has its original's metadata, and another name.
    fn has_its_own_name(&self) -> bool {
        let of_disk = || names::machine_of(&self.infra_id.parse().ok()?, &self.disk).flatten();
        let given = self.host.as_ref().map(|host| format!("{}-{host}", self.infra_id)).or_else(of_disk);
        given.as_ref() == Some(&self.name)
    }

    pub fn describe(&self) -> Machine {
        let (state, status) = match (self.ready, self.active) {
            (false, _) => (MachineState::Broken, "unfinished"),
            (true, true) => (MachineState::Running, "running"),
            (true, false) => (MachineState::Stopped, "shut off"),
        };
        Machine {
            id: self.uuid.clone(),
            name: self.name.clone(),
            state,
            status: status.to_owned(),
            fault: (!self.ready).then(|| "an earlier run did not finish it".to_owned()),
            launched: self.ready,
            created: None,
            zone: None,
            host: None,
            addresses: self.address.into_iter().collect(),
            floating_addresses: Vec::new(),
        }
    }
}
