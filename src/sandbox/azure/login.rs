//! Entra ID's client-credentials grant, and ARM's check of the tokens that it issues.

use std::time::{Duration, Instant};

use serde_json::json;

use super::call::Call;
use super::errors::refusal;
use super::ids::same;
use super::state::{Azure, Token};
use crate::endpoint::Endpoint;
use crate::json::{Fields, new_hex_id, new_uuid, now};
use crate::reply::{Outcome, Reply};

const TENANT: &str = "00000000-0000-0000-0000-00000000000a";
const CLIENT: &str = "00000000-0000-0000-0000-00000000000c";
const SECRET: &str = "sandbox-secret";

impl Azure {
    pub(super) fn log_in(&mut self, call: &Call, tenant: &str) -> Outcome {
        check_tenant(tenant, "invalid_request")?;
        check_grant(call)?;
        let lifetime = if call.endpoint == Endpoint::BackDoor { Duration::MAX } else { call.options.token_lifetime };
        let token = new_hex_id();
        self.tokens.insert(token.clone(), Token { issued: Instant::now(), lifetime });
        let seconds = call.options.token_lifetime.as_secs();
        Ok(Reply::ok(
            json!({"token_type": "Bearer", "expires_in": seconds, "ext_expires_in": seconds, "access_token": token}),
        ))
    }

    pub(super) fn authenticate(&self, call: &Call) -> Outcome<()> {
        let bearer = call.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
        let (code, message) = match bearer.map(|token| self.tokens.get(token)) {
            Some(Some(token)) if token.issued.elapsed() < token.lifetime => return Ok(()),
            Some(Some(_)) => ("ExpiredAuthenticationToken", "The access token has expired."),
            Some(None) => ("InvalidAuthenticationToken", "The access token is invalid."),
            None => ("AuthenticationFailed", "Authentication failed. The 'Authorization' header is missing."),
        };
        let challenge = format!(r#"Bearer authorization_uri="{}/{TENANT}", error="invalid_token""#, call.base);
        Err(refusal(401, code, message).header("www-authenticate", challenge))
    }
}

/// Microsoft's libraries read this before they ask for a token.
pub(super) fn discovery(call: &Call, tenant: &str) -> Outcome {
    check_tenant(tenant, "invalid_tenant")?;
    let authority = format!("{}/{TENANT}", call.base);
    Ok(Reply::ok(json!({
        "issuer": format!("{authority}/v2.0"),
        "authorization_endpoint": format!("{authority}/oauth2/v2.0/authorize"),
        "token_endpoint": format!("{authority}/oauth2/v2.0/token"),
    })))
}

fn check_tenant(tenant: &str, error: &str) -> Outcome<()> {
    if same(tenant, TENANT) { Ok(()) } else { Err(denial(400, error, 90002, &format!("Tenant '{tenant}' not found."))) }
}

fn check_grant(call: &Call) -> Outcome<()> {
    let is_form =
        call.header("content-type").is_some_and(|value| value.starts_with("application/x-www-form-urlencoded"));
    let field = |name| if is_form { call.request.body.text(name) } else { "" };
    if let Some(name) = ["grant_type", "client_id", "scope"].into_iter().find(|name| field(name).is_empty()) {
        let message = format!("The request body must contain the following parameter: '{name}'.");
        return Err(denial(400, "invalid_request", 900144, &message));
    }
    if field("grant_type") != "client_credentials" {
        return Err(denial(400, "unsupported_grant_type", 70003, "The app requested an unsupported grant type."));
    }
    if !same(field("client_id"), CLIENT) {
        let message = format!("Application with identifier '{}' was not found in the directory.", field("client_id"));
        return Err(denial(400, "unauthorized_client", 700016, &message));
    }
    if field("client_secret").is_empty() {
        let message = "The request body must contain the following parameter: 'client_assertion' or 'client_secret'.";
        return Err(denial(401, "invalid_client", 7000218, message));
    }
    if field("client_secret") != SECRET {
        return Err(denial(401, "invalid_client", 7000215, "Invalid client secret provided."));
    }
    // Microsoft's libraries add OpenID's scopes to the one that they are asked for.
    if !field("scope").split(' ').any(|scope| scope.ends_with("/.default")) {
        let message = "Client credential flows must have a scope value ending in /.default.";
        return Err(denial(400, "invalid_scope", 1002012, message));
    }
    Ok(())
}

/// The description has new IDs on every call, so a client that stores it never sees the same error twice.
fn denial(status: u16, error: &str, code: u32, message: &str) -> Reply {
    let trace = new_uuid();
    let correlation = new_uuid();
    let time = now("Z").replace('T', " ");
    let description =
        format!("AADSTS{code}: {message} Trace ID: {trace} Correlation ID: {correlation} Timestamp: {time}");
    let body = json!({
        "error": error, "error_description": description, "error_codes": [code],
        "timestamp": time, "trace_id": trace, "correlation_id": correlation,
    });
    Reply::new(status, body)
}
