//! Whether the credentials are for the project that the cluster lives in.
//!
//! To another project's credentials every server group looks lost. They would make new ones there, and a
//! deletion would leave the real ones behind.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::json::text_at;
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
};
use trowel_gardener::Extension;

use super::context::{Context, Input};
use crate::client::{Network, Object, SecurityGroup, ServerGroup, Session};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// Nothing speaks against the credentials.
    Fitting,
    OtherProject,
    /// They find nothing of the cluster, which may also have been deleted by hand.
    NothingFound,
}

/// Whether there is anything to judge the credentials by.
pub fn can_check_project(worker: &Extension, noted_project: Option<&str>) -> bool {
    let ids = InfrastructureIds::of(worker);
    noted_project.is_some() || !ids.is_empty()
}

/// Stops the pass if the credentials are for another project. This costs no request while the project lists a group
/// that the cluster is known to have.
///
/// `has_run` says that the cluster has had machines or groups, so that its infrastructure must exist.
pub(super) async fn check(
    cx: &Context<'_>,
    input: &Input<'_>,
    is_known: impl Fn(&ServerGroup) -> bool,
    has_run: bool,
) -> StepResult<()> {
    let listed = cx.pass.about(cx.label(), cx.list(&BTreeSet::new()).await)?;
    if listed.iter().any(is_known) {
        return Ok(());
    }
    match cx.pass.check(judge(cx, input, has_run).await)? {
        Verdict::Fitting => Ok(()),
        Verdict::NothingFound if !has_run => Ok(()),
        Verdict::NothingFound | Verdict::OtherProject => Err(cx.pass.stop(refusal(&cx.session))),
    }
}

pub(super) async fn check_before_machines_go(cx: &Context<'_>, input: &Input<'_>) -> StepResult<()> {
    // A manifest may be deleted twice, or after its Infrastructure. Nor is a roll stopped by what is only likely.
    let is_lenient = !input.worker.is_deleting();
    let look_again = input.noted_project.is_some() || !is_lenient;
    match cx.pass.check(judge(cx, input, look_again).await)? {
        Verdict::Fitting => Ok(()),
        Verdict::NothingFound if is_lenient => {
            cx.pass.warn(format!(
                "the project {} has nothing of the cluster; if it was made in another, its servers and server groups stay there",
                cx.session.project()
            ));
            Ok(())
        }
        Verdict::NothingFound => {
            Err(cx.pass.stop(refusal(&cx.session).advice("if all was deleted on purpose, force the Shoot's deletion")))
        }
        Verdict::OtherProject => Err(cx.pass.stop(refusal(&cx.session))),
    }
}

/// Set `look_again` if the verdict may stop the operation, so that a stale read does not decide it.
async fn judge(cx: &Context<'_>, input: &Input<'_>, look_again: bool) -> Result<Verdict> {
    let session = &cx.session;
    let noted = input.noted_project.as_deref();
    if noted.is_some_and(|project| session.is_project(project)) {
        return Ok(Verdict::Fitting);
    }
    let without_evidence = if noted.is_some() { Verdict::OtherProject } else { Verdict::Fitting };
    let ids = InfrastructureIds::of(input.worker);
    if ids.is_empty() || !session.offers(Network::SERVICE)? {
        return Ok(without_evidence);
    }
    let look = || find_infrastructure(session, ids);
    let label = Label { kind: Network::KIND, name: ids.network.unwrap_or_default() };
    let found = if look_again { cx.pass.look_until_sure(label, look).await } else { look().await };
    match found {
        Ok(Some(true)) => Ok(Verdict::Fitting),
        Ok(Some(false)) => Ok(Verdict::OtherProject),
        Ok(None) if noted.is_some() => Ok(Verdict::OtherProject),
        Ok(None) => Ok(Verdict::NothingFound),
        Err(error) if look_again && matches!(error.kind, Kind::Waiting | Kind::Unavailable) => Err(error),
        // The Go extension's Worker never asks Neutron, so a refusal there must not stop this one.
        Err(_) => Ok(without_evidence),
    }
}

fn refusal(session: &Session<'_>) -> Error {
    let project = session.project();
    Kind::Configuration
        .in_field("spec.secretRef", format!(
            "the credentials are for the project {project}, which has neither the cluster's network nor its server groups"
        ))
        .advice("a cluster cannot move to another project, so use credentials for the one that it was made in")
}

/// Whether the cluster's infrastructure is in the session's project. Returns `None` if it is nowhere to be seen.
async fn find_infrastructure(session: &Session<'_>, ids: InfrastructureIds<'_>) -> Result<Option<bool>> {
    if let Some(id) = ids.security_group
        && let Some(group) = session.get_object::<SecurityGroup>(id).await?
    {
        return Ok(Some(session.is_in_project(&group.identity)));
    }
    let Some(id) = ids.network else { return Ok(None) };
    // A network that the user has supplied may be shared from another project, and then proves nothing.
    let network = session.get_object::<Network>(id).await?;
    Ok(network.is_some_and(|network| session.is_in_project(&network.identity)).then_some(true))
}

/// The IDs of the cluster's network and of the nodes' security group.
#[derive(Clone, Copy)]
struct InfrastructureIds<'a> {
    network: Option<&'a str>,
    security_group: Option<&'a str>,
}

impl<'a> InfrastructureIds<'a> {
    fn of(worker: &'a Extension) -> Self {
        let status = &worker.spec.infrastructure_provider_status;
        let network = text_at(status, "/networks/id");
        Self {
            network: is_neutron_id(network).then_some(network),
            security_group: nodes_security_group(status).filter(|id| is_neutron_id(id)),
        }
    }

    fn is_empty(self) -> bool {
        self.network.is_none() && self.security_group.is_none()
    }
}

fn nodes_security_group(status: &Value) -> Option<&str> {
    status["securityGroups"].as_array()?.iter().find(|group| group["purpose"] == "nodes")?["id"].as_str()
}

/// A Worker that was written by hand may have placeholders, and a dry run has no IDs yet.
fn is_neutron_id(id: &str) -> bool {
    id.len() == 36 && id.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-')
}
