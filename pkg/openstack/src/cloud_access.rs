//! The application credential with which a cluster's own controllers use the cloud.

use anyhow::{Context, anyhow};
use backon::Retryable;
use futures::try_join;
use keelstack_config::InstallConfig;
use keelstack_node::CloudAccess;
use openstack_client::{ApplicationCredential, Error, Port, Service};
use serde_json::json;

use crate::preflight::{external_networks, pick};
use crate::scope::Scope;
use crate::write;

pub async fn grant(scope: &Scope, config: &InstallConfig) -> anyhow::Result<CloudAccess> {
    let (cloud, credentials) = (&scope.cloud, scope.cloud.credentials());
    let (subnet_id, floating_network_id) = try_join!(node_subnet(scope, config), floating_network(scope, config))?;
    let credential = (|| replace_credential(scope)).retry(write::backoff()).when(write::may_pass).await?;
    Ok(CloudAccess {
        auth_url: cloud.public_url(Service::Identity, &[])?.into(),
        region: cloud.region().map(str::to_owned),
        credential_secret: credential.secret.context("Keystone gave the application credential no secret")?,
        credential_id: credential.id,
        ca_bundle: credentials.ca_bundle().map(str::to_owned),
        verify_tls: credentials.verifies_tls(),
        subnet_id,
        floating_network_id,
        has_octavia: cloud.has(Service::LoadBalancer),
    })
}

/// Keystone tells a secret only once, so an earlier credential is of no use.
async fn replace_credential(scope: &Scope) -> Result<ApplicationCredential, Error> {
    let name = scope.owner.name("cloud-provider");
    let earlier: Vec<ApplicationCredential> = scope.cloud.list(&[("name", &name)]).await?;
    for credential in earlier.iter().filter(|credential| scope.owner.owns_credential(credential)) {
        scope.cloud.delete::<ApplicationCredential>(&credential.id).await?;
    }
    scope.cloud.create(json!({"name": name, "description": scope.owner.description})).await
}

async fn node_subnet(scope: &Scope, config: &InstallConfig) -> anyhow::Result<String> {
    let name = scope.owner.name("master-0");
    let ports: Vec<Port> = scope.cloud.list(&[("name", &name)]).await?;
    let mut fixed =
        ports.into_iter().filter(|port| port.name == name && scope.owner.owns(port)).flat_map(|it| it.fixed_ips);
    let primary = fixed.find(|fixed| config.networking.machine[0].contains(&fixed.ip_address));
    Ok(primary.with_context(|| format!("there is no port {name}"))?.subnet_id)
}

async fn floating_network(scope: &Scope, config: &InstallConfig) -> anyhow::Result<Option<String>> {
    let Some(wanted) = &config.platform.external_network else { return Ok(None) };
    let networks = external_networks(&scope.cloud).await?;
    Ok(Some(pick("external network", &networks, wanted).map_err(|message| anyhow!(message))?.id.clone()))
}
