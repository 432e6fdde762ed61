//! Runs a cloud's passes over a Cluster, and turns their ledger into changes.

use std::time::Instant;

use trowel_api::{
    Operation,
    v1::{Outcome, Query, Wait, outcome},
};
use trowel_cloud::{
    Pass, State, Step, aws, azure,
    kubermatic::{Credentials, Input, KNOWN_MISSING, Ledger},
    openstack,
};
use trowel_kubermatic::{CA_BUNDLE, CA_BUNDLE_KEY, Cloud, Cluster, Datacenter, annotation};

use super::{Call, changes};
use crate::{
    Shared,
    line::Line,
    outcome::{Clock, need, report},
};

/// One pass; for a call by hand, as many as its short waits take.
pub async fn run(shared: &Shared, call: &Call, line: &Line, cloud: Cloud, datacenter: Datacenter<'_>) -> Outcome {
    let Call { observed, dry_run, now, .. } = call;
    let secret = Cluster(&call.object).credentials_query(cloud);
    let bundle = (cloud == Cloud::OpenStack).then(|| Query::core("ConfigMap", &call.namespace, CA_BUNDLE));
    let queries = observed.unanswered(secret.iter().chain(&bundle).cloned());
    if !queries.is_empty() {
        return need(queries);
    }
    let secret = secret.and_then(|query| observed.secret(&query));
    let ca_bundle = bundle.and_then(|query| observed.find(&query).pop()?["data"][CA_BUNDLE_KEY].as_str());

    let mut clock =
        Clock { now: *now, continuation: call.continuation.clone(), wait_limit: shared.settings.wait_limit };
    let (mut outcome, mut draft) = (Outcome::default(), call.object.clone());
    loop {
        let (began, cluster) = (Instant::now(), Cluster(&draft));
        let operations = State::from_iter(clock.continuation.iter().flat_map(|it| it.operations.clone()));
        let (pass, ledger) = (Pass::new(line, *dry_run, operations), Ledger::new(cluster, cloud, !observed.complete));
        let credentials = Credentials { cluster, cloud, secret };
        let input = Input { pass: &pass, cluster, datacenter, credentials, ca_bundle, ledger: &ledger };
        // The pass has the reason if it has stopped.
        let _ = work(shared, call.operation, cloud, input).await;

        if call.operation == Operation::Delete && !line.pending_creates.doubts().is_empty() {
            // Without its finalizers, nobody would delete what a create in doubt may still make.
            ledger.restore_claims();
        }
        if *dry_run {
            // Trowel's own notes are no change to plan, and no drift.
            annotation::NOTES.into_iter().for_each(|key| ledger.annotate(key, cluster.annotation(key)));
        }
        let (record, is_ahead) = (pass.finish(), ledger.is_ahead());
        draft = ledger.draft();
        let mut result = clock.after(&record);
        if let outcome::Result::Wait(Wait { delay, continuation: Some(continuation), .. }) = &mut result {
            delay.take_if(|_| is_ahead && record.state.keys().all(|key| key == KNOWN_MISSING));
            continuation.operations.extend(record.state);
        }
        report(&mut outcome, record.changes, record.warnings);
        if !observed.complete || *dry_run || !clock.sit_out(&result, line, began).await {
            return Outcome { changes: changes(&call.object, &draft), result: Some(result), ..outcome };
        }
    }
}

// Boxed, because an unoptimised build would otherwise hold all six on the stack.
async fn work(shared: &Shared, operation: Operation, cloud: Cloud, input: Input<'_>) -> Step<()> {
    input.keep_examples_local(&shared.settings.aws, &shared.settings.azure)?;
    match (cloud, operation == Operation::Delete) {
        (Cloud::Aws, false) => Box::pin(aws::cluster::reconcile(&shared.aws, input)).await,
        (Cloud::Aws, true) => Box::pin(aws::cluster::delete(&shared.aws, input)).await,
        (Cloud::Azure, false) => Box::pin(azure::cluster::reconcile(&shared.azure, input)).await,
        (Cloud::Azure, true) => Box::pin(azure::cluster::delete(&shared.azure, input)).await,
        (Cloud::OpenStack, false) => Box::pin(openstack::cluster::reconcile(&shared.openstack, input)).await,
        (Cloud::OpenStack, true) => Box::pin(openstack::cluster::delete(&shared.openstack, input)).await,
    }
}
