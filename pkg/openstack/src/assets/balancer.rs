//! The Octavia balancer. It takes one change at a time, so it is made whole in one call.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use backon::Retryable;
use ipnet::IpNet;
use keelstack_asset::{Action, Change, Done, Graph, Output, Step};
use keelstack_cluster::{BOOTSTRAP, Interface, MACHINE_CONFIG_PORT, Slot};
use keelstack_config::{API_PORT, Distribution, InstallConfig};
use openstack_client::{LoadBalancer, Method, Pool, Server, Service, Subnet};
use serde_json::{Value, json};

use super::Assets;
use super::network::Ground;
use crate::inventory::claim;
use crate::scope::{Scope, listing, watch};
use crate::{teardown, write};

/// The masters' first, and before all the one that only OpenShift has.
const LISTENERS: [Listener; 4] =
    [("machine-config", MACHINE_CONFIG_PORT), ("api", API_PORT), ("http", 80), ("https", 443)];
const CONTROL_PLANE: &[Listener] = LISTENERS.split_at(2).0;
const INGRESS: &[Listener] = LISTENERS.split_at(2).1;
/// As long as a kubelet keeps an idle stream. Octavia's 50 s would cut `kubectl exec` and watches.
const IDLE_MILLISECONDS: u32 = 4 * 3600 * 1000;
const POOL_PATIENCE: Duration = Duration::from_mins(2);

/// The role in its name, and its port.
type Listener = (&'static str, u16);

fn listeners(config: &InstallConfig) -> &'static [Listener] {
    if config.distribution == Distribution::OpenShift { &LISTENERS } else { &LISTENERS[1..] }
}

/// The nodes behind the balancer.
#[derive(Default)]
struct BackEnds {
    subnet_id: String,
    masters: Vec<(String, IpAddr)>,
    ingress: Vec<(String, IpAddr)>,
}

impl BackEnds {
    fn members(&self, port: u16) -> Vec<Value> {
        let member = |(name, address): &(String, IpAddr)| json!({"name": name, "address": address, "protocol_port": port, "subnet_id": self.subnet_id});
        let is_ingress = INGRESS.iter().any(|(_, known)| *known == port);
        if is_ingress { &self.ingress } else { &self.masters }.iter().map(member).collect()
    }

    fn add(&mut self, node: (String, IpAddr), is_master: bool, masters_serve_ingress: bool) {
        if !is_master || (masters_serve_ingress && !node.0.ends_with(BOOTSTRAP)) {
            self.ingress.push(node.clone());
        }
        self.masters.extend(is_master.then_some(node));
    }

    /// Those of the cluster that have their address.
    fn of_servers(scope: &Scope, config: &InstallConfig, servers: &[Server], masters_serve_ingress: bool) -> Self {
        let mut this = Self::default();
        for server in servers.iter().filter(|server| scope.owner.owns_server(server)) {
            let is_master = ["master-", BOOTSTRAP].iter().any(|role| server.name.starts_with(&scope.owner.name(role)));
            let mut addresses = server.addresses.values().flatten().map(|address| address.addr);
            if let Some(address) = addresses.find(|address| config.networking.machine[0].contains(address)) {
                this.add((server.name.clone(), address), is_master, masters_serve_ingress);
            }
        }
        this
    }
}

impl Assets {
    /// The ID of its VIP's port, and the moment from which it serves.
    pub(super) fn add_balancer(
        &mut self,
        graph: &mut Graph,
        provider: Option<String>,
        slots: &[Slot],
        ground: &Ground,
        interfaces: &BTreeMap<String, Output<Interface>>,
    ) -> (Output<String>, Done) {
        let name = self.scope.owner.name("balancer");
        let back_ends = self.add_back_ends(graph, slots, ground, interfaces);
        let old = claim(&mut self.left.balancers, |balancer| balancer.name == name);
        let (existing, removed) = match old {
            Some(old) if is_broken(&old, listeners(&self.config)) => {
                (None, Some(teardown::add_balancer(graph, &self.scope, old, vec![self.after])))
            }
            existing => (existing, None),
        };
        let (scope, config, existed) = (Arc::clone(&self.scope), Arc::clone(&self.config), existing.is_some());
        let parents = (back_ends.clone(), ground.subnets.clone(), removed, self.after);
        let balancer =
            graph.add(format!("load balancer {name}"), parents, move |step, (back_ends, subnets, ..)| async move {
                if let Some(existing) = existing {
                    return Ok(existing);
                }
                let vip = |vip: &IpAddr| Some((*vip, subnet_of(&config.networking.machine, &subnets, *vip)?));
                let vips: Vec<_> = config.platform.api_vips.iter().filter_map(vip).collect();
                let fields = whole(&scope, &config, &name, provider.as_deref(), &vips, &back_ends);
                let (filters, is_it) =
                    ([("name", name.as_str())], |it: &LoadBalancer| it.name == name && scope.owner.made(it));
                let change =
                    Change::new(Action::Create, "load balancer", &name).taking([("load_balancer", 1), ("port", 1)]);
                Ok(step
                    .perform(change, write::create(&scope.cloud, fields, &filters, is_it))
                    .await?
                    .unwrap_or_default())
            });
        let (scope, listeners) = (Arc::clone(&self.scope), listeners(&self.config));
        let ready = graph.add(
            "members of the load balancer",
            (balancer.clone(), back_ends),
            move |step, (balancer, back_ends)| async move {
                if balancer.provisioning_status != "ACTIVE" {
                    settle(&step, &scope, &balancer.id).await?;
                }
                if existed {
                    converge_members(&step, &scope, &balancer, listeners, &back_ends).await?;
                } else if !balancer.id.is_empty() {
                    built_pools(&step, &scope, &balancer.id).await?;
                }
                Ok(())
            },
        );
        (
            graph.add("VIP of the load balancer", balancer, |_, balancer| async { Ok(balancer.vip_port_id) }),
            ready.done(),
        )
    }

    fn add_back_ends(
        &self,
        graph: &mut Graph,
        slots: &[Slot],
        ground: &Ground,
        interfaces: &BTreeMap<String, Output<Interface>>,
    ) -> Output<Arc<BackEnds>> {
        let nodes: Vec<_> = slots.iter().map(|slot| (slot.name.clone(), slot.is_master())).collect();
        let interfaces: Vec<_> = slots.iter().map(|slot| interfaces[&slot.name].clone()).collect();
        let on_masters = Slot::masters_serve_ingress(&self.config, slots);
        let mut back_ends = BackEnds::of_servers(&self.scope, &self.config, &self.left.others.servers, on_masters);
        graph.add("back ends", (ground.subnets[0].clone(), interfaces), move |_, (subnet, interfaces)| async move {
            for ((name, is_master), interface) in nodes.into_iter().zip(interfaces) {
                back_ends.add((name, interface.addresses[0]), is_master, on_masters);
            }
            Ok(Arc::new(BackEnds { subnet_id: subnet.id, ..back_ends }))
        })
    }
}

fn subnet_of(ranges: &[IpNet], subnets: &[Subnet], address: IpAddr) -> Option<String> {
    ranges.iter().zip(subnets).find(|(range, _)| range.contains(&address)).map(|(_, subnet)| subnet.id.clone())
}

fn is_broken(balancer: &LoadBalancer, listeners: &[Listener]) -> bool {
    match balancer.provisioning_status.as_str() {
        "ERROR" | "PENDING_DELETE" => true,
        "ACTIVE" => balancer.listeners.len().min(balancer.pools.len()) < listeners.len(),
        _ => false,
    }
}

fn whole(
    scope: &Scope,
    config: &InstallConfig,
    name: &str,
    provider: Option<&str>,
    vips: &[(IpAddr, String)],
    back_ends: &BackEnds,
) -> Value {
    // OVN balances only by address and port, and checks only that a port is open.
    let is_ovn = provider == Some("ovn");
    let listener = |&(role, port): &Listener| {
        let mut monitor = json!({"type": "TCP", "delay": 2, "timeout": 2, "max_retries": 1, "max_retries_down": 2});
        if port == API_PORT && !is_ovn {
            monitor["type"] = "HTTPS".into();
            monitor["url_path"] = "/readyz".into();
        }
        let mut listener = json!({
            "name": scope.owner.name(role),
            "protocol": "TCP",
            "protocol_port": port,
            "timeout_client_data": IDLE_MILLISECONDS,
            "timeout_member_data": IDLE_MILLISECONDS,
            "default_pool": {
                "name": scope.owner.name(role),
                "protocol": "TCP",
                "lb_algorithm": if is_ovn { "SOURCE_IP_PORT" } else { "ROUND_ROBIN" },
                "healthmonitor": monitor,
                "members": back_ends.members(port),
            },
        });
        // OVN takes no such list, but it keeps each client's address, which the masters' own rules then judge.
        if port == MACHINE_CONFIG_PORT && !is_ovn {
            let has_vip = |range: &&IpNet| vips.iter().any(|(vip, _)| range.contains(vip));
            listener["allowed_cidrs"] = json!(config.networking.machine.iter().filter(has_vip).collect::<Vec<_>>());
        }
        listener
    };
    let mut fields = json!({
        "name": name,
        "description": scope.owner.description,
        "tags": [scope.owner.tag],
        "vip_address": vips[0].0,
        "vip_subnet_id": vips[0].1,
        "listeners": listeners(config).iter().map(listener).collect::<Value>(),
    });
    if let Some(provider) = provider {
        fields["provider"] = provider.into();
    }
    if let Some((address, subnet_id)) = vips.get(1) {
        fields["additional_vips"] = json!([{"ip_address": address, "subnet_id": subnet_id}]);
    }
    fields
}

async fn settle(step: &Step, scope: &Scope, id: &str) -> anyhow::Result<()> {
    if step.is_plan() {
        return Ok(());
    }
    watch(&scope.balancers, id, |balancer| {
        match balancer.context("the load balancer was deleted meanwhile")?.provisioning_status.as_str() {
            "ACTIVE" => return Ok(Some(())),
            "ERROR" => bail!("Octavia put the load balancer in ERROR, and tells only the cloud's operators why"),
            status => step.waiting(format!("it is {status}")),
        }
        Ok(None)
    })
    .await
}

/// Some drivers finish the pools after the balancer, and Octavia 11.0.0 never does.
async fn built_pools(step: &Step, scope: &Scope, id: &str) -> anyhow::Result<Vec<Pool>> {
    let pools = listing::<Pool>(&scope.cloud, vec![("loadbalancer_id", id.to_owned())]);
    let began = Instant::now();
    let check = |pools: &Vec<Pool>| {
        let mut pools = pools.clone();
        pools.retain(|pool| pool.loadbalancers.iter().any(|balancer| balancer.id == id));
        match pools.iter().find(|pool| pool.provisioning_status != "ACTIVE" && !step.is_plan()) {
            None => Ok(Some(pools)),
            Some(pool) if began.elapsed() > POOL_PATIENCE => bail!(
                "Octavia calls it ACTIVE but leaves pool {} in {}, so it serves nothing; tell the cloud's operators",
                pool.name,
                pool.provisioning_status
            ),
            Some(_) => Ok(None),
        }
    };
    pools.until(check).await
}

async fn converge_members(
    step: &Step,
    scope: &Scope,
    balancer: &LoadBalancer,
    listeners: &[Listener],
    back_ends: &BackEnds,
) -> anyhow::Result<()> {
    let pools = built_pools(step, scope, &balancer.id).await?;
    for &(role, port) in listeners {
        let name = scope.owner.name(role);
        let pool = pools
            .iter()
            .find(|pool| pool.name == name)
            .with_context(|| format!("the load balancer has no pool {name}"))?;
        let call = |method| scope.cloud.call(Service::LoadBalancer, method, &["lbaas", "pools", &pool.id, "members"]);
        let (present, wanted): (Value, _) = (call(Method::GET).send().await?, back_ends.members(port));
        let addresses = |members: &[Value]| members.iter().map(|it| it["address"].to_string()).collect::<BTreeSet<_>>();
        // The pool counts its members, should their listing have been cut into pages.
        if pool.members.len() == wanted.len()
            && addresses(present["members"].as_array().map_or(&[], Vec::as_slice)).is_subset(&addresses(&wanted))
        {
            continue;
        }
        let replace = async {
            // Another change can hold the balancer for minutes, as can our own whose reply was lost.
            let put = || async {
                settle(step, scope, &balancer.id).await?;
                anyhow::Ok(call(Method::PUT).json(json!({"members": wanted})).done().await?)
            };
            put.retry(write::backoff()).when(|cause| cause.downcast_ref().is_some_and(write::is_busy)).await?;
            settle(step, scope, &balancer.id).await
        };
        step.perform(Change::new(Action::Update, "load balancer pool", name).because("members"), replace).await?;
    }
    Ok(())
}

pub async fn balance_ingress(
    step: &Step,
    scope: &Scope,
    config: &InstallConfig,
    masters: &[Slot],
) -> anyhow::Result<()> {
    let (servers, balancers) = futures::try_join!(scope.list_servers(), scope.in_project::<LoadBalancer>())?;
    let balancer = balancers.iter().find(|it| scope.owner.made(*it)).context("there is no load balancer")?;
    let mut back_ends = BackEnds::of_servers(scope, config, &servers, Slot::masters_serve_ingress(config, masters));
    back_ends.subnet_id.clone_from(&balancer.vip_subnet_id);
    converge_members(step, scope, balancer, INGRESS, &back_ends).await
}

/// Takes one server out of the control plane's pools.
pub async fn remove_members(step: &Step, scope: &Scope, balancer: &LoadBalancer, server: &str) -> anyhow::Result<()> {
    let is_theirs = |pool: &&Pool| CONTROL_PLANE.iter().any(|(role, _)| pool.name == scope.owner.name(role));
    for pool in built_pools(step, scope, &balancer.id).await?.iter().filter(is_theirs) {
        let path = ["lbaas", "pools", &pool.id, "members"];
        let listed: Value = scope.cloud.call(Service::LoadBalancer, Method::GET, &path).send().await?;
        for member in listed["members"].as_array().into_iter().flatten().filter(|member| member["name"] == server) {
            let path = [&path[..], &[member["id"].as_str().unwrap_or_default()]].concat();
            let remove = async {
                settle(step, scope, &balancer.id).await?;
                match write::patiently(|| scope.cloud.call(Service::LoadBalancer, Method::DELETE, &path).done()).await {
                    Err(error) if !error.is_not_found() => Err(error.into()),
                    _ => settle(step, scope, &balancer.id).await,
                }
            };
            step.perform(Change::new(Action::Delete, "member", format!("{server} of {}", pool.name)), remove).await?;
        }
    }
    Ok(())
}
