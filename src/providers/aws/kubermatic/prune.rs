//! Prune: deletes what bears the owner tag of a cluster that is gone.

use serde::Deserialize;
use trowel_actuator::kubermatic::Input;
use trowel_api::v1::Blocker;
use trowel_cloud::{Result, pass::StepResult};

use super::context::Context;
use crate::client::{Aws, NetworkInterface, SecurityGroup};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaggedResource {
    resource_id: String,
    resource_type: String,
}

pub async fn prune(aws: &Aws, input: Input<'_>) -> StepResult<()> {
    let cx = &input.pass.check(Context::open(aws, input))?;
    input.pass.require_no_life(input.cluster.name(), || signs_of_life(cx)).await?;
    Box::pin(super::delete(aws, input)).await
}

async fn signs_of_life(cx: &Context<'_>) -> Result<Vec<Blocker>> {
    let session = &cx.session;
    // In the user's security group, only its tag shows whose an instance is.
    let tagged: Vec<TaggedResource> = session.describe("DescribeTags", &[("key", &cx.cluster_tag)]).await?;
    let instances = tagged.iter().filter(|resource| resource.resource_type == "instance");
    let mut signs = Vec::from_iter(instances.map(|instance| Blocker::new("instance", &instance.resource_id, "")));

    let groups: Vec<SecurityGroup> = session.describe("DescribeSecurityGroups", &[("tag-key", &cx.owner_tag)]).await?;
    for group in groups {
        let users: Vec<NetworkInterface> =
            session.describe("DescribeNetworkInterfaces", &[("group-id", &group.id)]).await?;
        signs.extend(users.iter().map(NetworkInterface::blocker));
    }
    Ok(signs)
}
