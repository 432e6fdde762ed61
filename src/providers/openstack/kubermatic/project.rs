//! Whether the credentials and the catalog lead to the project and the region that the cluster lives in.

use trowel_actuator::kubermatic::location::{Level, Location};
use trowel_cloud::{Kind, Result};
use trowel_kubermatic::annotation::{OPENSTACK_PROJECT, OPENSTACK_REGION};

use super::{
    context::Context,
    part::{Part, ROUTER_FIELD},
};
use crate::client::{Object, Service};

fn project<'a>(cx: &'a Context<'a>) -> Location<'a> {
    Location { input: cx.input, annotation: OPENSTACK_PROJECT, level: Level::Project, current: cx.session.project() }
}

/// Returns `None` if the catalog has no Neutron at all.
fn region<'a>(cx: &'a Context<'a>) -> Option<Location<'a>> {
    let current = cx.session.region_of(Service::Neutron)?;
    Some(Location { input: cx.input, annotation: OPENSTACK_REGION, level: Level::Region, current })
}

/// Notes the project and the region on the Cluster. Call it once the cluster's own resources have been seen there.
pub fn record(cx: &Context<'_>) {
    project(cx).note();
    if let Some(region) = region(cx) {
        region.note();
    }
}

pub fn check_recorded(cx: &Context<'_>) -> Result<()> {
    project(cx).check()?;
    let Some(region) = region(cx) else { return Ok(()) };
    // The right region may be back in the next token's catalog.
    region.check().inspect_err(|_| cx.session.forget_catalog())
}

/// Fails if a resource of the cluster's own is in another project. An administrator's credentials see it from any.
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

/// Call this for a cluster that has run, if none of its own resources can be seen.
pub fn check_all_missing(cx: &Context<'_>) -> Result<()> {
    project(cx).check_when_all_is_missing()
}

pub fn check_before_deleting(cx: &Context<'_>, sees_any: bool) -> Result<()> {
    let has_run = !cx.stored(ROUTER_FIELD).is_empty();
    let claims = [Part::Network, Part::Router, Part::SecurityGroup].into_iter().filter(|part| cx.owns(*part));
    if !has_run || claims.count() < 2 {
        return Ok(());
    }
    project(cx).check_before_deleting(sees_any)
}
