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
mod context;
mod login;
mod permissions;
mod policies;
mod policy;
mod preflight;
mod profile;
mod provider;
mod prune;
mod role;
mod security_group;
mod shared_policy;
mod survey;
mod vpc;

use context::{CLOUD, Context, EVERYTHING, LEGACY_GROUP, LEGACY_PROFILE, LEGACY_ROLE, LEGACY_TAGS};
use futures::join;
pub use provider::Clusters;
use trowel_actuator::kubermatic::Input;
use trowel_cloud::pass::{Label, StepResult};
use trowel_kubermatic::annotation;

use crate::client::Aws;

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

    let network = async {
        let group = security_group::ensure(cx, &vpc, &route_table, &networking).await?;
        cluster_tag::ensure(cx, &vpc, route_table, group).await
    };
    // The annotation also tells later passes that the role has had this cluster's policy.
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
        role.and(profile)?;
        // The legacy finalizers can go once the resources that they stood for are tagged.
        draft.release(LEGACY_ROLE);
        draft.release(LEGACY_PROFILE);
        Ok(())
    };
    let (network, iam) = join!(network, iam);
    network?;
    draft.release(LEGACY_GROUP);
    draft.release(LEGACY_TAGS);
    iam
}

pub async fn delete(aws: &Aws, input: Input<'_>) -> StepResult<()> {
    let cx = &Context { is_deleting: true, ..input.pass.check(Context::open(aws, input))? };
    input.pass.check(account::check_region(cx))?;
    input.pass.check(account::check(cx).await)?;
    let (network, iam) = join!(remove_from_vpc(cx), remove_from_iam(cx));
    // Last, so that no retry repeats it: the policy under the common name may be another cluster's by then.
    if let Some(role_that_stays) = network.and(iam)? {
        shared_policy::remove(cx, &role_that_stays).await?;
    }
    input.draft.release_all();
    Ok(())
}

async fn remove_from_vpc(cx: &Context<'_>) -> StepResult<()> {
    // While a request to set the tag is pending, the tag goes first. That request would fail once the group is gone, so
    // the tag would never appear and end the wait for it early.
    if cx.input.pass.pending_creates().mentions(Label { kind: "tag", name: &cx.cluster_tag }) {
        cluster_tag::remove(cx, &[]).await?;
    }
    let removed = security_group::remove(cx).await?;
    cluster_tag::remove(cx, &removed).await
}

/// Returns the control-plane role if it stays, and may still have the cluster's policy.
async fn remove_from_iam(cx: &Context<'_>) -> StepResult<Option<String>> {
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
}
