//! Reads that are behind the writes, as from a replica that is catching up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::aws::Aws;
use crate::azure::Azure;
use crate::metal::Metal;
use crate::openstack::Cloud;

/// All that the clouds held at one moment. See [`crate::Fault::Stale`].
#[derive(Clone)]
pub struct Snapshot(pub(crate) Arc<Clouds>);

pub(crate) struct Clouds {
    pub openstack: Cloud,
    pub metal: Metal,
    pub aws: Aws,
    pub azure: Azure,
}

/// What the clouds held just before each of the writes that reads do not show yet.
#[derive(Default)]
pub(crate) struct History(VecDeque<(Instant, Snapshot)>);

impl History {
    pub fn before_write(&mut self, snapshot: Snapshot) {
        self.0.push_back((Instant::now(), snapshot));
    }

    /// `None` if reads have caught up with every write.
    pub fn behind_by(&mut self, lag: Duration) -> Option<Snapshot> {
        self.0.retain(|(written, _)| written.elapsed() < lag);
        self.0.front().map(|(_, snapshot)| snapshot.clone())
    }
}
