//! Reconcile: write what is wanted, wait until it is available, and only then remove the rest.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trowel_api::{Operation, json::text_at, patch};
use trowel_gardener::worker::state::MachineState;

use super::{
    availability, class,
    class_secret::{self, Contents},
    cleanup, controller, deployment, effect, hold,
    objects::Ask,
    provider::Provider,
    restore,
    step::{Flow, POLL, Step},
    wanted::{self, Naming, Wanted},
};

/// The phases after the first. Each is entered once the changes of the one before have landed.
pub const APPLY: &str = "apply";
pub const AWAIT: &str = "await";
pub const CLEANUP: &str = "cleanup";

pub async fn reconcile(step: &mut Step<'_>, provider: &mut impl Provider) -> Flow {
    let (call, phase) = (step.call, step.phase());
    let applying = !matches!(phase, AWAIT | CLEANUP) && !call.status_only;
    let restoring = applying && phase != APPLY && call.operation == Operation::Restore;

    let mut queries = step.seen.queries(&[Ask::Deployments, Ask::Sets, Ask::Controller]);
    queries.extend(provider.queries(step, applying));
    let pools = wanted::pools(&call.subject.spec.pools, step.cluster())?;
    if applying {
        queries.extend(class_secret::queries(step, &pools));
    }
    if restoring || (step.cluster().hibernation_enabled() && !call.status_only) {
        queries.push(step.seen.query(Ask::Machines));
    }
    step.need(queries)?;
    provider.follow(step);

    // Whatever can be wrong with the input is found before anything changes.
    let stored = if restoring { restore::open(step)? } else { MachineState::default() };
    let naming = Naming::new(step, &stored);
    let mut wanted = provider.wanted(step, &pools, naming)?;
    if applying {
        let contents = Contents::read(step, &pools, |_| true)?;
        provider.look_up(step).await?;
        provider.prepare(step, &pools, naming).await?;
        wanted = provider.wanted(step, &pools, naming)?;
        naming.hold.warn(step, &wanted);
        if call.dry_run {
            effect::warn_of_edits(step, &wanted);
        }
        if let Some(demand) = effect::demand(step, &wanted).filter(|_| call.dry_run && !restoring) {
            provider.preflight(step, demand).await?;
        }
        step.describe(effect::of_pools(step, &wanted, Some(naming.hold)));
        if restoring {
            restore::recreate(step, &wanted, naming, &contents)?;
        } else {
            class_secret::remove_unused(step, &wanted);
        }
        let classes: Vec<_> = wanted.iter().map(|zone| (zone.class_name.as_str(), zone)).collect();
        class::write(step, APPLY, &classes, &contents)?;
        class_secret::refresh_credentials(step, &wanted);
        deployment::write(step, &wanted);
        announce(step, &wanted);
        step.look_again(AWAIT, "the machine objects are written")?;
    } else {
        step.describe(effect::of_pools(step, &wanted, Some(naming.hold)));
    }

    availability::record_in_place_updates(step, &wanted);
    if call.status_only {
        return Ok(());
    }
    // The Cluster can change during a wait, and somebody may delete a deployment.
    if let Some(zone) = wanted.iter().find(|zone| !call.dry_run && !deployment::is_written(step, zone)) {
        return Err(step.again(APPLY, &format!("MachineDeployment {} must be written again", zone.name()), POLL));
    }
    if phase != CLEANUP {
        availability::wait(step, &wanted, naming.hold)?;
    }
    let old_classes = cleanup::clean_up(step, &wanted, naming.hold)?;
    provider.tidy(step, &old_classes).await?;
    hold::refuse_to_finish_a_rotation(step, &wanted)?;
    if step.cluster().hibernation_enabled() {
        controller::scale(step, 0, "the Shoot is hibernated");
    }
    Ok(())
}

/// gardenlet makes the autoscaler's node groups from these, and does not go on until their time is
/// later than before, in whole seconds.
fn announce(step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
    if wanted.is_empty() {
        return;
    }
    let entry = |wanted: &Wanted<'_>| {
        let (minimum, maximum, priority) = (wanted.minimum(), wanted.maximum(), wanted.blueprint.pool.priority);
        patch::pruned(&json!({"name": wanted.name(), "minimum": minimum, "maximum": maximum, "priority": priority}))
    };
    let before = text_at(step.status(), "/machineDeploymentsLastUpdateTime").parse::<Timestamp>().ok();
    let soonest = before.and_then(|before| before.checked_add(SignedDuration::from_secs(1)).ok());
    let time = format!("{:.0}", step.call.now.max(soonest.unwrap_or_default()));
    step.set_status(json!({"machineDeployments": Value::from_iter(wanted.iter().map(entry)), "machineDeploymentsLastUpdateTime": time}));
}
