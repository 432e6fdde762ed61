//! A Gardener Infrastructure on OpenStack. Start reading at `reconcile.rs` and `delete.rs`.
//!
//! ```text
//! floating pool ── router ──┐
//! network ── subnets ───────┴─ router interfaces       security group       key pair
//!            └─ share network
//! ```
//!
//! Every resource is named after the cluster's namespace, exactly as Gardener's Go extension and
//! Terraformer named it, so that either can take over from the other.

pub mod state;

mod blockers;
mod config;
mod delete;
mod dual_stack;
mod interface;
mod key_pair;
mod load_balancer;
mod network;
mod own;
pub mod pattern;
mod project;
mod provider;
mod reconcile;
mod router;
mod security_group;
mod status;
mod supplied;
mod terraform;

use config::{Config, Supplied};
pub use provider::Infrastructures;
pub use status::{Form, Status};
use trowel_actuator::infrastructure::Input;
use trowel_cloud::{Error, Kind, Pass, Result};
use trowel_gardener::Extension;

use super::profile::Profile;
use crate::client::{Access, Filter, Mark, OpenStack, Session};

/// `None` if the pass has errors.
pub async fn reconcile(cloud: &OpenStack, input: &Input<'_>, pass: &Pass<'_>, form: Form) -> Option<Status> {
    let attempt = async {
        let profile = Profile::of(input.cluster)?;
        let access = access_for(input)?;
        profile.warnings().for_each(|warning| pass.warn(warning));
        status::check_stored(&input.infrastructure.status.provider_status).map_err(Error::platform)?;
        let config = Config::new(input, &profile, form)?;
        let cx = Context::open(cloud, access, input, &config.supplied, pass).await?;
        let status = reconcile::reconcile(&cx, &config).await.ok();
        Box::pin(crate::survey::look_around(&cx.session, pass)).await;
        Ok(status)
    };
    attempt.await.map_err(|error| pass.stop(error)).ok().flatten()
}

pub async fn delete(cloud: &OpenStack, input: &Input<'_>, pass: &Pass<'_>) {
    let attempt = async {
        let access = access_for(input)?;
        let supplied = Supplied::read(input.infrastructure)?;
        if supplied.subnet.is_some() {
            // There, they alone tell the cluster's routes from others.
            input.cluster.check_pod_ranges().map_err(Error::platform)?;
        }
        // The Go extension deletes nothing for an empty state, so this key is the last to go.
        pass.remember(state::RESOURCES_EXIST, "true");
        let cx = Context::open(cloud, access, input, &supplied, pass).await?;
        delete::delete(&cx, &input.cluster.pod_ranges()).await;
        Ok(())
    };
    if let Err(error) = attempt.await {
        pass.stop(error);
    }
}

/// For a request that holds nothing of the cluster owner's choosing, who therefore cannot mend its refusal.
fn blame_operator(error: Error) -> Error {
    if error.kind == Kind::Configuration { Error { kind: Kind::Platform, ..error } } else { error }
}

fn access_for(input: &Input<'_>) -> Result<Access> {
    Access::for_shoot(input.credentials, &Profile::for_login(input.cluster)?, &input.infrastructure.spec.region)
}

/// What every step works with.
struct Context<'a> {
    pass: &'a Pass<'a>,
    session: Session<'a>,
    /// The cluster's namespace.
    name: &'a str,
    supplied: &'a Supplied,
    /// The floating pool and the cluster's network, which one request can fetch together.
    known_networks: Filter,
    mark: Mark,
    /// The cluster may have resources that the state does not record, as when it has been lost.
    may_have_unrecorded: bool,
    /// As the call has brought it.
    infrastructure: &'a Extension,
}

impl<'a> Context<'a> {
    async fn open(
        cloud: &OpenStack,
        access: Access,
        input: &Input<'a>,
        supplied: &'a Supplied,
        pass: &'a Pass<'a>,
    ) -> Result<Self> {
        let name = &input.infrastructure.metadata.namespace;
        // Our own network goes by name, which shows its duplicates too.
        let (field, values) = match (&supplied.network, pass.recall(state::FLOATING_NETWORK_NAME)) {
            (None, Some(pool)) => ("name", [Some(pool), Some(name.clone())]),
            (users, _) => ("id", [pass.recall(state::FLOATING_NETWORK), users.clone().or(pass.recall(state::NETWORK))]),
        };
        let has_lost_its_status = input.cluster.is_past_creation() && pass.recall(state::NETWORK).is_none();
        let has_had_resources = has_lost_its_status || pass.recall(state::RESOURCES_EXIST).is_some();
        let cx = Self {
            pass,
            session: cloud.session(access, pass).await?,
            name,
            supplied,
            known_networks: values.into_iter().flatten().map(|value| (field, value)).collect(),
            mark: Mark::of(name, input.cluster.shoot_uid().unwrap_or_default()),
            may_have_unrecorded: has_had_resources && pass.recall(state::PROJECT).is_none(),
            infrastructure: input.infrastructure,
        };
        project::check_recorded(&cx)?;
        Ok(cx)
    }

    /// Whether the nodes have had this subnet since an earlier pass.
    fn is_in_service(&self, subnet_id: &str) -> bool {
        let subnets = self.infrastructure.status.provider_status["networks"]["subnets"].as_array();
        subnets.is_some_and(|subnets| subnets.iter().any(|subnet| subnet["id"] == subnet_id))
    }

    /// The IDs that the router and the network are expected to have, for reading ahead.
    fn expected(&self) -> (Option<String>, Option<String>) {
        let id = |supplied: &Option<String>, key| supplied.clone().or(self.pass.recall(key));
        (id(&self.supplied.router, state::ROUTER), id(&self.supplied.network, state::NETWORK))
    }
}
