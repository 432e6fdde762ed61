//! A pool's server group. Its ID enters the pool hash, so picking another group rolls the pool.
//! The exception is a group that is lost, for which see `loss.rs`.
//!
//! A group that is ours but no longer wanted is *retired*: it stays in the status, under a pool name
//! that no pool can have, until its servers are gone. The Go extension deletes such an entry too.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use reqwest::Method;
use serde_json::{Value, json};
use trowel_api::text::sha256;
use trowel_api::v1::{Difference, Secret, resource::Standing};
use trowel_gardener::{
    Cluster, Extension, Version,
    worker::{Blueprint, hash::Hashes},
};

use super::{
    Checked, Pools, WorkerStatus,
    loss::{group_of, lacks_its_group},
    project::{self, Verdict},
    status::Dependency,
};
use crate::{
    Pass, Result,
    openstack::{
        OpenStack,
        client::{Access, Identity, Object, ServerGroup, Session},
        preflight,
        profile::Profile,
    },
    pass::{Label, Step},
    resource::{Resource, Spec},
};

const RETIRED: &str = "retired/";
/// From this version on, the Go extension replaces a group that has a name of the old style.
const NEW_NAMES_ONLY: Version = Version(1, 35);

pub struct Input<'a> {
    pub cloud: &'a OpenStack,
    pub worker: &'a Extension,
    pub cluster: Cluster<'a>,
    pub credentials: &'a Secret,
    /// Those of the Machines that are being restored.
    pub provider_ids: Vec<&'a str>,
    /// The project that an earlier pass has worked in.
    pub noted_project: Option<&'a str>,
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
    !status.server_groups.is_empty() || stated_policies(worker).next().is_some()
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
        cx.check_project(input, is_known, !running.is_empty() || !known_ids.is_empty()).await?;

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
                    None if running.get(pool).is_some_and(|it| it.classes.iter().any(lacks_its_group)) => {
                        choose(checked, policy, groups).is_some()
                    }
                    None => true,
                };
                is_found || cx.is_being_created(pool, policy)
            })
        };
        let groups = cx.list_until(&known_ids, is_complete).await?;
        let is_listed = |id: &str| groups.iter().any(|group| group.id() == id);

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
            cx.check_project_for_deletion(input).await?;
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

/// With another project's credentials, MCM would find no server to delete, and drop the Machines.
pub async fn check_before_deleting(input: &Input<'_>, pass: &Pass<'_>) {
    with_session(input, pass, async |cx| cx.check_project_for_deletion(input).await).await;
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

async fn with_session(input: &Input<'_>, pass: &Pass<'_>, work: impl AsyncFnOnce(&Context<'_>) -> Step<()>) {
    let attempt = async {
        let access =
            Access::for_shoot(input.credentials, &Profile::for_login(input.cluster)?, &input.worker.spec.region)?;
        let cluster_name = input.cluster.technical_id().unwrap_or(&input.worker.metadata.namespace);
        let servers = input.provider_ids.iter().filter_map(|id| id.rsplit('/').next()).collect();
        let cx = Context {
            pass,
            session: input.cloud.session(access, pass).await?,
            cluster: input.cluster,
            cluster_name,
            servers,
        };
        Ok(work(&cx).await)
    };
    if let Err(error) = attempt.await {
        pass.stop(error);
    }
}

fn entry(pool_name: String, group: &ServerGroup) -> Dependency {
    Dependency { pool_name, id: group.id().to_owned(), name: group.name().to_owned() }
}

struct Context<'a> {
    pass: &'a Pass<'a>,
    session: Session<'a>,
    cluster: Cluster<'a>,
    cluster_name: &'a str,
    /// The IDs of the cluster's servers, as far as they are known.
    servers: HashSet<&'a str>,
}

impl Context<'_> {
    /// The project's groups and those with these IDs, in a fixed order.
    async fn list(&self, ids: &BTreeSet<&str>) -> Result<Vec<ServerGroup>> {
        let mut groups: Vec<ServerGroup> = self.session.list(&Vec::new()).await?;
        // Pages shift when another cluster deletes a group.
        for id in ids {
            if groups.iter().all(|group| group.id() != *id) {
                groups.extend(self.session.get_object(id).await?);
            }
        }
        groups.sort_by(|a, b| a.id().cmp(b.id()));
        Ok(groups)
    }

    /// Lists them until all that should be there are, or until that can no longer be a stale read.
    async fn list_until(
        &self,
        ids: &BTreeSet<&str>,
        is_complete: impl Fn(&[ServerGroup]) -> bool,
    ) -> Step<Vec<ServerGroup>> {
        let look = || async { Ok(Some(self.list(ids).await?).filter(|groups| is_complete(groups))) };
        match self.pass.about(self.label(), self.pass.look_until_sure(self.label(), look).await)? {
            Some(groups) => Ok(groups),
            None => self.pass.about(self.label(), self.list(ids).await),
        }
    }

    fn label(&self) -> Label<'_> {
        Label { kind: "server groups", name: self.cluster_name }
    }

    /// A create is announced only once the looks for the group are over.
    fn is_being_created(&self, pool: &str, policy: &str) -> bool {
        self.pass.pending_creates().mentions(Label { kind: ServerGroup::KIND, name: &self.new_name(pool, policy) })
    }

    /// Costs no request while the project lists a group that the cluster is known to have.
    /// `has_run`: the cluster has had machines or groups, so its infrastructure must exist.
    async fn check_project(
        &self,
        input: &Input<'_>,
        is_known: impl Fn(&ServerGroup) -> bool,
        has_run: bool,
    ) -> Step<()> {
        let listed = self.pass.about(self.label(), self.list(&BTreeSet::new()).await)?;
        if listed.iter().any(is_known) {
            return Ok(());
        }
        let verdict = project::judge(&self.session, self.pass, input.worker, input.noted_project, has_run).await;
        match self.pass.check(verdict)? {
            Verdict::Fitting => Ok(()),
            Verdict::NothingFound if !has_run => Ok(()),
            Verdict::NothingFound | Verdict::OtherProject => Err(self.pass.stop(project::refusal(&self.session))),
        }
    }

    async fn check_project_for_deletion(&self, input: &Input<'_>) -> Step<()> {
        let noted = input.noted_project;
        match self.pass.check(project::judge(&self.session, self.pass, input.worker, noted, noted.is_some()).await)? {
            Verdict::Fitting => {}
            Verdict::OtherProject => return Err(self.pass.stop(project::refusal(&self.session))),
            Verdict::NothingFound => self.pass.warn(format!(
                "the project {} has nothing of the cluster; if it was made in another, its servers and server groups stay there",
                self.session.project()
            )),
        }
        Ok(())
    }

    async fn remove(&self, group: &ServerGroup) -> Step<()> {
        let own = Own { cx: self, name: group.name().to_owned(), found: None, policy: group.policy(), recorded: None };
        self.pass.remove(&own, Some(group)).await
    }

    fn choose<'g>(
        &self,
        checked: &Checked<'_>,
        policy: &str,
        groups: &'g [ServerGroup],
        recorded: Option<&str>,
        deployed: impl Fn(&ServerGroup) -> Deployed,
    ) -> Option<&'g ServerGroup> {
        let (pool, new_name) = (checked.pool, self.new_name(&checked.pool.name, policy));
        let fitting = || groups.iter().filter(|group| group.policy() == policy);
        let recorded = fitting().find(|group| Some(group.id()) == recorded);
        let new_style = || fitting().filter(|group| group.name() == new_name);
        let old_style: Vec<_> = fitting().filter(|group| self.old_style_pool(group) == Some(&pool.name)).collect();
        // Another cluster's group can bear the same name, but then the pool would have two.
        let may_be_ours = |group: &&ServerGroup| self.servers.is_empty() || group.members.is_empty();
        let lone =
            old_style.first().copied().filter(|group| old_style.len() == 1 && deployed(group) != Deployed::Nothing);
        let proven = old_style.iter().copied().find(|group| self.has_our_server(group));

        // The hash of an in-place pool ignores the group, and its servers could never move to another.
        if pool.is_in_place() {
            return recorded.or(proven).or(new_style().next()).or(lone.filter(may_be_ours));
        }
        let mut candidates = recorded.into_iter().chain(new_style()).chain(old_style.iter().copied());
        let in_use = candidates.find(|group| deployed(group) == Deployed::TheSame);
        let keeps_old_names = Hashes::of(pool, self.cluster).is_none_or(|hashes| hashes.kubernetes() < NEW_NAMES_ONLY);
        let known = recorded.or(proven).or(new_style().next()).or(lone.filter(|group| self.is_named_for_us(group)));
        in_use.or(known.filter(|group| keeps_old_names || group.name() == new_name)).or(new_style().next())
    }

    fn is_ours(&self, group: &ServerGroup, status: &WorkerStatus) -> bool {
        status.mentions(group.id())
            || self.is_named_for_us(group)
            || (self.old_style_pool(group).is_some() && self.has_our_server(group))
    }

    fn has_our_server(&self, group: &ServerGroup) -> bool {
        group.members.iter().any(|server| self.servers.contains(server.as_str()))
    }

    /// Whether no other cluster's group could have this name. In the old style, pool `b-c` of Shoot
    /// `a` and pool `c` of Shoot `a-b` cannot be told apart.
    fn is_named_for_us(&self, group: &ServerGroup) -> bool {
        let shoot = self.cluster_name.splitn(3, "--").nth(2).unwrap_or("-");
        self.has_new_style(group.name())
            || self.old_style_pool(group).is_some_and(|pool| !pool.contains('-') && !shoot.contains('-'))
    }

    fn has_new_style(&self, name: &str) -> bool {
        let digits = name.strip_prefix(&self.new_prefix());
        digits.is_some_and(|digits| digits.len() == 8 && digits.bytes().all(|c| c.is_ascii_hexdigit()))
    }

    /// The old style is `<cluster>-<pool>-<10 random characters>`.
    fn old_style_pool<'g>(&self, group: &'g ServerGroup) -> Option<&'g str> {
        let (pool, random) = group.name().strip_prefix(self.cluster_name)?.strip_prefix('-')?.rsplit_once('-')?;
        (random.len() == 10 && random.bytes().all(|c| c.is_ascii_alphanumeric())).then_some(pool)
    }

    fn new_name(&self, pool: &str, policy: &str) -> String {
        format!("{}{}", self.new_prefix(), &sha256(&format!("pool={pool},policy={policy}"))[..8])
    }

    fn new_prefix(&self) -> String {
        format!("{}-", prefix(self.cluster, self.cluster_name))
    }
}

/// Of a name in the new style. Only a hand-written Shoot lacks a UID, and those must not all share their groups.
pub fn prefix(cluster: Cluster<'_>, cluster_name: &str) -> String {
    cluster.shoot_uid().map_or_else(|| sha256(cluster_name), str::to_owned).chars().take(18).collect()
}

struct Own<'a> {
    cx: &'a Context<'a>,
    name: String,
    policy: &'a str,
    /// The group that was chosen, if one was.
    found: Option<&'a ServerGroup>,
    recorded: Option<String>,
}

impl Resource for Own<'_> {
    type Found = ServerGroup;

    fn label(&self) -> Label<'_> {
        Label { kind: ServerGroup::KIND, name: &self.name }
    }

    fn id(group: &ServerGroup) -> &str {
        group.id()
    }

    async fn find(&self) -> Result<Option<ServerGroup>> {
        if let Some(group) = self.found {
            return Ok(Some(group.clone()));
        }
        let groups: Vec<ServerGroup> = self.cx.session.list(&Vec::new()).await?;
        Ok(groups.into_iter().find(|group| group.name() == self.name && group.policy() == self.policy))
    }

    fn recorded(&self) -> Option<String> {
        self.recorded.clone()
    }

    // One second look has served all the pools.
    fn is_expected(&self) -> bool {
        false
    }

    async fn delete(&self, group: &ServerGroup) -> Result<()> {
        self.cx.session.delete(group).await
    }
}

// A group cannot be changed. Its twin, if two calls make one each, is retired by the next pass.
impl Spec<Own<'_>> for Own<'_> {
    fn diff(&self, found: Option<&ServerGroup>) -> Vec<Difference> {
        Difference::between("policy", "", self.policy).filter(|_| found.is_none()).into_iter().collect()
    }

    async fn create(&self) -> Result<ServerGroup> {
        let body = json!({ServerGroup::KEY: {"name": self.name, "policies": [self.policy]}});
        let request = self.cx.session.request(ServerGroup::SERVICE, Method::POST, ServerGroup::PATH)?.body(body);
        // Any other policy needs this version, which brought the soft ones.
        let is_original = ["affinity", "anti-affinity"].contains(&self.policy);
        request.microversion((!is_original).then_some("2.15")).reply(ServerGroup::KEY).await
    }

    fn planned(&self, _: Option<ServerGroup>) -> ServerGroup {
        ServerGroup {
            identity: Identity::planned(&self.name),
            policies: vec![self.policy.to_owned()],
            members: Vec::new(),
        }
    }
}
