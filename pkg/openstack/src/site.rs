//! A cloud as it stood when a config was checked against it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::try_join;
use keelstack_asset::{Change, Done};
use keelstack_cluster::{Builder, Machine, MachineState, Site, Slot};
use keelstack_config::{Distribution, InstallConfig, LoadBalancer, Problem, UserDataFormat};
use openstack_client::{Error, Service, Volume};

use crate::assets::Assets;
use crate::inventory::Inventory;
use crate::machines;
use crate::preflight::{Facts, Survey};
use crate::quota::Quotas;
use crate::scope::Scope;

const IGNITION_DISTROS: [&str; 5] = ["rhcos", "scos", "fedora-coreos", "coreos", "flatcar"];

pub struct Inspected {
    scope: Arc<Scope>,
    config: Arc<InstallConfig>,
    facts: Arc<Facts>,
    inventory: Inventory,
    quotas: Quotas,
}

impl Inspected {
    pub async fn new(scope: Arc<Scope>, config: &Arc<InstallConfig>, unused: bool) -> anyhow::Result<Self> {
        Survey::require_services(&scope.cloud, config)?;
        let quotas = Quotas::new(&scope.cloud, config);
        let existing = async {
            // A new cluster has nothing to find, and is sure to need the quotas.
            if unused {
                quotas.free().await.map(|_| Inventory::default())
            } else {
                Box::pin(inventory(&scope, config)).await
            }
        };
        let (survey, inventory) = try_join!(Survey::take(&scope.cloud, config), existing)?;
        let machines = machines(&inventory);
        let stands = |slot: &Slot| {
            let machine = machines.iter().find(|machine| machine.name == slot.name);
            machine.is_some_and(|machine| !matches!(machine.state, MachineState::Broken | MachineState::Deleting))
        };
        let launches = !Slot::all(config, &scope.owner.id).iter().all(stands);
        let facts = survey.judge(config, &scope.owner, &inventory, launches)?;
        Ok(Self { scope, config: Arc::clone(config), facts: Arc::new(facts), inventory, quotas })
    }
}

async fn inventory(scope: &Scope, config: &InstallConfig) -> Result<Inventory, Error> {
    let volumes = async {
        if !scope.cloud.has(Service::Volume) {
            return Ok(Vec::new());
        }
        match scope.cloud.list::<Volume>(&[]).await {
            // Without root volumes in the config, they matter only as leftovers of an earlier one.
            Err(_) if config.pools().all(|pool| pool.root_volume.is_none()) => Ok(Vec::new()),
            listed => listed,
        }
    };
    let balancers = async {
        let wanted = matches!(config.platform.load_balancer, LoadBalancer::Octavia { .. });
        if wanted { scope.in_project().await } else { Ok(Vec::new()) }
    };
    let (mut inventory, volumes, balancers) = try_join!(Inventory::take(scope), volumes, balancers)?;
    // They have assets of their own, which also prune them.
    crate::hosts::split_off(&scope.owner, &mut inventory, |_| true);
    inventory.root_volumes = volumes.into_iter().filter(|volume| scope.owner.made_volume(volume)).collect();
    inventory.balancers = balancers.into_iter().filter(|balancer| scope.owner.made(balancer)).collect();
    if config.distribution == Distribution::OpenShift {
        set_aside_machines_of_the_cluster(scope, config, &mut inventory);
    }
    Ok(inventory)
}

/// OpenShift's Machine API gives its servers our marks, and names that can look like ours. Their ports are its own.
fn set_aside_machines_of_the_cluster(scope: &Scope, config: &InstallConfig, inventory: &mut Inventory) {
    let owner = &scope.owner;
    let slots = [Slot::all(config, &owner.id), vec![Slot::bootstrap(config, &owner.id)]].concat();
    let theirs = inventory.servers.extract_if(.., |server| {
        let has_our_port = inventory.ports.iter().any(|port| port.name == server.name && owner.made(port));
        !has_our_port && slots.iter().all(|slot| slot.name != server.name)
    });
    inventory.others.servers.extend(theirs);
}

pub fn reads_ignition(os_distro: &str) -> bool {
    IGNITION_DISTROS.contains(&os_distro.to_lowercase().as_str())
}

fn machines(inventory: &Inventory) -> Vec<Machine> {
    inventory.servers.iter().map(|server| machines::describe_with_port(server, &inventory.ports)).collect()
}

#[async_trait]
impl Site for Inspected {
    fn machines(&self) -> Vec<Machine> {
        machines(&self.inventory)
    }

    fn warnings(&self) -> Vec<Problem> {
        self.facts.warnings.clone()
    }

    fn user_data_format(&self) -> Option<UserDataFormat> {
        let distro = match &self.facts.image {
            Some(image) => image.os_distro.as_ref(),
            None => self.config.platform.image_properties.get("os_distro"),
        };
        reads_ignition(distro?).then_some(UserDataFormat::Ignition)
    }

    fn builder(&self, after: Done) -> Box<dyn Builder> {
        Box::new(Assets::new(&self.scope, &self.config, &self.facts, self.inventory.clone(), after))
    }

    async fn check_quota(&self, plan: &[Change]) -> anyhow::Result<()> {
        self.quotas.check(plan).await
    }
}
