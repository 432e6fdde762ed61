//! Whether the credentials are for the project that the cluster lives in.
//!
//! To another project's credentials every server group looks lost. They would make new ones there, and a
//! deletion would leave the real ones behind.

use serde_json::Value;
use trowel_api::json::text_at;
use trowel_gardener::Extension;

use crate::{
    Error, Kind, Pass, Result,
    openstack::client::{Network, Object, SecurityGroup, Session},
    pass::Label,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Nothing speaks against the credentials.
    Fitting,
    OtherProject,
    /// They find nothing of the cluster, which may also have been deleted by hand.
    NothingFound,
}

/// `noted` is the project that an earlier pass has worked in. `look_again`: the verdict may stop the
/// operation, so a stale read must not decide it.
pub async fn judge(
    session: &Session<'_>,
    pass: &Pass<'_>,
    worker: &Extension,
    noted: Option<&str>,
    look_again: bool,
) -> Result<Verdict> {
    if noted.is_some_and(|project| session.is_project(project)) {
        return Ok(Verdict::Fitting);
    }
    let without_evidence = if noted.is_some() { Verdict::OtherProject } else { Verdict::Fitting };
    let status = &worker.spec.infrastructure_provider_status;
    let network = Some(text_at(status, "/networks/id")).filter(|id| is_neutron_id(id));
    let security_group = nodes_security_group(status).filter(|id| is_neutron_id(id));
    if network.or(security_group).is_none() || !session.offers(Network::SERVICE)? {
        return Ok(without_evidence);
    }
    let look = || find_infrastructure(session, network, security_group);
    let label = Label { kind: Network::KIND, name: network.unwrap_or_default() };
    let found = if look_again { pass.look_until_sure(label, look).await } else { look().await };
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

pub fn refusal(session: &Session<'_>) -> Error {
    let project = session.project();
    Kind::Configuration
        .because(format!(
            "spec.secretRef: the credentials are for the project {project}, which has neither the cluster's network nor its server groups"
        ))
        .advice("a cluster cannot move to another project, so use credentials for the one that it was made in")
}

/// Whether the cluster's infrastructure is in the session's project. `None` if it is nowhere to be seen.
async fn find_infrastructure(
    session: &Session<'_>,
    network: Option<&str>,
    security_group: Option<&str>,
) -> Result<Option<bool>> {
    if let Some(id) = security_group
        && let Some(group) = session.get_object::<SecurityGroup>(id).await?
    {
        return Ok(Some(session.is_in_project(&group.identity)));
    }
    let Some(id) = network else { return Ok(None) };
    // A network that the user has supplied may be shared from another project, and then proves nothing.
    let network = session.get_object::<Network>(id).await?;
    Ok(network.filter(|network| session.is_in_project(&network.identity)).map(|_| true))
}

fn nodes_security_group(status: &Value) -> Option<&str> {
    status["securityGroups"].as_array()?.iter().find(|group| group["purpose"] == "nodes")?["id"].as_str()
}

/// A Worker that was written by hand may have placeholders, and a dry run has no IDs yet.
fn is_neutron_id(id: &str) -> bool {
    id.len() == 36 && id.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-')
}
