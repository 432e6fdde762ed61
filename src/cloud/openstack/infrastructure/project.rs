//! Credentials for another project see none of the cluster's resources. Going on with them would build a
//! second set there, or end a deletion with the first still in place. So this is settled before any write.

use futures::join;

use super::{Context, own::Own, state};
use crate::{Error, Kind, Result, pass::Step, resource::Resource};

/// For a state that says which project it is about.
pub fn check_recorded(cx: &Context<'_>) -> Result<()> {
    match cx.pass.recall(state::PROJECT) {
        Some(project) if !cx.session.is_project(&project) => Err(elsewhere("the cluster", &project)),
        _ => Ok(()),
    }
}

/// For a state of the Go extension, which does not. An administrator's credentials see into other
/// projects, and fail here. The steps need the same reads, so this costs no request.
///
/// Returns whether it records several resources, and none of them can be seen.
pub async fn is_all_missing(cx: &Context<'_>) -> Step<bool> {
    if cx.pass.recall(state::PROJECT).is_some() {
        return Ok(false);
    }
    let (router, network, group) = (Own::router(cx), Own::network(cx), Own::security_group(cx));
    let (router, network, group) = join!(is_missing(cx, &router), is_missing(cx, &network), is_missing(cx, &group));
    let recorded: Vec<bool> = [router?, network?, group?].into_iter().flatten().collect();
    Ok(recorded.len() >= 2 && recorded.iter().all(|is_missing| *is_missing))
}

pub async fn check_before_reconcile(cx: &Context<'_>) -> Step<()> {
    // A deletion empties the state, and leaves the IDs in `providerStatus`.
    let was_deleted =
        cx.infrastructure.status.state["data"].as_object().is_some_and(|data| !data.contains_key(state::NETWORK));
    if !is_all_missing(cx).await? || was_deleted {
        return Ok(());
    }
    let error = Kind::Configuration
        .because(format!("the project {} has none of the cluster's resources", cx.session.project()))
        .advice("the credentials seem to be for another project, so nothing is created there")
        .advice("if all were deleted on purpose, the operator must remove status.state and status.providerStatus");
    Err(cx.pass.stop(error))
}

pub fn elsewhere(what: &str, project: &str) -> Error {
    let error = Kind::Configuration.because(format!("{what} belongs to the project {project}"));
    error.advice("the credentials are for another project, so it is left alone")
}

/// `None` if it is not recorded as the cluster's own.
async fn is_missing(cx: &Context<'_>, resource: &impl Resource) -> Step<Option<bool>> {
    if resource.recorded().is_none() {
        return Ok(None);
    }
    Ok(Some(cx.pass.find(resource).await?.is_none()))
}
