//! The shim's own writes to an Infrastructure or a Worker: `lastOperation`, `lastError`, the finalizer, and the
//! operation annotation.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{Actuator, json::text_at, patch, text::printable, v1::Failure};
use trowel_gardener::{Extension, OPERATION_ANNOTATION, OperationType, Requested, State, TIMESTAMP_ANNOTATION};

use crate::{
    kinds::Kind,
    seed::{Error, SeedClient},
};

const MAX_DESCRIPTION: usize = 2500;
/// How often the annotation and the finalizer are taken off if others keep writing the object.
const RELEASE_ATTEMPTS: usize = 5;

/// What a write does with Trowel's finalizer.
#[derive(Clone, Copy, PartialEq)]
pub enum Finalizer {
    Add,
    Leave,
    Remove,
}

pub struct Writer<'a> {
    seed: &'a SeedClient,
    kind: Kind,
    /// It has the Go extension's name, so that objects need no editing when one takes over from the other.
    finalizer: String,
    /// The object as the last write left it.
    pub object: Value,
    /// The object as it was when the operation was chosen.
    chosen: &'a Extension,
}

impl<'a> Writer<'a> {
    pub fn new(seed: &'a SeedClient, actuator: Actuator, object: Value, chosen: &'a Extension) -> Self {
        Self {
            seed,
            kind: actuator.into(),
            finalizer: format!("extensions.gardener.cloud/{}", actuator.name()),
            object,
            chosen,
        }
    }

    pub fn has_finalizer(&self) -> bool {
        self.chosen.metadata.finalizers.contains(&self.finalizer)
    }

    /// Whether a pass of this operation has begun, and has neither succeeded nor failed.
    pub fn is_under_way(&self, operation: OperationType) -> bool {
        let last = self.chosen.status.last_operation.as_ref();
        last.is_some_and(|last| last.r#type == operation && last.state == State::Processing)
    }

    /// Whether the object shows that somebody has asked for this operation since the last error.
    pub fn is_asked_anew(&self, operation: OperationType) -> bool {
        let second = |time: &str| time.parse::<Timestamp>().ok().map(Timestamp::as_second);
        let asked_at = self.chosen.metadata.annotations.get(TIMESTAMP_ANNOTATION).and_then(|stamp| second(stamp));
        let failed_at = second(text_at(&self.object, "/status/lastError/lastUpdateTime"));
        self.chosen.requested() == Some(Requested::Reconcile)
            || self.chosen.status.last_operation.as_ref().is_some_and(|last| last.r#type != operation)
            || asked_at > failed_at
    }

    /// Fails with a conflict if the object has changed since the operation was chosen.
    ///
    /// `lastError` stays during retries. A new request removes it, because gardenlet would take it for the answer.
    pub async fn begin(&mut self, operation: OperationType, is_new_request: bool) -> Result<(), Error> {
        let is_error_outdated = is_new_request && self.has_error();
        let starts_afresh = self.chosen.requested() == Some(Requested::Reconcile);
        if self.is_under_way(operation) && !is_error_outdated && !starts_afresh {
            return Ok(());
        }
        let description = format!("{} {}", capitalised(present_participle(operation)), self.kind.kind);
        let status = self.processing(operation, &description, is_error_outdated);
        self.write("status", json!({"metadata": self.if_unchanged(), "status": status})).await
    }

    /// Takes the `reconcile` annotation off, and adds the finalizer if that is asked.
    pub async fn acknowledge(&mut self, finalizer: Finalizer) -> Result<(), Error> {
        let mut metadata = self.if_unchanged();
        if self.chosen.requested() == Some(Requested::Reconcile) {
            metadata["annotations"] = json!({OPERATION_ANNOTATION: null});
        }
        let finalizers = &self.chosen.metadata.finalizers;
        if finalizer == Finalizer::Add && !self.has_finalizer() {
            metadata["finalizers"] = finalizers.iter().chain([&self.finalizer]).map(String::as_str).collect();
        }
        self.write("", json!({"metadata": metadata})).await
    }

    /// Reports a wait. A retry that gets this far removes `lastError`, unless the error was about this very wait taking
    /// too long. A wait of no time removes nothing: it only separates two calls, and the error may well come again.
    pub async fn waiting(&mut self, operation: OperationType, message: &str, delay: Duration) -> Result<(), Error> {
        let is_same_wait = text_at(&self.object, "/status/lastError/description").contains(message);
        let is_error_outdated = self.has_error() && !delay.is_zero() && !is_same_wait;
        let description = printable(
            &format!("{} {}: {message}", capitalised(present_participle(operation)), self.kind.kind),
            MAX_DESCRIPTION,
        );
        if self.object["status"]["lastOperation"]["description"] == *description && !is_error_outdated {
            return Ok(());
        }
        let status = self.processing(operation, &description, is_error_outdated);
        self.write("status", json!({"status": status})).await
    }

    /// Answers a request that has not been acknowledged, and merges `status` in the same write. Fails with a conflict
    /// if the object has changed in any way. The annotation goes last, so that a crash loses no request.
    pub async fn verified(&mut self, mut status: Value) -> Result<(), Error> {
        let description = self.success(OperationType::Reconcile);
        status["lastOperation"] = self.last_operation(OperationType::Reconcile, State::Succeeded, &description);
        // This write is made even if it changes nothing, since it is what shows that the object was current.
        let merge = json!({"metadata": self.if_unchanged(), "status": status});
        self.object = self.seed.patch(self.kind.of(&self.object), "status", &merge).await?;
        self.acknowledge(Finalizer::Leave).await?;
        tracing::info!("{description}");
        Ok(())
    }

    /// A periodic pass is not worth an event.
    pub async fn succeeded(&mut self, operation: OperationType, is_periodic: bool) -> Result<(), Error> {
        let description = self.success(operation);
        self.end(self.last_operation(operation, State::Succeeded, &description), Value::Null).await?;
        if is_periodic {
            tracing::info!("{description}");
        } else {
            self.seed.event(&self.object, "Normal", &format!("{operation:?}Succeeded"), &description);
        }
        Ok(())
    }

    pub async fn failed(&mut self, operation: OperationType, failure: &Failure) -> Result<(), Error> {
        let description = printable(
            &format!("Error {} {}: {}", present_participle(operation), self.kind.kind, failure.message),
            MAX_DESCRIPTION,
        );
        let codes = if failure.codes.is_empty() { None } else { Some(&failure.codes) };
        let error = json!({"description": description, "codes": codes, "lastUpdateTime": self.time(), "taskID": null});
        self.end(self.last_operation(operation, State::Error, &description), error).await?;
        if self.chosen.status.last_error.as_ref().is_none_or(|last| last.description != description) {
            self.seed.event(&self.object, "Warning", &format!("{operation:?}Failed"), &description);
        }
        Ok(())
    }

    /// Takes off the annotation that was answered, and the finalizer if that is asked.
    pub async fn release(&mut self, answered: Option<Requested>, finalizer: Finalizer) -> Result<(), Error> {
        let mut attempts = 0;
        loop {
            let mut metadata = self.if_unchanged();
            if answered.is_some() && answered == self.chosen.requested() && self.is_same_request() {
                metadata["annotations"] = json!({OPERATION_ANNOTATION: null});
            }
            if finalizer == Finalizer::Remove
                && let Some(finalizers) = self.object["metadata"]["finalizers"].as_array()
            {
                metadata["finalizers"] = finalizers.iter().filter(|name| *name != &self.finalizer).cloned().collect();
            }
            attempts += 1;
            match self.write("", json!({"metadata": metadata})).await {
                // The work is done, and is not worth doing again because somebody touched the object.
                Err(error) if error.is_conflict() && attempts < RELEASE_ATTEMPTS => {
                    match self.seed.get(self.kind.of(&self.object)).await? {
                        Some(object) if object["metadata"]["uid"] == *self.chosen.metadata.uid => self.object = object,
                        _ => return Ok(()),
                    }
                }
                result => return result,
            }
        }
    }

    fn success(&self, operation: OperationType) -> String {
        format!("Successfully {} {}", past_participle(operation), self.kind.kind)
    }

    fn has_error(&self) -> bool {
        !self.object["status"]["lastError"].is_null()
    }

    fn processing(&self, operation: OperationType, description: &str, removes_error: bool) -> Value {
        let mut status = json!({"lastOperation": self.last_operation(operation, State::Processing, description)});
        if removes_error {
            status["lastError"] = Value::Null;
            // The failed pass set it. With no error beside it, the service would take that spec for reconciled.
            status["observedGeneration"] = Value::Null;
        }
        status
    }

    /// Reports the generation that was worked on, not one that has come since.
    async fn end(&mut self, last_operation: Value, last_error: Value) -> Result<(), Error> {
        let generation = self.chosen.metadata.generation;
        let status =
            json!({"lastOperation": last_operation, "lastError": last_error, "observedGeneration": generation});
        self.write("status", json!({"status": status})).await
    }

    async fn write(&mut self, subresource: &str, mut merge: Value) -> Result<(), Error> {
        merge["metadata"]["uid"] = json!(self.chosen.metadata.uid);
        if !patch::is_idle(&self.object, &merge) {
            self.object = self.seed.patch_same(self.kind, &self.object, subresource, &merge).await?;
        }
        Ok(())
    }

    fn if_unchanged(&self) -> Value {
        json!({"resourceVersion": text_at(&self.object, "/metadata/resourceVersion")})
    }

    /// gardenlet may have asked again meanwhile, and that request must stay.
    fn is_same_request(&self) -> bool {
        let then = &self.chosen.metadata.annotations;
        let now = &self.object["metadata"]["annotations"];
        [OPERATION_ANNOTATION, TIMESTAMP_ANNOTATION]
            .iter()
            .all(|key| then.get(*key).map(String::as_str) == now[key].as_str())
    }

    fn last_operation(&self, operation: OperationType, state: State, description: &str) -> Value {
        let progress = match state {
            State::Processing => 1,
            State::Error => 50,
            State::Succeeded => 100,
        };
        json!({"type": operation, "state": state, "progress": progress, "description": description, "lastUpdateTime": self.time()})
    }

    /// The time to report. It is never before gardenlet's timestamp, because gardenlet would not take that for an
    /// answer if our clock is behind.
    fn time(&self) -> String {
        let asked = self.chosen.metadata.annotations.get(TIMESTAMP_ANNOTATION).and_then(|stamp| stamp.parse().ok());
        format!("{:.0}", Timestamp::now().max(asked.unwrap_or_default()))
    }
}

fn present_participle(operation: OperationType) -> &'static str {
    match operation {
        OperationType::Create | OperationType::Reconcile => "reconciling",
        OperationType::Delete => "deleting",
        OperationType::Migrate => "migrating",
        OperationType::Restore => "restoring",
    }
}

fn past_participle(operation: OperationType) -> &'static str {
    match operation {
        OperationType::Create | OperationType::Reconcile => "reconciled",
        OperationType::Delete => "deleted",
        OperationType::Migrate => "migrated",
        OperationType::Restore => "restored",
    }
}

fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}
