//! Notices that the whole process has stood still, as on a frozen node.
//!
//! Meanwhile its callers may have given it up and had another replica finish, or even delete, the cluster. Their
//! disconnection waits unread in a socket, and a call that wakes first would write to the cloud before noticing it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use trowel_api::address::KEEPALIVE_TIMEOUT;

const TICK_INTERVAL: Duration = Duration::from_secs(1);

pub struct FreezeDetector(Mutex<Ticks>);

struct Ticks {
    last: Instant,
    /// The first tick after the latest freeze.
    resumed: Option<Instant>,
}

impl FreezeDetector {
    pub fn start() -> Arc<Self> {
        let freeze_detector = Arc::new(Self(Mutex::new(Ticks { last: Instant::now(), resumed: None })));
        let weak = Arc::downgrade(&freeze_detector);
        // It has a thread of its own, so that a busy runtime is not taken for a freeze.
        std::thread::spawn(move || {
            while let Some(detector) = weak.upgrade() {
                detector.0.lock().tick(Instant::now());
                drop(detector);
                std::thread::sleep(TICK_INTERVAL);
            }
        });
        freeze_detector
    }

    pub fn has_stopped_since(&self, time: Instant) -> bool {
        let mut ticks = self.0.lock();
        ticks.tick(Instant::now());
        ticks.resumed.is_some_and(|resumed| time < resumed)
    }
}

impl Ticks {
    fn tick(&mut self, now: Instant) {
        if now.duration_since(self.last) >= KEEPALIVE_TIMEOUT {
            self.resumed = Some(now);
        }
        self.last = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_counts_for_calls_that_began_before_it_even_if_they_wake_first() {
        let after = |gap| {
            let began = Instant::now() - gap;
            let freeze_detector = FreezeDetector(Mutex::new(Ticks { last: began, resumed: None }));
            [
                freeze_detector.has_stopped_since(began),
                freeze_detector.has_stopped_since(began),
                freeze_detector.has_stopped_since(Instant::now()),
            ]
        };
        assert_eq!([after(TICK_INTERVAL), after(KEEPALIVE_TIMEOUT)], [[false; 3], [true, true, false]]);
    }
}
