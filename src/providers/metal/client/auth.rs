//! Proving to metal-api who is calling.

use aws_lc_rs::{hmac, rand};
use jiff::Timestamp;
use reqwest::{
    Method,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use trowel_api::v1::Secret;
use trowel_cloud::{Kind, Result};

/// The keys of a credentials Secret.
pub const CREDENTIAL_KEYS: [&str; 2] = [HMAC_KEY, TOKEN_KEY];
const HMAC_KEY: &str = "metalAPIHMac";
const TOKEN_KEY: &str = "metalAPIKey";

#[derive(Clone, Copy, Hash)]
pub enum Credentials<'a> {
    Hmac(&'a [u8]),
    Bearer(&'a [u8]),
}

impl<'a> Credentials<'a> {
    /// As in Go, the HMAC key wins, and is used byte for byte.
    pub fn read(secret: &'a Secret) -> Result<Self> {
        let filled = |key| secret.value(key).filter(|value| !value.trim_ascii().is_empty());
        if let Some(key) = filled(HMAC_KEY) {
            return Ok(Self::Hmac(key));
        }
        if let Some(token) = filled(TOKEN_KEY) {
            return Ok(Self::Bearer(token.trim_ascii()));
        }
        Err(Kind::Configuration.in_field("spec.secretRef", "the Secret has neither metalAPIHMac nor metalAPIKey"))
    }

    /// Tells credentials apart, and is safe to keep.
    pub fn digest(self) -> String {
        match self {
            Self::Hmac(key) => mac(key, b"key"),
            Self::Bearer(token) => mac(token, b"token"),
        }
    }

    /// The headers for one attempt at a request. They cannot be reused, since a signature expires.
    pub fn headers(self, method: &Method) -> Result<HeaderMap> {
        let headers = match self {
            Self::Bearer(token) => vec![(AUTHORIZATION, [b"Bearer ", token].concat())],
            Self::Hmac(key) => {
                let salt = salt()?;
                let (date, mac) = sign(key, Timestamp::now(), method.as_str(), &salt);
                vec![
                    (AUTHORIZATION, format!("Metal-Admin {mac}").into()),
                    (HeaderName::from_static("x-date"), date.into()),
                    (HeaderName::from_static("x-data-salt"), salt.into()),
                ]
            }
        };
        let mut map = HeaderMap::new();
        for (name, bytes) in headers {
            let mut value = HeaderValue::from_bytes(&bytes).map_err(|_| {
                Kind::Configuration.in_field("spec.secretRef", "metalAPIKey holds a line break or a control character")
            })?;
            value.set_sensitive(true);
            map.append(name, value);
        }
        Ok(map)
    }
}

/// The request's date and its MAC. Neither the path nor the body is signed.
pub fn sign(key: &[u8], time: Timestamp, method: &str, salt: &[u8]) -> (String, String) {
    let date = time.strftime("%FT%TZ").to_string();
    let mac = mac(key, &[date.as_bytes(), method.as_bytes(), salt].concat());
    (date, mac)
}

fn mac(key: &[u8], data: &[u8]) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), data))
}

fn salt() -> Result<[u8; 24]> {
    let mut bytes = [0; 24];
    rand::fill(&mut bytes).map_err(|_| Kind::Unavailable.because("the system gave no random numbers"))?;
    Ok(bytes.map(|byte| b'a' + byte % 26))
}
