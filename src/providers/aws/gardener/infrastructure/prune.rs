//! Prune: deletes what bears the tags of a Shoot that is gone.

use trowel_api::v1::Blocker;
use trowel_cloud::{Result, StepResult, resource::Resource};

use super::{
    context::Context,
    delete::{self, Holdings},
    iam::{Nodes, NodesRole},
    key_pair::OwnKeyPair,
    supplied::Supplied,
};

pub async fn prune(cx: &Context<'_>) -> StepResult<()> {
    let supplied = Supplied::default();
    cx.pass.require_no_life(cx.name, || signs_of_life(cx)).await?;
    let holdings = Holdings::everywhere(cx).await?;

    // IAM is the same in all regions, so only the rest shows that this is where the Shoot would live. It goes first,
    // so that a prune that is interrupted still has that proof.
    let nodes = Nodes::of(cx);
    let has_key_pair = cx.pass.check(OwnKeyPair::new(cx, &[]).find().await)?.is_some();
    let last_region = cx.pass.check(NodesRole(&nodes).find().await)?.map(|role| role.role_last_used.region);
    match last_region {
        Some(region) if !region.is_empty() && region != cx.session.region.name => {
            cx.pass.warn(format!("the role {} was last used in {region}, so it is left alone", nodes.name));
        }
        Some(region) if region.is_empty() && holdings.is_empty() && !has_key_pair => {
            cx.pass.warn(format!(
                "nothing in this region is {}'s, so it may be alive in another, and its role is left alone",
                cx.name
            ));
        }
        _ => delete::remove_from_iam(&nodes, false).await?,
    }
    delete::remove_from_region(cx, &supplied, &holdings, "").await
}

/// machine-controller-manager puts the cluster's tag on its nodes' interfaces, which finds them in the user's subnets too.
async fn signs_of_life(cx: &Context<'_>) -> Result<Vec<Blocker>> {
    let mut interfaces = delete::interfaces(cx, "tag-key", &cx.cluster_tag).await?;
    for (filter, id) in delete::own_places(cx).await? {
        interfaces.extend(delete::interfaces(cx, filter, &id).await?);
    }
    let mut signs = Vec::new();
    for interface in interfaces {
        if !delete::goes_with_the_cluster(cx, &interface).await? {
            signs.push(interface.blocker());
        }
    }
    Ok(signs)
}
