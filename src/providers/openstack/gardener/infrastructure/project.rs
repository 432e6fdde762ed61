//! Checks, before any write, that the credentials are for the project that the cluster lives in.
//!
//! Credentials for another project see none of the cluster's resources. Going on with them would build a second set
//! there, or end a deletion with the first still in place. A state that records its project is checked when the
//! [`Context`] is opened. This module is for a state of the Go extension, which does not.

use futures::join;
use trowel_cloud::{
    Error, Kind,
    pass::{Label, StepResult},
    resource::Resource,
};

use super::{context::Context, keys, own::Own, supplied};
use crate::client::{Network, Object};

/// What the credentials see of the resources that the state records.
#[derive(PartialEq)]
enum Visibility {
    /// There is nothing to judge: the state records its project, or too little to go by.
    Inconclusive,
    Something,
    Nothing,
}

/// An administrator's credentials see into other projects, so with them the lookups themselves fail. The steps
/// make the same reads, so this costs no request.
async fn look(cx: &Context<'_>) -> StepResult<Visibility> {
    if cx.pass.recall(keys::PROJECT).is_some() {
        return Ok(Visibility::Inconclusive);
    }
    let router = Own::router(cx);
    let network = Own::network(cx);
    let group = Own::security_group(cx);
    let (router, network, group) = join!(is_missing(cx, &router), is_missing(cx, &network), is_missing(cx, &group));
    let missing: Vec<bool> = [router?, network?, group?].into_iter().flatten().collect();
    if missing.contains(&false) {
        return Ok(Visibility::Something);
    }
    // Any one resource may have been deleted by hand, so it takes two missing ones to doubt the credentials.
    let is_all_missing = missing.len() >= 2 || (missing.len() == 1 && is_users_network_missing(cx).await?);
    Ok(if is_all_missing { Visibility::Nothing } else { Visibility::Inconclusive })
}

pub async fn check_before_reconcile(cx: &Context<'_>) -> StepResult<()> {
    // A deletion empties the state, and leaves the IDs in `providerStatus`.
    let was_deleted =
        cx.infrastructure.status.state["data"].as_object().is_some_and(|data| !data.contains_key(keys::NETWORK));
    if look(cx).await? != Visibility::Nothing || was_deleted {
        return Ok(());
    }
    Err(cx.pass.stop(sees_nothing(cx, "so nothing is created there")))
}

pub async fn check_before_deleting(cx: &Context<'_>) -> StepResult<()> {
    // A manifest keeps its state, and must be safe to delete twice.
    let is_manifest = !cx.infrastructure.is_deleting();
    match look(cx).await? {
        Visibility::Nothing if is_manifest => {
            let project = cx.session.project();
            cx.pass.warn(format!(
                "the project {project} has none of the cluster's resources; any in another project stay"
            ));
        }
        Visibility::Nothing => {
            return Err(cx.pass.stop(sees_nothing(cx, "where a deletion would leave everything behind")));
        }
        // Without the project on record, a second try could not tell deleted resources from those in another project.
        Visibility::Something if !is_manifest => {
            cx.pass.remember(keys::PROJECT, cx.session.project());
            cx.pass.checkpoint();
        }
        Visibility::Something | Visibility::Inconclusive => {}
    }
    Ok(())
}

fn sees_nothing(cx: &Context<'_>, consequence: &str) -> Error {
    Kind::Configuration
        .because(format!("the project {} has none of the cluster's resources", cx.session.project()))
        .advice(format!("the credentials seem to be for another project, {consequence}"))
        .advice("if all were deleted on purpose, the operator must remove status.state and status.providerStatus")
}

async fn is_users_network_missing(cx: &Context<'_>) -> StepResult<bool> {
    let Some(id) = &cx.supplied.network else { return Ok(false) };
    let found = cx.pass.about(Label { kind: Network::KIND, name: id }, supplied::network(cx, id).await)?;
    Ok(found.is_none())
}

/// Returns `None` if the state does not record the resource as the cluster's own.
async fn is_missing(cx: &Context<'_>, resource: &impl Resource) -> StepResult<Option<bool>> {
    if resource.recorded().is_none() {
        return Ok(None);
    }
    Ok(Some(cx.pass.find(resource).await?.is_none()))
}
