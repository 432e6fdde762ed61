//! Credentials for another project see none of the cluster's resources. Going on with them would build a
//! second set there, or end a deletion with the first still in place. So this is settled before any write.

use trowel_kubermatic::annotation::OPENSTACK_PROJECT;

use super::Context;
use crate::{Kind, Result, openstack::client::Object};

/// Notes the project, once the cluster's own resources have been seen there.
pub fn record(cx: &Context<'_>) {
    // A shim that stores no pending creates has a policy that would refuse this annotation too.
    if cx.input.pass.pending_creates().are_stored() || !cx.input.ledger.is_kept() {
        cx.input.ledger.annotate(OPENSTACK_PROJECT, cx.session.project());
    }
}

pub fn check_recorded(cx: &Context<'_>) -> Result<()> {
    let recorded = cx.input.cluster.annotation(OPENSTACK_PROJECT);
    if recorded.is_empty() || cx.session.is_project(recorded) {
        return Ok(());
    }
    let current = cx.session.project();
    Err(Kind::Configuration
        .because(format!(
            "the cluster's resources are in the project {recorded}, but the credentials are for {current}"
        ))
        .advice(format!(
            "correct the credentials or, if that project is gone, remove the annotation {OPENSTACK_PROJECT}"
        )))
}

/// For a resource of the cluster's own. An administrator's credentials see it from any project.
pub fn check_visible<T: Object>(cx: &Context<'_>, own: &T) -> Result<()> {
    match own.identity().project().filter(|project| !cx.session.is_project(project)) {
        Some(project) => Err(Kind::Configuration.because(format!(
            "the cluster's {} {} is in the project {project}, but the credentials are for {}",
            T::KIND,
            own.id(),
            cx.session.project()
        ))),
        None => Ok(()),
    }
}

/// For a cluster that has run, and none of whose own resources can be seen.
pub fn check_all_missing(cx: &Context<'_>) -> Result<()> {
    if !cx.input.cluster.annotation(OPENSTACK_PROJECT).is_empty() {
        return Ok(());
    }
    Err(Kind::Configuration
        .because(format!("the project {} has none of the cluster's resources", cx.session.project()))
        .advice("the credentials seem to be for another project, so nothing is created there")
        .advice("if all were deleted on purpose, empty spec.cloud.openstack.routerID"))
}
