//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct BackOff {
    failures: u32,
}

impl BackOff {
    /// Doubles each time. Up to a quarter is added at random, so that objects that failed
    /// together do not all come back together.
    pub fn next(&mut self, at_least: Duration) -> Duration {
        let delay = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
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
