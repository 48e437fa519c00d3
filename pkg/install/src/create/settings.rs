//! Settings that reach a server only when it is made. Changing one replaces nothing, so the user is told.

use std::collections::BTreeMap;

use keelstack_config::{InstallConfig, Problem};
use sha2::{Digest, Sha256};

use crate::Workspace;

/// A digest of each such setting, by field path.
pub(super) fn current(config: &InstallConfig) -> BTreeMap<String, String> {
    let kubernetes = config.kubernetes.as_ref();
    let mut settings = vec![
        ("sshKey".to_owned(), config.ssh_keys.join("\n")),
        ("proxy".to_owned(), format!("{:?}", config.proxy)),
        ("additionalTrustBundle".to_owned(), config.additional_trust_bundle.clone().unwrap_or_default()),
        ("imageDigestSources".to_owned(), format!("{:?}", config.image_sources)),
        ("kubernetes.version".to_owned(), kubernetes.map(|section| section.version.to_string()).unwrap_or_default()),
        ("kubernetes.patches".to_owned(), format!("{:?}", kubernetes.map(|section| &section.patches))),
        ("platform.openstack.clusterOSImage".to_owned(), format!("{:?}", config.platform.image)),
    ];
    settings.extend(config.pools().map(|pool| {
        let machine = (&pool.flavor, &pool.zones, &pool.root_volume, &pool.additional_network_ids);
        (format!("platform.openstack of pool {}", pool.name), format!("{machine:?}"))
    }));
    settings.into_iter().map(|(path, value)| (path, hex::encode(&Sha256::digest(value)[..8]))).collect()
}

pub(super) fn changed(workspace: &Workspace) -> Vec<Problem> {
    let before = workspace.state.read(|state| state.server_settings.clone());
    let differs = |(path, digest): &(String, String)| before.get(path).is_some_and(|old| old != digest);
    let warning = |(path, _): (String, String)| {
        let message = if path == "kubernetes.version" {
            "changed, but keelstack does not upgrade; new nodes take the running control plane's version"
        } else {
            "changed; servers that exist stay as they are, and only new ones take the change"
        };
        Problem::new(path, message)
    };
    current(&workspace.config).into_iter().filter(differs).map(warning).collect()
}
