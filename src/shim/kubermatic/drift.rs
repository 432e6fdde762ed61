//! The drift check of one Cluster.

use jiff::Timestamp;
use serde_json::json;
use trowel_api::{Actuator, is_deleting};
use trowel_kubermatic::{Cluster, Datacenter};

use super::{Shim, operation::is_left_to_us, status};
use crate::{
    attempt::Trouble,
    drift::{CONDITION, Finding},
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED},
};

pub async fn check(shim: &Shim, name: &str) -> Result<Option<Finding>, Trouble> {
    let seeds_place = KUBERMATIC_SEED.at(&shim.options.namespace, &shim.options.seed_name);
    let (object, seed) = tokio::try_join!(shim.seed.get(KUBERMATIC_CLUSTER.at("", name)), shim.seed.get(seeds_place))?;
    let Some((object, seed)) = object.zip(seed) else { return Ok(None) };
    let cluster = Cluster(&object);
    let is_ours = Datacenter::provider_of(cluster, &seed)
        .is_some_and(|it| it.cloud().is_some() && (!shim.options.side_by_side || is_left_to_us(cluster, &seed, it)));
    if !is_ours || !shim.handles(cluster) || is_deleting(&object) || !status::says_done(&object) {
        return Ok(None);
    }
    let excerpt = Datacenter::excerpt(cluster, &seed);
    let finding = Finding::check((&shim.seed, &shim.service), Actuator::Cluster, cluster.excerpt(), &excerpt).await?;

    // Others write the status all the time. Only a new spec or a pass makes the finding stale.
    let Some(now) = shim.seed.get(KUBERMATIC_CLUSTER.at("", name)).await? else { return Ok(None) };
    if ["/metadata/uid", "/metadata/generation", status::LAST_PASS]
        .iter()
        .any(|it| now.pointer(it) != object.pointer(it))
    {
        return Ok(None);
    }
    let (old, version) = (&now["status"]["conditions"][CONDITION], shim.kubermatic_version(&now, &seed));
    let said = (finding.status, Some(finding.reason), Some(finding.message.as_str()));
    if let Some(new) = status::changed(old, said, version, Timestamp::now()) {
        shim.seed
            .patch_same(KUBERMATIC_CLUSTER, &now, "status", &json!({"status": {"conditions": {CONDITION: new}}}))
            .await?;
    }
    Ok(Some(finding))
}
