//! Gives each pool its server group, and retires the cluster's other groups.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;
use trowel_api::v1::resource::Standing;
use trowel_cloud::{
    Pass,
    pass::{Label, StepResult},
};
use trowel_gardener::worker::Blueprint;

use super::{
    context::{Context, Input, has_all, has_group, with_session},
    naming::Deployed,
    project,
    resource::Own,
};
use crate::{
    client::{Object, ServerGroup},
    gardener::worker::{
        loss::{group_of, lacks_its_group},
        pools::{Checked, Pools},
        status::{Dependency, WorkerStatus},
    },
    preflight,
};

/// What is known of a pool that runs, or that ran on the other seed.
#[derive(Default)]
pub struct RunningPool {
    /// The MachineClasses of its zones, as far as they exist or were noted.
    pub classes: Vec<Value>,
    /// Whether its machines are yet to be restored, and nothing shows that its spec has changed since they were made.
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
    /// The pools that get their group only once they are restored. Their classes then carry a note of the loss
    /// already, so that no crash can leave a new group without that note.
    pub postponed: BTreeSet<String>,
}

/// Updates the server groups in `status`, which is right afterwards even if the pass fails.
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
        let chooser = Chooser { cx, input, pools, running, status, deployed: &deployed };
        status.server_groups = chooser.ensure_all(&mut findings).await?;
        findings.project = Some(cx.session.project().to_owned());
        preflight::check(&cx.session, pass).await;
        Ok(())
    })
    .await;
    findings
}

/// Everything that the choice of the pools' groups depends on.
struct Chooser<'a, 'p, Judge> {
    cx: &'a Context<'a>,
    input: &'a Input<'a>,
    pools: &'a Pools<'p>,
    running: &'a BTreeMap<String, RunningPool>,
    /// The status before this pass.
    status: &'a WorkerStatus,
    deployed: &'a Judge,
}

impl<'p, Judge: Fn(Vec<Blueprint<'p>>) -> Deployed> Chooser<'_, 'p, Judge> {
    /// Returns the new entries for the status.
    async fn ensure_all(&self, findings: &mut Findings) -> StepResult<Vec<Dependency>> {
        let cx = self.cx;
        let mut known_ids: BTreeSet<&str> = self.status.server_groups.iter().map(|entry| entry.id.as_str()).collect();
        known_ids.extend(self.groups_in_classes());
        let is_known = |group: &ServerGroup| known_ids.contains(group.id()) || self.is_known_by_class_names(group);
        let has_run = !self.running.is_empty() || !known_ids.is_empty();
        project::check(cx, self.input, is_known, has_run).await?;

        let retired_in_use: BTreeSet<&str> = self.groups_in_classes().filter(|id| self.status.is_retired(id)).collect();
        let is_complete = |groups: &[ServerGroup]| self.has_expected_groups(groups) && has_all(groups, &retired_in_use);
        let groups = cx.list_until(&known_ids, is_complete).await?;
        findings.gone = retired_in_use.iter().filter(|id| !has_group(&groups, id)).map(|id| (*id).to_owned()).collect();

        let mut chosen = Vec::new();
        let mut retired: Vec<Dependency> = Vec::new();
        for (checked, policy) in self.with_policy() {
            let pool = &checked.pool.name;
            let found = self.choose(checked, policy, &groups);
            let recorded = self.recorded_group(pool);
            if found.is_none() && recorded.is_none() && self.must_postpone(checked, &groups) {
                findings.postponed.insert(pool.clone());
                continue;
            }
            let name = found.map_or(cx.new_name(pool, policy), |group| group.name().to_owned());
            let own = Own { session: &cx.session, name, found, policy, recorded: recorded.map(str::to_owned) };
            let earlier = self.status.server_groups.iter().find(|entry| entry.pool_name == *pool);
            let Ok(group) = cx.pass.ensure(&own, &own).await else {
                // A pool that fails keeps its entry, and so its class.
                chosen.extend(earlier.cloned());
                continue;
            };
            match earlier.filter(|entry| !has_group(&groups, &entry.id)) {
                // It had another policy, so the pool has changed and must roll, lost or not.
                Some(lost) if cx.has_new_style(&lost.name) && lost.name != group.name() => retired.push(lost.clone()),
                Some(lost) => cx.pass.warn(format!(
                    "the server group {} of pool {pool} is gone, so new machines get another; no node is replaced for that",
                    lost.id
                )),
                None => {}
            }
            findings.members.extend(group.members.iter().cloned());
            chosen.push(entry(pool.clone(), &group));
        }

        retired.extend(self.unwanted(&groups, &chosen));
        chosen.extend(retired.into_iter().map(Dependency::retire));
        chosen.sort();
        Ok(chosen)
    }

    /// The entries for the cluster's groups that no pool has been given.
    fn unwanted(&self, groups: &[ServerGroup], chosen: &[Dependency]) -> Vec<Dependency> {
        let cx = self.cx;
        let is_in_a_class = |group: &ServerGroup| self.groups_in_classes().any(|id| id == group.id());
        let mut unwanted = Vec::new();
        for group in groups.iter().filter(|group| chosen.iter().all(|entry| entry.id != group.id())) {
            if cx.is_ours(group, self.status) || (cx.old_style_pool(group).is_some() && is_in_a_class(group)) {
                let label = Label { kind: ServerGroup::KIND, name: group.name() };
                cx.pass.list(label, Standing::Owned, group.id());
                // It may be the outcome of a create that was in doubt.
                if chosen.iter().all(|entry| entry.name != group.name()) {
                    cx.pass.pending_creates().resolve(label);
                }
                unwanted.push(entry(String::new(), group));
            }
        }
        // One list that lacks a group is no reason to forget it. Only tidying looks hard enough for that.
        for entry in &self.status.server_groups {
            let has_pool = self.with_policy().any(|(checked, _)| checked.pool.name == entry.pool_name);
            if !has_pool && !has_group(groups, &entry.id) {
                unwanted.push(entry.clone());
            }
        }
        unwanted
    }

    /// A restore has no IDs, but the names of the classes still tell which group the machines are in.
    fn is_known_by_class_names(&self, group: &ServerGroup) -> bool {
        let may_be_ours = self.cx.has_new_style(group.name()) || self.cx.old_style_pool(group).is_some();
        let mut rolling = self.with_policy().filter(|(checked, _)| !checked.pool.is_in_place());
        may_be_ours && rolling.any(|(checked, _)| self.keeps_class_names(checked, Some(group.id())))
    }

    /// Whether the list has a group for every pool that is expected to have one.
    fn has_expected_groups(&self, groups: &[ServerGroup]) -> bool {
        self.with_policy().all(|(checked, policy)| {
            let pool = checked.pool.name.as_str();
            let is_found = match self.recorded_group(pool) {
                Some(id) => has_group(groups, id),
                None if self.input.is_restore || self.was_postponed(pool) => {
                    self.choose(checked, policy, groups).is_some()
                }
                None => true,
            };
            is_found || self.cx.is_being_created(pool, policy)
        })
    }

    /// Whether a pool whose group cannot be found must be restored before it gets a new one.
    fn must_postpone(&self, checked: &Checked<'p>, groups: &[ServerGroup]) -> bool {
        let pool = checked.pool;
        if !self.running.get(&pool.name).is_some_and(|running| running.awaits_restore) {
            return false;
        }
        // If its machines were made with no group or with a listed one, the pool has changed and no group is lost.
        let has_changed = self.keeps_class_names(checked, None)
            || groups.iter().any(|group| self.keeps_class_names(checked, Some(group.id())));
        self.was_postponed(&pool.name) || pool.is_in_place() || !has_changed
    }

    /// The zones that are restored already have noted that they run without a group.
    fn was_postponed(&self, pool: &str) -> bool {
        self.running.get(pool).is_some_and(|running| running.classes.iter().any(lacks_its_group))
    }

    fn choose<'g>(&self, checked: &Checked<'p>, policy: &str, groups: &'g [ServerGroup]) -> Option<&'g ServerGroup> {
        let recorded = self.recorded_group(&checked.pool.name);
        self.cx.choose(checked, policy, groups, recorded, |group| self.deployed_with(checked, Some(group.id())))
    }

    fn keeps_class_names(&self, checked: &Checked<'p>, group_id: Option<&str>) -> bool {
        self.deployed_with(checked, group_id) == Deployed::TheSame
    }

    fn deployed_with(&self, checked: &Checked<'p>, group_id: Option<&str>) -> Deployed {
        (self.deployed)(self.pools.blueprints_of(checked, group_id))
    }

    /// The ID of the group that a pool has had: the one in the status, or else the one in its classes.
    fn recorded_group(&self, pool: &str) -> Option<&str> {
        self.status.server_group(pool).or_else(|| self.running.get(pool)?.classes.iter().find_map(group_of))
    }

    /// The IDs of the groups that the running pools' classes name.
    fn groups_in_classes(&self) -> impl Iterator<Item = &str> {
        self.running.values().flat_map(|pool| &pool.classes).filter_map(group_of)
    }

    /// The pools that want a group, each with its policy.
    fn with_policy(&self) -> impl Iterator<Item = (&Checked<'p>, &str)> {
        self.pools.pools.iter().filter_map(|checked| Some((checked, checked.config.policy()?)))
    }
}

fn entry(pool_name: String, group: &ServerGroup) -> Dependency {
    Dependency { pool_name, id: group.id().to_owned(), name: group.name().to_owned() }
}
