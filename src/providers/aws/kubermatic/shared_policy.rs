//! The control plane's policy, on a role that several clusters may share.
//!
//! The policy names one cluster, so each cluster needs its own. Kubermatic knows only the *common*
//! name, `kubernetes-control-plane`, and cannot delete a cluster unless a policy has that name. So:
//!
//! - The first cluster on a role takes the common name. Each later one has a *separate* policy,
//!   `kubernetes-control-plane-<cluster>`.
//! - When the holder of the common name is deleted, another cluster's policy moves there.
//! - A role has room for about three of them. Any further cluster overwrites the common one, as all
//!   clusters do under Kubermatic.
//!
//! IAM has no conditional write. The order of the writes is what keeps two clusters that come or go
//! together from losing a policy.

use serde_json::Value;
use trowel_api::v1::{Blocker, Difference};
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};
use trowel_kubermatic::annotation::AWS_REGION;

use super::{
    cluster_tag,
    context::{CLUSTER_TAG, Context},
    policies,
    policy::{self, Content, Policy},
};

const COMMON_NAME: &str = "kubernetes-control-plane";

/// Whose role it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    ThisCluster,
    AnotherCluster,
    User,
}

/// This cluster's policy on the role, under either name.
pub struct SharedPolicy<'a> {
    cx: &'a Context<'a>,
    role: &'a str,
    owner: Owner,
}

/// What this cluster has on the role.
#[derive(Clone)]
pub struct Holdings {
    separate: Option<Content>,
    common: Common,
}

impl Holdings {
    const NONE: Self = Self { separate: None, common: Common::Taken(None) };
}

/// What is under the common name.
#[derive(Clone, PartialEq)]
enum Common {
    Free,
    Own(Content),
    /// With the cluster that it names, if that is known.
    Taken(Option<String>),
}

pub async fn ensure(cx: &Context<'_>, role: &str, owner: Owner) -> StepResult<()> {
    let pass = cx.input.pass;
    let shared = SharedPolicy { cx, role, owner };
    let document = shared.document_for(shared.cluster());
    if owner == Owner::ThisCluster {
        let common = shared.common().expected(shared.has_had_a_policy());
        let holder = pass.find(&common).await?.as_ref().and_then(cluster_named_in);
        if holder.is_none_or(|holder| holder == shared.cluster()) {
            return common.ensure(document).await;
        }
    }
    let holdings = pass.ensure(&shared, &shared).await?;
    if holdings.separate == Some(Content::Unknown) {
        shared.separate(shared.cluster()).put_unread(&document).await?;
    }
    if holdings.common == Common::Own(Content::Unknown) {
        shared.common().put_unread(&document).await?;
    }
    Ok(())
}

/// Removes this cluster's policy from a role that is not deleted with the cluster.
pub async fn remove(cx: &Context<'_>, role: &str) -> StepResult<()> {
    let shared = SharedPolicy { cx, role, owner: Owner::User };
    cx.input.pass.find_and_remove(&shared).await?;
    cx.input.note_missing(shared.label());
    Ok(())
}

/// The policies that other clusters have on this cluster's own role.
pub async fn of_other_clusters(cx: &Context<'_>, role: &str) -> Result<Vec<Blocker>> {
    let shared = SharedPolicy { cx, role, owner: Owner::ThisCluster };
    let mut blockers = Vec::new();
    for cluster in shared.neighbours().await? {
        blockers.push(Blocker::new("policy", &separate_name(&cluster), format!("cluster {cluster}")));
    }
    let holder = shared.common().find().await?.as_ref().and_then(cluster_named_in);
    if let Some(cluster) = holder.filter(|holder| holder != shared.cluster()) {
        blockers.push(Blocker::new("policy", COMMON_NAME, format!("cluster {cluster}")));
    }
    Ok(blockers)
}

/// Whether a policy that is listed on the role may be another cluster's. One that is listed but cannot be read back has
/// only just been put there, and so counts.
pub async fn may_be_another_clusters(cx: &Context<'_>, role: &str, policy: &str) -> Result<bool> {
    let shared = SharedPolicy { cx, role, owner: Owner::ThisCluster };
    match policy.strip_prefix(&separate_name("")).filter(|suffix| *suffix != shared.cluster()) {
        Some(suffix) => Ok(shared.is_of_cluster(suffix).await? != Some(false)),
        None => Ok(false),
    }
}

fn separate_name(cluster: &str) -> String {
    format!("{COMMON_NAME}-{cluster}")
}

/// The cluster whose tag the policy's conditions ask for.
fn cluster_named_in(content: &Content) -> Option<String> {
    let Content::Read(document) = content else { return None };
    let text = document.to_string();
    let (_, rest) = text.split_once(&format!("/{CLUSTER_TAG}"))?;
    Some(rest.split_once('"')?.0.to_owned())
}

impl SharedPolicy<'_> {
    fn cluster(&self) -> &str {
        self.cx.input.cluster.name()
    }

    fn common(&self) -> Policy<'_> {
        Policy::new(self.cx, self.role, COMMON_NAME)
    }

    fn separate(&self, cluster: &str) -> Policy<'_> {
        Policy::new(self.cx, self.role, &separate_name(cluster))
    }

    /// Kubermatic, too, writes this annotation only once the role has the cluster's policy.
    fn has_had_a_policy(&self) -> bool {
        !self.cx.input.cluster.annotation(AWS_REGION).is_empty()
    }

    fn document_for(&self, cluster: &str) -> Value {
        policies::control_plane(&self.cx.session.region, cluster)
    }

    async fn holdings(&self) -> Result<Holdings> {
        // The separate one first: a policy that moves gains the common name before it loses the other.
        let mut separate = self.separate(self.cluster()).find().await?;
        let common = match self.common().find().await? {
            None => Common::Free,
            // With `disableIAMReconciling`, only what is known to be the cluster's own is touched.
            Some(Content::Unknown) if self.cx.spec.leaves_iam_alone => return Ok(Holdings::NONE),
            Some(Content::Unknown) if policy::names_on(self.cx, self.role).await?.is_none() => {
                // Nothing at all can be read, so all that is left is to do as Kubermatic does.
                separate = None;
                Common::Own(Content::Unknown)
            }
            Some(Content::Unknown) => self.guess_holder(separate.is_some()).await?,
            Some(content) => match cluster_named_in(&content) {
                Some(cluster) if cluster == self.cluster() => Common::Own(content),
                holder => Common::Taken(holder),
            },
        };
        Ok(Holdings { separate, common })
    }

    /// Guesses whose policy is under the common name, when it can be listed but not read.
    async fn guess_holder(&self, has_separate: bool) -> Result<Common> {
        if self.has_had_a_policy() && !has_separate {
            return Ok(Common::Own(Content::Unknown));
        }
        if self.cx.is_deleting && cluster_tag::other_clusters(self.cx).await?.is_empty() {
            return Ok(Common::Own(Content::Unknown));
        }
        Ok(Common::Taken(None))
    }

    /// What follows the common name in the names of the role's other policies, sorted.
    async fn suffixes(&self) -> Result<Vec<String>> {
        let names = policy::names_on(self.cx, self.role).await?.unwrap_or_default();
        let prefix = separate_name("");
        let suffixes = names.iter().filter_map(|name| name.strip_prefix(&prefix));
        let mut suffixes: Vec<_> = suffixes.filter(|suffix| *suffix != self.cluster()).map(str::to_owned).collect();
        suffixes.sort();
        Ok(suffixes)
    }

    /// The other clusters that have a separate policy, sorted. The user may have policies with such names too.
    async fn neighbours(&self) -> Result<Vec<String>> {
        let mut neighbours = Vec::new();
        for suffix in self.suffixes().await? {
            if self.is_of_cluster(&suffix).await? == Some(true) {
                neighbours.push(suffix);
            }
        }
        Ok(neighbours)
    }

    /// Whether the separate policy with this suffix is that of the cluster so named. `None` if there is none.
    async fn is_of_cluster(&self, suffix: &str) -> Result<Option<bool>> {
        Ok(match self.separate(suffix).find().await? {
            None => None,
            Some(Content::Unknown) => {
                Some(cluster_tag::other_clusters(self.cx).await?.iter().any(|cluster| cluster == suffix))
            }
            Some(content) => Some(cluster_named_in(&content).as_deref() == Some(suffix)),
        })
    }

    /// Takes the common name if it is free. The cluster's separate policy must exist by now: it tells
    /// any other cluster that is doing the same to keep its own.
    async fn take_common_name(&self) -> Result<()> {
        // The holder of the common name has no other policy, so one stale read must not get it overwritten.
        let common = self.common();
        let label = Label { kind: "holder of policy", name: COMMON_NAME };
        if self.cx.input.pass.look_until_sure(label, || common.find()).await?.is_some() {
            return Ok(());
        }
        match self.common().put(&self.document_for(self.cluster())).await {
            Ok(()) => {}
            Err(error) if error.kind == Kind::Quota => {
                // All clusters that find the role full choose the same policy to move.
                let neighbours = self.neighbours().await?;
                let first = neighbours.iter().map(String::as_str).fold(self.cluster(), Ord::min);
                return self.move_to_common_name(first).await.map(drop);
            }
            Err(error) => return Err(error),
        }
        let may_be_overwritten = self.owner == Owner::AnotherCluster || !self.suffixes().await?.is_empty();
        if !may_be_overwritten {
            self.separate(self.cluster()).discard().await?;
        }
        Ok(())
    }

    /// Returns `false` if that cluster's separate policy had gone meanwhile.
    async fn move_to_common_name(&self, cluster: &str) -> Result<bool> {
        let document = self.document_for(cluster);
        match self.common().put(&document).await {
            Ok(()) => self.separate(cluster).discard().await,
            Err(error) if error.kind == Kind::Quota => {
                let existed = self.separate(cluster).discard().await?;
                if existed {
                    self.common().put(&document).await?;
                }
                Ok(existed)
            }
            Err(error) => Err(error),
        }
    }

    /// Writes this cluster's policy under the common name, on a role that has no room for one more policy.
    async fn overwrite_common(&self) -> Result<()> {
        let neighbours = self.neighbours().await?;
        let mut displaced = match self.holdings().await?.common {
            Common::Taken(Some(holder)) if neighbours.contains(&holder) => None,
            Common::Taken(Some(holder)) => Some(format!("the cluster {holder}")),
            Common::Taken(None) => Some("whichever cluster wrote there last".to_owned()),
            Common::Free | Common::Own(_) => None,
        };
        let document = self.document_for(self.cluster());
        match (self.common().put(&document).await, neighbours.first()) {
            (Err(error), Some(neighbour)) if error.kind == Kind::Quota => {
                self.separate(neighbour).discard().await?;
                self.common().put(&document).await?;
                displaced = Some(format!("the cluster {neighbour}"));
            }
            (result, _) => result?,
        }
        if let Some(displaced) = displaced {
            self.cx.input.pass.warn(format!(
                "the role {} is full, so this cluster's policy is written as {COMMON_NAME}, as Kubermatic does, and \
                 replaces that of {displaced}; attach a policy of your own to the role that covers all its clusters",
                self.role
            ));
        }
        Ok(())
    }

    /// Gives the common name to another cluster, or else deletes what is under it.
    async fn give_up_common_name(&self) -> Result<()> {
        let neighbours = self.neighbours().await?;
        for neighbour in &neighbours {
            if self.move_to_common_name(neighbour).await? {
                return Ok(());
            }
            // That cluster is being deleted too. If it saw the move, it has passed the name on itself.
            let Some(content) = self.common().find().await? else { return Ok(()) };
            if cluster_named_in(&content).is_some_and(|holder| holder != *neighbour && holder != self.cluster()) {
                return Ok(());
            }
        }
        self.common().discard().await?;
        // A cluster that has arrived just now found the name still taken.
        if let Some(newcomer) = self.neighbours().await?.iter().find(|cluster| !neighbours.contains(cluster)) {
            self.move_to_common_name(newcomer).await?;
        }
        Ok(())
    }
}

impl Resource for SharedPolicy<'_> {
    type Found = Holdings;

    fn label(&self) -> Label<'_> {
        Label { kind: "policy", name: COMMON_NAME }
    }

    fn id(_: &Holdings) -> &str {
        ""
    }

    fn is_expected(&self) -> bool {
        let may_exist = self.cx.is_deleting || self.has_had_a_policy();
        may_exist && !self.cx.spec.leaves_iam_alone && !self.cx.input.is_known_missing(self.label())
    }

    async fn find(&self) -> Result<Option<Holdings>> {
        let holdings = self.holdings().await?;
        let has_any = holdings.separate.is_some() || matches!(holdings.common, Common::Own(_));
        Ok(has_any.then_some(holdings))
    }

    async fn delete(&self, found: &Holdings) -> Result<()> {
        let mut common = found.common.clone();
        // If the separate policy has just gone, a cluster that is being deleted too has moved it.
        if found.separate.is_some() && !self.separate(self.cluster()).discard().await? {
            let now = self.holdings().await?;
            if now.separate.is_some() {
                return Err(Kind::Waiting.because("waiting for IAM to show where the policy has moved"));
            }
            common = now.common;
        }
        if matches!(common, Common::Own(_)) {
            self.give_up_common_name().await?;
        }
        Ok(())
    }
}

impl Spec<SharedPolicy<'_>> for SharedPolicy<'_> {
    fn diff(&self, found: Option<&Holdings>) -> Vec<Difference> {
        let Some(holdings) = found else { return Difference::between("role", "", self.role).into_iter().collect() };
        let document = self.document_for(self.cluster());
        let separate = holdings.separate.as_ref().and_then(|content| content.diff(&document));
        let common = match &holdings.common {
            Common::Free => Difference::between("name", separate_name(self.cluster()), COMMON_NAME),
            Common::Own(content) => content.diff(&document),
            Common::Taken(_) => None,
        };
        separate.into_iter().chain(common).collect()
    }

    async fn create(&self) -> Result<Holdings> {
        match self.separate(self.cluster()).put(&self.document_for(self.cluster())).await {
            Ok(()) => self.take_common_name().await?,
            Err(error) if error.kind == Kind::Quota => self.overwrite_common().await?,
            Err(error) => return Err(error),
        }
        Ok(self.planned(None))
    }

    fn can_update_outlast_the_cluster(&self) -> bool {
        true
    }

    async fn update(&self, found: &Holdings) -> Result<Holdings> {
        let document = self.document_for(self.cluster());
        if found.separate.as_ref().is_some_and(|content| *content != Content::Read(document.clone())) {
            self.separate(self.cluster()).put(&document).await?;
        }
        match &found.common {
            Common::Free => self.take_common_name().await?,
            Common::Own(_) => self.common().put(&document).await?,
            Common::Taken(_) => {}
        }
        Ok(self.planned(None))
    }

    /// Under which name the policy has ended up matters to nobody afterwards.
    fn planned(&self, _: Option<Holdings>) -> Holdings {
        Holdings { separate: None, common: Common::Own(Content::Read(self.document_for(self.cluster()))) }
    }
}
