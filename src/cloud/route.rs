//! How a request is identified in the budget, the metrics and the traces.

use reqwest::{Method, StatusCode, header::HeaderMap};
use url::Url;

use crate::reply::Reply;

/// Says where a request goes and who sends it, and how that cloud reports throttling.
pub struct Route {
    /// The service's name, as it appears in messages and metrics.
    pub service: &'static str,
    /// A label in the metrics, so it must be one of a fixed few and hold no ID.
    pub operation: String,
    /// From [`crate::account::fingerprint`].
    pub credential: u64,
    /// Whether a 429 is about one busy resource, so that the credential's other calls need not pause.
    pub is_lock: fn(&Reply) -> bool,
    /// Whether the reply reports throttling in its body, under another status than 429.
    pub says_throttled: fn(&Reply) -> bool,
    /// The headers, of the reply or else of the request, in which the cloud may have its ID for the request.
    pub id_headers: &'static [&'static str],
}

impl Route {
    pub fn new(service: &'static str, operation: &str, credential: u64) -> Self {
        Self {
            service,
            operation: operation.to_owned(),
            credential,
            is_lock: |_| false,
            says_throttled: |_| false,
            id_headers: &[],
        }
    }

    /// Whether the cloud did not act on the request, and wants it again later.
    pub(crate) fn is_turned_away(&self, reply: &Reply) -> bool {
        reply.status == StatusCode::TOO_MANY_REQUESTS || (self.says_throttled)(reply)
    }

    pub(crate) fn request_id(&self, headers: &HeaderMap) -> Option<String> {
        self.id_headers.iter().find_map(|name| Some(headers.get(*name)?.to_str().ok()?.to_owned()))
    }

    /// For a request that obtains a token.
    pub fn login(service: &'static str, credential: u64) -> Self {
        Self::new(service, "login", credential)
    }

    /// For a REST API. The operation is the method with the last of the `nouns` in the path, and so holds no ID.
    pub fn rest(service: &'static str, method: &Method, url: &Url, nouns: &[&str], credential: u64) -> Self {
        let noun = url.path().rsplit('/').find_map(|part| nouns.iter().find(|noun| noun.eq_ignore_ascii_case(part)));
        Self::new(service, &format!("{method} {}", noun.unwrap_or(&"other")), credential)
    }
}
