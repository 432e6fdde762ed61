//! Runs a cloud's passes over a Cluster, and turns their draft of it into changes.

use std::time::Instant;

use trowel_api::{
    Operation,
    v1::{Outcome, Query, Wait, outcome},
};
use trowel_cloud::{Kind, Pass, State, StepResult};
use trowel_kubermatic::{CA_BUNDLE, CA_BUNDLE_KEY, Cloud, Cluster, Datacenter, annotation};

use super::{
    call::KubermaticCall,
    credentials::Credentials,
    draft::{ClusterDraft, changes},
    input::Input,
    known_missing::KNOWN_MISSING,
    provider::ClusterProvider,
};
use crate::{
    handle::CallHandle,
    outcome::{Clock, need, report},
    settings::Settings,
};

pub struct Passes<'a> {
    pub provider: Option<&'a dyn ClusterProvider>,
    pub call: &'a KubermaticCall,
    pub settings: &'a Settings,
    pub handle: &'a dyn CallHandle,
}

impl Passes<'_> {
    /// Runs one pass. A call from the command line has no shim to repeat it, and a prune has no Cluster to keep its
    /// claims, so those sleep through short waits and run further passes.
    pub async fn run(&self, cloud: Cloud, datacenter: Datacenter<'_>) -> Outcome {
        let Self { call, handle, .. } = *self;
        let observed = &call.observed;
        let secret_query = Cluster(&call.object).credentials_query(cloud);
        let bundle_query = cloud.uses_ca_bundle().then(|| Query::core("ConfigMap", &call.namespace, CA_BUNDLE));
        let unanswered = observed.unanswered(secret_query.iter().chain(&bundle_query).cloned());
        if !unanswered.is_empty() {
            return need(unanswered);
        }
        let secret = secret_query.and_then(|query| observed.secret(&query));
        let ca_bundle = bundle_query.and_then(|query| observed.find(&query).pop()?["data"][CA_BUNDLE_KEY].as_str());

        let is_by_hand = observed.complete || call.is_prune;
        let wait_limit = self.settings.wait_limit;
        let mut clock = Clock { now: call.now, continuation: call.continuation.clone(), wait_limit };
        let mut outcome = Outcome::default();
        let mut updated = call.object.clone();
        loop {
            let began = Instant::now();
            let cluster = Cluster(&updated);
            let state = State::from_iter(clock.continuation.iter().flat_map(|earlier| earlier.operations.clone()));
            let pass = Pass::new(handle, call.dry_run, state);
            let draft = ClusterDraft::new(cluster, cloud, !is_by_hand);
            let credentials = Credentials { cluster, cloud, secret };
            // If it has stopped, the pass has the reason.
            let _ =
                self.run_once(Input { pass: &pass, cluster, datacenter, credentials, ca_bundle, draft: &draft }).await;

            if call.operation == Operation::Delete && !handle.pending_creates().doubts().is_empty() {
                // Without its finalizers, nobody would delete what a create in doubt may still make.
                draft.restore_claims();
            }
            if call.dry_run {
                // Trowel's own notes are no change to plan, and no drift.
                for key in annotation::NOTES {
                    draft.annotate(key, cluster.annotation(key));
                }
            }
            let record = pass.finish();
            let has_new_claims = draft.is_ahead();
            updated = draft.to_value();
            let mut result = clock.after(&record);
            if let outcome::Result::Wait(Wait { delay, continuation: Some(continuation), .. }) = &mut result {
                // The pass has stopped only to have its claims stored, so the next call may follow at once.
                if has_new_claims && record.state.keys().all(|key| key == KNOWN_MISSING) {
                    *delay = None;
                }
                continuation.operations.extend(record.state);
            }
            report(&mut outcome, record.changes, record.warnings);
            let goes_on = is_by_hand && !call.dry_run && clock.wait_within_call(&result, handle, began).await;
            if !goes_on {
                let changes = if call.is_prune { Vec::new() } else { changes(&call.object, &updated) };
                return Outcome { changes, result: Some(result), ..outcome };
            }
        }
    }

    async fn run_once(&self, input: Input<'_>) -> StepResult<()> {
        let Some(provider) = self.provider else {
            let cloud = input.credentials.cloud.key();
            return Err(input.pass.stop(Kind::Platform.because(format!("this service has no provider for {cloud}"))));
        };
        if provider.uses_real_endpoint() && provider.are_sandbox_credentials(input.credentials) {
            let error = Kind::Configuration
                .because("these are the sandbox's credentials, which no real cloud is sent")
                .advice("give the Cluster real ones, or start the service with --sandbox");
            return Err(input.pass.stop(error));
        }
        if self.call.is_prune {
            provider.prune(input).await
        } else if self.call.operation == Operation::Delete {
            provider.delete(input).await
        } else {
            provider.reconcile(input).await
        }
    }
}
