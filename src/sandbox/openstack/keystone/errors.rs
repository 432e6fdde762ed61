//! Keystone's error bodies.

use serde_json::{Value, json};

use crate::json::Fields;
use crate::reply::{Outcome, Reply};

pub fn required<'a>(fields: &'a Value, name: &str) -> Outcome<&'a str> {
    match fields.text(name) {
        "" => Err(error(400, format!("'{name}' is a required property"))),
        text => Ok(text),
    }
}

pub fn error(status: u16, message: impl Into<String>) -> Reply {
    let title = hyper::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    Reply::new(status, json!({"error": {"code": status, "title": title, "message": message.into()}}))
}

/// The body is the same for every cause, so that it reveals nothing about the credentials.
pub fn unauthorized() -> Reply {
    error(401, "The request you have made requires authentication.")
}

pub fn forbidden(action: &str) -> Reply {
    error(403, format!("You are not authorized to perform the requested action: identity:{action}."))
}

pub fn not_found(what: &str, id: &str) -> Reply {
    error(404, format!("Could not find {what}: {id}."))
}
