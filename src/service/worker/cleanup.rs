//! Removing what no pool wants. It comes after the wanted machines are available, so that capacity
//! never dips.

use serde_json::Value;
use trowel_api::{is_deleting, v1::Change};
use trowel_gardener::worker::Strategy;

use super::{
    availability::fail_for_machines,
    class_secret,
    hold::Hold,
    objects::{Ask, class_of, count, name},
    reconcile::CLEANUP,
    step::{FALLBACK, Flow, Step},
    wanted::Wanted,
};

/// Returns the classes that stay although they are not what a pool's spec asks for.
pub fn clean_up<'a>(step: &mut Step<'a>, wanted: &[Wanted<'_>], hold: Hold<'_>) -> Flow<Vec<&'a Value>> {
    let seen = step.seen;
    class_secret::need_names(step, seen.query(Ask::Classes))?;
    let kept_deployments = hold.kept_deployments(step, wanted);
    let mut old_classes: Vec<&str> = Vec::new();
    old_classes.extend(wanted.iter().filter(|zone| zone.is_held).map(|zone| zone.class_name.as_str()));
    for live in &kept_deployments {
        old_classes.push(live.class());
        old_classes.extend(seen.sets_of(live.name()).into_iter().map(class_of));
    }
    let mut spent = Vec::new();
    for zone in wanted {
        for set in
            seen.sets_of(zone.name()).into_iter().filter(|set| class_of(set) != zone.class_name && !is_deleting(set))
        {
            if count(set, "/spec/replicas") == 0 && count(set, "/status/replicas") == 0 {
                spent.push(Change::delete(set, "it is old and has no machines").if_unchanged(set));
            } else if zone.blueprint.strategy == Strategy::ManualInPlace {
                // Its machines run on until the user updates them.
                old_classes.push(class_of(set));
            }
        }
    }
    let mut unwanted = seen.deployments();
    unwanted.retain(|live| wanted.iter().all(|zone| zone.name() != live.name()));
    unwanted.retain(|live| kept_deployments.iter().all(|kept| kept.name() != live.name()));
    delete(step, unwanted.iter().map(|live| live.0), "no pool needs it");
    let is_needed = |class: &str| old_classes.contains(&class) || wanted.iter().any(|zone| zone.class_name == class);
    // MCM's finalizers keep a class and its Secret for as long as a machine needs them.
    for ask in [Ask::Classes, Ask::ClassSecrets] {
        delete(step, seen.find(ask).into_iter().filter(|object| !is_needed(name(object))), "no pool needs it");
    }
    step.change(spent);

    if !unwanted.is_empty() && seen.controller_runs() && !step.call.dry_run {
        fail_for_machines(step, unwanted.iter().copied().filter(|live| is_deleting(live.0)))?;
        let left = unwanted.iter().map(|live| format!("{} ({} machine(s))", live.name(), live.counted("replicas")));
        step.wait(CLEANUP, &format!("waiting for the deletion of {}", Vec::from_iter(left).join(", ")), FALLBACK)?;
    }
    Ok(seen.find(Ask::Classes).into_iter().filter(|class| old_classes.contains(&name(class))).collect())
}

/// Those that are not being deleted already.
pub fn delete<'v>(step: &mut Step<'_>, objects: impl IntoIterator<Item = &'v Value>, reason: &str) {
    step.change(objects.into_iter().filter(|object| !is_deleting(object)).map(|object| Change::delete(object, reason)));
}
