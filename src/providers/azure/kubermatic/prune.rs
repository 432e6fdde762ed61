//! Prune: finds the resource group of a cluster that is gone, and then deletes what bears its name and its tag.

use itertools::Itertools;
use serde_json::Value;
use trowel_actuator::kubermatic::Input;
use trowel_api::{json::text_at, v1::Blocker};
use trowel_cloud::{Kind, Result, pass::StepResult};

use super::{blockers, context::Context, open, ownership, part::Part};
use crate::client::Azure;

const VERSION: &str = "2021-04-01";

pub async fn prune(azure: &Azure, input: Input<'_>) -> StepResult<()> {
    let pass = input.pass;
    let cx = &Context { is_deleting: true, ..open(azure, input).await? };
    pass.check(choose_resource_group(cx).await)?;
    for (item, found) in ownership::look_for_all(cx).await? {
        ownership::adopt(cx, &item, found);
        // Kubermatic leaves its tag off a route table.
        if item.part == Part::RouteTable && found == ownership::Found::Untagged {
            input.draft.claim(item.part.claim());
        }
    }
    pass.require_no_life(input.cluster.name(), || signs_of_life(cx)).await?;
    Box::pin(super::delete(azure, input)).await
}

/// The cluster may have lived in a resource group of the user's.
async fn choose_resource_group(cx: &Context<'_>) -> Result<()> {
    let name = cx.input.cluster.default_name();
    let resources = cx.session.list(&["resources"], VERSION).await?;
    let own = resources.iter().filter(|resource| resource["name"] == name && Part::of(resource).is_some());
    // An ID begins `/subscriptions/<ID>/resourceGroups/<name>`.
    let groups = own.filter_map(|resource| text_at(resource, "/id").split('/').nth(4)).collect_vec();
    if let Some(group) = groups.iter().min()
        && !groups.iter().any(|group| group.eq_ignore_ascii_case(&name))
    {
        cx.input.draft.write(Part::ResourceGroup.field(), group);
    }
    Ok(())
}

async fn signs_of_life(cx: &Context<'_>) -> Result<Vec<Blocker>> {
    let mut signs = Vec::new();
    for part in Part::ALL {
        signs.extend(blockers::of_part(cx, part).await?);
    }
    // A resource group takes with it whatever it holds, disks too.
    if cx.owns(Part::ResourceGroup) {
        let group = cx.name_of(Part::ResourceGroup);
        let contents = match cx.session.list(&["resourceGroups", &group, "resources"], VERSION).await {
            Err(error) if error.kind == Kind::Gone => Vec::new(),
            listed => listed?,
        };
        let is_a_part = |resource: &Value| Part::of(resource).is_some_and(|part| resource["name"] == cx.name_of(part));
        let others = contents.iter().filter(|resource| !is_a_part(resource));
        signs.extend(others.map(|other| Blocker::new("resource", text_at(other, "/id"), text_at(other, "/type"))));
    }
    Ok(signs)
}
