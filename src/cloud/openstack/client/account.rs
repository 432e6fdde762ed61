//! Tokens: one for each credential, shared by every call that presents it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use reqwest::{Client, header::HeaderValue};
use serde::Deserialize;
use tokio::sync::Mutex;
use trowel_api::json;

use super::{Access, catalog::Catalog, classify};
use crate::{
    Error, Kind, Pass, Result,
    http::{self, Repeat, Reply},
};

/// Keystone can lock a user out after a few refused logins, and many clusters may share one user.
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(300);

pub struct Token {
    pub header: HeaderValue,
    pub project_id: String,
    pub catalog: Catalog,
    issued: Instant,
    fresh_for: Duration,
    retired: AtomicBool,
}

impl Token {
    /// Makes the next pass log in anew.
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Relaxed)
    }
}

/// The lock is held during a login, so that calls arriving together share one.
#[derive(Default)]
pub struct Account(Mutex<Standing>);

#[derive(Default)]
struct Standing {
    token: Option<Arc<Token>>,
    /// The last failed login, and until when it answers for the next.
    failure: Option<(Error, Instant)>,
    refusals: u32,
}

pub struct Login<'a> {
    pub access: &'a Access,
    pub account: Arc<Account>,
    pub http: Client,
    pub pass: &'a Pass<'a>,
}

impl Login<'_> {
    /// A fresh token, and one other than `refused`.
    pub async fn token(&self, refused: Option<&Arc<Token>>) -> Result<Arc<Token>> {
        let asked = Instant::now();
        let mut standing = self.account.0.lock().await;
        standing.token.take_if(|token| {
            token.issued.elapsed() >= token.fresh_for || refused.is_some_and(|refused| Arc::ptr_eq(refused, token))
        });
        if let Some(token) = &standing.token {
            return Ok(token.clone());
        }
        if let Some((error, until)) = standing.failure.as_ref().filter(|(_, until)| asked < *until) {
            return Err(Error { retry_after: Some(until.saturating_duration_since(Instant::now())), ..error.clone() });
        }
        match self.log_in().await {
            Ok(token) => {
                let token = Arc::new(token);
                *standing = Standing { token: Some(token.clone()), ..Standing::default() };
                Ok(token)
            }
            Err(mut error) => {
                if error.kind == Kind::Unauthenticated {
                    error =
                        Error { retry_after: Some(back_off(standing.refusals)), ..error.advice(&self.access.advice) };
                    standing.refusals = standing.refusals.saturating_add(1);
                }
                standing.failure = Some((error.clone(), Instant::now() + error.retry_after.unwrap_or_default()));
                Err(error)
            }
        }
    }

    async fn log_in(&self) -> Result<Token> {
        let url = format!("{}/auth/tokens", self.access.keystone);
        let request = || Ok(self.http.post(&url).json(&self.access.login()));
        let reply = http::send(self.pass, Repeat::Freely, request).await.map_err(|e| e.context("cannot log in"))?;
        if !reply.status.is_success() {
            return Err(classify::login(&reply, self.access.uses_application_credential()));
        }
        read_token(&reply).map_err(|cause| Kind::Unavailable.because(format!("Keystone's reply to the login {cause}")))
    }
}

fn back_off(refusals: u32) -> Duration {
    FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(refusals)).min(MAX_BACK_OFF)
}

fn read_token(reply: &Reply) -> Result<Token, String> {
    #[derive(Deserialize)]
    struct Body {
        project: Project,
        catalog: Catalog,
        #[serde(default)]
        issued_at: String,
        #[serde(default)]
        expires_at: String,
    }
    #[derive(Deserialize)]
    struct Project {
        id: String,
    }

    let mut header = reply.headers.get("x-subject-token").ok_or("has no token")?.clone();
    header.set_sensitive(true);
    let body: Body = json::decode("token", &reply.body["token"]).map_err(|e| format!("has no usable {}", e.field))?;
    // Both times are Keystone's, so our own clock may be wrong. A token that dies early gets a 401.
    let lifetime = lifetime(&body.issued_at, &body.expires_at).unwrap_or(Duration::from_secs(600));
    Ok(Token {
        header,
        project_id: body.project.id,
        catalog: body.catalog,
        issued: Instant::now(),
        retired: AtomicBool::new(false),
        // The catalog comes with the token, and should not grow stale either.
        fresh_for: lifetime.mul_f64(0.9).min(Duration::from_secs(3600)),
    })
}

fn lifetime(issued_at: &str, expires_at: &str) -> Option<Duration> {
    // Keystone leaves the zone out when an application credential's expiry shortens the token.
    let time =
        |text: &str| text.parse::<Timestamp>().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?)).ok();
    time(expires_at)?.duration_since(time(issued_at)?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_may_lack_its_zone() {
        let seconds = |expires_at| lifetime("2026-01-01T00:00:00.000000Z", expires_at).map(|d| d.as_secs());
        assert_eq!(seconds("2026-01-01T01:00:00.000000Z"), Some(3600));
        assert_eq!(seconds("2026-01-01T00:01:00"), Some(60));
        assert_eq!([seconds("2025-01-01T00:00:00Z"), seconds("never")], [None, None]);
    }

    #[test]
    fn refused_logins_back_off_up_to_five_minutes() {
        assert_eq!([0, 1, 4, 5, u32::MAX].map(|refusals| back_off(refusals).as_secs()), [10, 20, 160, 300, 300]);
    }
}
