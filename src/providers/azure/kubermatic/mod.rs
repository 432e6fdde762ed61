//! A Kubermatic Cluster on Azure.
//!
//! ```text
//! resource group ─┬─ virtual network ─┬─ subnet
//!                 ├─ route table ─────┘
//!                 ├─ security group
//!                 └─ availability set
//! ```
//!
//! As with Kubermatic, a finalizer decides whether a resource is deleted, and the tag whether it is repaired.

mod availability_set;
mod blockers;
mod context;
mod item;
mod login;
mod network;
mod operations;
mod ownership;
mod part;
mod preflight;
mod provider;
mod prune;
mod rules;
mod steps;
mod survey;

use context::{CLOUD, Context};
use futures::{future::join_all, join};
use item::Item;
use part::Part;
pub use provider::Clusters;
use serde_json::{Value, json};
use steps::{NO_REPAIR, allow_icmp, ensure, ensure_security_group, remove};
use trowel_actuator::kubermatic::Input;
use trowel_api::json::text_at;
use trowel_cloud::pass::{StepResult, all};
use trowel_kubermatic::Networking;

use crate::client::Azure;

pub async fn reconcile(azure: &Azure, input: Input<'_>) -> StepResult<()> {
    let networking = &input.networking(CLOUD)?;
    let cx = &open(azure, input).await?;
    let converged = Box::pin(converge(cx, networking)).await;
    Box::pin(async { join!(preflight::check(cx), survey::search(cx)) }).await;
    converged
}

async fn converge(cx: &Context<'_>, networking: &Networking) -> StepResult<()> {
    let input = cx.input;
    input.migration(1, allow_icmp(cx)).await?;
    input.migration(2, async { Ok(()) }).await?;
    ownership::claim(cx, networking).await?;
    input.write_ahead()?;

    ensure(cx, Part::ResourceGroup, json!({}), NO_REPAIR).await?;
    let network = async {
        let address_space = |vnet: &mut Value| network::repair_vnet(vnet, &networking.families);
        let (vnet, table) = join!(
            ensure(cx, Part::Vnet, json!({}), &address_space),
            ensure(cx, Part::RouteTable, json!({}), NO_REPAIR)
        );
        vnet?;
        let table = table?;
        let repair = |subnet: &mut Value| network::repair_subnet(subnet, &networking.families, text_at(&table, "/id"));
        ensure(cx, Part::Subnet, json!({}), &repair).await.map(drop)
    };
    let set = async {
        if cx.wants(Part::AvailabilitySet) {
            ensure(cx, Part::AvailabilitySet, availability_set::new_body(&cx.location), NO_REPAIR).await?;
        }
        Ok(())
    };
    let (network, group, set) = join!(network, ensure_security_group(cx, networking), set);
    network.and(group).and(set)
}

pub async fn delete(azure: &Azure, input: Input<'_>) -> StepResult<()> {
    let cx = &Context { is_deleting: true, ..open(azure, input).await? };
    if input.is_manifest() {
        for (item, found) in ownership::look_for_all(cx).await? {
            ownership::adopt(cx, &item, found);
        }
    } else {
        // All at once, since making sure that one is gone takes a while.
        let own = Part::ALL.map(|part| Item::new(cx, part)).into_iter().filter(Item::is_own);
        let found = join_all(own.map(|item| async move { ownership::look(cx, &item).await })).await;
        let found: Vec<Option<Value>> = found.into_iter().collect::<StepResult<_>>()?;
        if found.len() >= 2 {
            input.pass.check(cx.subscription().check_before_deleting(found.iter().any(Option::is_some)))?;
        }
    }
    // The subnet holds the route table, and the security group too if somebody has attached that.
    let network = async {
        remove(cx, Part::Subnet).await?;
        all([Part::SecurityGroup, Part::RouteTable, Part::Vnet].map(|part| remove(cx, part)).into()).await
    };
    let (network, set) = join!(network, remove(cx, Part::AvailabilitySet));
    network.and(set)?;
    // This also deletes all that Kubernetes has left in the group.
    remove(cx, Part::ResourceGroup).await
}

/// Logs in. Stops while an operation of the previous call is still running, or if it has failed.
async fn open<'a>(azure: &'a Azure, input: Input<'a>) -> StepResult<Context<'a>> {
    let cx = Context::log_in(azure, input).await?;
    input.pass.check(cx.subscription().check())?;
    operations::follow_all(&cx).await?;
    Ok(cx)
}
