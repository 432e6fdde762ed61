//! `ClusterActuator`: the cloud of a Kubermatic Cluster, whichever its datacenter names.

mod call;
mod passes;

use std::time::Duration;

pub use call::Call;
use serde_json::{Value, json};
use trowel_api::{
    Operation, patch,
    v1::{Blocker, Change, Done, Outcome, Query, Wait, blocker::Party, outcome},
};
use trowel_cloud::{
    Error, Kind,
    kubermatic::{Ledger, blame},
};
use trowel_kubermatic::{CURRENT_REVISION, Cloud, Cluster, Datacenter, Provider};

use crate::{
    Shared,
    line::Line,
    outcome::{FORCED, failure},
};

/// Kubermatic's own step.
const OCCUPANT_WAIT: Duration = Duration::from_secs(5);

pub async fn run(shared: &Shared, call: &Call, line: &Line) -> Outcome {
    let ended = match call.operation {
        Operation::Delete => delete(shared, call, line).await,
        _ => reconcile(shared, call, line).await,
    };
    ended.unwrap_or_else(|error| Outcome { result: Some(failure(&[&error], "", None)), ..Outcome::default() })
}

async fn reconcile(shared: &Shared, call: &Call, line: &Line) -> Result<Outcome, Error> {
    let cluster = Cluster(&call.object);
    cluster.check_metadata()?;
    let datacenter = Datacenter::of(cluster, &call.seed).map_err(blame)?;
    let provider = datacenter.provider().map_err(blame)?;
    check_claims(cluster, provider)?;
    if let Provider::Cloud(cloud) = provider {
        check_for_cloud(cluster, datacenter, cloud)?;
        return Ok(passes::run(shared, call, line, cloud, datacenter).await);
    }
    // The migrations have nothing to do here, but are recorded all the same.
    cluster.revision()?;
    let mut draft = call.object.clone();
    patch::apply(&mut draft, &cluster.raising(CURRENT_REVISION));
    Ok(done(changes(&call.object, &draft), Vec::new()))
}

async fn delete(shared: &Shared, call: &Call, line: &Line) -> Result<Outcome, Error> {
    let cluster = Cluster(&call.object);
    cluster.check_metadata()?;
    if let Some(provider) = call.provider.filter(|_| !call.force) {
        check_claims(cluster, provider)?;
    }
    let Some(cloud) = call.provider.and_then(Provider::cloud).filter(|_| !cluster.is_released()) else {
        return Ok(done(Vec::new(), Vec::new()));
    };
    if call.force {
        let ledger = Ledger::new(cluster, cloud, false);
        ledger.release_all();
        return Ok(done(changes(&call.object, &ledger.draft()), vec![FORCED.to_owned()]));
    }
    let occupants = cluster.occupants();
    if !occupants.is_empty() && !call.dry_run {
        // With no limit: draining the nodes takes as long as the user's workloads ask.
        let held = |(finalizer, words): &(&str, &str)| {
            Blocker::new("finalizer", finalizer, format!("for the {words}")).up_to(Party::PlatformOperator)
        };
        let (blockers, words) =
            (Vec::from_iter(occupants.iter().map(held)), Vec::from_iter(occupants.iter().map(|it| it.1)));
        let wait = Wait {
            delay: Some(OCCUPANT_WAIT.into()),
            message: format!(
                "waiting for Kubermatic to remove the cluster's {}: {}",
                words.join(", "),
                Blocker::list(&blockers)
            ),
            blockers,
            continuation: None,
            wake_on: vec![Query::all(call.api_version(), "Cluster", "").named(cluster.name())],
        };
        return Ok(Outcome { result: Some(outcome::Result::Wait(wait)), ..Outcome::default() });
    }
    let datacenter = Datacenter::of(cluster, &call.seed).map_err(blame)?;
    datacenter.provider().map_err(blame)?;
    check_for_cloud(cluster, datacenter, cloud)?;
    Ok(passes::run(shared, call, line, cloud, datacenter).await)
}

fn check_for_cloud(cluster: Cluster<'_>, datacenter: Datacenter<'_>, cloud: Cloud) -> Result<(), Error> {
    datacenter.check_place(cloud).map_err(blame)?;
    Ok(cluster.check_cloud(cloud)?)
}

/// If the datacenter has been given to another provider, nobody would look after what the cluster owns.
fn check_claims(cluster: Cluster<'_>, provider: Provider) -> Result<(), Error> {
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

/// Names, IDs and finalizers go in one patch, so that none is ever stored without the others.
fn changes(stored: &Value, draft: &Value) -> Vec<Change> {
    let Some(Value::Object(mut merge)) = patch::replacing(&[stored], draft) else { return Vec::new() };
    let status = merge.remove("status");
    let record = |merge| Change::patch(stored, "", &Value::Object(merge), "record what is in the cloud, and whose");
    let object = Some(merge).filter(|merge| !merge.is_empty()).map(|merge| record(merge).if_unchanged(stored));
    let status = status.map(|it| Change::patch(stored, "status", &json!({"status": it}), "record the migrations"));
    object.into_iter().chain(status).collect()
}
