//! HTTP to a cloud: pooled connections, limits, and repeating what is safe to repeat.

mod body;
mod trust;

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::{
    Client, Method, Request, RequestBuilder, StatusCode,
    header::{HeaderMap, HeaderValue},
    redirect,
};
use serde_json::Value;
use tracing::{Instrument, Span, field::Empty};
use trowel_api::{address::is_loopback, text};
use url::Url;

pub use trust::Trust;

use crate::{
    Allowance, Error, Kind, Pass, Result,
    budget::{self, MAX_PAUSE},
    guard,
};

/// Ends a list whose links lead in a circle.
pub const MAX_PAGES: usize = 1000;
/// One pool for each distinct [`Trust`]; a platform has one or two for each cloud.
const MAX_POOLS: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
/// The headers that prove who is calling.
const PROOFS: [&str; 3] = ["authorization", "x-auth-token", "x-amz-security-token"];
const LAST_REQUESTS: Duration = Duration::from_secs(5);
/// The pauses between attempts. A fault that outlasts them ends the step.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

pub struct Transport {
    timeout: Duration,
    pools: Mutex<LruCache<(Trust, bool), Client>>,
}

/// What a request is, for the budget, the metrics and the traces.
pub struct Route {
    pub service: &'static str,
    /// One of a fixed few.
    pub operation: String,
    /// From [`crate::account::fingerprint`].
    pub credential: u64,
    /// Whether a 429 is about one busy resource, and so asks nothing of the credential's other calls.
    pub is_lock: fn(&Reply) -> bool,
    /// For a cloud that says so in the body, under another status than 429.
    pub says_throttled: fn(&Reply) -> bool,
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
pub enum Intent {
    /// Or a login. It is repeated freely.
    Read,
    /// It starts only while the caller is there, and is repeated only when the cloud says that it did not act.
    Write,
    /// A write that takes back or completes the pass's own, which is worth doing even when the caller has gone.
    Undo,
}

impl Intent {
    /// For a REST API.
    pub fn of(method: &Method) -> Self {
        if method == Method::GET { Self::Read } else { Self::Write }
    }
}

impl Transport {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, pools: Mutex::new(LruCache::new(MAX_POOLS)) }
    }

    pub fn client(&self, cloud: &Url, trust: &Trust) -> Result<Client> {
        let local = cloud.host().is_some_and(|host| is_loopback(&host));
        self.pools.lock().try_get_or_insert((trust.clone(), local), || self.build(trust, local)).cloned()
    }

    fn build(&self, trust: &Trust, local: bool) -> Result<Client> {
        let builder = Client::builder()
            .user_agent(concat!("trowel/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(guard::Resolver)
            .redirect(redirect::Policy::custom(follow_within_origin))
            .connect_timeout(self.timeout.min(Duration::from_secs(10)))
            .timeout(self.timeout)
            .pool_idle_timeout(Duration::from_secs(60))
            .pool_max_idle_per_host(64);
        // As in Go, the proxy variables do not apply to loopback.
        let builder = if local { builder.no_proxy() } else { builder };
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

impl Route {
    pub fn new(service: &'static str, operation: &str, credential: u64) -> Self {
        Self { service, operation: operation.to_owned(), credential, is_lock: |_| false, says_throttled: |_| false }
    }

    /// Whether the cloud did not act on the request, and wants it again later.
    fn is_turned_away(&self, reply: &Reply) -> bool {
        reply.status == StatusCode::TOO_MANY_REQUESTS || (self.says_throttled)(reply)
    }

    pub fn login(service: &'static str, credential: u64) -> Self {
        Self::new(service, "login", credential)
    }

    /// For a REST API. The operation is the method with the last of the `nouns` in the path, and so holds no ID.
    pub fn rest(service: &'static str, method: &Method, url: &Url, nouns: &[&str], credential: u64) -> Self {
        let noun = url.path().rsplit('/').find_map(|part| nouns.iter().find(|noun| noun.eq_ignore_ascii_case(part)));
        Self::new(service, &format!("{method} {}", noun.unwrap_or(&"other")), credential)
    }
}

/// Sends a request, again if need be. `build` runs before each attempt, and can call it off.
pub async fn send(
    pass: &Pass<'_>,
    route: Route,
    intent: Intent,
    build: impl Fn() -> Result<RequestBuilder>,
) -> Result<Reply> {
    // A call that must end only tidies up, and soon. A dry run has nothing to tidy.
    let build = || match pass.may_go_on() {
        Ok(()) => build(),
        Err(reason) if intent == Intent::Write || pass.allowance().dry_run => Err(reason),
        Err(_) => Ok(build()?.timeout(LAST_REQUESTS)),
    };
    let mut pauses = PAUSES.into_iter();
    loop {
        let name = || format!("{} {}", route.service, route.operation);
        let span = tracing::trace_span!("cloud", otel.name = name(), otel.kind = "client", status = Empty);
        let result = attempt(pass.allowance(), &route, intent, &build).instrument(span).await?;
        let (worth_repeating, asked) = match &result {
            Ok(reply) if route.is_turned_away(reply) => (true, reply.retry_after()),
            Ok(reply) => (intent == Intent::Read && reply.status.is_server_error(), reply.retry_after()),
            Err(error) => (intent == Intent::Read, error.retry_after),
        };
        match pauses.next().map(|pause| pause.max(asked.unwrap_or_default())) {
            Some(pause) if worth_repeating && pause <= MAX_PAUSE && pass.may_go_on().is_ok() => {
                tokio::time::sleep(pause).await;
            }
            _ => return result,
        }
    }
}

/// The outer error says that nothing was sent.
async fn attempt(
    allowance: &Allowance,
    route: &Route,
    intent: Intent,
    build: impl Fn() -> Result<RequestBuilder>,
) -> Result<Result<Reply>> {
    let prepare = || {
        let (client, request) = build()?.build_split();
        let request = request.map_err(|error| Kind::Platform.because(text::with_causes(&error.without_url())));
        request.map(|request| (client, request))
    };
    let budget = &allowance.budget;
    let mut prepared = prepare()?;
    let asked = Instant::now();
    let method = prepared.1.method().clone();
    let url = prepared.1.url().clone();
    let ended = |status: &str| {
        budget.metrics.count(route, status);
        Span::current().record("status", status);
        tracing::debug!(%method, %url, %status, "cloud request");
    };
    let places = allowance.turn(&url, route).await.inspect_err(|_| ended("held"))?;
    // The caller may have gone while the request stood in a queue.
    if asked.elapsed() >= Duration::from_millis(1) {
        prepared = prepare()?;
    }

    let sent = tokio::time::Instant::now();
    let _flight = budget.metrics.take_off(route);
    let reply = match exchange(prepared).await {
        Ok(reply) => reply,
        Err(error) => {
            ended(if error.is_timeout() { "timeout" } else { "no_answer" });
            return Ok(Err(unanswered(error, &url, intent)));
        }
    };
    match &reply {
        Err(_) => ended("no_answer"),
        Ok(reply) if (route.says_throttled)(reply) => ended("throttled"),
        Ok(reply) => ended(reply.status.as_str()),
    }
    if let Some(reply) = reply.as_ref().ok().filter(|reply| !(route.is_lock)(reply)) {
        let is_throttled = route.is_turned_away(reply);
        match reply.retry_after().filter(|_| is_throttled || reply.status == StatusCode::SERVICE_UNAVAILABLE) {
            Some(delay) => budget.keep_quiet(&url, route, delay),
            None => budget::note_reply(&places, route, sent, is_throttled),
        }
    }
    Ok(reply.map_err(|unread| unread.into_error(intent)))
}

async fn exchange((client, request): (Client, Request)) -> reqwest::Result<std::result::Result<Reply, body::Unread>> {
    let proofs = PROOFS.map(|name| request.headers().get(name).cloned());
    let purpose = body::purpose(&request);
    let mut response = client.execute(request).await?;
    let mut bytes = match body::read(&mut response, &purpose).await? {
        Ok(bytes) => bytes,
        Err(unread) => return Ok(Err(unread)),
    };
    if !response.status().is_success() {
        bytes = proofs.iter().flatten().fold(String::from_utf8_lossy(&bytes).into_owned(), hide).into();
    }
    Ok(Ok(Reply::new(response.status(), std::mem::take(response.headers_mut()), &bytes)))
}

/// An error's text ends up in the status, and a gateway may quote the request in it.
fn hide(text: String, proof: &HeaderValue) -> String {
    // The short words name a scheme.
    let words = proof.to_str().unwrap_or_default().split([' ', '=', ',']).filter(|word| word.len() >= 16);
    words.fold(text, |text, word| text.replace(word, "(hidden)"))
}

fn unanswered(error: reqwest::Error, url: &Url, intent: Intent) -> Error {
    let may_land = intent != Intent::Read && !error.is_connect();
    // A cloud that is too slow is not helped by being asked again at once.
    let retry_after = error.is_timeout().then_some(Duration::from_secs(30));
    let origin = url.origin().ascii_serialization();
    let cause = text::with_causes(&error.without_url());
    let error = Error { retry_after, ..Kind::Unavailable.because(format!("no answer from {origin}: {cause}")) };
    if may_land { error.unsettled() } else { error }
}

impl Reply {
    fn new(status: StatusCode, headers: HeaderMap, bytes: &[u8]) -> Self {
        match serde_json::from_slice(bytes) {
            Ok(body) => Self { status, headers, body, text: String::new() },
            Err(_) => Self { status, headers, body: Value::Null, text: String::from_utf8_lossy(bytes).into_owned() },
        }
    }

    /// For tests of what a reply means.
    pub fn of(status: u16, body: impl ToString) -> Self {
        Self::new(StatusCode::from_u16(status).unwrap_or_default(), HeaderMap::new(), body.to_string().as_bytes())
    }

    /// Marks the error of a write that may still be carried out. A cloud that reports a fault in its own format has
    /// ended the request. A gateway's timeout or server error says nothing about the server behind it.
    pub fn doubt(&self, intent: Intent, is_in_clouds_format: bool, error: Error) -> Error {
        let may_go_on = match self.status.as_u16() {
            // Whoever asks to be called later has not passed the request on.
            503 if self.retry_after().is_some() => false,
            // The operation does not exist.
            501 => false,
            // Some gateways put their timeouts in the cloud's format, and some have codes of their own for them.
            502 | 504 | 520.. => true,
            408 | 499.. => !is_in_clouds_format,
            _ => false,
        };
        let error = Error { is_server_error: self.status.is_server_error(), ..error };
        if intent != Intent::Read && may_go_on { error.unsettled() } else { error }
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
