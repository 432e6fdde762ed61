//! What a Kubermatic Cluster says about how it is doing.

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::{is_deleting, json::text_at};
use trowel_kubermatic::{Cloud, Cluster, DatacenterKind};

use super::{
    Controller, FAILING, Source, Subject,
    finding::{Finding, NO_PROGRESS_LIMIT, State, UNANSWERED_LIMIT, began, time_at},
};
use crate::{
    drift,
    kubermatic::{
        Report,
        schedule::INPUTS,
        status::{self, IN_PROGRESS},
    },
    pause,
};

const KIND: &str = "Cluster";

pub(super) fn subject(object: &Value, reports: &[Report]) -> Subject {
    let cluster = Cluster(object);
    let conditions = &object["status"]["conditions"];
    let controller = controller(cluster, reports);
    let mut findings = Vec::from_iter(failure(object, controller));
    if cluster.is_paused() {
        let message = format!("by Kubermatic's spec.pause: {}", text_at(object, "/spec/pauseReason"));
        findings.push(Finding::new(State::Paused, KIND, None, message.trim_end_matches([':', ' '])));
    }
    let stuck = if findings.is_empty() { stuck(object) } else { None };
    findings.extend(Finding::of_condition(State::Drifted, KIND, &conditions[drift::CONDITION]));
    Subject {
        source: Source::KubermaticCluster,
        name: cluster.name().to_owned(),
        provider: cluster.provider().map_or("", DatacenterKind::key).to_owned(),
        controller,
        findings,
        stuck,
        paused: Finding::of_condition(State::Paused, KIND, &conditions[pause::CONDITION]),
        deployments_written: None,
    }
}

/// Side by side, the Seed says which Clusters Trowel repairs. It may hold credentials, so Trowel's traces count instead.
fn controller(cluster: Cluster<'_>, reports: &[Report]) -> Controller {
    let provider = cluster.provider().map(DatacenterKind::key);
    let serves = |report: &&Report| {
        report.worker_name == cluster.worker_name()
            && provider.is_none_or(|provider| report.providers.iter().any(|served| served == provider))
    };
    let has_traces = !cluster.annotation(INPUTS).is_empty() || cluster.0["status"]["conditions"][FAILING].is_object();
    match reports.iter().find(serves) {
        Some(report) if !report.side_by_side => Controller::Trowel,
        Some(_) if has_traces => Controller::Both,
        _ => Controller::Go,
    }
}

/// Trowel's own condition has the codes and the time of the first failure, which Kubermatic's lacks.
fn failure(object: &Value, controller: Controller) -> Option<Finding> {
    let own = &object["status"]["conditions"][FAILING];
    let kubermatics = status::condition(object);
    // Kubermatic's controller gives no reason while it waits for a Cluster's nodes and volumes to go.
    let waits =
        is_deleting(object) && text_at(kubermatics, "/reason").is_empty() && !Cluster(object).occupants().is_empty();
    let has_failed = kubermatics["status"] == "False" && kubermatics["reason"] != IN_PROGRESS && !waits;
    if own.is_object() && (controller == Controller::Both || (has_failed && own["message"] == kubermatics["message"])) {
        let codes = text_at(own, "/reason").split(',').filter(|code| code.starts_with("ERR_"));
        return Some(Finding::failure(KIND, began(own), text_at(own, "/message"), codes));
    }
    let message =
        kubermatics["message"].as_str().unwrap_or("Kubermatic's cloud controller has failed; see the Cluster's events");
    has_failed.then(|| Finding::failure(KIND, began(kubermatics), message, std::iter::empty()))
}

fn stuck(object: &Value) -> Option<(Timestamp, Finding)> {
    let condition = status::condition(object);
    let has_claims = Cloud::ALL.into_iter().any(|cloud| !Cluster(object).claims(cloud).is_empty());
    if condition["reason"] == IN_PROGRESS {
        let message = format!("no progress: {}", text_at(condition, "/message"));
        Finding::stuck(KIND, time_at(condition, "/lastHeartbeatTime"), NO_PROGRESS_LIMIT, &message)
    } else if is_deleting(object) && has_claims {
        let since = time_at(object, "/metadata/deletionTimestamp");
        Finding::stuck(KIND, since, NO_PROGRESS_LIMIT, "it is being deleted, and still has resources in the cloud")
    } else if condition.is_null() && !is_deleting(object) {
        let since = time_at(object, "/metadata/creationTimestamp");
        Finding::stuck(KIND, since, UNANSWERED_LIMIT, "nobody has taken up the new Cluster")
    } else {
        None
    }
}
