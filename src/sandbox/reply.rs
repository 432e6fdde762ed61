//! A simulated cloud's reply, before it is encoded as HTTP.

use serde_json::{Value, json};

/// A refusal is a reply too, carried as the error so that `?` ends the request.
pub type Outcome<T = Reply> = Result<T, Reply>;

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// `Null` is sent as an empty body.
    pub body: Value,
    pub is_json: bool,
}

impl Reply {
    /// A string is sent as plain text.
    pub fn new(status: u16, body: Value) -> Reply {
        Reply { status, headers: Vec::new(), is_json: !body.is_string(), body }
    }

    pub fn ok(body: Value) -> Reply {
        Reply::new(200, body)
    }

    pub fn empty(status: u16) -> Reply {
        Reply::new(status, Value::Null)
    }

    /// The web framework's own 404, for a path that reaches no service. It is not JSON.
    pub fn no_such_path() -> Reply {
        Reply::new(404, json!("404 Not Found\n\nThe resource could not be found.\n"))
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Reply {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn text(&self) -> String {
        match &self.body {
            Value::Null => String::new(),
            Value::String(text) if !self.is_json => text.clone(),
            json => json.to_string(),
        }
    }
}
