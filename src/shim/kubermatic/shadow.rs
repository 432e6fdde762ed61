//! Shadowing Kubermatic's own cloud controller.

use serde_json::Value;
use trowel_api::{Actuator, is_deleting, plan::Plan};
use trowel_kubermatic::{Cluster, Datacenter};

use super::{Shim, controller::Triggers, status, subject};
use crate::{
    attempt::Trouble,
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED},
    queue::Key,
    shadow, view,
};

/// Never returns.
pub async fn watch(shim: &Shim) {
    let success = |outline: &Value| last_success(shim, outline);
    let plan = async |key: &Key| plan(shim, &key.name).await;
    shadow::watch::<Triggers>(&shim.seed, &shim.metrics, Actuator::Cluster, success, plan).await;
}

/// The time of Kubermatic's latest full pass. `None` unless the Cluster rests after one.
fn last_success(shim: &Shim, object: &Value) -> Option<String> {
    if !shim.handles(Cluster(object)) || is_deleting(object) || !status::says_done(object) {
        return None;
    }
    object.pointer(status::LAST_PASS)?.as_str().map(str::to_owned)
}

async fn plan(shim: &Shim, name: &str) -> Result<Option<Plan>, Trouble> {
    let client = shim.seed.parsing_only(subject::USED);
    let place = KUBERMATIC_CLUSTER.at("", name);
    let seeds_place = KUBERMATIC_SEED.at(&shim.options.namespace, &shim.options.seed_name);
    let (object, seed) = tokio::try_join!(client.get(place), shim.seed.get(seeds_place))?;
    let seed = seed.ok_or_else(|| Trouble::Missing(format!("Seed {}", shim.options.seed_name)))?;
    let Some(object) = object else { return Ok(None) };
    let cluster = Cluster(&object);
    let is_served = Datacenter::provider_of(cluster, &seed).is_some_and(|provider| provider.cloud().is_some());
    let success = last_success(shim, &object);
    if !is_served || success.is_none() {
        return Ok(None);
    }
    let context = Datacenter::excerpt(cluster, &seed);
    let plan = view::plan(&shim.seed, &shim.service, Actuator::Cluster, cluster.excerpt(), &context).await?;

    // A new spec or another pass makes the plan stale.
    let Some(now) = client.get(place).await? else { return Ok(None) };
    let is_current =
        last_success(shim, &now) == success && now["metadata"]["generation"] == object["metadata"]["generation"];
    Ok(is_current.then_some(plan))
}
