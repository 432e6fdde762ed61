//! The checks of parameter values that several EC2 actions share.

use crate::aws::form::is_made_of;
use crate::aws::wire::{Outcome, Refusal, bad_request};

pub fn invalid_value(message: impl Into<String>) -> Refusal {
    bad_request("InvalidParameterValue", message)
}

/// Checks a group's name, a group's description or a rule's description.
pub fn checked_label(text: &str) -> Outcome<&str> {
    const SIGNS: &str = " ._-:/()#,@[]+=&;{}!$*";
    if text.len() > 255 || !is_made_of(text, SIGNS) {
        return Err(invalid_value(format!("{text:?} must have less than 256 characters from a-zA-Z0-9{SIGNS}")));
    }
    Ok(text)
}
