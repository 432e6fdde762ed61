//! ARM's error bodies. The login's errors have a different shape, and are built in `login.rs`.

use serde_json::json;

use crate::Request;
use crate::reply::Reply;

pub fn refusal(status: u16, code: &str, message: impl Into<String>) -> Reply {
    Reply::new(status, json!({"error": {"code": code, "message": message.into()}}))
}

pub fn bad_request(code: &str, message: impl Into<String>) -> Reply {
    refusal(400, code, message)
}

pub fn malformed(message: impl Into<String>) -> Reply {
    bad_request("InvalidRequestFormat", message)
}

/// The network provider's 429, which reports a conflict rather than throttling. Only the details name the cause.
pub fn retryable(cause: &str, message: String) -> Reply {
    detailed(429, "RetryableError", "A retryable error occurred.", cause, message)
}

pub fn precondition_failed(message: String) -> Reply {
    detailed(412, "PreconditionFailed", "Precondition failed.", "PreconditionFailedEtagMismatch", message)
}

/// The compute provider names the property at fault.
pub fn about(target: &str, status: u16, code: &str, message: String) -> Reply {
    Reply::new(status, json!({"error": {"code": code, "message": message, "target": target}}))
}

/// This is a 400, because a client would take a 404 to mean that the resource is gone.
pub fn unsupported(request: &Request) -> Reply {
    bad_request("InvalidResourceType", format!("The sandbox does not simulate {} {}.", request.method, request.path))
}

fn detailed(status: u16, code: &str, summary: &str, cause: &str, message: String) -> Reply {
    let details = [json!({"code": cause, "message": message})];
    Reply::new(status, json!({"error": {"code": code, "message": summary, "details": details}}))
}
