//! Getting a token, and its catalog, from Keystone.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use reqwest::{Client, header::HeaderValue};
use serde::Deserialize;
use trowel_api::json;
use trowel_cloud::{
    Kind, Pass, Result,
    account::Account,
    http::{self, Intent, Reply, Route},
};

use super::{Access, catalog::Catalog, classify};

/// The lifetime of a token whose times cannot be read.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(600);

pub struct Token {
    pub header: HeaderValue,
    pub project_id: String,
    /// Empty if Keystone does not say.
    pub user_id: String,
    pub catalog: Catalog,
    pub roles: Vec<String>,
    /// Whether its application credential is limited to some requests.
    pub has_access_rules: bool,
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

pub struct Login<'a> {
    pub access: Access,
    pub account: Arc<Account<Token>>,
    pub http: Client,
    pub pass: &'a Pass<'a>,
}

impl Login<'_> {
    /// Returns a token that has not expired and is not `refused`, and logs in if there is none.
    pub async fn token(&self, refused: Option<&Arc<Token>>) -> Result<Arc<Token>> {
        self.account
            .token(refused, Box::pin(self.log_in()))
            .await
            .map_err(|error| error.on_refusal(&self.access.advice))
    }

    async fn log_in(&self) -> Result<(Token, Duration)> {
        let url = format!("{}/auth/tokens", self.access.keystone);
        let request = || {
            Ok(match self.access.token() {
                // A token that the user has given is only looked up, to get its catalog.
                Some(token) => self.http.get(&url).header("x-auth-token", &token).header("x-subject-token", token),
                None => self.http.post(&url).json(&self.access.login()),
            })
        };
        let route = Route::login("Keystone", self.account.fingerprint);
        let reply =
            http::send(self.pass, route, Intent::Read, request).await.map_err(|e| e.context("cannot log in"))?;
        if !reply.status.is_success() {
            return Err(classify::login(&reply, self.access.uses_application_credential()));
        }
        read_token(&reply).map_err(|cause| Kind::Unavailable.because(format!("Keystone's reply to the login {cause}")))
    }
}

fn read_token(reply: &Reply) -> Result<(Token, Duration), String> {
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
    let roles = reply.body["token"]["roles"].as_array().into_iter().flatten();
    let roles = roles.map(|role| json::text_at(role, "/name").to_owned()).collect();
    // Both times are Keystone's, so it does not matter if our clock is wrong. A token that expires early gets a 401.
    let lifetime = lifetime(&body.issued_at, &body.expires_at).unwrap_or(ASSUMED_LIFETIME);
    let has_access_rules = reply.body["token"]["application_credential"]["access_rules"].is_array();
    let project_id = body.project.id;
    let retired = AtomicBool::new(false);
    let user_id = json::text_at(&reply.body, "/token/user/id").to_owned();
    Ok((Token { header, project_id, user_id, catalog: body.catalog, roles, has_access_rules, retired }, lifetime))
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
}
