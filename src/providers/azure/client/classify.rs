//! What an error from Azure means. A reply that is not in Azure's own format comes from a proxy, and is a temporary
//! fault whatever its status. In particular, such a 404 never means that a resource is gone.

use itertools::Itertools;
use serde_json::Value;
use trowel_api::{json::text_at, text::printable};
use trowel_cloud::{Error, Kind, http::Reply};

/// The ways in which Azure says that a subscription has yet to ask for a resource provider.
const UNREGISTERED: [&str; 4] = [
    "MissingSubscriptionRegistration",
    "MissingRegistrationForResourceProvider",
    "SubscriptionNotRegistered",
    "Subscription Not Registered",
];

pub fn is_unregistered(fault: &Value) -> bool {
    UNREGISTERED.iter().any(|code| code.eq_ignore_ascii_case(text_at(fault, "/code")))
}

const MAX_DETAILS: usize = 20;

pub fn is_from_azure(reply: &Reply) -> bool {
    reply.body["error"]["code"].is_string()
}

pub fn request(reply: &Reply) -> Error {
    let error = match (reply.status.as_u16(), &reply.body["error"]) {
        (status, fault) if is_from_azure(reply) => described(status, fault).context("Azure answered"),
        (429, _) => Kind::Waiting.because("Azure is throttling requests"),
        _ => Kind::Unavailable.because(format!("Azure answered {}", reply.status)),
    };
    Error { retry_after: reply.retry_after(), ..error }
}

/// The network provider also answers 429 while another operation holds a resource.
pub fn is_lock(reply: &Reply) -> bool {
    let codes = ["/error/code", "/error/details/0/code"].map(|code| text_at(&reply.body, code));
    codes.contains(&"RetryableErrorDueToAnotherOperation")
}

/// The error of an operation that was accepted, and has failed since.
pub fn operation(fault: &Value) -> Error {
    described(200, fault).context("Azure's operation ended with")
}

/// Gives only the number of Entra ID's message, which can repeat the credentials.
pub fn login(reply: &Reply) -> Error {
    let (kind, what) = match (reply.status.as_u16(), reply.body["error"].as_str()) {
        (429, _) => (Kind::Waiting, "Entra ID is throttling logins"),
        (400 | 401 | 403, Some(error)) if error != "temporarily_unavailable" => {
            (Kind::Unauthenticated, "Entra ID refused the credentials")
        }
        _ => (Kind::Unavailable, "Entra ID failed"),
    };
    let code = reply.body["error_codes"][0].as_u64().map_or(reply.status.to_string(), |code| format!("AADSTS{code}"));
    Error { retry_after: reply.retry_after(), ..kind.because(format!("cannot log in: {what} ({code})")) }
}

fn described(status: u16, fault: &Value) -> Error {
    let code = text_at(fault, "/code");
    let kind = match (status, code) {
        // 412: somebody changed the resource since we read it.
        (429 | 412, _) => Kind::Waiting,
        _ if is_unregistered(fault) => Kind::Waiting,
        (_, "AnotherOperationInProgress" | "ResourceGroupBeingDeleted") => Kind::Waiting,
        (_, "ReferencedResourceNotProvisioned" | "RetryableError") => Kind::Waiting,
        (_, "SubscriptionNotFound" | "InvalidSubscriptionId") => Kind::Configuration,
        (404, _) if code.to_lowercase().ends_with("notfound") => Kind::Gone,
        (_, "ScopeLocked" | "ResourceGroupDeletionBlocked" | "OperationNotAllowed") => Kind::Blocked,
        _ if code.starts_with("InUse") => Kind::Blocked,
        _ if code.ends_with("QuotaExceeded") || code.ends_with("LimitReached") => Kind::Quota,
        (401, _) => Kind::Unauthenticated,
        (403, _) | (_, "ReadOnlyDisabledSubscription") => Kind::Unauthorized,
        (400, _) => Kind::Configuration,
        _ => Kind::Unavailable,
    };
    // The message may say no more than that an error has occurred. A blocked deletion has a detail for each cause.
    let details = fault["details"].as_array().into_iter().flatten().take(MAX_DETAILS);
    kind.because([fault].into_iter().chain(details).map(code_and_message).join(" "))
}

fn code_and_message(fault: &Value) -> String {
    format!("{}: {}", printable(text_at(fault, "/code"), 100), printable(text_at(fault, "/message"), 600))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_azures_own_word_says_that_a_resource_is_gone() {
        let kind = |body: Value| request(&Reply::of(404, body)).kind;
        assert_eq!(kind(json!({"error": {"code": "ResourceNotFound"}})), Kind::Gone);
        assert_eq!(kind(json!({"error": {"code": "SubscriptionNotFound"}})), Kind::Configuration);
        assert_eq!([kind(json!({"error": "ResourceNotFound"})), kind(json!("not found"))], [Kind::Unavailable; 2]);
    }

    #[test]
    fn the_first_detail_is_told() {
        let fault =
            json!({"code": "RetryableError", "message": "An error.", "details": [{"code": "Why", "message": "x"}]});
        assert!(operation(&fault).message.ends_with("RetryableError: An error. Why: x"));
    }

    #[test]
    fn entra_ids_words_are_never_repeated() {
        let body = json!({"error": "invalid_client", "error_description": "hunter2", "error_codes": [7000215]});
        assert_eq!(
            login(&Reply::of(401, body)).message,
            "cannot log in: Entra ID refused the credentials (AADSTS7000215)"
        );
    }
}
