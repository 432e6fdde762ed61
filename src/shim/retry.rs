//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct BackOff(ExponentialBackoff);

impl Default for BackOff {
    fn default() -> Self {
        Self(ExponentialBuilder::new().with_min_delay(FIRST).with_max_delay(LONGEST).without_max_times().build())
    }
}

impl BackOff {
    /// Doubles each time. Up to a quarter is added at random, so that objects that failed together do not all come
    /// back together. backon's own jitter is not used, because it can double a delay.
    pub fn next(&mut self, at_least: Duration) -> Duration {
        let delay = self.0.next().unwrap_or(LONGEST);
        delay.max(at_least).mul_f64(1.0 + fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_to_five_minutes_and_respect_the_services_minimum() {
        let mut back_off = BackOff::default();
        for base in [1, 2, 4, 8, 16, 32, 64, 128, 256].into_iter().chain([300; 40]).map(f64::from) {
            assert!((base..=base * 1.25).contains(&back_off.next(Duration::ZERO).as_secs_f64()));
        }
        assert!(BackOff::default().next(Duration::from_secs(900)) >= Duration::from_secs(900));
    }
}
