//! A pool's server group. Its ID enters the pool hash, so picking another group rolls the pool.
//! The exception is a group that is lost, for which see `loss.rs`.
//!
//! A group that is ours but no longer wanted is *retired*: it stays in the status, under a pool name
//! that no pool can have, until its servers are gone. The Go extension deletes such an entry too.

mod context;
mod ensure;
mod naming;
mod project;
mod resource;

use std::collections::BTreeSet;

pub use context::Input;
use context::{has_all, has_group, with_session};
pub use ensure::{Findings, RunningPool, ensure};
pub use naming::{Deployed, prefix};
pub use project::can_check_project;
pub use resource::remove;
use serde_json::Value;
use trowel_actuator::worker::Demand;
use trowel_cloud::Pass;
use trowel_gardener::Extension;

use super::{
    loss::group_of,
    status::{Dependency, WorkerStatus},
};
use crate::{
    client::{Object, ServerGroup},
    preflight,
};

/// Whether the Worker has, or may have, a server group. It reads no pool whole, so that no mistake
/// in one blocks a deletion.
pub fn are_used(worker: &Extension, status: &WorkerStatus) -> bool {
    status.has_server_groups() || stated_policies(worker).next().is_some()
}

/// Each pool's name and policy, if it has one.
fn stated_policies(worker: &Extension) -> impl Iterator<Item = (&str, &str)> {
    worker.spec.pools.as_array().into_iter().flatten().filter_map(|pool| {
        let policy = pool["providerConfig"]["serverGroup"]["policy"].as_str().filter(|policy| !policy.is_empty())?;
        Some((pool["name"].as_str().unwrap_or_default(), policy))
    })
}

/// Whether there is a retired group that none of `old_classes` names.
pub fn can_be_tidied(status: &WorkerStatus, old_classes: &[&Value]) -> bool {
    status.server_groups.iter().any(|entry| is_retired_and_unused(entry, old_classes))
}

fn is_retired_and_unused(entry: &Dependency, old_classes: &[&Value]) -> bool {
    entry.is_retired() && old_classes.iter().all(|class| group_of(class) != Some(&entry.id))
}

/// Deletes the retired groups that none of `old_classes` names.
pub async fn tidy(input: &Input<'_>, pass: &Pass<'_>, status: &mut WorkerStatus, old_classes: &[&Value]) {
    with_session(input, pass, async |cx| {
        let unused = status.server_groups.iter().filter(|entry| is_retired_and_unused(entry, old_classes));
        let unused: Vec<String> = unused.map(|entry| entry.id.clone()).collect();
        let ids: BTreeSet<&str> = unused.iter().map(String::as_str).collect();
        let groups = cx.list_until(&ids, |groups| has_all(groups, &ids)).await?;
        for id in &ids {
            if let Some(group) = groups.iter().find(|group| group.id() == *id) {
                remove(cx.pass, &cx.session, group).await?;
            }
            status.server_groups.retain(|entry| entry.id != *id);
        }
        Ok(())
    })
    .await;
}

/// Deletes every group of the cluster.
pub async fn remove_all(input: &Input<'_>, pass: &Pass<'_>, status: &mut WorkerStatus) {
    with_session(input, pass, async |cx| {
        let recorded = status.clone();
        let ids: BTreeSet<&str> = recorded.server_groups.iter().map(|entry| entry.id.as_str()).collect();
        let is_complete = |groups: &[ServerGroup]| {
            let is_accounted_for = |(pool, policy)| {
                recorded.server_group(pool).is_some()
                    || groups.iter().any(|group| cx.is_ours(group, &recorded))
                    || cx.is_being_created(pool, policy)
            };
            has_all(groups, &ids) && stated_policies(input.worker).all(is_accounted_for)
        };
        let groups = cx.list_until(&ids, is_complete).await?;
        if !ids.is_empty() && groups.iter().all(|group| !ids.contains(group.id())) {
            project::check_before_machines_go(cx, input).await?;
        }
        status.server_groups.retain(|entry| has_group(&groups, &entry.id));
        for group in groups.iter().filter(|group| cx.is_ours(group, &recorded)) {
            remove(cx.pass, &cx.session, group).await?;
            status.server_groups.retain(|entry| entry.id != group.id());
        }
        Ok(())
    })
    .await;
}

/// Call this before machines are deleted or replaced. With another project's credentials, MCM would find no server
/// to delete, and drop the Machines.
pub async fn check_project(input: &Input<'_>, pass: &Pass<'_>) {
    with_session(input, pass, async |cx| project::check_before_machines_go(cx, input).await).await;
}

/// Checks the quota for a dry run whose pools need more servers. A fault is only a warning.
pub async fn preflight(input: &Input<'_>, pass: &Pass<'_>, demand: Demand) {
    with_session(input, pass, async |cx| {
        preflight::check_servers(&cx.session, pass, demand).await;
        Ok(())
    })
    .await;
}
