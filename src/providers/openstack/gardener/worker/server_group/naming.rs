//! Which of a project's server groups are the cluster's, and which of those a pool gets. The Go extension
//! has named them in two styles.

use trowel_api::text::sha256;
use trowel_gardener::{Cluster, Version, worker::hash::Hashes};

use super::context::Context;
use crate::{
    client::{Object, ServerGroup},
    gardener::worker::{pools::Checked, status::WorkerStatus},
};

/// From this version on, the Go extension replaces a group that has a name of the old style.
const NEW_NAMES_ONLY: Version = Version(1, 35);
/// A name in the new style is `<start of the Shoot's UID>-<hash of the pool's name and policy>`.
const PREFIX_LENGTH: usize = 18;
const HASH_LENGTH: usize = 8;
/// A name in the old style is `<cluster>-<pool>-<random characters>`.
const RANDOM_LENGTH: usize = 10;

/// How a pool's running machines compare with the blueprints that it would have with a certain group.
#[derive(Clone, Copy, PartialEq)]
pub enum Deployed {
    Nothing,
    /// With this group, the classes keep their names.
    TheSame,
    Different,
}

impl Context<'_> {
    /// Picks the existing group that a pool should use, if there is one.
    pub(super) fn choose<'g>(
        &self,
        checked: &Checked<'_>,
        policy: &str,
        groups: &'g [ServerGroup],
        recorded: Option<&str>,
        deployed: impl Fn(&ServerGroup) -> Deployed,
    ) -> Option<&'g ServerGroup> {
        let pool = checked.pool;
        let new_name = self.new_name(&checked.pool.name, policy);
        let fitting = || groups.iter().filter(|group| group.policy() == policy);
        let recorded = fitting().find(|group| Some(group.id()) == recorded);
        let new_style = || fitting().filter(|group| group.name() == new_name);
        let old_style: Vec<_> = fitting().filter(|group| self.old_style_pool(group) == Some(&pool.name)).collect();
        // Another cluster's group can bear the same name in the old style. If ours exists too, there are two.
        let may_be_ours = |group: &&ServerGroup| self.servers.is_empty() || group.members.is_empty();
        let lone = match old_style[..] {
            [only] if deployed(only) != Deployed::Nothing => Some(only),
            _ => None,
        };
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

    pub(super) fn is_ours(&self, group: &ServerGroup, status: &WorkerStatus) -> bool {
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

    pub(super) fn has_new_style(&self, name: &str) -> bool {
        let digits = name.strip_prefix(&self.new_prefix());
        digits.is_some_and(|digits| digits.len() == HASH_LENGTH && digits.bytes().all(|c| c.is_ascii_hexdigit()))
    }

    /// The pool in the group's name, if that name has the old style.
    pub(super) fn old_style_pool<'g>(&self, group: &'g ServerGroup) -> Option<&'g str> {
        let (pool, random) = group.name().strip_prefix(self.cluster_name)?.strip_prefix('-')?.rsplit_once('-')?;
        (random.len() == RANDOM_LENGTH && random.bytes().all(|c| c.is_ascii_alphanumeric())).then_some(pool)
    }

    pub(super) fn new_name(&self, pool: &str, policy: &str) -> String {
        format!("{}{}", self.new_prefix(), &sha256(&format!("pool={pool},policy={policy}"))[..HASH_LENGTH])
    }

    fn new_prefix(&self) -> String {
        format!("{}-", prefix(self.cluster, self.cluster_name))
    }
}

/// The start of a name in the new style. Hand-written Shoots lack a UID and must not all share their groups, so they
/// get a hash of their name.
pub fn prefix(cluster: Cluster<'_>, cluster_name: &str) -> String {
    cluster.shoot_uid().map_or_else(|| sha256(cluster_name), str::to_owned).chars().take(PREFIX_LENGTH).collect()
}
