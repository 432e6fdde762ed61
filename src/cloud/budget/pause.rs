//! How long all calls with one credential stay away from a cloud that throttles it.

use std::time::Duration;

use tokio::time::Instant;

/// Each further pause is twice as long as the one before.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Once this long has passed since the last pause, the next one is [`FIRST_PAUSE`] again.
const MEMORY: Duration = Duration::from_secs(60);
/// After a pause, requests go one at a time, this far apart, until the cloud serves one.
const TRIAL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Pause {
    until: Instant,
    throttling: Option<Throttling>,
}

/// The cloud has throttled requests without saying for how long.
struct Throttling {
    /// The last pause, before its jitter.
    length: Duration,
    /// A reply to a request from before this time says nothing new.
    began: Instant,
    /// Clouds have a limit for each kind of request, so only a success of this operation ends the throttling.
    operation: String,
    /// When the next single request may go. `None` once the cloud has served any request again.
    next_trial: Option<Instant>,
}

impl Pause {
    pub fn none() -> Self {
        Self { until: Instant::now(), throttling: None }
    }

    pub fn extend(&mut self, delay: Duration) {
        self.until = self.until.max(Instant::now() + delay);
    }

    /// Whether there is nothing left to remember.
    pub fn is_over(&self) -> bool {
        let memory = if self.throttling.is_some() { MEMORY } else { Duration::ZERO };
        Instant::now() >= self.until + memory
    }

    /// Returns how long a request must still wait, or zero if it may go now.
    pub fn admit(&mut self) -> Duration {
        let now = Instant::now();
        if now < self.until {
            return self.until - now;
        }
        if let Some(Throttling { next_trial: Some(next_trial), .. }) = &mut self.throttling {
            if now < *next_trial {
                return *next_trial - now;
            }
            *next_trial = now + TRIAL_INTERVAL;
        }
        Duration::ZERO
    }

    pub fn note_throttled(&mut self, operation: &str, sent: Instant) {
        let length = match &self.throttling {
            Some(throttling) if sent < throttling.began => return,
            Some(throttling) if !self.is_over() => (throttling.length * 2).min(LONGEST_PAUSE),
            _ => FIRST_PAUSE,
        };
        // The jitter keeps replicas from coming back together.
        self.extend(length.mul_f64(0.5 + fastrand::f64() / 2.0));
        let began = Instant::now();
        self.throttling = Some(Throttling { length, began, operation: operation.to_owned(), next_trial: Some(began) });
    }

    pub fn note_served(&mut self, operation: &str, sent: Instant) {
        let Some(throttling) = self.throttling.as_mut().filter(|throttling| sent >= throttling.began) else { return };
        throttling.next_trial = None;
        if throttling.operation == operation {
            self.throttling = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_doubles_once_for_each_round_of_requests_until_their_kind_is_served() {
        let mut pause = Pause::none();
        for round in 0..10 {
            let sent = Instant::now();
            advance(Duration::from_millis(1)).await;
            pause.note_served("read", sent);
            for _ in 0..50 {
                pause.note_throttled("write", sent);
            }
            let longest = (FIRST_PAUSE * 2u32.pow(round)).min(LONGEST_PAUSE);
            let rest = pause.admit();
            assert!(longest / 2 <= rest && rest <= longest, "{rest:?} in round {round}");
            advance(rest).await;
            assert_eq!([pause.admit(), pause.admit()], [Duration::ZERO, TRIAL_INTERVAL]);
        }
        pause.note_served("write", Instant::now());
        assert!(pause.is_over() && pause.admit().is_zero());
        pause.note_throttled("write", Instant::now());
        assert!(pause.admit() <= FIRST_PAUSE);
    }
}
