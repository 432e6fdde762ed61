//! Reconcile and Restore: write what is wanted, wait until it is available, and only then remove the rest.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trowel_api::{json::text_at, patch, v1::Query};
use trowel_gardener::worker::{Pool, state::MachineState};

use super::{
    availability, causes, class,
    class_secret::{self, Contents},
    cleanup,
    context::{POLL, WorkerContext},
    controller,
    demand::Demand,
    deployment, effect,
    flow::Flow,
    hold::Hold,
    hold_report,
    naming::Naming,
    objects::MachineQuery,
    phase::{Phase, Stage},
    pools,
    provider::WorkerHooks,
    restore,
    wanted::Wanted,
};

pub async fn reconcile(cx: &mut WorkerContext<'_>, hooks: &mut dyn WorkerHooks) -> Flow {
    let stage = Stage::of(cx.call);
    let pools = pools::read(&cx.call.subject.spec.pools, cx.cluster())?;
    cx.need(queries(cx, hooks, &pools, stage))?;
    hooks.follow(cx);

    // Whatever can be wrong with the input is found here, before anything changes.
    let stored = if stage == Stage::RestoreMachines { restore::open(cx)? } else { MachineState::default() };
    let naming = Naming::new(cx, &stored);
    let mut wanted = hooks.wanted(cx, &pools, naming)?;

    if stage.writes_objects() {
        let contents = Contents::read(cx, &pools, |_| true)?;
        hooks.look_up(cx).await?;
        hooks.prepare(cx, &pools, naming).await?;
        // The classes can now name what the hooks have found and made in the cloud.
        wanted = hooks.wanted(cx, &pools, naming)?;
        warn(cx, hooks, &wanted, naming.hold, stage).await?;
        cx.describe(effect::of_pools(cx, &wanted, Some(naming.hold)));
        if stage == Stage::RestoreMachines {
            restore::restore_machines(cx, &wanted, naming, &contents)?;
        } else {
            class_secret::remove_unused(cx, &wanted);
        }
        write_objects(cx, &wanted, &contents)?;
    } else {
        cx.describe(effect::of_pools(cx, &wanted, Some(naming.hold)));
    }

    availability::record_in_place_updates(cx, &wanted);
    if stage == Stage::StatusOnly {
        return Ok(());
    }
    check_still_written(cx, &wanted)?;
    if stage != Stage::CleanUp {
        availability::await_machines(cx, &wanted, naming.hold)?;
    }
    clean_up(cx, hooks, &wanted, naming.hold).await
}

fn queries(cx: &WorkerContext<'_>, hooks: &dyn WorkerHooks, pools: &[Pool], stage: Stage) -> Vec<Query> {
    let mut queries = cx.objects.queries(&[MachineQuery::Deployments, MachineQuery::Sets]);
    // Of a Worker that is awake and needs no change, only the clean-up may read it, and that asks by itself.
    if !cx.call.read_only || cx.cluster().hibernation_enabled() {
        queries.push(cx.objects.query(MachineQuery::Controller));
    }
    queries.extend(hooks.queries(cx, stage));
    if stage.writes_objects() {
        queries.extend(class_secret::queries(cx, pools));
    }
    let is_hibernating = cx.cluster().hibernation_enabled() && stage != Stage::StatusOnly;
    if stage == Stage::RestoreMachines || is_hibernating {
        queries.push(cx.objects.query(MachineQuery::Machines));
    }
    queries
}

/// Warns of holds and, in a dry run, of what would go wrong.
async fn warn(
    cx: &mut WorkerContext<'_>,
    hooks: &dyn WorkerHooks,
    wanted: &[Wanted<'_>],
    hold: Hold<'_>,
    stage: Stage,
) -> Flow {
    hold_report::warn(cx, hold, wanted);
    if !cx.call.dry_run {
        return Ok(());
    }
    causes::warn_of_edits(cx, wanted);
    if stage != Stage::RestoreMachines
        && let Some(demand) = Demand::of(cx, wanted)
    {
        hooks.preflight(cx, demand).await?;
    }
    Ok(())
}

/// If it changes anything, the call ends here, and the next one begins by awaiting the machines.
fn write_objects(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>], contents: &Contents<'_>) -> Flow {
    let classes: Vec<_> = wanted.iter().map(|zone| (zone.class_name.as_str(), zone)).collect();
    class::write(cx, Phase::Apply, &classes, contents)?;
    class_secret::refresh_credentials(cx, wanted);
    deployment::write(cx, wanted);
    announce_deployments(cx, wanted);
    cx.look_again(Phase::Await, "the machine objects are written")
}

/// gardenlet makes the autoscaler's node groups from this list. It does not go on until the list's time is later than
/// before, in whole seconds.
fn announce_deployments(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) {
    if wanted.is_empty() {
        return;
    }
    let entry = |zone: &Wanted<'_>| {
        patch::pruned(&json!({
            "name": zone.name(),
            "minimum": zone.minimum(),
            "maximum": zone.maximum(),
            "priority": zone.blueprint.pool.priority,
        }))
    };
    let before = text_at(cx.status(), "/machineDeploymentsLastUpdateTime").parse::<Timestamp>().ok();
    let soonest = before.and_then(|before| before.checked_add(SignedDuration::from_secs(1)).ok());
    let time = format!("{:.0}", cx.call.now.max(soonest.unwrap_or_default()));
    cx.set_status(json!({"machineDeployments": Value::from_iter(wanted.iter().map(entry)), "machineDeploymentsLastUpdateTime": time}));
}

/// The Cluster can change during a wait, and somebody may delete a deployment. The objects are then written again.
fn check_still_written(cx: &WorkerContext<'_>, wanted: &[Wanted<'_>]) -> Flow {
    if !cx.call.dry_run
        && let Some(zone) = wanted.iter().find(|zone| !deployment::is_written(cx, zone))
    {
        return Err(cx.again(Phase::Apply, &format!("MachineDeployment {} must be written again", zone.name()), POLL));
    }
    Ok(())
}

async fn clean_up(
    cx: &mut WorkerContext<'_>,
    hooks: &mut dyn WorkerHooks,
    wanted: &[Wanted<'_>],
    hold: Hold<'_>,
) -> Flow {
    let old_classes = cleanup::remove_unwanted(cx, wanted, hold)?;
    hooks.tidy(cx, &old_classes).await?;
    hold_report::refuse_to_finish_a_rotation(cx, wanted)?;
    if cx.cluster().hibernation_enabled() {
        controller::scale(cx, 0, "the Shoot is hibernated");
    }
    Ok(())
}
