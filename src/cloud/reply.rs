//! A cloud's reply, and what its status and headers mean in any cloud.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{Error, intent::Intent};

/// A longer `Retry-After` is taken for a mistake.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A reply of any status, with its whole body.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `Null` if the body is not JSON.
    pub body: Value,
    /// The body, if it is not JSON.
    pub text: String,
}

impl Reply {
    pub(crate) fn new(status: StatusCode, headers: HeaderMap, bytes: &[u8]) -> Self {
        match serde_json::from_slice(bytes) {
            Ok(body) => Self { status, headers, body, text: String::new() },
            Err(_) => Self { status, headers, body: Value::Null, text: String::from_utf8_lossy(bytes).into_owned() },
        }
    }

    /// Makes a reply, for the tests of a provider's error mapping.
    pub fn of(status: u16, body: impl ToString) -> Self {
        Self::new(StatusCode::from_u16(status).unwrap_or_default(), HeaderMap::new(), body.to_string().as_bytes())
    }

    /// Marks `error`, which the provider has made from this reply, as unsettled if a write may still be carried out.
    ///
    /// A cloud that reports a fault in its own format has ended the request. A gateway's timeout or server error says
    /// nothing about the server behind it.
    pub fn doubt(&self, intent: Intent, is_in_clouds_format: bool, error: Error) -> Error {
        let may_still_land = match self.status.as_u16() {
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
        if intent != Intent::Read && may_still_land { error.unsettled() } else { error }
    }

    /// The delay that the `Retry-After` header asks for.
    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(self.headers.get("retry-after")?.to_str().ok()?, Timestamp::now())
    }
}

/// The header holds seconds or a date.
fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let delay = match header.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => jiff::fmt::rfc2822::parse(header).ok()?.timestamp().duration_since(now).try_into().ok()?,
    };
    Some(delay.min(MAX_RETRY_AFTER))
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
