//! A session with Nova, and the project's server groups as it lists them.

use std::collections::{BTreeSet, HashSet};

use trowel_cloud::{
    Pass, Result,
    pass::{Label, StepResult},
};
use trowel_gardener::Cluster;

use super::{Input, resource::Own};
use crate::{
    client::{Access, Object, ServerGroup, Session},
    gardener::profile::Profile,
};

pub async fn with_session(input: &Input<'_>, pass: &Pass<'_>, work: impl AsyncFnOnce(&Context<'_>) -> StepResult<()>) {
    let attempt = async {
        let access =
            Access::for_shoot(input.credentials, &Profile::for_login(input.cluster)?, &input.worker.spec.region)?;
        let cluster_name = input.cluster.technical_id().unwrap_or(&input.worker.metadata.namespace);
        let servers = input.provider_ids.iter().filter_map(|id| id.rsplit('/').next()).collect();
        let cx = Context {
            pass,
            session: input.cloud.session(access, pass).await?,
            cluster: input.cluster,
            cluster_name,
            servers,
        };
        Ok(work(&cx).await)
    };
    if let Err(error) = attempt.await {
        pass.stop(error);
    }
}

pub struct Context<'a> {
    pub pass: &'a Pass<'a>,
    pub session: Session<'a>,
    pub cluster: Cluster<'a>,
    pub cluster_name: &'a str,
    /// The IDs of the cluster's servers, as far as they are known.
    pub servers: HashSet<&'a str>,
}

impl Context<'_> {
    /// The project's groups and those with these IDs, in a fixed order.
    pub async fn list(&self, ids: &BTreeSet<&str>) -> Result<Vec<ServerGroup>> {
        let mut groups: Vec<ServerGroup> = self.session.list(&Vec::new()).await?;
        // Pages shift when another cluster deletes a group.
        for id in ids {
            if groups.iter().all(|group| group.id() != *id) {
                groups.extend(self.session.get_object(id).await?);
            }
        }
        groups.sort_by(|a, b| a.id().cmp(b.id()));
        Ok(groups)
    }

    /// Lists them until all that should be there are, or until that can no longer be a stale read.
    pub async fn list_until(
        &self,
        ids: &BTreeSet<&str>,
        is_complete: impl Fn(&[ServerGroup]) -> bool,
    ) -> StepResult<Vec<ServerGroup>> {
        let look = || async { Ok(Some(self.list(ids).await?).filter(|groups| is_complete(groups))) };
        match self.pass.about(self.label(), self.pass.look_until_sure(self.label(), look).await)? {
            Some(groups) => Ok(groups),
            None => self.pass.about(self.label(), self.list(ids).await),
        }
    }

    pub fn label(&self) -> Label<'_> {
        Label { kind: "server groups", name: self.cluster_name }
    }

    /// A create is announced only once the looks for the group are over.
    pub fn is_being_created(&self, pool: &str, policy: &str) -> bool {
        self.pass.pending_creates().mentions(Label { kind: ServerGroup::KIND, name: &self.new_name(pool, policy) })
    }

    pub async fn remove(&self, group: &ServerGroup) -> StepResult<()> {
        let own = Own { cx: self, name: group.name().to_owned(), found: None, policy: group.policy(), recorded: None };
        self.pass.remove(&own, Some(group)).await
    }
}
