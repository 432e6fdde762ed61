//! How much memory the work on a call takes at most, apart from the cloud's replies.

use trowel_api::{Operation, budget::Share, footprint::of_value};
use trowel_gardener::footprint::{of_machine_state, of_zones};

use crate::{call::GardenerCall, kubermatic::KubermaticCall};

/// The object itself, its decoded form, and a provider's configuration from that.
const SUBJECT_COPIES: usize = 3;
/// The object itself, and what is decoded from it or the changes to it.
const OTHER_COPIES: usize = 2;
/// Later calls read what was built for a Worker's zones, with the MachineSets of a roll, and so take this many times more.
const ZONES_READ_BACK: usize = 4;

pub fn of_gardener_call(call: &GardenerCall) -> usize {
    let others = of_value(&call.cluster) + call.observed.footprint();
    let objects = SUBJECT_COPIES * of_value(&call.object) + OTHER_COPIES * others;
    let state = &call.subject.status.state;
    let zones = of_zones(&call.subject);
    let limit = Share::current().limit();
    // Refuse to build objects so large that a later call could not read them back to shrink or delete them.
    let read_back = zones.saturating_mul(ZONES_READ_BACK);
    let to_build = if read_back > limit { read_back } else { zones };
    let (certain, possible) = match call.operation {
        Operation::Reconcile => (to_build, 0),
        Operation::Restore => (to_build, of_machine_state(state)),
        // A deletion seldom needs either.
        Operation::Delete => (0, zones.saturating_add(of_machine_state(state))),
        Operation::Migrate => (0, 0),
    };
    // Memory that the call may not need makes it wait for room, but never gets it refused, because no edit of the
    // object would help.
    let certain = objects.saturating_add(certain);
    let most_of_the_limit = limit / 8 * 7;
    certain.saturating_add(possible).min(most_of_the_limit).max(certain)
}

pub fn of_kubermatic_call(call: &KubermaticCall) -> usize {
    SUBJECT_COPIES * of_value(&call.object) + OTHER_COPIES * (of_value(&call.seed) + call.observed.footprint())
}
