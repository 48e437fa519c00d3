//! `status`.

use keelstack_asset::Directory;
use keelstack_cluster::{HostStatus, Item, KubeNode, Machine};
use keelstack_install::{Error, Status, Target, status};

use crate::args::{Format, WhichCluster};
use crate::cloud;
use crate::terminal::{print, print_json, table};

pub(super) async fn show(directory: &Directory, cluster: WhichCluster, format: Format) -> Result<(), Error> {
    let target = Target::find(directory, cluster.infra_id)?;
    let regions = cloud::regions_of(&target, cluster.cloud.as_deref()).await?;
    let status = status(&target, &regions).await?;
    for gap in &status.unchecked {
        tracing::warn!("{gap}");
    }
    match format {
        Format::Json => print_json(&status),
        Format::Text => print(&text(&status)),
    }
}

fn text(status: &Status) -> String {
    let Status { infra_id, machines, nodes, resources, data, .. } = status;
    if machines.is_empty() && resources.is_empty() && data.is_empty() {
        return format!("Cluster {infra_id} has nothing in this project\n");
    }
    let api = status.api_error.as_ref().or(status.api.as_ref()).map_or("", String::as_str);
    let mut parts = vec![format!("Cluster: {infra_id}\nAPI:     {api}\n")];

    let node_of = |machine: &Machine| nodes.iter().find(|node| node.name == machine.name);
    let serverless = nodes.iter().filter(|node| !machines.iter().any(|machine| machine.name == node.name));
    let mut rows: Vec<_> =
        machines.iter().map(|machine| node_row(&machine.name, Some(machine), node_of(machine))).collect();
    rows.extend(serverless.map(|node| node_row(&node.name, None, Some(node))));
    rows.sort();
    if !rows.is_empty() {
        parts.push(table(["NAME", "SERVER", "NODE", "VERSION", "ZONE", "ADDRESSES", "NOTE"], rows));
    }
    parts.extend(hosts_table(&status.hosts));
    let item_row = |item: &Item| [item.kind.to_owned(), item.name.clone(), item.id.clone(), item.detail.clone()];
    for (heading, items) in [("RESOURCE", resources), ("YOUR DATA", data)] {
        if !items.is_empty() {
            parts.push(table([heading, "NAME", "ID", "DETAIL"], items.iter().map(item_row)));
        }
    }
    parts.join("\n")
}

pub(super) fn hosts_table(hosts: &[HostStatus]) -> Option<String> {
    let row = |host: &HostStatus| {
        let volumes: Vec<_> = host.volumes.iter().map(|it| format!("{} at {}", it.name, it.device)).collect();
        [host.name.clone(), host.region.clone().unwrap_or("-".into()), host.all_addresses(), volumes.join(", ")]
    };
    (!hosts.is_empty()).then(|| table(["HOST", "REGION", "ADDRESSES", "VOLUMES"], hosts.iter().map(row)))
}

fn node_row(name: &str, machine: Option<&Machine>, node: Option<&KubeNode>) -> [String; 7] {
    let cell = |text: Option<&str>| text.filter(|text| !text.is_empty()).unwrap_or("-").to_owned();
    let addresses = machine.into_iter().flat_map(|machine| machine.addresses.iter().chain(&machine.floating_addresses));
    let trouble = machine.and_then(|machine| machine.fault.clone()).or_else(|| node?.message.clone());
    [
        name.to_owned(),
        cell(machine.map(|machine| machine.status.as_str())),
        cell(node.map(|node| if node.ready { "Ready" } else { "NotReady" })),
        cell(node.map(|node| node.version.as_str())),
        cell(machine.and_then(|machine| machine.zone.as_deref())),
        cell(Some(&addresses.map(ToString::to_string).collect::<Vec<_>>().join(","))),
        trouble.unwrap_or_default(),
    ]
}
