//! Prune: deletes what another cluster has left behind, with this Infrastructure's credentials.

use std::time::Instant;

use serde_json::Value;
use trowel_api::v1::Outcome;
use trowel_cloud::{Pass, State};
use trowel_gardener::Cluster;

use super::provider::{InfrastructureProvider, Input};
use crate::{
    call::GardenerCall,
    handle::CallHandle,
    outcome::{Clock, need, report},
    settings::Settings,
};

/// No object keeps the state, so the call sleeps through short waits and runs further passes.
pub async fn run(
    provider: &dyn InfrastructureProvider,
    call: &GardenerCall,
    name: &str,
    settings: &Settings,
    handle: &dyn CallHandle,
) -> Outcome {
    let unanswered = call.observed.unanswered(call.credentials_query());
    if !unanswered.is_empty() {
        return need(unanswered);
    }
    let mut clock = Clock::of(call, settings);
    let credentials = match call.credentials() {
        Ok(credentials) => credentials,
        Err(error) => return Outcome { result: Some(clock.result("", &[error])), ..Outcome::default() },
    };
    let mut blank = call.subject.clone();
    name.clone_into(&mut blank.metadata.name);
    name.clone_into(&mut blank.metadata.namespace);
    blank.spec.provider_config = Value::Null;
    blank.status = Default::default();
    let lender = Input { infrastructure: &call.subject, cluster: Cluster(&call.cluster), credentials };
    let gone = Input { infrastructure: &blank, cluster: Cluster(&Value::Null), credentials };

    let mut outcome = Outcome::default();
    let mut state = State::new();
    loop {
        let began = Instant::now();
        let pass = Pass::new(handle, call.dry_run, state);
        // If it has stopped, the pass has the reason.
        let _ = provider.prune(&lender, &gone, &pass).await;
        let record = pass.finish();
        let result = clock.after(&record);
        report(&mut outcome, record.changes, record.warnings);
        state = record.state;
        if call.dry_run || !clock.wait_within_call(&result, handle, began).await {
            return Outcome { result: Some(result), ..outcome };
        }
    }
}
