//! The retry state of one operation, which lasts over as many runs as the operation takes.
//!
//! A failure is the service's verdict, and goes into the object's status. Trouble is a fault between the shim, the
//! service and the API server, and is first retried quietly. Losing this state only restarts the operation.

use std::time::{Duration, Instant};

use serde_json::Value;
use tonic::Code;
use trowel_api::{
    call_loop::{self, Report},
    json::FieldError,
    time,
    v1::{Continuation, Failure},
};

use crate::{SeedClient, guarded, metrics::Metrics, pause, retry::BackOff, seed};

/// Trouble usually passes soon, so it is retried more eagerly than a failure.
const LONGEST_QUIET_RETRY: Duration = Duration::from_secs(10);
/// The longest delay for trouble that has lasted long enough to be reported as a failure.
const LONGEST_REPORTED_RETRY: Duration = Duration::from_secs(30);
/// A write that the API server keeps refusing repeats the cloud work with every retry, so those retries are rarer.
const LONGEST_REFUSED_RETRY: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct RetryTimings {
    /// How long to hold off when a failure says that it is `unsettled`.
    pub settle_time: Duration,
    /// How long trouble between the shim, the service and the API server stays out of the status.
    pub quiet_time: Duration,
}

#[derive(Default)]
pub struct Attempt {
    /// The service is not called before this time, even for a new request.
    hold: Option<Instant>,
    pub continuation: Option<Continuation>,
    back_off: BackOff,
    troubled_since: Option<Instant>,
    warnings: Vec<String>,
}

/// A run did not get as far as the service's answer, or could not store it.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error(transparent)]
    Kubernetes(#[from] seed::Error),
    #[error(transparent)]
    Call(#[from] call_loop::Error<guarded::Error>),
    #[error(transparent)]
    Undecodable(#[from] FieldError),
    #[error("there is no {0} yet")]
    Missing(String),
}

impl Attempt {
    fn hold(&mut self, timings: RetryTimings) {
        self.hold = Some(Instant::now() + timings.settle_time);
    }

    pub fn rest_of_hold(&self) -> Option<Duration> {
        self.hold?.checked_duration_since(Instant::now())
    }

    /// Forgets the retries of the old request. A hold stays, since a cloud write may still be under way.
    pub fn start_over(&mut self) {
        *self = Self { hold: self.hold, ..Self::default() };
    }

    /// Ends any trouble, and writes events for the new warnings in the service's answer.
    pub fn answered(&mut self, seed: &SeedClient, object: &Value, report: &Report) {
        self.troubled_since = None;
        for warning in report.warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            seed.event(object, "Warning", "Notice", warning);
        }
        self.warnings.clone_from(&report.warnings);
    }

    /// Returns when to try again.
    pub fn failed(&mut self, failure: &Failure, timings: RetryTimings) -> Duration {
        self.continuation = None;
        if failure.unsettled {
            self.hold(timings);
        }
        let delay = self.back_off.next(time::delay(failure.retry_after));
        if self.troubled_since.is_some() { delay.min(LONGEST_REPORTED_RETRY) } else { delay }
    }

    /// Turns trouble into a failure if it has lasted or cannot pass. Otherwise returns it, to be retried quietly.
    pub fn troubled(&mut self, trouble: Trouble, timings: RetryTimings) -> Result<Failure, Trouble> {
        if matches!(trouble, Trouble::Call(call_loop::Error::Unsettled(_))) {
            self.hold(timings);
        }
        if trouble.is_pause() {
            return Err(trouble);
        }
        if trouble.is_permanent() {
            self.troubled_since = None;
        } else if self.troubled_since.get_or_insert_with(Instant::now).elapsed() < timings.quiet_time {
            return Err(trouble);
        }
        Ok(Failure { message: trouble.to_string(), ..Failure::default() })
    }

    pub fn retry_quietly(&mut self, trouble: &Trouble, metrics: &Metrics) -> Duration {
        if trouble.is_pause() {
            return pause::AFTER_INTERRUPTION;
        }
        metrics.count_retry(trouble.cause());
        let longest = match trouble {
            Trouble::Kubernetes(error) if !error.is_conflict() => LONGEST_REFUSED_RETRY,
            _ => LONGEST_QUIET_RETRY,
        };
        let delay = self.back_off.next(Duration::ZERO).min(longest);
        match trouble {
            Trouble::Kubernetes(error) if error.is_conflict() => tracing::debug!("looking again: {trouble}"),
            _ => tracing::warn!("trying again in {delay:.0?}: {trouble}"),
        }
        delay
    }
}

impl Trouble {
    /// The call has been ended because the operator has paused the cluster.
    pub fn is_pause(&self) -> bool {
        use call_loop::Error::*;
        matches!(self, Self::Call(Paused | Objects(guarded::Error::Paused) | Unsettled(guarded::Error::Paused)))
    }

    /// The label for the metric of retries.
    fn cause(&self) -> &'static str {
        use call_loop::Error::*;
        match self {
            Self::Kubernetes(error) | Self::Call(Objects(guarded::Error::Kubernetes(error))) if error.is_conflict() => {
                "conflict"
            }
            Self::Call(Refused(_) | Broken(_) | EndlessNeeds | EndlessRepeats) => "service",
            _ => "seed",
        }
    }

    fn is_permanent(&self) -> bool {
        use call_loop::Error::*;
        match self {
            Self::Call(Refused(status)) => matches!(status.code(), Code::InvalidArgument | Code::OutOfRange),
            Self::Call(Objects(error) | Cancelled(error) | Unsettled(error)) => match error {
                guarded::Error::Kubernetes(error) => error.is_invalid(),
                _ => matches!(error, guarded::Error::Denied(_)),
            },
            Self::Call(Unsendable(_) | EndlessNeeds | EndlessRepeats) | Self::Undecodable(_) => true,
            Self::Call(Broken(_) | Paused) | Self::Kubernetes(_) | Self::Missing(_) => false,
        }
    }
}
