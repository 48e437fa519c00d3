//! Checking hosts and templates against a cloud, in all their regions at once.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use keelstack_cluster::{Extras, Order};
use keelstack_config::{InfraId, InstallConfig, Problem, Problems};
use openstack_client::Cloud;

use crate::hosts::Hosts;
use crate::scope::Scope;
use crate::templates::Templates;

pub async fn inspect(
    cloud: &Cloud,
    config: &Arc<InstallConfig>,
    infra_id: &InfraId,
    order: &Order,
) -> anyhow::Result<Vec<Box<dyn Extras>>> {
    let mut inspections: Vec<BoxFuture<anyhow::Result<Box<dyn Extras>>>> = Vec::new();
    let abroad = order.regions.iter().cloned().map(Some);
    for region in [None].into_iter().chain(abroad).filter(|_| order.hosts) {
        let inspection = async move {
            let cloud = match &region {
                Some(region) => cloud.in_region(region).map_err(|error| no_such_region(config, region, &error))?,
                None => cloud.clone(),
            };
            Ok(Box::new(Box::pin(Hosts::inspect(Scope::new(&cloud, infra_id), region, config, order)).await?) as _)
        };
        inspections.push(inspection.boxed());
    }
    if order.templates {
        inspections.push(
            async { Ok(Box::new(Box::pin(Templates::inspect(Scope::new(cloud, infra_id), config)).await?) as _) }
                .boxed(),
        );
    }
    let (mut all, mut problems) = (Vec::new(), Vec::new());
    for outcome in join_all(inspections).await {
        match outcome {
            Ok(extras) => all.push(extras),
            Err(cause) => problems.extend(cause.downcast::<Problems>()?.0),
        }
    }
    if problems.is_empty() { Ok(all) } else { Err(Problems(problems).into()) }
}

fn no_such_region(config: &InstallConfig, region: &str, error: &openstack_client::Error) -> Problems {
    let host = config.hosts.iter().find(|host| host.region() == Some(region));
    Problem::new(host.map_or("hosts".to_owned(), |host| format!("{}.region", host.path)), error.to_string()).into()
}
