//! Removes what no pool wants. It comes after the wanted machines are available, so that capacity never dips.

use std::collections::HashSet;

use serde_json::Value;
use trowel_api::{names, v1::Change};

use super::{
    availability::fail_for_machines,
    class_secret,
    context::{FALLBACK, WorkerContext},
    flow::Flow,
    hold::Hold,
    objects::{LiveDeployment, LiveSet, MachineQuery},
    phase::Phase,
    records,
    wanted::Wanted,
};

const REASON: &str = "no pool needs it";

/// Returns the classes that stay although they are not what a pool's spec asks for.
pub fn remove_unwanted<'a>(cx: &mut WorkerContext<'a>, wanted: &[Wanted<'_>], hold: Hold<'_>) -> Flow<Vec<&'a Value>> {
    let objects = cx.objects;
    class_secret::need_names(cx, objects.query(MachineQuery::Classes))?;
    let kept_deployments = hold.kept_deployments(cx, wanted);
    let old_classes = old_classes_in_use(cx, wanted, &kept_deployments);

    let staying: HashSet<&str> =
        wanted.iter().map(Wanted::name).chain(kept_deployments.iter().map(|kept| kept.name())).collect();
    let unwanted = Vec::from_iter(objects.deployments.iter().filter(|live| !staying.contains(live.name())));
    cx.need(unwanted.first().map(|_| objects.query(MachineQuery::Controller)))?;
    cx.change(records::deletions(cx, &unwanted, wanted, REASON));

    // MCM's finalizers keep a class and its Secret for as long as a machine needs them.
    let needed: HashSet<&str> =
        wanted.iter().map(|zone| zone.class_name.as_str()).chain(old_classes.iter().copied()).collect();
    for list in [objects.classes.raw(), objects.class_secrets.raw()] {
        cx.delete(list.into_iter().filter(|object| !needed.contains(names(object).1)), REASON);
    }
    let empty_sets: Vec<_> = wanted.iter().flat_map(|zone| old_sets(cx, zone)).filter(|set| is_empty(set)).collect();
    cx.change(
        empty_sets.iter().map(|set| Change::delete(set.raw, "it is old and has no machines").if_unchanged(set.raw)),
    );

    if !unwanted.is_empty() && objects.controller_runs() && !cx.call.dry_run {
        fail_for_machines(cx, unwanted.iter().copied().filter(|live| live.metadata.is_deleting()))?;
        let left = unwanted.iter().map(|live| format!("{} ({} machine(s))", live.name(), live.status.replicas));
        cx.wait(Phase::Cleanup, &format!("waiting for the deletion of {}", Vec::from_iter(left).join(", ")), FALLBACK)?;
    }
    Ok(objects.classes.raw().into_iter().filter(|class| old_classes.contains(names(class).1)).collect())
}

fn old_classes_in_use<'a: 'w, 'w>(
    cx: &WorkerContext<'a>,
    wanted: &'w [Wanted<'_>],
    kept_deployments: &[&'a LiveDeployment<'a>],
) -> HashSet<&'w str> {
    let mut classes = HashSet::new();
    for zone in wanted {
        if zone.is_held {
            classes.insert(zone.class_name.as_str());
        }
        // These machines run on until the user updates them.
        if zone.is_updated_manually() {
            classes.extend(old_sets(cx, zone).into_iter().filter(|set| !is_empty(set)).map(|set| set.class()));
        }
    }
    for live in kept_deployments {
        classes.insert(live.class());
        classes.extend(cx.objects.sets_of(live.name()).into_iter().map(|set| set.class()));
    }
    classes
}

fn old_sets<'a>(cx: &WorkerContext<'a>, zone: &Wanted<'_>) -> Vec<&'a LiveSet<'a>> {
    let mut sets = cx.objects.sets_of(zone.name());
    sets.retain(|set| set.class() != zone.class_name && !set.metadata.is_deleting());
    sets
}

fn is_empty(set: &LiveSet<'_>) -> bool {
    set.spec.replicas == 0 && set.status.replicas == 0
}
