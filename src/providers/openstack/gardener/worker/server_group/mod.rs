//! A pool's server group. Its ID enters the pool hash, so picking another group rolls the pool.
//! The exception is a group that is lost, for which see `loss.rs`.
//!
//! A group that is ours but no longer wanted is *retired*: it stays in the status, under a pool name
//! that no pool can have, until its servers are gone. The Go extension deletes such an entry too.

mod context;
mod naming;
mod project;
mod resource;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use context::with_session;
pub use naming::prefix;
pub use project::can_check_project;
use resource::Own;
use serde_json::Value;
use trowel_api::v1::{Secret, resource::Standing};
use trowel_cloud::{Pass, pass::Label};
use trowel_gardener::{Cluster, Extension, worker::Blueprint};

use super::{
    Checked, Pools, WorkerStatus,
    loss::{group_of, lacks_its_group},
    status::Dependency,
};
use crate::{
    client::{Object, OpenStack, ServerGroup},
    preflight,
};

const RETIRED: &str = "retired/";

pub struct Input<'a> {
    pub cloud: &'a OpenStack,
    pub worker: &'a Extension,
    pub cluster: Cluster<'a>,
    pub credentials: &'a Secret,
    pub is_restore: bool,
    /// Those of the Machines that are being restored.
    pub provider_ids: Vec<&'a str>,
    /// The project that an earlier pass has worked in.
    pub noted_project: Option<String>,
}

/// What is known of a pool that runs, or that ran on the other seed.
#[derive(Default)]
pub struct RunningPool {
    /// Those of its zones, as far as they exist or were noted.
    pub classes: Vec<Value>,
    /// Its machines are yet to be restored, and nothing shows that its spec has changed since they were made.
    pub awaits_restore: bool,
}

/// What [`ensure`] has learned, beside the status.
#[derive(Default)]
pub struct Findings {
    /// The ID of the project.
    pub project: Option<String>,
    /// The IDs of the servers in the pools' groups.
    pub members: HashSet<String>,
    /// The IDs of the groups that a class names, and that no longer exist.
    pub gone: HashSet<String>,
    /// The pools that get their group only once they are restored. They then bear a note of the loss, which
    /// no crash can separate from the new group.
    pub postponed: BTreeSet<String>,
}

/// What a pool's machines run today, judged for one group's blueprints.
#[derive(Clone, Copy, PartialEq)]
pub enum Deployed {
    Nothing,
    /// With this group, the classes keep their names.
    TheSame,
    Different,
}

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
    status.server_groups.iter().any(|entry| is_spent(entry, old_classes))
}

fn is_retired(id: &str, status: &WorkerStatus) -> bool {
    status.server_groups.iter().any(|entry| entry.id == id && entry.pool_name.starts_with(RETIRED))
}

fn is_spent(entry: &Dependency, old_classes: &[&Value]) -> bool {
    entry.pool_name.starts_with(RETIRED) && old_classes.iter().all(|class| group_of(class) != Some(&entry.id))
}

/// Gives each pool its group, and retires the others. `status` is right even if the pass fails.
pub async fn ensure<'p>(
    input: &Input<'_>,
    pass: &Pass<'_>,
    pools: &Pools<'p>,
    running: &BTreeMap<String, RunningPool>,
    status: &mut WorkerStatus,
    deployed: impl Fn(Vec<Blueprint<'p>>) -> Deployed,
) -> Findings {
    let mut findings = Findings::default();
    with_session(input, pass, async |cx| {
        let classes = || running.values().flat_map(|pool| &pool.classes);
        let mut known_ids: BTreeSet<&str> = status.server_groups.iter().map(|entry| entry.id.as_str()).collect();
        known_ids.extend(classes().filter_map(group_of));
        let with_policy = || pools.pools.iter().filter_map(|checked| Some((checked, checked.config.policy()?)));
        // A restore has no IDs, but the names of the classes still tell which group the machines are in.
        let gives_a_pool_its_names = |group: &ServerGroup| {
            let mut rolling = with_policy().filter(|(checked, _)| !checked.pool.is_in_place());
            rolling.any(|(checked, _)| deployed(pools.blueprints_of(checked, Some(group.id()))) == Deployed::TheSame)
        };
        let is_known = |group: &ServerGroup| {
            let may_be_ours = cx.has_new_style(group.name()) || cx.old_style_pool(group).is_some();
            known_ids.contains(group.id()) || (may_be_ours && gives_a_pool_its_names(group))
        };
        project::check(cx, input, is_known, !running.is_empty() || !known_ids.is_empty()).await?;

        let choose = |checked: &Checked<'p>, policy: &str, groups: &[ServerGroup]| {
            let judge = |group: &ServerGroup| deployed(pools.blueprints_of(checked, Some(group.id())));
            let recorded = recorded_group(&checked.pool.name, running, status);
            cx.choose(checked, policy, groups, recorded, judge).cloned()
        };
        let is_complete = |groups: &[ServerGroup]| {
            with_policy().all(|(checked, policy)| {
                let pool = checked.pool.name.as_str();
                let is_found = match recorded_group(pool, running, status) {
                    Some(id) => groups.iter().any(|group| group.id() == id),
                    None if input.is_restore
                        || running.get(pool).is_some_and(|it| it.classes.iter().any(lacks_its_group)) =>
                    {
                        choose(checked, policy, groups).is_some()
                    }
                    None => true,
                };
                is_found || cx.is_being_created(pool, policy)
            })
        };
        let retired_in_use: BTreeSet<&str> = classes().filter_map(group_of).filter(|id| is_retired(id, status)).collect();
        let groups = cx.list_until(&known_ids, |groups| is_complete(groups) && has_all(groups, &retired_in_use)).await?;
        let is_listed = |id: &str| groups.iter().any(|group| group.id() == id);
        findings.gone = retired_in_use.iter().filter(|id| !is_listed(id)).map(|id| (*id).to_owned()).collect();

        let mut chosen = Vec::new();
        let mut retired: Vec<Dependency> = Vec::new();
        for (checked, policy) in with_policy() {
            let pool = &checked.pool.name;
            let found = choose(checked, policy, &groups);
            let recorded = recorded_group(pool, running, status);
            if found.is_none() && recorded.is_none() && running.get(pool).is_some_and(|it| it.awaits_restore) {
                let gives_the_names = |id| deployed(pools.blueprints_of(checked, id)) == Deployed::TheSame;
                let has_changed = gives_the_names(None) || groups.iter().any(|it| gives_the_names(Some(it.id())));
                // The zones that are restored already have noted that they run without a group.
                let was_postponed = running.get(pool).is_some_and(|it| it.classes.iter().any(lacks_its_group));
                if was_postponed || checked.pool.is_in_place() || !has_changed {
                    findings.postponed.insert(pool.clone());
                    continue;
                }
            }
            let own = Own {
                cx,
                name: found.as_ref().map_or(cx.new_name(pool, policy), |group| group.name().to_owned()),
                found: found.as_ref(),
                policy,
                recorded: recorded.map(str::to_owned),
            };
            let earlier = status.server_groups.iter().find(|entry| entry.pool_name == *pool);
            let Ok(group) = pass.ensure(&own, &own).await else {
                // A pool that fails keeps its entry, and so its class.
                chosen.extend(earlier.cloned());
                continue;
            };
            match earlier.filter(|entry| !is_listed(&entry.id)) {
                // It had another policy, so the pool has changed and must roll, lost or not.
                Some(lost) if cx.has_new_style(&lost.name) && lost.name != group.name() => retired.push(lost.clone()),
                Some(lost) => pass.warn(format!(
                    "the server group {} of pool {pool} is gone, so new machines get another; no node is replaced for that",
                    lost.id
                )),
                None => {}
            }
            findings.members.extend(group.members.iter().cloned());
            chosen.push(entry(pool.clone(), &group));
        }

        let is_in_a_class = |group: &ServerGroup| classes().any(|class| group_of(class) == Some(group.id()));
        for group in groups.iter().filter(|group| chosen.iter().all(|entry| entry.id != group.id())) {
            if cx.is_ours(group, status) || (cx.old_style_pool(group).is_some() && is_in_a_class(group)) {
                pass.list(Label { kind: ServerGroup::KIND, name: group.name() }, Standing::Owned, group.id());
                // It may be the outcome of a create that was in doubt.
                if chosen.iter().all(|entry| entry.name != group.name()) {
                    pass.pending_creates().resolve(Label { kind: ServerGroup::KIND, name: group.name() });
                }
                retired.push(entry(String::new(), group));
            }
        }
        // One list that lacks a group is no reason to forget it. Only tidying looks hard enough for that.
        let has_no_pool = |entry: &&Dependency| with_policy().all(|(checked, _)| checked.pool.name != entry.pool_name);
        retired.extend(status.server_groups.iter().filter(has_no_pool).filter(|it| !is_listed(&it.id)).cloned());
        chosen.extend(retired.into_iter().map(|it| Dependency { pool_name: format!("{RETIRED}{}", it.id), ..it }));
        chosen.sort();
        status.server_groups = chosen;
        findings.project = Some(cx.session.project().to_owned());
        preflight::check(&cx.session, pass).await;
        Ok(())
    })
    .await;
    findings
}

/// The ID of the group that a pool has had: the one in the status, or else the one in its classes.
fn recorded_group<'a>(
    pool: &str,
    running: &'a BTreeMap<String, RunningPool>,
    status: &'a WorkerStatus,
) -> Option<&'a str> {
    status.server_group(pool).or_else(|| running.get(pool)?.classes.iter().find_map(group_of))
}

/// Deletes the retired groups that none of `old_classes` names.
pub async fn tidy(input: &Input<'_>, pass: &Pass<'_>, status: &mut WorkerStatus, old_classes: &[&Value]) {
    with_session(input, pass, async |cx| {
        let spent = status.server_groups.iter().filter(|entry| is_spent(entry, old_classes));
        let spent: Vec<String> = spent.map(|entry| entry.id.clone()).collect();
        let ids: BTreeSet<&str> = spent.iter().map(String::as_str).collect();
        let groups = cx.list_until(&ids, |groups| has_all(groups, &ids)).await?;
        for id in &ids {
            if let Some(group) = groups.iter().find(|group| group.id() == *id) {
                cx.remove(group).await?;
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
        status.server_groups.retain(|entry| groups.iter().any(|group| group.id() == entry.id));
        for group in groups.iter().filter(|group| cx.is_ours(group, &recorded)) {
            cx.remove(group).await?;
            status.server_groups.retain(|entry| entry.id != group.id());
        }
        Ok(())
    })
    .await;
}

/// For before machines are deleted or replaced. With another project's credentials, MCM would find no server to
/// delete, and drop the Machines.
pub async fn check_project(input: &Input<'_>, pass: &Pass<'_>) {
    with_session(input, pass, async |cx| project::check_before_machines_go(cx, input).await).await;
}

fn has_all(groups: &[ServerGroup], ids: &BTreeSet<&str>) -> bool {
    ids.iter().all(|id| groups.iter().any(|group| group.id() == *id))
}

/// For a dry run whose pools need this many more servers and cores. Whatever is wrong is only a warning.
pub async fn preflight(input: &Input<'_>, pass: &Pass<'_>, servers: u64, cores: u64) {
    with_session(input, pass, async |cx| {
        preflight::check_servers(&cx.session, pass, servers, cores).await;
        Ok(())
    })
    .await;
}

fn entry(pool_name: String, group: &ServerGroup) -> Dependency {
    Dependency { pool_name, id: group.id().to_owned(), name: group.name().to_owned() }
}
