//! Long-running operations. Nothing runs in the background: each request first ends those that are due.

use std::time::Instant;

use serde_json::{Value, json};

use super::call::Call;
use super::errors::{refusal, retryable};
use super::ids::{is_within, same};
use super::kind::{NETWORK, children_mut, set_property};
use super::options::Options;
use super::state::{Azure, Operation, Work};
use crate::endpoint::Endpoint;
use crate::json::{Fields, new_uuid, overlay};
use crate::reply::{Outcome, Reply};

impl Azure {
    /// Returns the operation's ID. If the same work is already running, no second operation is started.
    pub(super) fn start(&mut self, work: Work, subject: &str) -> String {
        if let Some(operation) = self.under_way(work, subject) {
            return operation.id.clone();
        }
        let id = new_uuid();
        self.running.push(Operation { id: id.clone(), work, subject: subject.into(), started: Instant::now() });
        id
    }

    pub(super) fn under_way(&self, work: Work, subject: &str) -> Option<&Operation> {
        self.running.iter().find(|operation| operation.work == work && same(&operation.subject, subject))
    }

    /// Starts work on a network resource or its child, and returns the headers that lead to it.
    pub(super) fn start_on_network(&mut self, call: &Call, work: Work, subject: &str) -> Vec<(String, String)> {
        if self.under_way(work, subject).is_none() {
            self.set_state(subject, if work == Work::Delete { "Deleting" } else { "Updating" });
        }
        let id = self.start(work, subject);
        let location = self.holder(subject).map_or("", |resource| resource.text("location"));
        let url = |view| call.url(&format!("providers/{NETWORK}/locations/{location}/{view}/{id}"));
        let reply = call.with_retry_after(Reply::empty(202).header("azure-asyncoperation", url("operations")));
        if work == Work::Delete { reply.header("location", url("operationResults")).headers } else { reply.headers }
    }

    /// A resource and its children allow one operation at a time. Azure has two errors for a second one. It sometimes
    /// cancels the earlier operation instead, which the sandbox never does.
    pub(super) fn check_idle(&self, call: &Call, resource: &str, is_for_child: bool) -> Outcome<()> {
        let Some(Operation { id, subject, .. }) =
            self.running.iter().find(|operation| is_within(&operation.subject, resource))
        else {
            return Ok(());
        };
        if is_for_child {
            let message = "Another operation on this or dependent resource is in progress.";
            return Err(refusal(409, "AnotherOperationInProgress", message));
        }
        let message = format!("Operation {id} is updating resource {subject}.");
        Err(call.with_retry_after(retryable("RetryableErrorDueToAnotherOperation", message)))
    }

    /// Answers the URL in `Azure-AsyncOperation`. The status is 200 whatever the outcome.
    pub(super) fn status(&mut self, call: &Call, id: &str) -> Outcome {
        Ok(match self.poll(call, id)? {
            None => call.with_retry_after(Reply::ok(json!({"status": "InProgress"}))),
            Some(None) => Reply::ok(json!({"status": "Succeeded"})),
            Some(Some(error)) => Reply::ok(json!({"status": "Failed", "error": error})),
        })
    }

    /// Answers the URL in `Location`, where the HTTP status tells the outcome.
    pub(super) fn result(&mut self, call: &Call, id: &str, success: u16) -> Outcome {
        let here = format!("{}{}?{}", call.base, call.request.path, call.request.query);
        Ok(match self.poll(call, id)? {
            None => call.with_retry_after(Reply::empty(202).header("location", here)),
            Some(None) => Reply::empty(success),
            Some(Some(error)) => {
                let status = if error["code"] == "InternalServerError" { 500 } else { 409 };
                Reply::new(status, json!({"error": error}))
            }
        })
    }

    pub(super) fn advance(&mut self, options: &Options) {
        self.finish(options, |operation| operation.started.elapsed() >= options.operation_time);
    }

    /// Returns `None` while the operation runs, and afterwards its error, if it had one.
    fn poll(&mut self, call: &Call, id: &str) -> Outcome<Option<&Option<Value>>> {
        if call.endpoint == Endpoint::BackDoor {
            self.finish(call.options, |operation| operation.id == id);
        }
        match self.ended.get(id) {
            None if self.running.iter().all(|operation| operation.id != id) => {
                Err(refusal(404, "NotFound", format!("Operation {id} not found.")))
            }
            end => Ok(end),
        }
    }

    fn finish(&mut self, options: &Options, is_due: impl Fn(&Operation) -> bool) {
        let due: Vec<_> = self.running.extract_if(.., |operation| is_due(operation)).collect();
        for Operation { id, work, subject, .. } in due {
            let fails =
                options.failing.as_ref().is_some_and(|part| subject.to_lowercase().contains(&part.to_lowercase()));
            let mut error = fails.then(|| json!({"code": "InternalServerError", "message": "An error occurred."}));
            match work {
                Work::Register(namespace) => _ = self.registrations.insert(namespace, true),
                Work::DeleteGroup => error = self.finish_group_deletion(&subject, error),
                Work::Put | Work::Delete => self.set_state(&subject, if fails { "Failed" } else { "Succeeded" }),
            }
            if work == Work::Delete && !fails {
                self.remove(&subject);
            }
            self.ended.insert(id, error);
        }
    }

    /// A parent shares its state with its children, and follows that of the child being worked on.
    /// All have one etag, which every change of state renews.
    fn set_state(&mut self, subject: &str, state: &str) {
        let Some(resource) = self.resources.iter_mut().find(|resource| is_within(subject, resource.id())) else {
            return;
        };
        let own = if state == "Deleting" && !same(resource.id(), subject) { "Updating" } else { state };
        let etag = json!({"etag": format!("W/\"{}\"", new_uuid())});
        *resource = overlay(resource.take(), &etag);
        set_property(resource, "provisioningState", own.into());
        for child in children_mut(resource).into_iter().flatten() {
            *child = overlay(child.take(), &etag);
            if is_within(child.id(), subject) {
                set_property(child, "provisioningState", state.into());
            }
        }
    }
}
