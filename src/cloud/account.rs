//! Tokens: one for each credential, shared by every call that presents it.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    num::NonZeroUsize,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use aws_lc_rs::digest;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use lru::LruCache;
use serde_json::Value;

use crate::{
    Error, Kind, Result,
    budget::{OVERDUE, come_back},
};

/// A cloud can lock a user out after a few refused logins, and many clusters may share one user.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(300);
/// What comes with a token, such as a catalog, should not grow stale either.
const MAX_USE: Duration = Duration::from_secs(3600);

pub struct Accounts<T>(parking_lot::Mutex<LruCache<Vec<u8>, Arc<Account<T>>>>);

/// The lock is held during a login, so that calls arriving together share one.
pub struct Account<T> {
    pub fingerprint: u64,
    state: tokio::sync::Mutex<LoginState<T>>,
}

struct LoginState<T> {
    /// With the time when it is to be replaced.
    token: Option<(Arc<T>, Instant)>,
    /// The last failed login, and until when it answers for the next.
    failure: Option<(Error, Instant)>,
    /// The delays after the next refused logins.
    back_off: ExponentialBackoff,
}

impl<T> Accounts<T> {
    pub fn new(limit: NonZeroUsize) -> Self {
        Self(LruCache::sparse(limit).into())
    }

    /// `login` must cover the secret, so that a wrong password never finds the right one's token.
    pub fn of(&self, login: &Value) -> Arc<Account<T>> {
        let key = digest::digest(&digest::SHA256, login.to_string().as_bytes()).as_ref().to_vec();
        let fingerprint = fingerprint(&key);
        let state = LoginState { token: None, failure: None, back_off: back_off() }.into();
        self.0.lock().get_or_insert(key, || Arc::new(Account { fingerprint, state })).clone()
    }
}

impl<T> Account<T> {
    /// A fresh token, and one other than `refused`. `log_in` gives one with its lifetime. Its error
    /// is shared too, and so must not name a cluster or its Secret.
    pub async fn token(
        &self,
        refused: Option<&Arc<T>>,
        log_in: impl Future<Output = Result<(T, Duration)>>,
    ) -> Result<Arc<T>> {
        let asked = Instant::now();
        let state = tokio::time::timeout(OVERDUE, self.state.lock()).await;
        let mut state = state.map_err(|_| come_back(OVERDUE, "a login with these credentials is slow"))?;
        state.token.take_if(|(token, until)| {
            Instant::now() >= *until || refused.is_some_and(|refused| Arc::ptr_eq(refused, token))
        });
        if let Some((token, _)) = &state.token {
            return Ok(token.clone());
        }
        if let Some((error, until)) = state.failure.as_ref().filter(|(_, until)| asked < *until) {
            return Err(Error { retry_after: Some(until.saturating_duration_since(Instant::now())), ..error.clone() });
        }
        match log_in.await {
            Ok((token, lifetime)) => {
                let token = Arc::new(token);
                let until = Instant::now() + (lifetime / 10 * 9).min(MAX_USE);
                *state = LoginState { token: Some((token.clone(), until)), failure: None, back_off: back_off() };
                Ok(token)
            }
            Err(mut error) => {
                if error.kind == Kind::Unauthenticated {
                    error.retry_after = state.back_off.next();
                }
                state.failure = Some((error.clone(), Instant::now() + error.retry_after.unwrap_or_default()));
                Err(error)
            }
        }
    }
}

/// Tells credentials apart in the budget. Give it the secret too, so that nobody can spend another's share.
pub fn fingerprint(credential: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(credential)
}

fn back_off() -> ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(FIRST_BACK_OFF).with_max_delay(MAX_BACK_OFF).without_max_times().build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_logins_back_off_up_to_five_minutes() {
        assert_eq!(Vec::from_iter(back_off().take(7).map(|delay| delay.as_secs())), [10, 20, 40, 80, 160, 300, 300]);
    }
}
