//! Sending a request to a cloud: within the budget, and again if that is safe.

mod body;
mod transport;
mod trust;

use std::time::{Duration, Instant};

use reqwest::{Client, Request, RequestBuilder, StatusCode, header::HeaderValue};
use tracing::{Instrument, Span, field::Empty};
pub use transport::Transport;
use trowel_api::text;
pub use trust::Trust;
use url::Url;

use crate::{
    Error, Kind, Pass, Result,
    budget::{self, MAX_PAUSE},
    recording::Write,
};
pub use crate::{intent::Intent, reply::Reply, route::Route};

/// The most pages that a client should read of one list, whose links may lead in a circle.
pub const MAX_PAGES: usize = 1000;
/// The headers that carry credentials.
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "x-auth-token", "x-amz-security-token"];
/// A shorter word in one of those headers names a scheme, such as `Bearer`, and is no secret.
const MIN_SECRET_LENGTH: usize = 16;
/// The timeout of the requests that a call still sends after it has been interrupted.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);
/// A cloud that is too slow is not helped by being asked again at once.
const RETRY_AFTER_TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between attempts. A fault that outlasts them ends the step.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// Sends a request, and repeats it where the intent allows. `build` runs before each attempt, and can call it off.
///
/// A reply of any status is `Ok`: the provider decides what it means.
pub async fn send(
    pass: &Pass<'_>,
    route: Route,
    intent: Intent,
    build: impl Fn() -> Result<RequestBuilder>,
) -> Result<Reply> {
    if intent != Intent::Read {
        pass.allowance().may_write()?;
    }
    // An interrupted call only cleans up, with a short timeout. A dry run has nothing to clean up.
    let build = || match pass.may_go_on() {
        Ok(()) => build(),
        Err(reason) if intent == Intent::Write || pass.allowance().dry_run => Err(reason),
        Err(_) => Ok(build()?.timeout(CLEANUP_TIMEOUT)),
    };
    let mut pauses = PAUSES.into_iter();
    loop {
        let name = || format!("{} {}", route.service, route.operation);
        let span = tracing::trace_span!("cloud", otel.name = name(), otel.kind = "client", status = Empty);
        let result = attempt(pass, &route, intent, &build).instrument(span).await?;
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

/// Sends the request once. The outer error means that nothing was sent, and the inner one that no reply was read.
async fn attempt(
    pass: &Pass<'_>,
    route: &Route,
    intent: Intent,
    build: impl Fn() -> Result<RequestBuilder>,
) -> Result<Result<Reply>> {
    let allowance = pass.allowance();
    let budget = &allowance.budget;
    let mut prepared = Prepared::new(build()?)?;
    let asked = Instant::now();
    let method = prepared.request.method().clone();
    let url = prepared.request.url().clone();
    let ended = |status: &str| {
        budget.metrics.count(route, status);
        Span::current().record("status", status);
        tracing::debug!(%method, %url, %status, "cloud request");
    };
    let places = allowance.turn(&url, route).await.inspect_err(|_| ended("held"))?;
    // The caller may have gone while the request stood in a queue.
    if asked.elapsed() >= Duration::from_millis(1) {
        prepared = Prepared::new(build()?)?;
    }

    let own_request_id = route.request_id(prepared.request.headers());
    let record_write = |reply: Option<&Reply>| {
        if intent != Intent::Read && reply.is_none_or(|reply| may_have_acted(route, reply)) {
            let request_id = reply.and_then(|reply| route.request_id(&reply.headers)).or(own_request_id);
            let has_succeeded = reply.is_some_and(|reply| reply.status.is_success());
            pass.record_write(Write { route, url: &url, request_id, has_succeeded });
        }
    };
    let sent = tokio::time::Instant::now();
    let _in_flight = budget.metrics.start_request(route);
    let reply = match exchange(prepared).await {
        Ok(reply) => reply,
        Err(error) => {
            ended(if error.is_timeout() { "timeout" } else { "no_answer" });
            if !error.is_connect() {
                record_write(None);
            }
            return Ok(Err(unanswered(error, &url, intent)));
        }
    };
    record_write(reply.as_ref().ok());
    match &reply {
        Err(_) => ended("no_answer"),
        Ok(reply) if (route.says_throttled)(reply) => ended("throttled"),
        Ok(reply) => ended(reply.status.as_str()),
    }
    if let Ok(reply) = &reply
        && !(route.is_lock)(reply)
    {
        let is_throttled = route.is_turned_away(reply);
        let asks_for_pause = is_throttled || reply.status == StatusCode::SERVICE_UNAVAILABLE;
        match reply.retry_after() {
            Some(delay) if asks_for_pause => budget.pause_credential(&url, route, delay),
            _ => budget::note_reply(&places, route, sent, is_throttled),
        }
    }
    Ok(reply.map_err(|unread| unread.into_error(intent)))
}

/// A refusal changes nothing, but a timeout or a server's error may come after the work.
fn may_have_acted(route: &Route, reply: &Reply) -> bool {
    let is_refusal = matches!(reply.status.as_u16(), 300..=407 | 409..=498);
    !is_refusal && !route.is_turned_away(reply)
}

/// A request that is ready to be sent.
struct Prepared {
    client: Client,
    request: Request,
}

impl Prepared {
    fn new(builder: RequestBuilder) -> Result<Self> {
        let (client, request) = builder.build_split();
        let request = request.map_err(|error| Kind::Platform.because(text::with_causes(&error.without_url())))?;
        Ok(Self { client, request })
    }
}

async fn exchange(Prepared { client, request }: Prepared) -> reqwest::Result<Result<Reply, body::Unread>> {
    let credentials = CREDENTIAL_HEADERS.map(|name| request.headers().get(name).cloned());
    let purpose = body::purpose(&request);
    let mut response = client.execute(request).await?;
    let mut bytes = match body::read(&mut response, &purpose).await? {
        Ok(bytes) => bytes,
        Err(unread) => return Ok(Err(unread)),
    };
    if !response.status().is_success() {
        bytes = hide_credentials(&bytes, &credentials).into();
    }
    Ok(Ok(Reply::new(response.status(), std::mem::take(response.headers_mut()), &bytes)))
}

/// An error's text ends up in the status, and a gateway may quote the request in it.
fn hide_credentials(body: &[u8], credentials: &[Option<HeaderValue>]) -> String {
    let mut text = String::from_utf8_lossy(body).into_owned();
    for header in credentials.iter().flatten() {
        for word in header.to_str().unwrap_or_default().split([' ', '=', ',']) {
            if word.len() >= MIN_SECRET_LENGTH {
                text = text.replace(word, "(hidden)");
            }
        }
    }
    text
}

fn unanswered(error: reqwest::Error, url: &Url, intent: Intent) -> Error {
    let may_land = intent != Intent::Read && !error.is_connect();
    let retry_after = error.is_timeout().then_some(RETRY_AFTER_TIMEOUT);
    let origin = url.origin().ascii_serialization();
    let cause = text::with_causes(&error.without_url());
    let error = Error { retry_after, ..Kind::Unavailable.because(format!("no answer from {origin}: {cause}")) };
    if may_land { error.unsettled() } else { error }
}
