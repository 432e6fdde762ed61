//! The sequence of each operation.

use trowel_api::{
    Operation,
    v1::{Change, Outcome, Query},
};
use trowel_cloud::{Error, Kind};

use super::{
    passes::Passes,
    provider::InfrastructureProvider,
    prune,
    terraformer::{self, Leftovers},
};
use crate::{
    call::GardenerCall,
    handle::CallHandle,
    outcome::{Clock, FORCED, is_done, need, report},
    settings::Settings,
};

pub async fn run(
    provider: &dyn InfrastructureProvider,
    call: &GardenerCall,
    settings: &Settings,
    handle: &dyn CallHandle,
) -> Outcome {
    if let Some(gone) = &call.pruned {
        return Box::pin(prune::run(provider, call, gone, settings, handle)).await;
    }
    let unanswered = call.observed.unanswered(queries(provider, call));
    if !unanswered.is_empty() {
        return need(unanswered);
    }
    let leftovers =
        if provider.used_terraformer() { Leftovers::find(&call.observed, &call.subject) } else { Leftovers::default() };
    let clock = Clock::of(call, settings);

    let mut outcome = if call.force {
        // A forced deletion leaves the cloud alone, and so needs no state.
        let mut outcome = outcome_of(&clock, leftovers.stop_pods(), "", &[]);
        outcome.warnings.push(FORCED.to_owned());
        outcome
    } else {
        operate(provider, call, handle, clock, &leftovers).await
    };
    // These come after the state, so that Terraformer's copy is not removed while it is the only one.
    if is_done(&outcome) {
        outcome.changes.extend(leftovers.remove());
        outcome.changes.extend(provider.changes_when_done(call));
    }
    outcome
}

fn queries(provider: &dyn InfrastructureProvider, call: &GardenerCall) -> Vec<Query> {
    let mut queries = Vec::new();
    // A takeover's first pass is periodic too, so a pass that has waited or failed always looks for Terraformer.
    let is_first_try = call.continuation.is_none() && call.subject.status.last_error.is_none();
    let is_routine = call.periodic && is_first_try && call.operation == Operation::Reconcile;
    if provider.used_terraformer() && (!is_routine || provider.may_come_from_terraformer(&call.subject)) {
        queries.extend(terraformer::queries(&call.subject));
    }
    queries.extend(provider.queries(call));
    queries.extend(call.credentials_query());
    queries
}

async fn operate(
    provider: &dyn InfrastructureProvider,
    call: &GardenerCall,
    handle: &dyn CallHandle,
    clock: Clock,
    leftovers: &Leftovers<'_>,
) -> Outcome {
    let stored = match provider.read_state(call, leftovers.summary()) {
        Ok(stored) => stored,
        Err(error) => return outcome_of(&clock, Vec::new(), "", &[error]),
    };
    // Terraform may be changing the cloud right now, and writes its last state as it stops.
    if leftovers.has_pods() && !call.dry_run && !call.observed.complete {
        let waiting = Kind::Waiting.because("waiting for Terraformer's pods to stop");
        return outcome_of(&clock, leftovers.stop_pods(), "terraformer", &[waiting]);
    }

    let mut outcome = outcome_of(&clock, leftovers.stop_pods(), "", &[]);
    report(&mut outcome, Vec::new(), stored.warnings);
    let passes = Passes::new(provider, call, handle);
    if call.operation != Operation::Migrate {
        passes.run(clock, &stored.state, &mut outcome).await;
    } else if stored.has_news {
        // A migration carries only the state, so what Terraformer knew must be stored there.
        outcome.changes.extend(passes.store_state(&stored.state));
    }
    outcome
}

fn outcome_of(clock: &Clock, changes: Vec<Change>, phase: &str, errors: &[Error]) -> Outcome {
    Outcome { changes, result: Some(clock.result(phase, errors)), ..Outcome::default() }
}
