//! `list clusters` and `list downloads`.

use keelstack_asset::Directory;
use keelstack_cluster::ClusterSummary;
use keelstack_config::Distribution;
use keelstack_install::{Class, Error, read_config};

use crate::args::Format;
use crate::cloud;
use crate::terminal::{print, print_json, table};

pub(super) async fn clusters(name: Option<String>, format: Format) -> Result<(), Error> {
    let platform = cloud::named(name.as_deref()).await?;
    let clusters = platform.clusters().await?;
    if format == Format::Json {
        return print_json(&clusters);
    }
    if clusters.is_empty() {
        let account = platform.account();
        tracing::info!("There are no clusters in project {} of cloud {}", account.project_id, account.cloud);
        return Ok(());
    }
    let row =
        |cluster: ClusterSummary| [cluster.infra_id, cluster.servers.to_string(), cluster.created.unwrap_or_default()];
    print(&table(["INFRA ID", "SERVERS", "CREATED"], clusters.into_iter().map(row)))
}

pub(super) fn downloads(directory: &Directory, format: Format) -> Result<(), Error> {
    let config = read_config(directory)?;
    if config.distribution == Distribution::OpenShift {
        return Err(Error::new(Class::Config, "OpenShift's nodes download only what its release names")
            .hint("mirror that with OpenShift's own tools"));
    }
    let list = keelstack_node::mirror_list(&config);
    for note in &list.notes {
        tracing::warn!("{note}");
    }
    if format == Format::Json {
        return print_json(&list);
    }
    let kinds = [("file", list.files), ("image", list.images), ("package", list.packages)];
    let rows = kinds.into_iter().flat_map(|(kind, names)| names.into_iter().map(move |name| [kind.to_owned(), name]));
    print(&table(["KIND", "NAME"], rows))
}
