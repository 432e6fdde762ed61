//! The error body that several services share.

use serde_json::json;

use crate::reply::Reply;

impl Reply {
    /// The error body of Nova and Manila, whose one key follows from the status.
    pub fn fault(status: u16, message: impl Into<String>) -> Reply {
        let name = match status {
            400 => "badRequest",
            403 => "forbidden",
            404 => "itemNotFound",
            409 => "conflictingRequest",
            _ => "computeFault",
        };
        Reply::new(status, json!({name: {"code": status, "message": message.into()}}))
    }
}
