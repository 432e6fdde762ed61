//! The limit on the rate of requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::call::Call;
use super::options::Throttle;
use super::wire::{Api, Outcome, Refusal};

/// A clone shares the buckets, so that a read from a snapshot costs a token too.
#[derive(Clone, Default)]
pub struct Buckets(Arc<Mutex<BTreeMap<String, Bucket>>>);

struct Bucket {
    tokens: f64,
    counted_at: Instant,
}

impl Buckets {
    pub fn take_token(&self, call: &Call) -> Outcome<()> {
        let Some(Throttle { burst, per_second }) = call.options.throttle.filter(|_| !call.is_back_door) else {
            return Ok(());
        };
        let now = Instant::now();
        let name = format!("{} {} {}:{}", call.key.account, call.region, call.api.name(), call.action);
        let mut buckets = self.0.lock();
        let bucket = buckets.entry(name).or_insert(Bucket { tokens: burst.into(), counted_at: now });
        let regained = now.duration_since(bucket.counted_at).as_secs_f64() * f64::from(per_second);
        *bucket = Bucket { tokens: (bucket.tokens + regained).min(burst.into()), counted_at: now };
        if bucket.tokens < 1.0 {
            return Err(match call.api {
                Api::Ec2 => Refusal::new(503, "RequestLimitExceeded", "Request limit exceeded."),
                _ => Refusal::new(400, "Throttling", "Rate exceeded"),
            });
        }
        bucket.tokens -= 1.0;
        Ok(())
    }
}
