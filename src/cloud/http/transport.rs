//! The pools of connections that all calls share.

use std::{num::NonZeroUsize, time::Duration};

use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{Client, StatusCode, redirect};
use trowel_api::{address::is_loopback, text};
use url::Url;

use super::trust::Trust;
use crate::{Kind, Result, guard};

/// One pool for each distinct [`Trust`]; a platform has one or two for each cloud.
const MAX_POOLS: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);
const MAX_IDLE_PER_HOST: usize = 64;

/// Hands out HTTP clients that never call a metadata address or follow a redirect to another origin.
pub struct Transport {
    timeout: Duration,
    /// One client for each trust, and for whether the cloud is on loopback.
    pools: Mutex<LruCache<(Trust, bool), Client>>,
}

impl Transport {
    /// `timeout` limits each attempt at a request.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, pools: Mutex::new(LruCache::new(MAX_POOLS)) }
    }

    /// The client with which to build requests to this cloud. Send them with [`super::send`].
    pub fn client(&self, cloud: &Url, trust: &Trust) -> Result<Client> {
        let on_loopback = cloud.host().is_some_and(|host| is_loopback(&host));
        self.pools.lock().try_get_or_insert((trust.clone(), on_loopback), || self.build(trust, on_loopback)).cloned()
    }

    fn build(&self, trust: &Trust, on_loopback: bool) -> Result<Client> {
        let builder = Client::builder()
            .user_agent(concat!("trowel/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(guard::Resolver)
            .redirect(redirect::Policy::custom(follow_within_origin))
            .connect_timeout(self.timeout.min(MAX_CONNECT_TIME))
            .timeout(self.timeout)
            .pool_idle_timeout(MAX_IDLE_TIME)
            .pool_max_idle_per_host(MAX_IDLE_PER_HOST);
        // As in Go, the proxy variables do not apply to loopback.
        let builder = if on_loopback { builder.no_proxy() } else { builder };
        trust.apply(builder)?.build().map_err(|error| Kind::Platform.because(text::with_causes(&error)))
    }
}

/// Go follows every redirect. One to another origin would carry the token to a host that the catalog does not name.
fn follow_within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    const MAX_REDIRECTS: usize = 5;
    let stays = attempt.previous().first().is_some_and(|asked| asked.origin() == attempt.url().origin());
    // After the other statuses a write would go on as a GET, and seem to have succeeded.
    let keeps_method = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    if stays && keeps_method && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
}
