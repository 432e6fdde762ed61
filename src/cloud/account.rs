//! The cache of login tokens. Each credential has one token, which all calls with that credential share.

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
    budget::{OVERDUE, retry_later},
};

/// A cloud can lock a user out after a few refused logins, and many clusters may share one user.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(300);
/// The longest that a token is used, since what comes with it, such as a service catalog, grows stale too.
const MAX_USE: Duration = Duration::from_secs(3600);

/// The accounts of the most recently used credentials. `T` is the cloud's token.
pub struct Accounts<T>(parking_lot::Mutex<LruCache<Vec<u8>, Arc<Account<T>>>>);

/// The token of one credential. The lock is held during a login, so that calls that arrive together share it.
pub struct Account<T> {
    /// Identifies the credential in a [`crate::http::Route`].
    pub fingerprint: u64,
    state: tokio::sync::Mutex<LoginState<T>>,
}

struct LoginState<T> {
    token: Option<CachedToken<T>>,
    failure: Option<FailedLogin>,
    /// The delays after the next refused logins.
    back_off: ExponentialBackoff,
}

struct CachedToken<T> {
    token: Arc<T>,
    replace_at: Instant,
}

/// The last failed login. Its error is returned to every call that asks before `retry_at`.
struct FailedLogin {
    error: Error,
    retry_at: Instant,
}

impl<T> Accounts<T> {
    pub fn new(limit: NonZeroUsize) -> Self {
        Self(LruCache::sparse(limit).into())
    }

    /// Finds or adds the account. `login` must include the secret, so that a wrong password never finds the token of
    /// the right one.
    pub fn of(&self, login: &Value) -> Arc<Account<T>> {
        let key = digest::digest(&digest::SHA256, login.to_string().as_bytes()).as_ref().to_vec();
        let fingerprint = fingerprint(&key);
        let state = LoginState { token: None, failure: None, back_off: back_off() }.into();
        self.0.lock().get_or_insert(key, || Arc::new(Account { fingerprint, state })).clone()
    }
}

impl<T> Account<T> {
    /// Returns the cached token, unless it is too old or is the one that the cloud has just `refused`. Otherwise it
    /// awaits `log_in`, which gives a new token and its lifetime.
    ///
    /// The error of `log_in` is shared with other calls, so it must not name a cluster or its Secret.
    pub async fn token(
        &self,
        refused: Option<&Arc<T>>,
        log_in: impl Future<Output = Result<(T, Duration)>>,
    ) -> Result<Arc<T>> {
        let asked = Instant::now();
        let state = tokio::time::timeout(OVERDUE, self.state.lock()).await;
        let mut state = state.map_err(|_| retry_later(OVERDUE, "a login with these credentials is slow"))?;
        state.token.take_if(|cached| {
            let is_refused = refused.is_some_and(|refused| Arc::ptr_eq(refused, &cached.token));
            is_refused || Instant::now() >= cached.replace_at
        });
        if let Some(cached) = &state.token {
            return Ok(cached.token.clone());
        }
        if let Some(failure) = &state.failure
            && asked < failure.retry_at
        {
            let retry_after = failure.retry_at.saturating_duration_since(Instant::now());
            return Err(Error { retry_after: Some(retry_after), ..failure.error.clone() });
        }
        match log_in.await {
            Ok((token, lifetime)) => {
                let token = Arc::new(token);
                // A token is replaced after nine tenths of its lifetime, so that it does not expire in use.
                let replace_at = Instant::now() + (lifetime / 10 * 9).min(MAX_USE);
                let cached = CachedToken { token: token.clone(), replace_at };
                *state = LoginState { token: Some(cached), failure: None, back_off: back_off() };
                Ok(token)
            }
            Err(mut error) => {
                if error.kind == Kind::Unauthenticated {
                    error.retry_after = state.back_off.next();
                }
                let retry_at = Instant::now() + error.retry_after.unwrap_or_default();
                state.failure = Some(FailedLogin { error: error.clone(), retry_at });
                Err(error)
            }
        }
    }
}

/// Tells credentials apart in the budget. Include the secret, so that nobody can spend another tenant's share.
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
