//! What the operator chooses for the Kubermatic shim.

use std::{num::NonZeroUsize, time::Duration};

use trowel_kubermatic::Interval;

use crate::{Election, Heartbeat, RetryTimings};

pub struct Options {
    /// The namespace of the Seed and the CA bundle. Secrets there are watched.
    pub namespace: String,
    pub seed_name: String,
    pub worker_name: String,
    pub concurrency: NonZeroUsize,
    /// The version to write in the condition. `None`: the one that Kubermatic's own controllers state.
    pub kubermatic_version: Option<String>,
    /// Kubermatic's controller runs too, and keeps creation, deletion, the condition and the health.
    pub side_by_side: bool,
    /// Write nothing. Only plan each Cluster after a pass of Kubermatic's controller, and record whether Trowel agrees.
    pub shadow: bool,
    /// The time between passes where a datacenter states none or, side by side, a negative one.
    pub interval: Interval,
    pub timings: RetryTimings,
    /// `None`: drift is not looked for.
    pub drift_interval: Option<Duration>,
    pub election: Option<Election>,
    pub heartbeat: Heartbeat,
}
