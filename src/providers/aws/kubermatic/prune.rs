//! Prune: deletes what bears the owner tag of a cluster that is gone.

use serde::Deserialize;
use trowel_actuator::kubermatic::Input;
use trowel_api::v1::Blocker;
use trowel_cloud::{Result, pass::StepResult};

use super::{context::Context, remove_from_iam, remove_from_vpc, shared_policy};
use crate::client::{Aws, NetworkInterface, SecurityGroup};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaggedResource {
    resource_id: String,
    resource_type: String,
}

pub async fn prune(aws: &Aws, input: Input<'_>) -> StepResult<()> {
    let pass = input.pass;
    let name = input.cluster.name();
    let cx = &Context { is_deleting: true, ..pass.check(Context::open(aws, input))? };
    pass.require_no_life(name, || signs_of_life(cx)).await?;

    // IAM is the same in all regions, so only the rest shows that this is the region in which the cluster would live.
    let (tagged, groups) = pass.check(in_the_region(cx).await)?;
    if tagged.is_empty() && groups.is_empty() {
        pass.warn(format!("nothing in this region is {name}'s, so it may be alive in another, and IAM is left alone"));
        return Ok(());
    }
    // IAM goes first, so that a prune that is interrupted still has that proof.
    if let Some(role_that_stays) = Box::pin(remove_from_iam(cx)).await? {
        shared_policy::remove(cx, &role_that_stays).await?;
    }
    Box::pin(remove_from_vpc(cx)).await
}

async fn in_the_region(cx: &Context<'_>) -> Result<(Vec<TaggedResource>, Vec<SecurityGroup>)> {
    let tagged = cx.session.describe("DescribeTags", &[("key", &cx.cluster_tag)]).await?;
    Ok((tagged, cx.session.describe("DescribeSecurityGroups", &[("tag-key", &cx.owner_tag)]).await?))
}

async fn signs_of_life(cx: &Context<'_>) -> Result<Vec<Blocker>> {
    let (tagged, groups) = in_the_region(cx).await?;
    // In the user's security group, only its tag shows whose an instance is.
    let instances = tagged.iter().filter(|resource| resource.resource_type == "instance");
    let mut signs = Vec::from_iter(instances.map(|instance| Blocker::new("instance", &instance.resource_id, "")));
    for group in groups {
        let users: Vec<NetworkInterface> =
            cx.session.describe("DescribeNetworkInterfaces", &[("group-id", &group.id)]).await?;
        signs.extend(users.iter().map(NetworkInterface::blocker));
    }
    Ok(signs)
}
