//! `distribution: openshift`: the files that `openshift-install` wrote. They are read, and never changed.

mod agreement;
mod approval;
mod conditions;
pub(crate) mod waits;

use keelstack_asset::Directory;
use keelstack_cluster::{Machine, Slot};
use keelstack_config::{Distribution, InfraId, InstallConfig, Metadata, Problem, Problems};
use keelstack_node::openshift::{Certificate, Ignition, certificates};
use secrecy::SecretString;
use serde_json::Value;

use crate::workspace::METADATA;
use crate::{Class, Error, KUBECONFIG};

pub(crate) const BOOTSTRAP: &str = "bootstrap.ign";
const MASTER: &str = "master.ign";
const WORKER: &str = "worker.ign";
pub const KUBEADMIN_PASSWORD: &str = "auth/kubeadmin-password";

pub(crate) const MAKE_FILES: &str = "run `openshift-install create ignition-configs` on a copy of install-config.yaml \
    in an empty folder, as it deletes the file that it reads, and copy *.ign, metadata.json and auth/ here";
/// An install takes about an hour, and the certificates must outlast it.
const SHORT_LIFE: jiff::SignedDuration = jiff::SignedDuration::from_hours(2);

pub(crate) struct Adopted {
    pub bootstrap: Ignition,
    master: Ignition,
    worker: Ignition,
    /// The objects that the bootstrap machine will create.
    manifests: Vec<Value>,
    /// By the path of their file.
    certificates: Vec<(String, Certificate)>,
}

pub(crate) fn has_files(directory: &Directory) -> bool {
    directory.path(BOOTSTRAP).exists()
}

/// Read only to keep it out of logs.
pub(crate) fn password(directory: &Directory) -> Option<SecretString> {
    let bytes = directory.read(KUBEADMIN_PASSWORD).ok()??;
    Some(String::from_utf8(bytes).ok()?.trim().into())
}

/// Why a config for OpenShift cannot be installed from this directory yet.
pub fn missing_files(directory: &Directory, config: &InstallConfig) -> Option<Error> {
    let mut missing = vec![BOOTSTRAP, MASTER, WORKER, METADATA, KUBECONFIG];
    missing.retain(|name| config.distribution == Distribution::OpenShift && !directory.path(name).exists());
    let cause = format!(
        "the config asks for OpenShift (a pullSecret does), and {} lacks {}",
        directory.root().display(),
        missing.join(", ")
    );
    let hint = format!("{MAKE_FILES}; or set `distribution: kubernetes` if that is what you want");
    (!missing.is_empty()).then(|| Error::new(Class::Config, cause).hint(hint))
}

impl Adopted {
    /// `None` for another distribution.
    pub fn open(
        directory: &Directory,
        config: &InstallConfig,
        metadata: Option<&Metadata>,
    ) -> Result<Option<Self>, Error> {
        if let Some(error) = missing_files(directory, config) {
            return Err(error);
        }
        let Some(metadata) = metadata.filter(|_| config.distribution == Distribution::OpenShift) else {
            return Ok(None);
        };
        let read = |name| {
            let parsed = Ignition::parse(&directory.read(name)?.unwrap_or_default());
            parsed.map_err(|cause| Error::from(Problems::from(Problem::new(name, cause))).hint(MAKE_FILES))
        };
        let this = Self::new(read(BOOTSTRAP)?, read(MASTER)?, read(WORKER)?);
        let kubeconfig = directory.read(KUBECONFIG)?.unwrap_or_default();
        match agreement::problems(&this, config, metadata, &kubeconfig) {
            problems if problems.is_empty() => Ok(Some(this)),
            problems => Err(Error::from(Problems(problems)).hint(format!("correct the config, or {MAKE_FILES}"))),
        }
    }

    fn new(bootstrap: Ignition, master: Ignition, worker: Ignition) -> Self {
        let (mut manifests, mut found) = (Vec::new(), Vec::new());
        for path in bootstrap.paths() {
            let content = || bootstrap.file(path).unwrap_or_default();
            if ["/opt/openshift/manifests/", "/opt/openshift/openshift/"].iter().any(|it| path.starts_with(it)) {
                // What is wrong in a manifest is for the cluster to say.
                manifests.extend(keelstack_cluster::parse_manifests(&content()).unwrap_or_default());
            } else if path.starts_with("/opt/openshift/tls/") && path.rsplit('.').next() == Some("crt") {
                found.extend(certificates(&content()).into_iter().map(|it| (path.to_owned(), it)));
            }
        }
        Self { bootstrap, master, worker, manifests, certificates: found }
    }

    pub fn role_file(&self, slot: &Slot) -> &Ignition {
        if slot.is_master() { &self.master } else { &self.worker }
    }

    /// The nodes that are ours to make.
    pub fn slots(&self, config: &InstallConfig, infra_id: &InfraId) -> Vec<Slot> {
        let mut slots = Slot::all(config, infra_id);
        slots.retain(|slot| slot.is_master() || !self.makes_workers());
        if self.masters_are_schedulable(config) {
            slots.iter_mut().filter(|slot| slot.is_master()).for_each(Slot::make_schedulable);
        }
        slots
    }

    /// A master that a running cluster has removed from its own Machines is not to come back.
    pub fn drop_retired_masters(&self, slots: &mut Vec<Slot>, machines: &[Machine]) {
        let exists = |slot: &Slot| machines.iter().any(|machine| machine.name == slot.name);
        slots.retain(|slot| !slot.is_master() || !self.manages_masters() || exists(slot));
    }

    pub fn makes_workers(&self) -> bool {
        self.objects("MachineSet").next().is_some()
    }

    pub fn manages_masters(&self) -> bool {
        let is_master =
            |it: &Value| it["metadata"]["labels"]["machine.openshift.io/cluster-api-machine-role"] == "master";
        self.objects("ControlPlaneMachineSet").next().is_some() || self.objects("Machine").any(is_master)
    }

    /// Refuses files from which a new bootstrap machine could not start a cluster.
    pub fn check_life(&self, now: jiff::Timestamp) -> Result<Option<Problem>, Error> {
        let Some((path, first)) = self.certificates.iter().min_by_key(|(_, it)| it.expires) else { return Ok(None) };
        let problem = |tense| {
            let message = format!("its certificate {path} {tense} at {:.0}; they last 24 hours", first.expires);
            Problem::new(BOOTSTRAP, message)
        };
        if first.expires <= now {
            return Err(Error::from(Problems::from(problem("expired"))).hint(MAKE_FILES));
        }
        Ok((now.duration_until(first.expires) < SHORT_LIFE).then(|| problem("may not outlast the install: it expires")))
    }

    fn masters_are_schedulable(&self, config: &InstallConfig) -> bool {
        let setting = self.objects("Scheduler").find_map(|it| it["spec"]["mastersSchedulable"].as_bool());
        setting.unwrap_or_else(|| workers_in(config) == 0)
    }

    /// Of OpenShift's own API groups.
    fn objects(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        let is_openshifts = |it: &Value| it["apiVersion"].as_str().is_some_and(|it| it.contains(".openshift.io/"));
        self.manifests.iter().filter(move |it| it["kind"] == kind && is_openshifts(it))
    }
}

fn workers_in(config: &InstallConfig) -> u64 {
    config.compute.iter().map(|pool| u64::from(pool.replicas)).sum()
}
