//! Credentials for another project see none of the cluster's resources. Going on with them would build a
//! second set there, or end a deletion with the first still in place. So this is settled before any write.

use futures::join;
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
    resource::Resource,
};

use super::{Context, own::Own, state, supplied};
use crate::client::{Network, Object};

/// For a state that says which project it is about.
pub fn check_recorded(cx: &Context<'_>) -> Result<()> {
    match cx.pass.recall(state::PROJECT) {
        Some(project) if !cx.session.is_project(&project) => Err(elsewhere("the cluster", &project)),
        _ => Ok(()),
    }
}

/// What the credentials see of the cluster, for a state of the Go extension, which does not say its project.
#[derive(PartialEq)]
enum Sight {
    /// The state says its project, or records too little to go by.
    Unneeded,
    Something,
    Nothing,
}

/// An administrator's credentials see into other projects, and fail here. The steps need the same
/// reads, so this costs no request.
async fn look(cx: &Context<'_>) -> StepResult<Sight> {
    if cx.pass.recall(state::PROJECT).is_some() {
        return Ok(Sight::Unneeded);
    }
    let router = Own::router(cx);
    let network = Own::network(cx);
    let group = Own::security_group(cx);
    let (router, network, group) = join!(is_missing(cx, &router), is_missing(cx, &network), is_missing(cx, &group));
    let recorded: Vec<bool> = [router?, network?, group?].into_iter().flatten().collect();
    if recorded.contains(&false) {
        return Ok(Sight::Something);
    }
    // Any one resource may have been deleted by hand.
    let is_all_missing = recorded.len() >= 2 || (recorded.len() == 1 && is_users_network_missing(cx).await?);
    Ok(if is_all_missing { Sight::Nothing } else { Sight::Unneeded })
}

pub async fn check_before_reconcile(cx: &Context<'_>) -> StepResult<()> {
    // A deletion empties the state, and leaves the IDs in `providerStatus`.
    let was_deleted =
        cx.infrastructure.status.state["data"].as_object().is_some_and(|data| !data.contains_key(state::NETWORK));
    if look(cx).await? != Sight::Nothing || was_deleted {
        return Ok(());
    }
    Err(cx.pass.stop(sees_nothing(cx, "so nothing is created there")))
}

pub async fn check_before_deleting(cx: &Context<'_>) -> StepResult<()> {
    // A manifest keeps its state, and must be safe to delete twice.
    let is_manifest = !cx.infrastructure.is_deleting();
    match look(cx).await? {
        Sight::Nothing if is_manifest => {
            let project = cx.session.project();
            cx.pass.warn(format!(
                "the project {project} has none of the cluster's resources; any in another project stay"
            ));
        }
        Sight::Nothing => return Err(cx.pass.stop(sees_nothing(cx, "where a deletion would leave everything behind"))),
        // Otherwise a second try could not tell what the first has deleted from what is in another project.
        Sight::Something if !is_manifest => {
            cx.pass.remember(state::PROJECT, cx.session.project());
            cx.pass.checkpoint();
        }
        Sight::Something | Sight::Unneeded => {}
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

pub fn elsewhere(what: &str, project: &str) -> Error {
    let error = Kind::Configuration.because(format!("{what} belongs to the project {project}"));
    error.advice("the credentials are for another project, so it is left alone")
}

/// `None` if it is not recorded as the cluster's own.
async fn is_missing(cx: &Context<'_>, resource: &impl Resource) -> StepResult<Option<bool>> {
    if resource.recorded().is_none() {
        return Ok(None);
    }
    Ok(Some(cx.pass.find(resource).await?.is_none()))
}
