//! What a Shoot's objects say about how it is doing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::{
    FieldFilter::{self, All, Only},
    is_deleting,
    json::text_at,
    names,
    text::printable,
};
use trowel_gardener::{
    OPERATION_ANNOTATION, TIMESTAMP_ANNOTATION,
    machine::{LAST_ROLL_ANNOTATION, POOL_LABEL},
};

use super::{
    Controller, FAILING, Source, Subject,
    finding::{Finding, NO_PROGRESS_LIMIT, State, UNANSWERED_LIMIT, began, time_at},
};
use crate::{
    drift,
    gardener::{
        conditions::{self, HELD},
        takeover::{Mode, Report, is_owned},
    },
    pause,
    watch::Interest,
};

const MAX_NAME: usize = 253;

/// What is read of a MachineDeployment.
#[derive(Clone, Debug)]
pub struct DeploymentFields;

impl Interest for DeploymentFields {
    const FIELDS: FieldFilter = Only(&[
        ("metadata", FieldFilter::METADATA),
        ("spec", Only(&[("replicas", All)])),
        ("status", Only(&[("replicas", All), ("updatedReplicas", All), ("availableReplicas", All)])),
    ]);
}

#[derive(Debug)]
pub(super) struct Deployment {
    pub name: String,
    pub pool: String,
    pub wanted: u64,
    pub available: u64,
    /// How many of its machines have an older class.
    pub outdated: u64,
    last_roll: Option<Timestamp>,
}

impl Deployment {
    pub fn of(object: &Value) -> Self {
        let count = |pointer| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0).min(u32::MAX.into());
        let name = names(object).1;
        Self {
            name: name.to_owned(),
            pool: printable(object["metadata"]["labels"][POOL_LABEL].as_str().unwrap_or(name), MAX_NAME),
            wanted: count("/spec/replicas"),
            available: count("/status/availableReplicas"),
            outdated: count("/status/replicas").saturating_sub(count("/status/updatedReplicas")),
            last_roll: time_at(&last_roll(object), "/time"),
        }
    }
}

/// Trowel's note of the deployment's last roll, or `Null`.
pub(super) fn last_roll(deployment: &Value) -> Value {
    let note = deployment["metadata"]["annotations"][LAST_ROLL_ANNOTATION].as_str();
    note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default()
}

pub(super) fn by_pool(deployments: &[Deployment]) -> BTreeMap<&str, Vec<&Deployment>> {
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for deployment in deployments {
        pools.entry(deployment.pool.as_str()).or_default().push(deployment);
    }
    pools
}

/// A finding for each pool that rolls. The Go extension notes no roll, so its time is when they were last `written`.
pub(super) fn rolls(deployments: &[Deployment], written: Option<Timestamp>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (pool, zones) in by_pool(deployments) {
        let outdated: u64 = zones.iter().map(|zone| zone.outdated).sum();
        if outdated > 0 {
            let machines = zones.iter().map(|zone| zone.wanted).sum::<u64>().max(outdated);
            let since = zones.iter().filter_map(|zone| zone.last_roll).max().or(written);
            let message = format!("pool {pool}: {} of {machines} machines replaced", machines - outdated);
            findings.push(Finding::new(State::Rolling, Source::Worker.kind(), since, &message));
        }
    }
    findings
}

pub(super) fn subject(source: Source, object: &Value, reports: &[Report]) -> Subject {
    let kind = source.kind();
    let finding = |state, r#type| Finding::of_condition(state, kind, conditions::find(object, r#type)?);
    let failure = failure(kind, object);
    Subject {
        source,
        name: names(object).1.to_owned(),
        provider: printable(text_at(object, "/spec/type"), MAX_NAME),
        controller: controller(kind, object, reports),
        stuck: if failure.is_none() { stuck(kind, object) } else { None },
        findings: [failure, finding(State::Drifted, drift::CONDITION), finding(State::Held, HELD)]
            .into_iter()
            .flatten()
            .collect(),
        paused: finding(State::Paused, pause::CONDITION),
        deployments_written: time_at(object, "/status/machineDeploymentsLastUpdateTime"),
    }
}

/// In the mode `all`, an object gets its label only when Trowel next works on it.
fn controller(kind: &str, object: &Value, reports: &[Report]) -> Controller {
    let is_for_shoots = object["spec"]["class"].as_str().is_none_or(|class| class == "shoot");
    let serves_all = |report: &Report| {
        let types = report.types.get(kind).map_or(&[][..], Vec::as_slice);
        report.takeover == Mode::All && types.iter().any(|served| object["spec"]["type"] == *served)
    };
    if is_owned(object) || (is_for_shoots && reports.iter().any(serves_all)) {
        Controller::Trowel
    } else {
        Controller::Go
    }
}

/// The error's own time is that of the last retry, so Trowel's condition says when the first came.
fn failure(kind: &'static str, object: &Value) -> Option<Finding> {
    let last = &object["status"]["lastOperation"];
    let error = &object["status"]["lastError"];
    let has_failed = error.is_object() || last["state"] == "Error" || last["state"] == "Failed";
    let error = if error.is_object() { error } else { last };
    let since = conditions::find(object, FAILING).and_then(began).or(time_at(error, "/lastUpdateTime"));
    let codes = error["codes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    has_failed.then(|| Finding::failure(kind, since, text_at(error, "/description"), codes))
}

fn stuck(kind: &'static str, object: &Value) -> Option<(Timestamp, Finding)> {
    let last = &object["status"]["lastOperation"];
    let answered = time_at(last, "/lastUpdateTime");
    if last["state"] == "Processing" {
        let message = format!("no progress: {}", text_at(last, "/description"));
        return Finding::stuck(kind, answered, NO_PROGRESS_LIMIT, &message);
    }
    let annotations = &object["metadata"]["annotations"];
    let asked = annotations[TIMESTAMP_ANNOTATION].as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let (request, since) = match annotations[OPERATION_ANNOTATION].as_str() {
        // gardenlet has yet to write the state, or has moved the Shoot and deletes the object next.
        Some("wait-for-state") => return None,
        _ if last["type"] == "Migrate" && last["state"] == "Succeeded" => return None,
        _ if is_deleting(object) && last["type"] != "Delete" => {
            ("delete", time_at(object, "/metadata/deletionTimestamp"))
        }
        _ if last.is_null() => ("create", time_at(object, "/metadata/creationTimestamp")),
        // A request that was made by hand has no time of its own. The answer's is cut to the second.
        Some(request) => (request, asked.filter(|asked| Some(asked.as_second()) > answered.map(Timestamp::as_second))),
        None => return None,
    };
    Finding::stuck(kind, since, UNANSWERED_LIMIT, &format!("nobody has taken up the request to {request} the {kind}"))
}
