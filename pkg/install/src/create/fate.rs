//! Which nodes stay, which are launched or replaced, and which leave.

use std::collections::BTreeSet;

use futures::future::join_all;
use keelstack_cluster::{Machine, MachineState, Platform, Replacement, Slot};

use crate::error::some_of;
use crate::finish::console::{has_registered, keys_were_refused};
use crate::workspace::connect_api;
use crate::{Class, Error, Workspace};

pub(super) enum Fate {
    Keep,
    Launch,
    Replace(Replacement),
}

pub(super) struct Roster {
    pub nodes: Vec<(Slot, Fate)>,
    /// Workers that the config does not ask for.
    pub leaving: Vec<String>,
    /// The cluster runs, so new nodes join it and old ones are drained.
    pub formed: bool,
}

impl Fate {
    pub fn launches(&self) -> bool {
        !matches!(self, Self::Keep)
    }

    pub fn of(machine: Option<&Machine>, keyless: bool) -> Self {
        let replace = |reason: String, destructive| Self::Replace(Replacement { reason, destructive });
        match machine {
            None => Self::Launch,
            Some(machine) if machine.state == MachineState::Deleting => replace("it is being deleted".into(), false),
            Some(machine) if machine.state == MachineState::Broken => {
                replace(machine.fault.clone().unwrap_or_else(|| machine.status.clone()), machine.launched)
            }
            Some(_) if keyless => replace("it could not fetch its keys".into(), false),
            Some(_) => Self::Keep,
        }
    }
}

impl Roster {
    pub async fn new(workspace: &Workspace, platform: &dyn Platform, machines: &[Machine]) -> Result<Self, Error> {
        let (infra_id, slots) = (workspace.infra_id(), workspace.slots());
        let machine = |slot: &Slot| machines.iter().find(|machine| machine.name == slot.name);
        let masters: Vec<_> = slots.iter().filter(|slot| slot.is_master()).collect();
        let running: Vec<_> = masters
            .iter()
            .filter_map(|slot| machine(slot))
            .filter(|found| found.state == MachineState::Running)
            .collect();
        let has_quorum = running.len() > masters.len() / 2;
        let lost: Vec<_> = masters
            .iter()
            .filter(|slot| Fate::of(machine(slot), false).launches())
            .map(|slot| slot.name.as_str())
            .collect();
        let is_wanted = |name: &str| slots.iter().any(|slot| slot.name == name);
        let is_worker = |name: &str| Slot::pool_in(&infra_id, name).is_some() && !Slot::names_a_master(&infra_id, name);
        let leaving =
            machines.iter().map(|machine| machine.name.clone()).filter(|name| is_worker(name) && !is_wanted(name));
        let leaving: Vec<_> = leaving.collect::<BTreeSet<_>>().into_iter().collect();

        let (mut formed, is_joining) = workspace.state.read(|state| (state.formed, state.join_token.is_some()));
        let suspects = running.iter().filter(|_| !formed || is_joining);
        let read = suspects.map(|master| async { (&master.name, platform.console(master).await.unwrap_or_default()) });
        let consoles = join_all(read).await;
        let is_keyless =
            |slot: &Slot| consoles.iter().any(|(name, text)| **name == slot.name && keys_were_refused(text));
        let fate = |slot: &Slot| Fate::of(machine(slot), is_keyless(slot));

        // After `--no-wait` or a crash, the cluster may have formed with nobody there to note it.
        if !formed && (!leaving.is_empty() || slots.iter().any(|slot| fate(slot).launches())) {
            formed = consoles.iter().any(|(_, text)| has_registered(text))
                || (has_quorum && all_registered(workspace, &masters).await?);
        }
        if formed && !has_quorum && !lost.is_empty() {
            return Err(no_quorum(&lost, running.len(), masters.len()));
        }
        Ok(Self { nodes: slots.iter().map(|slot| (slot.clone(), fate(slot))).collect(), leaving, formed })
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.nodes.iter().map(|(slot, _)| slot.clone()).collect()
    }

    pub fn launching(&self) -> impl Iterator<Item = &Slot> {
        self.nodes.iter().filter(|(_, fate)| fate.launches()).map(|(slot, _)| slot)
    }

    pub fn kept(&self) -> impl Iterator<Item = &Slot> {
        self.nodes.iter().filter(|(_, fate)| !fate.launches()).map(|(slot, _)| slot)
    }

    pub fn replaces_a_master_kept_by(&self, earlier: &Self) -> bool {
        self.launching().any(|slot| slot.is_master() && !earlier.launching().any(|other| other.name == slot.name))
    }
}

async fn all_registered(workspace: &Workspace, masters: &[&Slot]) -> Result<bool, Error> {
    let Some(api) = connect_api(&workspace.directory)? else { return Ok(false) };
    Ok(api.nodes().await.is_ok_and(|nodes| masters.iter().all(|master| nodes.contains_key(&master.name))))
}

fn no_quorum(lost: &[&str], running: usize, masters: usize) -> Error {
    let cause = format!(
        "cannot replace {}: only {running} of {masters} masters run, so etcd has no quorum and a new one could not join",
        some_of(lost)
    );
    Error::new(Class::Infrastructure, cause).hint(
        "start any master that is only stopped, or restore etcd from a snapshot, and run this again; \
         to give the cluster up, run `keelstack destroy cluster`. Nothing was changed",
    )
}
