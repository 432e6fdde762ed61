//! The annotation by which an operator pauses a cluster. Each platform has its own place for it.

use serde_json::Value;

use crate::text::printable;

pub const MAX_REASON: usize = 200;
pub const NO_REASON: &str = "no reason was given";

/// The reason that the annotation's value gives. `None` if the cluster is not paused.
pub fn reason(annotation: &Value) -> Option<String> {
    let text = annotation.as_str()?.trim();
    match text.to_lowercase().as_str() {
        "false" => None,
        "" | "true" => Some(NO_REASON.to_owned()),
        _ => Some(printable(text, MAX_REASON)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_value_but_false_pauses() {
        assert_eq!(reason(&Value::Null), None);
        assert_eq!(reason(&json!(" False ")), None);
        assert_eq!(reason(&json!("")).as_deref(), Some(NO_REASON));
        assert_eq!(reason(&json!("true")).as_deref(), Some(NO_REASON));
        assert_eq!(reason(&json!("no\u{1b}[2J")).as_deref(), Some("no\\u{1b}[2J"));
    }
}
