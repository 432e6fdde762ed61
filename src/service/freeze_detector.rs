//! Notices that the whole process has stood still, as on a frozen node.
//!
//! Its callers may have given it up meanwhile, and had another replica finish, or even delete, the
//! cluster. The news of that is in a socket, and a call that wakes first would write before it is read.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use trowel_api::address::KEEPALIVE_TIMEOUT;

const BEAT: Duration = Duration::from_secs(1);

pub struct FreezeDetector(Mutex<Beats>);

struct Beats {
    last: Instant,
    /// The first after the latest stop.
    resumed: Option<Instant>,
}

impl FreezeDetector {
    pub fn start() -> Arc<Self> {
        let freeze_detector = Arc::new(Self(Mutex::new(Beats { last: Instant::now(), resumed: None })));
        let taken = Arc::downgrade(&freeze_detector);
        // A thread, so that a busy runtime does not count.
        std::thread::spawn(move || {
            while taken.upgrade().map(|freeze_detector| freeze_detector.0.lock().beat(Instant::now())).is_some() {
                std::thread::sleep(BEAT);
            }
        });
        freeze_detector
    }

    pub fn has_stopped_since(&self, time: Instant) -> bool {
        let mut beats = self.0.lock();
        beats.beat(Instant::now());
        beats.resumed.is_some_and(|resumed| time < resumed)
    }
}

impl Beats {
    fn beat(&mut self, now: Instant) {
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
            let freeze_detector = FreezeDetector(Mutex::new(Beats { last: began, resumed: None }));
            [
                freeze_detector.has_stopped_since(began),
                freeze_detector.has_stopped_since(began),
                freeze_detector.has_stopped_since(Instant::now()),
            ]
        };
        assert_eq!([after(BEAT), after(KEEPALIVE_TIMEOUT)], [[false; 3], [true, true, false]]);
    }
}
