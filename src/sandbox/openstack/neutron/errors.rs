//! Neutron's error body, and the types that many of its checks share.

use std::fmt::Display;

use serde_json::json;

use crate::reply::Reply;

pub fn error(status: u16, type_name: &str, message: impl Into<String>) -> Reply {
    let error = json!({"type": type_name, "message": message.into(), "detail": ""});
    Reply::new(status, json!({"NeutronError": error}))
}

/// Refused by the API layer, before any plugin has looked at it.
pub fn malformed(message: impl Into<String>) -> Reply {
    error(400, "HTTPBadRequest", message)
}

pub fn invalid_attribute(name: &str, reason: impl Display) -> Reply {
    malformed(format!("Invalid input for {name}. Reason: {reason}."))
}

pub fn invalid_input(reason: impl Display) -> Reply {
    error(400, "InvalidInput", format!("Invalid input for operation: {reason}."))
}

pub fn bad_request(resource: &str, reason: impl Display) -> Reply {
    error(400, "BadRequest", format!("Bad {resource} request: {reason}."))
}

pub fn disallowed(rule: &str) -> Reply {
    error(403, "PolicyNotAuthorized", format!("{rule} is disallowed by policy"))
}
