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
mod interface;
mod key_pair;
mod load_balancer;
mod network;
mod own;
pub(crate) mod pattern;
mod reconcile;
mod router;
mod security_group;
mod status;
mod supplied;
mod terraform;

pub use status::Status;

use super::{
    OpenStack,
    client::{Access, Filter, Session},
    profile::Profile,
};
use crate::{Input, Pass, Result};
use config::{Config, Supplied};

/// `None` if the pass has errors.
pub async fn reconcile(cloud: &OpenStack, input: &Input<'_>, pass: &Pass<'_>) -> Option<Status> {
    let attempt = async {
        let (profile, access) = (Profile::of(input.cluster)?, input.access()?);
        profile.warnings().for_each(|warning| pass.warn(warning));
        let config = Config::new(input, &profile)?;
        let cx = Context::open(cloud, access, input, &config.supplied, pass).await?;
        let status = reconcile::reconcile(&cx, &config).await.ok();
        Box::pin(super::look_around(&cx.session, pass)).await;
        Ok(status)
    };
    attempt.await.map_err(|error| pass.stop(error)).ok().flatten()
}

pub async fn delete(cloud: &OpenStack, input: &Input<'_>, pass: &Pass<'_>) {
    let attempt = async {
        let access = input.access()?;
        let supplied = Supplied::read(input.infrastructure)?;
        let cx = Context::open(cloud, access, input, &supplied, pass).await?;
        delete::delete(&cx, &input.cluster.pod_ranges()).await;
        Ok(())
    };
    if let Err(error) = attempt.await {
        pass.stop(error);
    }
}

impl Input<'_> {
    fn access(&self) -> Result<Access> {
        Access::for_shoot(self.credentials, &Profile::for_login(self.cluster)?, &self.infrastructure.spec.region)
    }
}

/// What every step works with.
struct Context<'a> {
    pass: &'a Pass<'a>,
    session: Session<'a>,
    /// The cluster's namespace.
    name: &'a str,
    supplied: &'a Supplied,
    /// The floating pool and the cluster's network by ID, which one request can fetch together.
    known_networks: Filter,
}

impl<'a> Context<'a> {
    async fn open(
        cloud: &OpenStack,
        access: Access,
        input: &Input<'a>,
        supplied: &'a Supplied,
        pass: &'a Pass<'a>,
    ) -> Result<Self> {
        let ids = [pass.recall(state::FLOATING_NETWORK), supplied.network.clone().or(pass.recall(state::NETWORK))];
        Ok(Self {
            pass,
            session: cloud.session(access, pass).await?,
            name: &input.infrastructure.metadata.namespace,
            supplied,
            known_networks: ids.into_iter().flatten().map(|id| ("id", id)).collect(),
        })
    }

    /// The IDs that the router and the network are expected to have, for reading ahead.
    fn expected(&self) -> (Option<String>, Option<String>) {
        let id = |supplied: &Option<String>, key| supplied.clone().or(self.pass.recall(key));
        (id(&self.supplied.router, state::ROUTER), id(&self.supplied.network, state::NETWORK))
    }
}
