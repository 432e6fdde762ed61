//! What the operator chooses for the Gardener shim.

use std::{num::NonZeroUsize, time::Duration};

use trowel_api::Actuator;

use super::takeover::Mode;
use crate::{Election, Heartbeat, RetryTimings};

/// The options of the controller for one kind of object.
#[derive(Clone)]
pub struct ControllerOptions {
    pub actuator: Actuator,
    /// The values of `spec.type` to handle. Empty: all that the service offers.
    pub types: Vec<String>,
    pub concurrency: NonZeroUsize,
}

pub struct Options {
    pub controllers: Vec<ControllerOptions>,
    pub classes: Vec<String>,
    /// Also reconcile at start-up and whenever the spec changes.
    pub ignore_operation_annotation: bool,
    pub takeover: Mode,
    /// The longest that a pass of the Go extension runs.
    pub go_pass_limit: Duration,
    /// Plan the Go extension's objects after each of its reconciles, and record whether Trowel agrees.
    pub shadow: bool,
    pub timings: RetryTimings,
    /// `None`: drift is not looked for.
    pub drift_interval: Option<Duration>,
    pub election: Option<Election>,
    pub heartbeat: Heartbeat,
}
