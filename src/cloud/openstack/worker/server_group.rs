//! A pool's server group. Its ID enters the pool hash, so picking another group rolls the pool.
//!
//! A group that is ours but no longer wanted is *retired*: it stays in the status, under a pool name
//! that no pool can have, until its servers are gone. The Go extension deletes such an entry too.

use std::collections::HashSet;

use reqwest::Method;
use serde_json::json;
use trowel_api::text::sha256;
use trowel_api::v1::{Difference, Secret, resource::Standing};
use trowel_gardener::{
    Cluster, Extension, Version,
    worker::{Blueprint, hash::Hashes},
};

use super::{Checked, Pools, WorkerStatus, status::Dependency};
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
    let mut policies =
        worker.spec.pools.as_array().into_iter().flatten().map(|pool| &pool["providerConfig"]["serverGroup"]["policy"]);
    !status.server_groups.is_empty() || policies.any(|policy| policy.as_str().is_some_and(|policy| !policy.is_empty()))
}

pub fn are_retired(status: &WorkerStatus) -> bool {
    status.server_groups.iter().any(|entry| entry.pool_name.starts_with(RETIRED))
}

/// Gives each pool its group, and retires the others. `status` is right even if the pass fails.
pub async fn ensure<'p>(
    input: &Input<'_>,
    pass: &Pass<'_>,
    pools: &Pools<'p>,
    status: &mut WorkerStatus,
    deployed: impl Fn(Vec<Blueprint<'p>>) -> Deployed,
) {
    with_session(input, pass, async |cx| {
        let (groups, mut chosen) = (cx.list(status).await?, Vec::new());
        let mut ours: Vec<_> = groups.iter().filter(|group| cx.is_ours(group, status)).cloned().collect();
        for checked in &pools.pools {
            let (pool, Some(policy)) = (&checked.pool.name, checked.config.policy()) else { continue };
            let judge = |group: &ServerGroup| deployed(pools.blueprints_of(checked, Some(group.id())));
            let found = cx.choose(checked, policy, &groups, status.server_group(pool), judge);
            if let Some(id) = status.server_group(pool).filter(|id| groups.iter().all(|group| group.id() != *id)) {
                pass.warn(format!(
                    "the server group {id} of pool {pool} is gone; with another one, a rolling pool replaces its nodes"
                ));
            }
            let own = Own {
                cx,
                name: found.map_or(cx.new_name(pool, policy), |group| group.name().to_owned()),
                found,
                policy,
                recorded: status.server_group(pool).map(str::to_owned),
            };
            // A pool that fails keeps its entry, and so its class.
            match pass.ensure(&own, &own).await {
                Ok(group) => chosen.push(entry(pool.clone(), &group)),
                Err(_) => chosen.extend(status.server_groups.iter().find(|entry| entry.pool_name == *pool).cloned()),
            }
        }
        ours.retain(|group| chosen.iter().all(|entry| entry.id != group.id()));
        for group in &ours {
            pass.list(Label { kind: ServerGroup::KIND, name: group.name() }, Standing::Owned, group.id());
        }
        chosen.extend(ours.iter().map(|group| entry(format!("{RETIRED}{}", group.id()), group)));
        chosen.sort();
        status.server_groups = chosen;
        preflight::check(&cx.session, pass).await;
        Ok(())
    })
    .await;
}

/// Deletes the retired groups or, with `all`, every group of the cluster.
pub async fn remove(input: &Input<'_>, pass: &Pass<'_>, status: &mut WorkerStatus, all: bool) {
    with_session(input, pass, async |cx| {
        let groups = cx.list(status).await?;
        status.server_groups.retain(|entry| groups.iter().any(|group| group.id() == entry.id));
        for group in &groups {
            let retired =
                status.server_groups.iter().any(|entry| entry.pool_name == format!("{RETIRED}{}", group.id()));
            if retired || (all && cx.is_ours(group, status)) {
                pass.remove(
                    &Own { cx, name: group.name().to_owned(), found: None, policy: group.policy(), recorded: None },
                    Some(group),
                )
                .await?;
                status.server_groups.retain(|entry| entry.id != group.id());
            }
        }
        Ok(())
    })
    .await;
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
    /// The project's groups, in a fixed order.
    async fn list(&self, status: &WorkerStatus) -> Step<Vec<ServerGroup>> {
        let listing = async {
            let mut groups: Vec<ServerGroup> = self.session.list(&Vec::new()).await?;
            // Pages shift when another cluster deletes a group, and missing ours would roll a pool.
            for entry in &status.server_groups {
                if groups.iter().all(|group| group.id() != entry.id) {
                    groups.extend(self.session.get_object(&entry.id).await?);
                }
            }
            groups.sort_by(|a, b| a.id().cmp(b.id()));
            Ok(groups)
        };
        listing
            .await
            .map_err(|error| self.pass.stop_step(Label { kind: "server groups", name: self.cluster_name }, error))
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
        status.server_groups.iter().any(|entry| entry.id == group.id())
            || self.is_named_for_us(group)
            || (self.old_style_pool(group).is_some() && self.has_our_server(group))
    }

    fn has_our_server(&self, group: &ServerGroup) -> bool {
        group.members.iter().any(|server| self.servers.contains(server.as_str()))
    }

    /// Whether no other cluster's group could have this name. In the old style, pool `b-c` of Shoot
    /// `a` and pool `c` of Shoot `a-b` cannot be told apart.
    fn is_named_for_us(&self, group: &ServerGroup) -> bool {
        let digits = group.name().strip_prefix(&self.new_prefix());
        let shoot = self.cluster_name.splitn(3, "--").nth(2).unwrap_or("-");
        digits.is_some_and(|digits| digits.len() == 8 && digits.bytes().all(|c| c.is_ascii_hexdigit()))
            || self.old_style_pool(group).is_some_and(|pool| !pool.contains('-') && !shoot.contains('-'))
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
        // The soft policies came with this version.
        request.microversion(self.policy.starts_with("soft-").then_some("2.15")).reply(ServerGroup::KEY).await
    }

    fn planned(&self, _: Option<ServerGroup>) -> ServerGroup {
        ServerGroup {
            identity: Identity::planned(&self.name),
            policies: vec![self.policy.to_owned()],
            members: Vec::new(),
        }
    }
}
