//! Access keys, and the users and sessions that hold them.

use jiff::Timestamp;

use crate::json::new_hex_id;

#[derive(Clone)]
pub struct Key {
    pub secret: String,
    pub account: String,
    pub holder: Holder,
}

#[derive(Clone)]
pub enum Holder {
    User(String),
    Session { role: String, name: String, token: String, expires: Timestamp },
}

/// A new IAM ID. The prefix says what kind of thing it identifies.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{:.16}", new_hex_id().to_uppercase())
}
