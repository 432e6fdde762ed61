//! Whether the credentials and the datacenter lead to the account and the region that the cluster lives in.
//! Elsewhere a deletion would find nothing, and end with everything still in place.

use trowel_actuator::kubermatic::location::{Level, Location};
use trowel_cloud::{Kind, Result};
use trowel_kubermatic::annotation::AWS_REGION;

use super::{context::Context, vpc};
use crate::client::account_of;

/// Compares the region with the one in the Cluster's annotation, which Kubermatic writes too.
pub fn check_region(cx: &Context<'_>) -> Result<()> {
    let current = &cx.session.region.name;
    Location { input: cx.input, annotation: AWS_REGION, level: Level::Region, current }.check()
}

/// The role's ARN names the cluster's account. A role that the user supplied may be in another account, so the check
/// passes whenever the credentials can see the cluster's VPC.
pub async fn check(cx: &Context<'_>) -> Result<()> {
    let role = cx.input.draft.field("roleARN");
    let Some(own) = account_of(&role) else { return Ok(()) };
    if !vpc::is_missing(cx).await? {
        return Ok(());
    }
    let actor = cx.session.actor().await?;
    match account_of(&actor).filter(|current| *current != own) {
        Some(current) => Err(Kind::Configuration
            .because(format!("the cluster's role is in the account {own}, but the credentials are for {current}"))
            .advice("that account does not have the cluster's VPC either, so correct the credentials")),
        None => Ok(()),
    }
}
