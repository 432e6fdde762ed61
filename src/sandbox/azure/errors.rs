//! ARM's error bodies. The login has another shape.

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

/// The network provider's 429, which is no throttling. Only the details say what is in the way.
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

/// Not a 404, which a client would take for a resource that is gone.
pub fn unsupported(request: &Request) -> Reply {
    bad_request("InvalidResourceType", format!("The sandbox does not simulate {} {}.", request.method, request.path))
}

fn detailed(status: u16, code: &str, summary: &str, cause: &str, message: String) -> Reply {
    let details = [json!({"code": cause, "message": message})];
    Reply::new(status, json!({"error": {"code": code, "message": summary, "details": details}}))
}
