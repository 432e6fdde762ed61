//! The contract for Azure's logins and tokens.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Arm, GROUP, accepted, refused};
use crate::support::azure::{CLIENT, SECRET, SUBSCRIPTION, Session, TENANT, login_form};
use crate::support::{assert_contains, cloud::text};

#[tokio::test]
async fn a_login_says_which_part_of_it_is_wrong() {
    let arm = Arm::start().await;
    let cases = [
        (SUBSCRIPTION, login_form(), 400, "invalid_request", 90002),
        (TENANT, login_form().replace(CLIENT, TENANT), 400, "unauthorized_client", 700016),
        (TENANT, login_form().replace(SECRET, "mistyped"), 401, "invalid_client", 7000215),
        (TENANT, login_form().replace(SECRET, ""), 401, "invalid_client", 7000218),
        (TENANT, login_form().replace(".default", ""), 400, "invalid_scope", 1002012),
        (TENANT, login_form().replace("client_credentials", "magic"), 400, "unsupported_grant_type", 70003),
        (TENANT, String::new(), 400, "invalid_request", 900144),
    ];
    for (tenant, form, status, error, code) in cases {
        let body = accepted(arm.front.log_in(tenant, &form).await, status);
        assert_eq!((&body["error"], &body["error_codes"]), (&json!(error), &json!([code])));
        assert_contains(text(&body["error_description"]), format!("AADSTS{code}: "));
    }
}

#[tokio::test]
async fn a_request_needs_a_token_that_was_issued() {
    let arm = Arm::start().await;
    for (header, code) in [("", "AuthenticationFailed"), ("Bearer made-up", "InvalidAuthenticationToken")] {
        let reply = arm.front.send("GET", GROUP, &[("authorization", header)], Value::Null).await;
        assert_contains(reply.1["www-authenticate"].to_str().unwrap(), "Bearer authorization_uri=");
        refused(reply, 401, code);
    }
}

#[tokio::test]
async fn a_token_lives_as_long_as_its_login_said() {
    let arm = Arm::start().await;
    arm.configure(|options| options.token_lifetime = Duration::ZERO);
    let body = accepted(arm.front.log_in(TENANT, &login_form()).await, 200);
    assert_eq!((&body["token_type"], &body["expires_in"]), (&json!("Bearer"), &json!(0)));

    let late = Session::open(arm.simulator().azure_url()).await;
    refused(late.send("GET", GROUP, &[], Value::Null).await, 401, "ExpiredAuthenticationToken");
    accepted(arm.call("GET", GROUP).await, 200);
}
