//! Signature Version 4, checked from its specification rather than by the signer's library.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use trowel_api::text::sha256;
use url::form_urlencoded;

use super::keys::{Holder, Key};
use super::wire::{Api, Outcome, Refusal, bad_request, percent_encode};
use crate::{Request, Service};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);
/// IAM has one region in each partition.
const IAM_REGIONS: [&str; 3] = ["us-east-1", "cn-north-1", "us-gov-west-1"];

pub struct Signature<'a> {
    pub region: &'a str,
    api: Api,
    request: &'a Request,
    key_id: &'a str,
    scope: &'a str,
    signed_headers: &'a str,
    signed_at: Timestamp,
    proof: &'a str,
}

impl<'a> Signature<'a> {
    pub fn read(api: Api, request: &'a Request) -> Outcome<Signature<'a>> {
        if !request.headers.contains_key("authorization") {
            return Err(failure(api, 403, "MissingAuthenticationToken", "Request is missing Authentication Token"));
        }
        let incomplete =
            || failure(api, 400, "IncompleteSignature", "The signature does not conform to AWS standards.");
        Signature::parse(api, request).ok_or_else(incomplete)
    }

    fn parse(api: Api, request: &'a Request) -> Option<Signature<'a>> {
        let parts = request.headers.get("authorization")?.strip_prefix(ALGORITHM)?;
        let part = |name: &str| parts.split(',').find_map(|part| part.trim().strip_prefix(name));
        let (key_id, scope) = part("Credential=")?.split_once('/')?;
        let signed_headers = part("SignedHeaders=").filter(|names| names.split(';').any(|name| name == "host"))?;
        let time = DateTime::strptime("%Y%m%dT%H%M%SZ", request.headers.get("x-amz-date")?).ok()?;
        let signed_at = Offset::UTC.to_timestamp(time).ok()?;
        let region = scope.split('/').nth(1).filter(|region| !region.is_empty())?;
        let proof = part("Signature=")?;
        Some(Signature { region, api, request, key_id, scope, signed_headers, signed_at, proof })
    }

    /// Returns the key that made the signature.
    pub fn verify<'k>(&self, keys: &'k BTreeMap<String, Key>) -> Outcome<&'k Key> {
        let mismatch = |message: &str| failure(self.api, 403, "SignatureDoesNotMatch", message);
        let expired = |code, message| match self.api {
            Api::Ec2 => bad_request("RequestExpired", "Request has expired."),
            _ => Refusal::new(403, code, message),
        };
        let day = self.signed_at.strftime("%Y%m%d");
        let service = self.api.name();
        if self.scope != format!("{day}/{}/{service}/aws4_request", self.region) {
            return Err(mismatch(&format!("Credential should be scoped to correct date and service: '{service}'.")));
        }
        if self.api == Api::Iam && !IAM_REGIONS.contains(&self.region) {
            return Err(mismatch("Credential should be scoped to a valid region."));
        }
        let sent_token = self.request.headers.get("x-amz-security-token");
        let key = keys.get(self.key_id).filter(|key| match &key.holder {
            Holder::User(_) => sent_token.is_none(),
            Holder::Session { token, .. } => sent_token == Some(token),
        });
        let invalid = "The security token included in the request is invalid.";
        let key = key.ok_or_else(|| failure(self.api, 403, "InvalidClientTokenId", invalid))?;
        if self.proof != self.expected(&key.secret) {
            return Err(mismatch("The request signature we calculated does not match the signature you provided."));
        }
        let now = Timestamp::now();
        if now.duration_since(self.signed_at).abs() > CLOCK_SKEW {
            return Err(expired("SignatureDoesNotMatch", "Signature expired"));
        }
        if matches!(key.holder, Holder::Session { expires, .. } if expires < now) {
            return Err(expired("ExpiredToken", "The security token included in the request is expired"));
        }
        Ok(key)
    }

    fn expected(&self, secret: &str) -> String {
        let mac = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = self.scope.split('/').fold(format!("AWS4{secret}").into_bytes(), mac);
        let text = [ALGORITHM, self.header("x-amz-date"), self.scope, &sha256(&self.canonical_request())].join("\n");
        hex::encode(mac(key, &text))
    }

    fn canonical_request(&self) -> String {
        let Request { method, path, query, text, .. } = self.request;
        let query = form_urlencoded::parse(query.as_bytes());
        let mut query: Vec<_> = query.map(|(name, value)| [percent_encode(&name), percent_encode(&value)]).collect();
        query.sort();
        let query = query.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&");
        let line = |name| format!("{name}:{}\n", self.header(name).split_whitespace().collect::<Vec<_>>().join(" "));
        let headers: String = self.signed_headers.split(';').map(line).collect();
        let path = format!("{}{path}", Service::Aws.prefix());
        [method, &path, &query, &headers, self.signed_headers, &sha256(text)].join("\n")
    }

    fn header(&self, name: &str) -> &str {
        self.request.headers.get(name).map_or("", String::as_str)
    }
}

/// EC2 gives one answer for every cause, whereas the others say what was wrong.
fn failure(api: Api, status: u16, code: &'static str, message: &str) -> Refusal {
    match api {
        Api::Ec2 => Refusal::new(401, "AuthFailure", "AWS was not able to validate the provided access credentials"),
        Api::Efs => Refusal::new(status, json_code(code), message),
        _ => Refusal::new(status, code, message),
    }
}

/// The services that speak JSON have other names for the same errors.
fn json_code(code: &'static str) -> &'static str {
    match code {
        "InvalidClientTokenId" => "UnrecognizedClientException",
        "SignatureDoesNotMatch" => "InvalidSignatureException",
        "IncompleteSignature" => "IncompleteSignatureException",
        "MissingAuthenticationToken" => "MissingAuthenticationTokenException",
        other => other,
    }
}
