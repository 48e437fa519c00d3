//! The Octavia balancer. It takes one change at a time, so it is made whole in one call.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use backon::Retryable;
use ipnet::IpNet;
use keelstack_asset::{Action, Change, Done, Graph, Output, Step};
use keelstack_cluster::{Interface, Slot};
use openstack_client::{LoadBalancer, Method, Pool, Service, Subnet};
use serde_json::{Value, json};

use super::Assets;
use super::network::Ground;
use crate::inventory::claim;
use crate::scope::{Scope, listing, watch};
use crate::{teardown, write};

const API_PORT: u16 = 6443;
const LISTENERS: [(&str, u16); 3] = [("api", API_PORT), ("http", 80), ("https", 443)];
/// As long as a kubelet keeps an idle stream. Octavia's 50 s would cut `kubectl exec` and watches.
const IDLE_MILLISECONDS: u32 = 4 * 3600 * 1000;
const POOL_PATIENCE: Duration = Duration::from_mins(2);

/// The nodes behind the balancer.
struct BackEnds {
    subnet_id: String,
    masters: Vec<(String, IpAddr)>,
    ingress: Vec<(String, IpAddr)>,
}

impl BackEnds {
    fn members(&self, port: u16) -> Vec<Value> {
        let member = |(name, address): &(String, IpAddr)| json!({"name": name, "address": address, "protocol_port": port, "subnet_id": self.subnet_id});
        if port == API_PORT { &self.masters } else { &self.ingress }.iter().map(member).collect()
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
        let back_ends = Self::add_back_ends(graph, slots, ground, interfaces);
        let old = claim(&mut self.left.balancers, |balancer| balancer.name == name);
        let (existing, removed) = match old {
            Some(old) if is_broken(&old) => {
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
                let fields = whole(&scope, &name, provider.as_deref(), &vips, &back_ends);
                let (filters, is_it) =
                    ([("name", name.as_str())], |it: &LoadBalancer| it.name == name && scope.owner.made(it));
                let change =
                    Change::new(Action::Create, "load balancer", &name).taking([("load_balancer", 1), ("port", 1)]);
                Ok(step
                    .perform(change, write::create(&scope.cloud, fields, &filters, is_it))
                    .await?
                    .unwrap_or_default())
            });
        let scope = Arc::clone(&self.scope);
        let ready = graph.add(
            "members of the load balancer",
            (balancer.clone(), back_ends),
            move |step, (balancer, back_ends)| async move {
                if balancer.provisioning_status != "ACTIVE" {
                    settle(&step, &scope, &balancer.id).await?;
                }
                if balancer.id.is_empty() {
                    return Ok(());
                }
                let pools = built_pools(&step, &scope, &balancer.id).await?;
                if existed { converge_members(&step, &scope, &balancer, &pools, &back_ends).await } else { Ok(()) }
            },
        );
        (
            graph.add("VIP of the load balancer", balancer, |_, balancer| async { Ok(balancer.vip_port_id) }),
            ready.done(),
        )
    }

    fn add_back_ends(
        graph: &mut Graph,
        slots: &[Slot],
        ground: &Ground,
        interfaces: &BTreeMap<String, Output<Interface>>,
    ) -> Output<Arc<BackEnds>> {
        let nodes: Vec<_> = slots.iter().map(|slot| (slot.name.clone(), slot.is_master())).collect();
        let interfaces: Vec<_> = slots.iter().map(|slot| interfaces[&slot.name].clone()).collect();
        graph.add("back ends", (ground.subnets[0].clone(), interfaces), |_, (subnet, interfaces)| async move {
            let with_role = |master: bool| {
                let nodes = nodes.iter().zip(&interfaces).filter(|((_, is_master), _)| *is_master == master);
                nodes.map(|((name, _), interface)| (name.clone(), interface.addresses[0])).collect::<Vec<_>>()
            };
            let (masters, workers) = (with_role(true), with_role(false));
            let ingress = if workers.is_empty() { masters.clone() } else { workers };
            Ok(Arc::new(BackEnds { subnet_id: subnet.id, masters, ingress }))
        })
    }
}

fn subnet_of(ranges: &[IpNet], subnets: &[Subnet], address: IpAddr) -> Option<String> {
    ranges.iter().zip(subnets).find(|(range, _)| range.contains(&address)).map(|(_, subnet)| subnet.id.clone())
}

fn is_broken(balancer: &LoadBalancer) -> bool {
    match balancer.provisioning_status.as_str() {
        "ERROR" | "PENDING_DELETE" => true,
        "ACTIVE" => balancer.listeners.len().min(balancer.pools.len()) < LISTENERS.len(),
        _ => false,
    }
}

fn whole(scope: &Scope, name: &str, provider: Option<&str>, vips: &[(IpAddr, String)], back_ends: &BackEnds) -> Value {
    // OVN balances only by address and port, and checks only that a port is open.
    let is_ovn = provider == Some("ovn");
    let listener = |(role, port): (&str, u16)| {
        let mut monitor = json!({"type": "TCP", "delay": 2, "timeout": 2, "max_retries": 1, "max_retries_down": 2});
        if port == API_PORT && !is_ovn {
            monitor["type"] = "HTTPS".into();
            monitor["url_path"] = "/readyz".into();
        }
        json!({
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
        })
    };
    let mut fields = json!({
        "name": name,
        "description": scope.owner.description,
        "tags": [scope.owner.tag],
        "vip_address": vips[0].0,
        "vip_subnet_id": vips[0].1,
        "listeners": LISTENERS.map(listener),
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
    pools: &[Pool],
    back_ends: &BackEnds,
) -> anyhow::Result<()> {
    for (role, port) in LISTENERS {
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
