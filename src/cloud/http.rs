//! HTTP to a cloud: pooled connections, limits, and repeating what is safe to repeat.

use std::{num::NonZeroUsize, time::Duration};

use futures::future::OptionFuture;
use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, RequestBuilder, StatusCode, header::HeaderMap, redirect};
use serde_json::Value;
use trowel_api::{client::is_loopback, text};
use url::Url;

use crate::{Error, Kind, Pass, Result, guard};

/// Ends a list whose links lead in a circle.
pub const MAX_PAGES: usize = 1000;
const MAX_REPLY_BYTES: usize = 16 << 20;
/// One pool for each distinct [`Trust`]; a platform has one or two for each cloud.
const MAX_POOLS: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
/// The pauses between attempts. A fault that outlasts them ends the step.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// A longer `Retry-After` is handed to the caller, so that waiting holds no call.
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// Whose certificates a cloud may present.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    SystemRoots,
    /// A PEM bundle, which replaces the system's roots.
    Only(String),
    Anyone,
}

pub struct Transport {
    timeout: Duration,
    pools: Mutex<LruCache<(Trust, bool), Client>>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `Null` if the body is not JSON.
    pub body: Value,
    /// The body, if it is not JSON.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// A read or a login.
    Freely,
    /// A write: only when the cloud says that it did not act.
    IfThrottled,
}

impl Transport {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, pools: Mutex::new(LruCache::new(MAX_POOLS)) }
    }

    pub(crate) fn client(&self, cloud: &Url, trust: &Trust) -> Result<Client> {
        let local = cloud.host().is_some_and(|host| is_loopback(&host));
        self.pools.lock().try_get_or_insert((trust.clone(), local), || self.build(trust, local)).cloned()
    }

    fn build(&self, trust: &Trust, local: bool) -> Result<Client> {
        let builder = Client::builder()
            .user_agent(concat!("trowel/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(guard::Resolver)
            // A redirect would carry the token to a host that the catalog does not name.
            .redirect(redirect::Policy::none())
            .connect_timeout(self.timeout.min(Duration::from_secs(10)))
            .timeout(self.timeout)
            .pool_idle_timeout(Duration::from_secs(60))
            .pool_max_idle_per_host(64);
        // As in Go, the proxy variables do not apply to loopback.
        let builder = if local { builder.no_proxy() } else { builder };
        let unusable = || Kind::Configuration.because("holds no usable PEM certificate");
        match trust {
            Trust::Only(bundle) => {
                let roots = Certificate::from_pem_bundle(bundle.as_bytes()).ok().filter(|roots| !roots.is_empty());
                return builder.tls_certs_only(roots.ok_or_else(unusable)?).build().map_err(|_| unusable());
            }
            Trust::Anyone => builder.tls_danger_accept_invalid_certs(true),
            Trust::SystemRoots => builder,
        }
        .build()
        .map_err(|error| Kind::Platform.because(text::with_causes(&error)))
    }
}

/// Sends a request, again if need be. `build` runs before each attempt, and can call it off.
pub async fn send(pass: &Pass<'_>, repeat: Repeat, build: impl Fn() -> Result<RequestBuilder>) -> Result<Reply> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let result = exchange(pass, build()?, repeat).await;
        let (worth_repeating, asked) = match &result {
            Ok(reply) if reply.status == StatusCode::TOO_MANY_REQUESTS => (true, reply.retry_after()),
            Ok(reply) => (repeat == Repeat::Freely && reply.status.is_server_error(), reply.retry_after()),
            Err(error) => (repeat == Repeat::Freely, error.retry_after),
        };
        match pauses.next().map(|pause| pause.max(asked.unwrap_or_default())) {
            Some(pause) if worth_repeating && pause <= MAX_PAUSE && pass.may_go_on().is_ok() => {
                tokio::time::sleep(pause).await;
            }
            _ => return result,
        }
    }
}

async fn exchange(pass: &Pass<'_>, request: RequestBuilder, repeat: Repeat) -> Result<Reply> {
    let (client, request) = request.build_split();
    let request = request.map_err(|error| Kind::Platform.because(text::with_causes(&error.without_url())))?;
    let (method, url) = (request.method().clone(), request.url().clone());
    let failed = |error: reqwest::Error| {
        let may_land = repeat != Repeat::Freely && !error.is_connect();
        // A cloud that is too slow is not helped by being asked again at once.
        let retry_after = error.is_timeout().then_some(Duration::from_secs(30));
        let (origin, cause) = (url.origin().ascii_serialization(), text::with_causes(&error.without_url()));
        let error = Error { retry_after, ..Kind::Unavailable.because(format!("no answer from {origin}: {cause}")) };
        if may_land { error.unsettled() } else { error }
    };
    let _turn = OptionFuture::from(pass.onlooker().map(|onlooker| onlooker.budget.turn(&url))).await;
    let mut response = client.execute(request).await.map_err(failed)?;
    tracing::debug!(%method, %url, status = response.status().as_u16(), "cloud request");

    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
            let error = Kind::Unavailable.because(format!("the reply is over the limit of {MAX_REPLY_BYTES} bytes"));
            return Err(Error { retry_after: Some(Duration::from_secs(30)), ..error });
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Reply::new(response.status(), std::mem::take(response.headers_mut()), &bytes))
}

impl Reply {
    fn new(status: StatusCode, headers: HeaderMap, bytes: &[u8]) -> Self {
        match serde_json::from_slice(bytes) {
            Ok(body) => Self { status, headers, body, text: String::new() },
            Err(_) => Self { status, headers, body: Value::Null, text: String::from_utf8_lossy(bytes).into_owned() },
        }
    }

    #[cfg(test)]
    pub fn of(status: u16, body: impl ToString) -> Self {
        Self::new(StatusCode::from_u16(status).unwrap(), HeaderMap::new(), body.to_string().as_bytes())
    }

    /// A gateway that gives up on a write says nothing about the server behind it.
    pub fn doubt(&self, repeat: Repeat, error: Error) -> Error {
        if repeat != Repeat::Freely && matches!(self.status.as_u16(), 502 | 504) { error.unsettled() } else { error }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(self.headers.get("retry-after")?.to_str().ok()?, Timestamp::now())
    }
}

/// The header holds seconds or a date. More than an hour is taken for a mistake.
fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let delay = match header.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => jiff::fmt::rfc2822::parse(header).ok()?.timestamp().duration_since(now).try_into().ok()?,
    };
    Some(delay.min(Duration::from_secs(3600)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let seconds = |header| retry_after(header, now).map(|delay| delay.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("Thu, 01 Jan 2026 00:02:00 GMT"), Some(120));
        assert_eq!(seconds("18446744073709551615"), Some(3600));
        assert_eq!([seconds("Wed, 31 Dec 2025 00:00:00 GMT"), seconds("-1"), seconds("soon")], [None; 3]);
    }
}
