//! Deciding which resources are the cluster's own. Each of those is claimed with a finalizer.

use futures::future::join_all;
use serde_json::Value;
use trowel_actuator::kubermatic::{Input, missing};
use trowel_cloud::{Kind, Result, StepResult, resource::Resource};
use trowel_kubermatic::Networking;

use super::{
    context::{CLOUD, Context},
    item::Item,
    network,
    part::Part,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Missing,
    Tagged,
    Untagged,
}

pub async fn look(cx: &Context<'_>, item: &Item<'_>) -> StepResult<Option<Value>> {
    let found = cx.input.pass.find(item).await?;
    if found.is_none() {
        cx.input.note_missing(item.label());
    } else {
        cx.input.forget_missing(item.label());
    }
    Ok(found)
}

pub async fn look_for_all<'a>(cx: &'a Context<'a>) -> StepResult<Vec<(Item<'a>, Found)>> {
    let classify = |part| async move {
        let item = Item::new(cx, part);
        let found = match look(cx, &item).await? {
            None => Found::Missing,
            Some(found) if is_tagged(cx, part, &found).await? => Found::Tagged,
            Some(_) => Found::Untagged,
        };
        Ok((item, found))
    };
    join_all(Part::ALL.into_iter().filter(|part| cx.wants(*part)).map(classify)).await.into_iter().collect()
}

/// Claims what is missing or tagged, and writes every name into the spec. If any check fails, it does neither.
pub async fn claim(cx: &Context<'_>, networking: &Networking) -> StepResult<()> {
    let Input { pass, draft, .. } = cx.input;
    let items = look_for_all(cx).await?;
    // A new cluster has its finalizers before it has any resource. Only the annotation with its subscription tells it
    // from one that has run.
    let has_run = items.iter().filter(|(item, _)| item.is_own()).count() >= 2 && cx.subscription().can_be_noted();
    if has_run && items.iter().all(|(_, found)| *found == Found::Missing) {
        pass.check(cx.subscription().check_when_all_is_missing())?;
    }
    for (item, _) in items.iter().filter(|(_, found)| *found == Found::Missing) {
        pass.about(item.label(), check_may_be_made(cx, item, networking).await)?;
    }
    for (item, found) in &items {
        match found {
            Found::Missing => draft.claim(item.part.claim()),
            _ => adopt(cx, item, *found),
        }
        draft.write(item.part.field(), &item.name);
    }
    cx.subscription().note();
    Ok(())
}

async fn check_may_be_made(cx: &Context<'_>, item: &Item<'_>, networking: &Networking) -> Result<()> {
    // Of all that the user can name, Kubermatic lets only the availability set be missing.
    let is_named = item.name != cx.input.cluster.default_name();
    if is_named && !item.is_own() && item.part != Part::AvailabilitySet {
        return Err(missing(CLOUD, item.part.field()));
    }
    if item.part == Part::Vnet && lacks_vnet_group(cx).await? {
        let name = &cx.spec.vnet_resource_group;
        return Err(missing(CLOUD, "vnetResourceGroup").context(format_args!("resource group {name}")));
    }
    // This is checked before the name is stored, since that can never be changed.
    if item.part == Part::Subnet
        && !item.is_own()
        && let Some(vnet) = Item::new(cx, Part::Vnet).find().await?
        && vnet["tags"]["cluster"] != cx.input.cluster.name()
        && !network::has_room_for_subnet(&vnet, &networking.families)
    {
        return Err(Kind::Blocked
            .because("the user's virtual network has no such subnet, and no room for one with the default ranges")
            .advice("make it there, or name another in spec.cloud.azure.subnet")
            .about("spec.cloud.azure.subnet"));
    }
    Ok(())
}

/// Claims a resource that has the cluster's tag. A resource group or route table that the user has named is never
/// adopted, since all that is in it would go with it.
pub fn adopt(cx: &Context<'_>, item: &Item<'_>, found: Found) {
    // A manifest has no finalizers, and may spell out the name that it was given.
    let has_default_name = cx.is_deleting && item.name == cx.input.cluster.default_name();
    let is_named = !cx.input.draft.field(item.part.field()).is_empty() && !has_default_name;
    if found == Found::Tagged && !(is_named && matches!(item.part, Part::ResourceGroup | Part::RouteTable)) {
        cx.input.draft.claim(item.part.claim());
    }
}

/// A subnet has no tags, and goes by those of its virtual network.
pub async fn is_tagged(cx: &Context<'_>, part: Part, found: &Value) -> StepResult<bool> {
    let vnet = if part == Part::Subnet { cx.input.pass.find(&Item::new(cx, Part::Vnet)).await? } else { None };
    Ok(vnet.as_ref().unwrap_or(found)["tags"]["cluster"] == cx.input.cluster.name())
}

/// Two new clusters that name the same availability set both claim it. The tag of the later write decides.
pub fn is_another_clusters(cx: &Context<'_>, part: Part, found: &Value) -> bool {
    let tagged_for = found["tags"]["cluster"].as_str();
    let is_named = cx.name_of(part) != cx.input.cluster.default_name();
    part == Part::AvailabilitySet && is_named && tagged_for.is_some_and(|cluster| cluster != cx.input.cluster.name())
}

/// Whether the spec puts the virtual network in another resource group, which does not exist.
async fn lacks_vnet_group(cx: &Context<'_>) -> Result<bool> {
    let name = &cx.spec.vnet_resource_group;
    if name.is_empty() || name.eq_ignore_ascii_case(&cx.name_of(Part::ResourceGroup)) {
        return Ok(false);
    }
    Ok(cx.find(Part::ResourceGroup, name).await?.is_none())
}
