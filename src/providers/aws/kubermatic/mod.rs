//! A Kubermatic Cluster on AWS.
//!
//! ```text
//! VPC ── route table ──┬── cluster tag       control-plane role ── policy
//!     ├─ subnets ──────┤                     instance profile ── worker role ── policy
//!     └─ security group┘
//! ```
//!
//! The VPC, its subnets and the route table are never made or deleted. Anything else is the
//! cluster's own if it bears the owner tag, or if a finalizer from before that tag says so.

mod account;
mod cluster_tag;
mod login;
mod policies;
mod policy;
mod preflight;
mod profile;
mod provider;
mod role;
mod security_group;
mod shared_policy;
mod survey;
mod vpc;

use futures::join;
pub use provider::Clusters;
use serde::Deserialize;
use trowel_actuator::kubermatic::Input;
use trowel_api::v1::Difference;
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
};
use trowel_kubermatic::{Cloud, annotation};

use crate::client::{Aws, List, Region, Session, Tag};

const CLOUD: Cloud = Cloud::Aws;

/// Each is followed by the cluster's name.
const OWNER_TAG: &str = "owned-by.kubermatic.k8c.io/";
const CLUSTER_TAG: &str = "kubernetes.io/cluster/";

/// The suffixes of the finalizers. Until v2.19 there was one for each resource.
const EVERYTHING: &str = "";
const LEGACY_GROUP: &str = "-security-group";
const LEGACY_PROFILE: &str = "-instance-profile";
const LEGACY_ROLE: &str = "-control-plane-role";
const LEGACY_TAGS: &str = "-tags";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(rename = "disableIAMReconciling")]
    leaves_iam_alone: bool,
    /// The one role of a cluster from before 2020.
    role_name: String,
}

#[derive(Deserialize)]
struct Datacenter {
    region: String,
}

/// What every step works with.
struct Context<'a> {
    input: Input<'a>,
    session: Session<'a>,
    spec: Spec,
    owner_tag: String,
    /// By which Kubernetes' cloud provider finds what it may use.
    cluster_tag: String,
    is_deleting: bool,
}

pub async fn reconcile(aws: &Aws, input: Input<'_>) -> StepResult<()> {
    let cx = &input.pass.check(Context::open(aws, input))?;
    let converged = Box::pin(converge(cx)).await;
    Box::pin(async { join!(preflight::check(cx), survey::search(cx)) }).await;
    converged
}

async fn converge(cx: &Context<'_>) -> StepResult<()> {
    let input = cx.input;
    let draft = cx.input.draft;
    let networking = input.networking(CLOUD)?;
    input.pass.check(account::check_region(cx))?;
    input.migration(1, security_group::allow_icmp(cx)).await?;
    input.migration(2, role::record_arn(cx)).await?;
    input.pass.check(account::check(cx).await)?;

    let (vpc, route_table) = vpc::read(cx).await?;
    draft.claim(EVERYTHING);
    input.write_ahead()?;

    // Once what they stood for is tagged.
    let release = |legacy: [&str; 2]| legacy.into_iter().for_each(|suffix| draft.release(suffix));
    let network = async {
        let group = security_group::ensure(cx, &vpc, &route_table, &networking).await?;
        cluster_tag::ensure(cx, &vpc, route_table, group).await
    };
    // It also tells later passes that the role has had this cluster's policy.
    let note_region = || draft.annotate(annotation::AWS_REGION, &cx.session.region.name);
    let iam = async {
        if cx.spec.leaves_iam_alone {
            note_region();
            return Ok(());
        }
        let (role, profile) = join!(role::ensure_control_plane(cx), profile::ensure(cx));
        if role.is_ok() {
            note_region();
        }
        role.and(profile).inspect(|()| release([LEGACY_ROLE, LEGACY_PROFILE]))
    };
    let (network, iam) = join!(network, iam);
    network.inspect(|()| release([LEGACY_GROUP, LEGACY_TAGS])).and(iam)
}

pub async fn delete(aws: &Aws, input: Input<'_>) -> StepResult<()> {
    let cx = &Context { is_deleting: true, ..input.pass.check(Context::open(aws, input))? };
    input.pass.check(account::check_region(cx))?;
    input.pass.check(account::check(cx).await)?;
    let network = async {
        // A late request to set the tag would fail without the group, so the wait for it could not end early.
        if input.pass.pending_creates().mentions(Label { kind: "tag", name: &cx.cluster_tag }) {
            cluster_tag::remove(cx, &[]).await?;
        }
        let removed = security_group::remove(cx).await?;
        cluster_tag::remove(cx, &removed).await
    };
    let iam = async {
        if cx.spec.leaves_iam_alone && !profile::may_be_left_over(cx).await {
            return Ok(None);
        }
        if cx.spec.role_name.is_empty() {
            let (profile, role) = join!(profile::remove(cx), role::remove_control_plane(cx));
            return profile.and(role);
        }
        // The oldest clusters have their control-plane role in the profile.
        profile::remove(cx).await?;
        role::remove_control_plane(cx).await
    };
    let (network, iam) = join!(network, iam);
    // Last, so that no retry repeats it: the policy under the common name may be another cluster's by then.
    if let Some(role_that_stays) = network.and(iam)? {
        shared_policy::remove(cx, &role_that_stays).await?;
    }
    input.draft.release_all();
    Ok(())
}

impl<'a> Context<'a> {
    fn open(aws: &'a Aws, input: Input<'a>) -> Result<Self> {
        let spec = input.cluster.spec(CLOUD)?;
        let Datacenter { region } = input.datacenter.spec(CLOUD)?;
        let malformed = || input.datacenter.fault(CLOUD, "region", format!("{region:?} is not a region's name"));
        let region = Region::new(&region).ok_or_else(malformed)?;
        Ok(Self {
            session: aws.session(login::read(input.credentials)?, region, input.pass)?,
            owner_tag: format!("{OWNER_TAG}{}", input.cluster.name()),
            cluster_tag: format!("{CLUSTER_TAG}{}", input.cluster.name()),
            is_deleting: false,
            input,
            spec,
        })
    }

    /// Whether IAM should have the resource that this field names. A deletion expects even one that is
    /// not named, since the last pass may have ended just after making it.
    fn expects_in_iam(&self, label: Label<'_>, field: &str) -> bool {
        let may_exist = self.is_deleting || !self.input.draft.field(field).is_empty();
        may_exist && !self.spec.leaves_iam_alone && !self.input.is_known_missing(label)
    }

    fn is_tagged(&self, tags: &List<Tag>) -> bool {
        tags.value(&self.owner_tag) == Some("")
    }

    fn lacking_tag(&self, tags: Option<&List<Tag>>) -> Option<Difference> {
        Difference::between("tag", "", &self.owner_tag).filter(|_| !tags.is_some_and(|tags| self.is_tagged(tags)))
    }

    fn with_tag(&self, mut tags: List<Tag>) -> List<Tag> {
        tags.items.insert(0, Tag { key: self.owner_tag.clone(), value: String::new() });
        tags
    }

    /// As IAM takes it.
    fn tag_parameters(&self) -> [(&str, &str); 2] {
        [("Tags.member.1.Key", &self.owner_tag), ("Tags.member.1.Value", "")]
    }
}

/// AWS's reads lag behind its writes. So a write can find that what was just made is not there yet,
/// or that what a read did not show is there already. The next look decides.
fn patiently(error: Error) -> Error {
    if matches!(error.kind, Kind::Gone | Kind::Exists) { Error { kind: Kind::Waiting, ..error } } else { error }
}
