//! `metadata.json` and what is pinned with it. Every cloud asset descends from this one, so whatever gets created
//! can be found again.

use keelstack_asset::{Access, Action, Change, Done, Graph};
use keelstack_cluster::{Account, Order};
use keelstack_config::UserDataFormat;

use super::{Blueprint, settings};
use crate::Workspace;
use crate::state::{Pinned, State};
use crate::workspace::METADATA;

/// What a run that is about the cluster has found of it.
pub(super) struct Nodes {
    format: UserDataFormat,
    formed: bool,
    /// Those whose servers are not to be made anew.
    names: Vec<String>,
}

impl Blueprint {
    pub(super) fn add_metadata(&self, graph: &mut Graph, identity: Done, order: &Order) -> Done {
        let names = self.roster.kept().map(|slot| &slot.name).chain(&self.roster.leaving).cloned().collect();
        let cluster = Some(Nodes { format: self.format, formed: self.roster.formed, names });
        add(graph, identity, &self.workspace, self.platform.account(), order, cluster)
    }
}

pub(super) fn add(
    graph: &mut Graph,
    identity: Done,
    workspace: &Workspace,
    Account { cloud, project_id, region }: Account,
    order: &Order,
    cluster: Option<Nodes>,
) -> Done {
    let (workspace, order) = (workspace.clone(), order.clone());
    let written = graph.add(METADATA, identity, move |step, ()| async move {
        let mut fields = workspace.config.fixed_fields();
        fields.retain(|path, _| cluster.is_some() || path == "metadata.name");
        let user_data_format = cluster.as_ref().map_or(UserDataFormat::CloudInit, |nodes| nodes.format);
        let pinned = Pinned { cloud, project_id, region, user_data_format, fields };
        let note = |state: &mut State| {
            state.pinned = state.pinned.take().filter(Pinned::has_cluster).or(Some(pinned.clone()));
            state.has_hosts |= order.hosts;
            state.has_templates |= order.templates;
            state.host_regions.clone_from(&order.regions);
            if order.hosts {
                state.host_settings = settings::of_hosts(&workspace.config);
            }
            if let Some(nodes) = &cluster {
                state.server_settings = settings::current(&workspace.config);
                state.formed |= nodes.formed;
                state.cordoned.retain(|name| nodes.names.contains(name));
            }
        };
        let mut noted = workspace.state.get();
        note(&mut noted);
        let metadata = noted.metadata_at(&pinned);
        if !step.is_plan() {
            workspace.state.update(note)?;
        }
        if workspace.metadata.as_ref() != Some(&metadata) && workspace.adopted.is_none() {
            let action = if workspace.metadata.is_some() { Action::Update } else { Action::Create };
            let write =
                async { Ok(workspace.directory.write(METADATA, metadata.to_json().as_bytes(), Access::Public)?) };
            step.perform(Change::new(action, "file", METADATA), write).await?;
        }
        Ok(())
    });
    written.done()
}
