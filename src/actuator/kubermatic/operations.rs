//! The sequence of Reconcile and Delete, up to where a cloud's passes take over.

use std::time::Duration;

use trowel_api::{
    Operation, patch,
    v1::{Blocker, Change, Done, Outcome, Query, Wait, blocker::Party, outcome},
};
use trowel_cloud::{Error, Kind};
use trowel_kubermatic::{CURRENT_REVISION, Cloud, Cluster, Datacenter, DatacenterKind};

use super::{
    call::KubermaticCall,
    draft::{ClusterDraft, changes},
    input::blame,
    passes::Passes,
    provider::ClusterProvider,
};
use crate::{
    handle::CallHandle,
    outcome::{FORCED, failure},
    settings::Settings,
};

/// How often to look whether the nodes, volumes and load balancers have gone. Kubermatic uses the same interval.
const OCCUPANT_WAIT: Duration = Duration::from_secs(5);

/// `provider` is `None` for a datacenter that needs no work in a cloud.
pub async fn run(
    provider: Option<&dyn ClusterProvider>,
    call: &KubermaticCall,
    settings: &Settings,
    handle: &dyn CallHandle,
) -> Outcome {
    let passes = Passes { provider, call, settings, handle };
    let ended = match call.operation {
        Operation::Delete => delete(call, &passes).await,
        _ => reconcile(call, &passes).await,
    };
    ended.unwrap_or_else(|error| Outcome { result: Some(failure(&[&error], "", None)), ..Outcome::default() })
}

async fn reconcile(call: &KubermaticCall, passes: &Passes<'_>) -> Result<Outcome, Error> {
    let cluster = Cluster(&call.object);
    cluster.check_metadata()?;
    let datacenter = Datacenter::of(cluster, &call.seed).map_err(blame)?;
    let provider = datacenter.provider().map_err(blame)?;
    check_claims(cluster, provider)?;
    if let DatacenterKind::Cloud(cloud) = provider {
        check_for_cloud(cluster, datacenter, cloud)?;
        return Ok(passes.run(cloud, datacenter).await);
    }
    // The migrations have nothing to do here, but are recorded all the same.
    cluster.revision()?;
    let mut updated = call.object.clone();
    patch::apply(&mut updated, &cluster.raising(CURRENT_REVISION));
    Ok(done(changes(&call.object, &updated), Vec::new()))
}

async fn delete(call: &KubermaticCall, passes: &Passes<'_>) -> Result<Outcome, Error> {
    let cluster = Cluster(&call.object);
    cluster.check_metadata()?;
    if !call.force
        && let Some(provider) = call.datacenter_kind
    {
        check_claims(cluster, provider)?;
    }
    let cloud = match call.datacenter_kind {
        Some(DatacenterKind::Cloud(cloud)) if !cluster.is_released() => cloud,
        _ => return Ok(done(Vec::new(), Vec::new())),
    };
    if call.force {
        let draft = ClusterDraft::new(cluster, cloud, false);
        draft.release_all();
        return Ok(done(changes(&call.object, &draft.to_value()), vec![FORCED.to_owned()]));
    }
    let occupants = cluster.occupants();
    if !occupants.is_empty() && !call.dry_run {
        return Ok(wait_for_occupants(call, &occupants));
    }
    let datacenter = Datacenter::of(cluster, &call.seed).map_err(blame)?;
    datacenter.provider().map_err(blame)?;
    check_for_cloud(cluster, datacenter, cloud)?;
    Ok(passes.run(cloud, datacenter).await)
}

/// This wait has no time limit, because draining the nodes takes as long as the user's workloads ask.
fn wait_for_occupants(call: &KubermaticCall, occupants: &[(&str, &str)]) -> Outcome {
    let mut blockers = Vec::new();
    let mut names = Vec::new();
    for (finalizer, name) in occupants {
        blockers.push(Blocker::new("finalizer", finalizer, format!("for the {name}")).up_to(Party::PlatformOperator));
        names.push(*name);
    }
    let message =
        format!("waiting for Kubermatic to remove the cluster's {}: {}", names.join(", "), Blocker::list(&blockers));
    let wait = Wait {
        delay: Some(OCCUPANT_WAIT.into()),
        message,
        blockers,
        continuation: None,
        wake_on: vec![Query::all(call.api_version(), "Cluster", "").named(Cluster(&call.object).name())],
    };
    Outcome { result: Some(outcome::Result::Wait(wait)), ..Outcome::default() }
}

fn check_for_cloud(cluster: Cluster<'_>, datacenter: Datacenter<'_>, cloud: Cloud) -> Result<(), Error> {
    datacenter.check_place(cloud).map_err(blame)?;
    Ok(cluster.check_cloud(cloud)?)
}

/// If the datacenter has been given to another provider, nobody would look after what the cluster owns.
fn check_claims(cluster: Cluster<'_>, provider: DatacenterKind) -> Result<(), Error> {
    let is_stranded = |cloud: &Cloud| Some(*cloud) != provider.cloud() && !cluster.claims(*cloud).is_empty();
    match Cloud::ALL.into_iter().find(is_stranded) {
        Some(cloud) => Err(Kind::Platform.because(format!(
            "the Cluster has finalizers for {}, but the Seed's datacenter {:?} is on {}",
            cloud.key(),
            cluster.datacenter(),
            provider.key()
        ))),
        None => Ok(()),
    }
}

fn done(changes: Vec<Change>, warnings: Vec<String>) -> Outcome {
    Outcome { changes, warnings, result: Some(outcome::Result::Done(Done {})), ..Outcome::default() }
}
