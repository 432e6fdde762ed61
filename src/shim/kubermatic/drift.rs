//! The drift check of one Cluster, and its condition, which does not outlive the check.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{Actuator, is_deleting};
use trowel_kubermatic::{Cluster, Datacenter};

use super::{
    Shim,
    schedule::is_left_to_us,
    status::{self, Condition},
    subject,
};
use crate::{
    SeedClient,
    attempt::Trouble,
    drift::{CONDITION, Finding},
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED},
    seed,
};

/// At shutdown: how many conditions are removed at once, and in what time. The runs get as long.
const REMOVALS_AT_ONCE: usize = 16;
const GRACE: Duration = Duration::from_secs(20);

pub fn has_condition(cluster: &Value) -> bool {
    cluster["status"]["conditions"][CONDITION].is_object()
}

/// Whether this shim checks the Cluster as it now is.
pub fn is_checked(shim: &Shim, cluster: Cluster<'_>, seed: &Value) -> bool {
    let is_ours = Datacenter::provider_of(cluster, seed).is_some_and(|provider| {
        provider.cloud().is_some() && (!shim.options.side_by_side || is_left_to_us(cluster, seed, provider))
    });
    let is_at_rest = !is_deleting(cluster.0) && status::says_done(cluster.0);
    shim.options.drift_interval.is_some() && !seed.is_null() && is_ours && shim.handles(cluster) && is_at_rest
}

pub async fn check(shim: &Shim, name: &str) -> Result<Option<Finding>, Trouble> {
    let seeds_place = KUBERMATIC_SEED.at(&shim.options.namespace, &shim.options.seed_name);
    let client = shim.seed.parsing_only(subject::USED);
    let (object, seed) = tokio::try_join!(client.get(KUBERMATIC_CLUSTER.at("", name)), shim.seed.get(seeds_place))?;
    let Some((object, seed)) = object.zip(seed) else { return Ok(None) };
    let cluster = Cluster(&object);
    if !is_checked(shim, cluster, &seed) || shim.pause_of(name).await?.is_some() {
        return Ok(None);
    }
    let excerpt = Datacenter::excerpt(cluster, &seed);
    let finding = Finding::check(&shim.seed, &shim.service, Actuator::Cluster, cluster.excerpt(), &excerpt).await?;

    // Others write the status all the time. Only a new spec or a pass makes the finding stale.
    let Some(now) = client.get(KUBERMATIC_CLUSTER.at("", name)).await? else { return Ok(None) };
    let has_changed = |field: &&str| now.pointer(field) != object.pointer(field);
    if ["/metadata/uid", "/metadata/generation", status::LAST_PASS].iter().any(has_changed)
        || !is_checked(shim, Cluster(&now), &seed)
    {
        return Ok(None);
    }
    let old = &now["status"]["conditions"][CONDITION];
    let version = shim.kubermatic_version(&now, &seed);
    let wanted = Condition { status: finding.status, reason: Some(finding.reason), message: Some(&finding.message) };
    if let Some(new) = status::condition_patch(old, wanted, version, Timestamp::now()) {
        client
            .patch_same(KUBERMATIC_CLUSTER, &now, "status", &json!({"status": {"conditions": {CONDITION: new}}}))
            .await?;
    }
    Ok(Some(finding))
}

/// Returns the Cluster without the condition.
pub async fn remove_condition(shim: &Shim, client: &SeedClient, name: &str) -> Result<Value, seed::Error> {
    shim.metrics.forget_drift(Actuator::Cluster, |key| key.name == name);
    let removal = json!({"status": {"conditions": {CONDITION: null}}});
    client.patch(KUBERMATIC_CLUSTER.at("", name), "status", &removal).await
}

/// For a shim that stops, perhaps to hand its Clusters back. If another takes over, its next check sets them again.
pub async fn remove_conditions(shim: &Shim, names: HashSet<String>) {
    let client = &shim.seed.parsing_only(subject::USED);
    let removals = stream::iter(names).for_each_concurrent(REMOVALS_AT_ONCE, |name| async move {
        if let Err(error) = remove_condition(shim, client, &name).await
            && !error.is_conflict()
        {
            tracing::warn!(%name, "the condition {CONDITION} stays: {error}");
        }
    });
    if tokio::time::timeout(GRACE, removals).await.is_err() {
        tracing::warn!("there was no time to take the condition {CONDITION} off every Cluster");
    }
}
