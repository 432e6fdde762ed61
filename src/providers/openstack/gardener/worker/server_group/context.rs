//! A session with Nova, and the project's server groups as it lists them.

use std::collections::{BTreeSet, HashSet};

use trowel_api::v1::Secret;
use trowel_cloud::{
    Pass, Result,
    pass::{Label, StepResult},
};
use trowel_gardener::{Cluster, Extension};

use crate::{
    client::{Access, Object, OpenStack, ServerGroup, Session},
    gardener::profile::Profile,
};

pub struct Input<'a> {
    pub cloud: &'a OpenStack,
    pub worker: &'a Extension,
    pub cluster: Cluster<'a>,
    pub credentials: &'a Secret,
    pub is_restore: bool,
    /// The provider IDs of the Machines that are being restored.
    pub provider_ids: Vec<&'a str>,
    /// The project that an earlier pass has worked in.
    pub noted_project: Option<String>,
}

/// Logs in and runs `work`. The pass gets the error if the login fails, and `work` records its own.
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
        // The list may miss a group, since its pages shift when another cluster deletes one.
        for id in ids {
            if !has_group(&groups, id) {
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
        let look = || async {
            let groups = self.list(ids).await?;
            Ok(is_complete(&groups).then_some(groups))
        };
        match self.pass.about(self.label(), self.pass.look_until_sure(self.label(), look).await)? {
            Some(groups) => Ok(groups),
            None => self.pass.about(self.label(), self.list(ids).await),
        }
    }

    pub fn label(&self) -> Label<'_> {
        Label { kind: "server groups", name: self.cluster_name }
    }

    /// Whether the create of the pool's group has been announced. That happens only after the search for an existing
    /// group has ended, so there is no need to search again.
    pub fn is_being_created(&self, pool: &str, policy: &str) -> bool {
        self.pass.pending_creates().mentions(Label { kind: ServerGroup::KIND, name: &self.new_name(pool, policy) })
    }
}

pub fn has_group(groups: &[ServerGroup], id: &str) -> bool {
    groups.iter().any(|group| group.id() == id)
}

pub fn has_all(groups: &[ServerGroup], ids: &BTreeSet<&str>) -> bool {
    ids.iter().all(|id| has_group(groups, id))
}
