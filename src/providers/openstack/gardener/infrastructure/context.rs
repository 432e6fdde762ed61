//! What every step of a pass works with.

use trowel_actuator::infrastructure::Input;
use trowel_cloud::{Pass, Result};
use trowel_gardener::Extension;

use super::{blame::in_other_project, config::Supplied, keys};
use crate::client::{Access, Filter, Mark, OpenStack, Session};

pub struct Context<'a> {
    pub pass: &'a Pass<'a>,
    pub session: Session<'a>,
    /// The cluster's namespace, which is the name of its resources.
    pub name: &'a str,
    pub supplied: &'a Supplied,
    /// A filter for the floating pool and the cluster's network, so that one request fetches both.
    pub known_networks: Filter,
    pub mark: Mark,
    /// Whether the cluster may have resources that the state does not record, as when the state has been lost.
    pub may_have_unrecorded: bool,
    /// The Infrastructure as the caller sent it, without this pass's changes.
    pub infrastructure: &'a Extension,
}

impl<'a> Context<'a> {
    /// Logs in, and fails if the state records another project than the credentials are for.
    pub async fn open(
        cloud: &OpenStack,
        access: Access,
        input: &Input<'a>,
        supplied: &'a Supplied,
        pass: &'a Pass<'a>,
    ) -> Result<Self> {
        let name = &input.infrastructure.metadata.namespace;
        let known_networks = known_networks(name, supplied, pass);
        let has_lost_its_status = input.cluster.is_past_creation() && pass.recall(keys::NETWORK).is_none();
        let has_had_resources = has_lost_its_status || pass.recall(keys::RESOURCES_EXIST).is_some();
        let cx = Self {
            pass,
            session: cloud.session(access, pass).await?,
            name,
            supplied,
            known_networks,
            mark: Mark::of(name, input.cluster.shoot_uid().unwrap_or_default()),
            may_have_unrecorded: has_had_resources && pass.recall(keys::PROJECT).is_none(),
            infrastructure: input.infrastructure,
        };
        if let Some(project) = pass.recall(keys::PROJECT)
            && !cx.session.is_project(&project)
        {
            return Err(in_other_project("the cluster", &project));
        }
        Ok(cx)
    }

    /// Whether the nodes have had this subnet since an earlier pass.
    pub fn is_in_service(&self, subnet_id: &str) -> bool {
        let subnets = self.infrastructure.status.provider_status["networks"]["subnets"].as_array();
        subnets.is_some_and(|subnets| subnets.iter().any(|subnet| subnet["id"] == subnet_id))
    }

    /// The ID that the router is expected to have, for reading ahead.
    pub fn expected_router(&self) -> Option<String> {
        self.supplied.router.clone().or(self.pass.recall(keys::ROUTER))
    }

    /// The ID that the network is expected to have, for reading ahead.
    pub fn expected_network(&self) -> Option<String> {
        self.supplied.network.clone().or(self.pass.recall(keys::NETWORK))
    }
}

fn known_networks(name: &str, supplied: &Supplied, pass: &Pass<'_>) -> Filter {
    // The cluster's own network is listed by name, which shows its duplicates too.
    if supplied.network.is_none()
        && let Some(pool) = pass.recall(keys::FLOATING_NETWORK_NAME)
    {
        return vec![("name", pool), ("name", name.to_owned())];
    }
    let pool = pass.recall(keys::FLOATING_NETWORK);
    let network = supplied.network.clone().or(pass.recall(keys::NETWORK));
    [pool, network].into_iter().flatten().map(|id| ("id", id)).collect()
}
