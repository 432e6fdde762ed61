//! Plans each object after the platform's own controller has reconciled it, and records whether Trowel agrees.
//! Nothing here writes to the seed or to a cloud.

use std::{collections::HashMap, future::ready};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use serde_json::Value;
use tracing::Instrument;
use trowel_api::{Actuator, plan::Plan, text::printable, v1::Difference};

use crate::{
    SeedClient,
    attempt::Trouble,
    kinds::Kind,
    metrics::Metrics,
    queue::Key,
    watch::{self, Interest},
};

/// How many plans run at once.
const AT_ONCE: usize = 8;
const MAX_LINE: usize = 4000;
/// Trowel keeps keys of its own there, so this field always differs.
const STATE: &str = "status.state";
/// No Go controller writes these either.
const OWN_ANNOTATIONS: &str = "metadata.annotations.trowel/";

/// One thing that Trowel would do otherwise.
#[derive(Debug, PartialEq)]
struct Disagreement {
    /// Such as `update router`. It holds no name, so that it can be a metric's label.
    what: String,
    details: String,
}

/// `last_success` tells one successful reconcile of an object from the next, and is `None` while the object is not at
/// rest after one. `plan` gives `None` if the object has moved on. Never returns.
pub async fn watch<I: Interest>(
    seed: &SeedClient,
    metrics: &Metrics,
    actuator: Actuator,
    last_success: impl Fn(&Value) -> Option<String>,
    plan: impl AsyncFn(&Key) -> Result<Option<Plan>, Trouble>,
) {
    let mut known = HashMap::new();
    let newly_reconciled = watch::objects::<I>(seed, Kind::from(actuator).at("", "")).filter_map(|event| {
        if matches!(event, Event::InitDone) {
            tracing::info!("shadowing {}s", actuator.kind());
        }
        let (Event::Apply(object) | Event::InitApply(object) | Event::Delete(object)) = &event else {
            return ready(None);
        };
        let key = Key::of(object);
        if matches!(event, Event::Delete(_)) {
            known.remove(&key);
            return ready(None);
        }
        let success = last_success(object);
        // An object's first sighting does not count, since the cloud may have drifted since its last reconcile.
        let known_success = known.entry(key.clone()).or_insert_with(|| success.clone());
        if success.is_none() || success == *known_success {
            return ready(None);
        }
        *known_success = success;
        ready(Some(key))
    });
    let compare = async |key: Key| {
        let span = tracing::info_span!("shadow", kind = %actuator.kind(), namespace = %key.namespace, name = %key.name);
        let planned = seed.memory_share().scope(plan(&key)).instrument(span.clone()).await;
        if let Some(plan) = planned.unwrap_or_else(|trouble| Some(Plan::failed(trouble))) {
            span.in_scope(|| record(metrics, actuator, &plan));
        }
    };
    newly_reconciled.for_each_concurrent(AT_ONCE, &compare).await;
    std::future::pending().await
}

fn record(metrics: &Metrics, actuator: Actuator, plan: &Plan) {
    if let Some(failure) = &plan.failure {
        metrics.count_shadow_check(actuator, "failed");
        tracing::warn!(result = %"failed", "Trowel would have failed: {}", failure.message);
        return;
    }
    let disagreements = disagreements(plan);
    if disagreements.is_empty() {
        metrics.count_shadow_check(actuator, "agreed");
        tracing::info!(result = %"agreed", "Trowel would change nothing");
        return;
    }
    metrics.count_shadow_check(actuator, "differed");
    let mut sentences = Vec::new();
    for Disagreement { what, details } in disagreements {
        sentences.push(format!("{what} {details}").trim_end().to_owned());
        metrics.count_shadow_difference(actuator, what);
    }
    tracing::warn!(result = %"differed", "Trowel would {}", printable(&sentences.join("; "), MAX_LINE));
}

fn disagreements(plan: &Plan) -> Vec<Disagreement> {
    let details = |name: &str, differences: &[Difference]| {
        if differences.is_empty() {
            return name.to_owned();
        }
        format!("{name} ({})", Vec::from_iter(differences.iter().map(ToString::to_string)).join(", "))
    };
    let mut all = Vec::new();
    for change in &plan.cloud_changes {
        let what = format!("{} {}", change.action().words().0, change.kind);
        all.push(Disagreement { what, details: details(&change.name, &change.differences) });
    }
    for edit in &plan.kubernetes_changes {
        let mut differences = edit.differences.clone();
        differences.retain(|difference| !difference.field.starts_with(OWN_ANNOTATIONS));
        if differences.is_empty() && !edit.differences.is_empty() {
            continue;
        }
        let what = format!("{} {}", edit.action.words().0, edit.kind);
        all.push(Disagreement { what, details: details(&edit.name, &differences) });
    }
    for field in plan.records.iter().filter(|field| *field != STATE) {
        all.push(Disagreement { what: format!("update {field}"), details: String::new() });
    }
    all
}

#[cfg(test)]
mod tests {
    use trowel_api::{
        plan::Edit,
        v1::{CloudChange, cloud_change::Action},
    };

    use super::*;

    #[test]
    fn each_change_is_named_and_trowels_own_records_are_none() {
        let change = CloudChange {
            action: Action::Update.into(),
            kind: "router".to_owned(),
            name: "shoot--a".to_owned(),
            differences: Vec::from_iter(Difference::between("enable_snat", "false", "true")),
            ..CloudChange::default()
        };
        let records = vec![STATE.to_owned(), "status.egressCIDRs".to_owned()];
        let note = Edit {
            action: Action::Update,
            kind: "Cluster".to_owned(),
            name: "a".to_owned(),
            reason: String::new(),
            replaces: String::new(),
            differences: Vec::from_iter(Difference::between("metadata.annotations.trowel/openstack-project", "", "1")),
        };
        let plan = Plan { cloud_changes: vec![change], kubernetes_changes: vec![note], records, ..Plan::default() };
        let named = Vec::from_iter(disagreements(&plan).into_iter().map(|one| format!("{}|{}", one.what, one.details)));
        assert_eq!(named, ["update router|shoot--a (enable_snat: false -> true)", "update status.egressCIDRs|"]);
    }
}
