//! One try at an operation, over as many runs as it takes: its waits, its failures, and the trouble
//! that is nobody's fault. Losing it only restarts the operation.

use std::time::{Duration, Instant};

use serde_json::Value;
use tonic::Code;
use trowel_api::{
    call_loop::{self, Report},
    json::FieldError,
    time,
    v1::{Continuation, Failure},
};

use crate::{SeedClient, guarded, metrics::Metrics, retry::BackOff, seed};

/// Nobody's fault lasts long, so these are retried more eagerly than a failure.
const LONGEST_QUIET_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct RetryTimings {
    /// How long to hold off when a failure says that it is `unsettled`.
    pub settle_time: Duration,
    /// How long trouble between the shim, the service and the API server stays out of the status.
    pub quiet_time: Duration,
}

#[derive(Default)]
pub struct Attempt {
    /// No call before this, whatever is asked.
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

    /// Something else is asked for now. A hold stays.
    pub fn start_over(&mut self) {
        *self = Self { hold: self.hold, ..Self::default() };
    }

    /// The service has answered. Tells in events what it has changed, and its new warnings.
    pub fn answered(&mut self, seed: &SeedClient, object: &Value, report: &Report) {
        self.troubled_since = None;
        if !report.cloud_changes.is_empty() {
            let changes: Vec<_> = report.cloud_changes.iter().map(ToString::to_string).collect();
            seed.event(object, "Normal", "CloudChanged", &changes.join(", "));
        }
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
        if self.troubled_since.is_some() { delay.min(3 * LONGEST_QUIET_RETRY) } else { delay }
    }

    /// Makes a failure of what lasts or cannot pass. Anything else comes back, to be retried quietly.
    pub fn troubled(&mut self, trouble: Trouble, timings: RetryTimings) -> Result<Failure, Trouble> {
        if matches!(trouble, Trouble::Call(call_loop::Error::Unsettled(_))) {
            self.hold(timings);
        }
        if trouble.is_hopeless() {
            self.troubled_since = None;
        } else if self.troubled_since.get_or_insert_with(Instant::now).elapsed() < timings.quiet_time {
            return Err(trouble);
        }
        Ok(Failure { message: trouble.to_string(), ..Failure::default() })
    }

    pub fn retry_quietly(&mut self, trouble: &Trouble, metrics: &Metrics) -> Duration {
        metrics.count_retry(trouble.cause());
        // A write that the API server keeps refusing would otherwise repeat the cloud work for ever.
        let lasting = matches!(trouble, Trouble::Kubernetes(error) if !error.is_conflict());
        let delay = self.back_off.next(Duration::ZERO).min(LONGEST_QUIET_RETRY * if lasting { 12 } else { 1 });
        match trouble {
            Trouble::Kubernetes(error) if error.is_conflict() => tracing::debug!("looking again: {trouble}"),
            _ => tracing::warn!("trying again in {delay:.0?}: {trouble}"),
        }
        delay
    }
}

impl Trouble {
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

    fn is_hopeless(&self) -> bool {
        use call_loop::Error::*;
        match self {
            Self::Call(Refused(status)) => matches!(status.code(), Code::InvalidArgument | Code::OutOfRange),
            Self::Call(Objects(error) | Cancelled(error) | Unsettled(error)) => match error {
                guarded::Error::Kubernetes(error) => error.is_invalid(),
                _ => matches!(error, guarded::Error::Denied(_)),
            },
            Self::Call(Unsendable(_) | EndlessNeeds | EndlessRepeats) | Self::Undecodable(_) => true,
            Self::Call(Broken(_)) | Self::Kubernetes(_) | Self::Missing(_) => false,
        }
    }
}
