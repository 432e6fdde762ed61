//! The server's error bodies.

use serde_json::json;

use crate::reply::Reply;

/// A JSON string that holds the documented object: the server's error type marshals itself as text.
pub fn refusal(status: u16, message: impl Into<String>) -> Reply {
    let object = json!({"statuscode": status, "message": message.into()});
    Reply { is_json: true, ..Reply::new(status, json!(object.to_string())) }
}

pub fn bad_request(message: impl Into<String>) -> Reply {
    refusal(400, message)
}

pub fn not_found(kind: &str, id: &str) -> Reply {
    refusal(404, format!("NotFound no {kind} with id {id:?} found"))
}

/// The server's answer to any error that it does not classify.
pub fn unprocessable(message: impl Into<String>) -> Reply {
    refusal(422, message)
}
