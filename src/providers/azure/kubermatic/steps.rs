//! The steps that create, repair or remove one of a cluster's resources.

use serde_json::{Value, json};
use trowel_actuator::kubermatic::{NodePortRules, missing};
use trowel_api::patch;
use trowel_cloud::{StepResult, resource::Resource};
use trowel_kubermatic::Networking;

use super::{
    blockers,
    context::{CLOUD, Context},
    item::{Item, ItemSpec, Repair},
    ownership::{is_another_clusters, is_tagged},
    part::Part,
    rules,
};

pub const NO_REPAIR: Repair<'static> = &|_| Vec::new();

/// The first numbered migration. As in 2020, it is for the user's group too.
pub async fn allow_icmp(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let item = &Item::new(cx, Part::SecurityGroup);
    if cx.input.draft.field(item.part.field()).is_empty() {
        return Ok(());
    }
    let new_body =
        pass.find(item).await?.ok_or_else(|| pass.stop_step(item.label(), missing(CLOUD, item.part.field())))?;
    pass.ensure(item, &ItemSpec { item, new_body, repair: &rules::allow_icmp, node_ports: None }).await.map(drop)
}

pub async fn ensure(cx: &Context<'_>, part: Part, new_body: Value, repair: Repair<'_>) -> StepResult<Value> {
    ensure_with_rules(cx, part, new_body, repair, None).await
}

pub async fn ensure_security_group(cx: &Context<'_>, networking: &Networking) -> StepResult<()> {
    let node_ports = NodePortRules::new(cx.input.pass, networking);
    let repair = |group: &mut Value| rules::repair(group, networking);
    ensure_with_rules(cx, Part::SecurityGroup, json!({}), &repair, Some(&node_ports)).await?;
    node_ports.are_in_place();
    Ok(())
}

async fn ensure_with_rules(
    cx: &Context<'_>,
    part: Part,
    mut new_body: Value,
    repair: Repair<'_>,
    node_ports: Option<&NodePortRules<'_>>,
) -> StepResult<Value> {
    let pass = cx.input.pass;
    let item = &Item::new(cx, part);
    let repair = match (pass.find(item).await?, item.is_own()) {
        (Some(found), false) => return Ok(pass.leave(item, found)),
        (None, false) => return Err(pass.stop_step(item.label(), missing(CLOUD, part.field()))),
        (Some(mut found), true) if !is_tagged(cx, part, &found).await? => {
            if !repair(&mut found).is_empty() {
                let label = item.label();
                let cluster = cx.input.cluster.name();
                pass.warn(format!(
                    "{label} is not as the spec asks, and stays so until it has the tag cluster={cluster} again"
                ));
            }
            NO_REPAIR
        }
        _ => repair,
    };
    if part != Part::Subnet {
        patch::apply(&mut new_body, &json!({"location": cx.location, "tags": {"cluster": cx.input.cluster.name()}}));
    }
    pass.ensure(item, &ItemSpec { item, new_body, repair, node_ports }).await
}

pub async fn remove(cx: &Context<'_>, part: Part) -> StepResult<()> {
    let item = Item::new(cx, part);
    if item.is_own() {
        let found = cx.input.pass.find(&item).await?;
        if part == Part::ResourceGroup && found.is_some() && cx.input.pass.is_dry_run() {
            blockers::warn_of_contents(cx).await;
        }
        if !found.as_ref().is_some_and(|found| is_another_clusters(cx, part, found)) {
            cx.input.pass.remove(&item, found.as_ref()).await?;
        }
        item.release();
    }
    Ok(())
}
