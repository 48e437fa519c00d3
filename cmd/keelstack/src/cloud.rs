//! From credentials to a platform.

use std::sync::Arc;

use keelstack_cluster::Platform;
use keelstack_config::is_libvirt;
use keelstack_install::{Error, Target, Workspace};
use keelstack_libvirt::Libvirt;
use openstack_client::{Cloud, Credentials};

use crate::{log, terminal};

/// Logs in. A missing password is asked for, if there is a terminal.
pub async fn log_in(name: Option<&str>) -> anyhow::Result<Cloud> {
    let mut credentials = Credentials::load(name)?;
    if credentials.needs_password() && terminal::is_attended() {
        let prompt = format!("Password for cloud {}", log::harmless(credentials.name()));
        let password = terminal::ask(|theme| dialoguer::Password::with_theme(theme).with_prompt(prompt).interact());
        credentials.set_password(password.await?.into());
    }
    log::conceal(credentials.secrets());
    Ok(Cloud::connect(credentials).await?)
}

/// One platform for each region, or with none, for the region of the credentials.
async fn connect(name: Option<&str>, regions: &[String]) -> anyhow::Result<Vec<Arc<dyn Platform>>> {
    if let Some(uri) = name.filter(|name| is_libvirt(name)) {
        return Ok(vec![Arc::new(Libvirt::new(uri))]);
    }
    let cloud = log_in(name).await?;
    let mut clouds = regions.iter().map(|region| cloud.in_region(region)).collect::<Result<Vec<_>, _>>()?;
    if clouds.is_empty() {
        clouds.push(cloud);
    }
    Ok(clouds.into_iter().map(platform).collect())
}

fn platform(cloud: Cloud) -> Arc<dyn Platform> {
    Arc::new(keelstack_openstack::OpenStack::new(cloud))
}

pub async fn named(name: Option<&str>) -> Result<Arc<dyn Platform>, Error> {
    Ok(connect(name, &[]).await?.swap_remove(0))
}

/// A cluster that exists stays in its region, whichever one the credentials name today.
pub async fn of_workspace(workspace: &Workspace) -> Result<Arc<dyn Platform>, Error> {
    log::conceal(workspace.secrets());
    if workspace.config.libvirt.is_some() && !workspace.cloud().is_some_and(is_libvirt) {
        return named(Some(&Libvirt::default_uri())).await;
    }
    Ok(connect(workspace.cloud(), workspace.region().as_slice()).await?.swap_remove(0))
}

/// Every region of the cluster. The first holds its nodes.
pub async fn regions_of(target: &Target, name: Option<&str>) -> Result<Vec<Arc<dyn Platform>>, Error> {
    log::conceal(target.secrets());
    Ok(connect(name.or(target.metadata.cloud.as_deref()), &target.metadata.regions).await?)
}

pub async fn of_target(target: &Target, name: Option<&str>) -> Result<Arc<dyn Platform>, Error> {
    Ok(regions_of(target, name).await?.swap_remove(0))
}
