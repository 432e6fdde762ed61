//! What an error reply means. metal-api answers 403 to every failed login, and 422 to whatever it
//! has no better status for, outages included. So its message decides, and only here.
//!
//! A reply that is not in metal-api's own format comes from a proxy, and is a temporary fault.

use serde_json::Value;
use trowel_api::{
    json::{FieldError, within_limits},
    text::printable,
};
use trowel_cloud::{Error, Kind, http::Reply};

use super::Home;

/// A phrase in metal-api's refusal to free a network that is in use.
pub const HAS_IPS: &str = "has ips";

/// metal-api passes on whatever its token verifier says. A verifier that fails to fetch its keys
/// names a URL, a status or a network fault.
const ISSUER_UNREACHABLE: &[&str] = &[
    "fetching keys",
    "cannot fetch dex keys",
    "openid-configuration",
    "Internal Server Error",
    "Bad Gateway",
    "Service Unavailable",
    "Gateway Timeout",
    "Too Many Requests",
    "connection re",
    "TLS handshake",
    "no such host",
    "deadline exceeded",
    "i/o timeout",
];

/// The phrases in a refusal, what they mean, and what Trowel reports. The server's own words are never passed on,
/// because they can repeat a token.
const REFUSALS: [(&[&str], Kind, &str); 4] = [
    (&["timestamp"], Kind::Unavailable, "its clock and Trowel's are too far apart"),
    (ISSUER_UNREACHABLE, Kind::Unavailable, "it cannot reach the issuer of the token"),
    (&["you are not member"], Kind::Unauthorized, "the credentials' role does not allow this"),
    (&["Wrong HMAC"], Kind::Unauthenticated, "metalAPIHMac is wrong; a line break at its end counts too"),
];

pub fn reply(reply: &Reply) -> Error {
    let status = reply.status.as_u16();
    // The server wraps the documented object in a JSON string.
    let wrapped = reply.body.as_str().filter(|text| within_limits(text.as_bytes()).is_ok());
    let unwrapped: Option<Value> = wrapped.and_then(|text| serde_json::from_str(text).ok());
    let body = unwrapped.as_ref().unwrap_or(&reply.body);
    let message = if body["statuscode"] == status { body["message"].as_str() } else { None };
    let is_about_tenant =
        reply.body.as_str().is_some_and(|text| text.starts_with("tenant ") && text.ends_with(" not allowed"));
    let (kind, cause) = match (status, message) {
        (429, _) => (Kind::Waiting, ""),
        (403, _) if is_about_tenant => (Kind::Unauthorized, "the credentials' tenant is not allowed"),
        (401 | 403, Some(message)) => refusal(message),
        // Trowel checks what it sends of the Shoot, so its owner cannot fix this.
        (400, Some(message)) => (Kind::Platform, message),
        (404, Some(message)) => (Kind::Gone, message),
        // Somebody wrote to it during the request.
        (409, Some(message)) if !message.contains(HAS_IPS) => (Kind::Waiting, message),
        (422, Some(message)) if message.contains("no prefix found") => (Kind::Depleted, message),
        (_, message) => (Kind::Unavailable, message.unwrap_or_default()),
    };
    let message = match cause {
        "" => format!("metal-api answered {}", reply.status),
        cause => format!("metal-api answered {status}: {}", printable(cause, 400)),
    };
    Error { retry_after: reply.retry_after(), ..kind.because(message) }
}

fn refusal(message: &str) -> (Kind, &'static str) {
    for (phrases, kind, cause) in REFUSALS {
        if phrases.iter().any(|phrase| message.contains(phrase)) {
            return (kind, cause);
        }
    }
    (Kind::Unauthenticated, "the credentials are wrong or have expired")
}

/// Names the field behind a 404 to an allocation.
pub fn allocation_fault(error: Error, home: &Home) -> Error {
    let unknown =
        |name, id| FieldError::new(format!("{}.{name}", home.field), format!("metal-api does not know {id:?}"));
    match error.kind {
        Kind::Gone if error.message.contains("no network") => {
            Kind::Platform.because(format!("the partition {:?} has no super network to allocate from", home.partition))
        }
        Kind::Gone if error.message.contains("no partition") => {
            Kind::Platform.because(unknown("partitionID", &home.partition))
        }
        Kind::Gone => unknown("projectID", &home.project).into(),
        _ => error,
    }
}
