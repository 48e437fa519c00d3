//! `metadata.json` and what is pinned with it. Every cloud asset descends from this one, so whatever gets created
//! can be found again.

use keelstack_asset::{Access, Action, Change, Done, Graph};
use keelstack_cluster::{Account, Order};
use keelstack_config::UserDataFormat;

use super::{Blueprint, settings};
use crate::Workspace;
use crate::state::{Pinned, State};
use crate::workspace::METADATA;

impl Blueprint {
    pub(super) fn add_metadata(&self, graph: &mut Graph, identity: Done, order: &Order) -> Done {
        let cluster = Some((self.format, self.roster.formed));
        add(graph, identity, &self.workspace, self.platform.account(), order, cluster)
    }
}

/// `cluster` is the nodes' format and whether they have formed, in a run that is about them too.
pub(super) fn add(
    graph: &mut Graph,
    identity: Done,
    workspace: &Workspace,
    Account { cloud, project_id, region }: Account,
    order: &Order,
    cluster: Option<(UserDataFormat, bool)>,
) -> Done {
    let (workspace, order) = (workspace.clone(), order.clone());
    let written = graph.add(METADATA, identity, move |step, ()| async move {
        let mut fields = workspace.config.fixed_fields();
        fields.retain(|path, _| cluster.is_some() || path == "metadata.name");
        let user_data_format = cluster.map_or(UserDataFormat::CloudInit, |(format, _)| format);
        let pinned = Pinned { cloud, project_id, region, user_data_format, fields };
        let note = |state: &mut State| {
            state.pinned = state.pinned.take().filter(Pinned::has_cluster).or(Some(pinned.clone()));
            state.has_hosts |= order.hosts;
            state.has_templates |= order.templates;
            state.host_regions.clone_from(&order.regions);
            if let Some((_, formed)) = cluster {
                state.server_settings = settings::current(&workspace.config);
                state.formed |= formed;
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
