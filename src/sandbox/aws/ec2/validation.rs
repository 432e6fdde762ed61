//! The checks of parameter values that several EC2 actions share.

use std::str::FromStr;

use crate::aws::form::{Form, is_made_of};
use crate::aws::wire::{Outcome, Refusal, bad_request};

pub fn invalid_value(message: impl Into<String>) -> Refusal {
    bad_request("InvalidParameterValue", message)
}

pub fn invalid_combination(message: impl Into<String>) -> Refusal {
    bad_request("InvalidParameterCombination", message)
}

/// `what` is like `vpc 'vpc-1'`. As in EC2, the message does not say what the dependency is.
pub fn has_dependencies(what: &str) -> Refusal {
    bad_request("DependencyViolation", format!("The {what} has dependencies and cannot be deleted."))
}

/// An optional parameter that is a CIDR or a number.
pub fn parsed<T: FromStr>(form: &Form, name: &str) -> Outcome<Option<T>> {
    let parse = |text: &str| {
        text.parse().map_err(|_| invalid_value(format!("Value ({text}) for parameter {name} is invalid.")))
    };
    form.get(name).map(parse).transpose()
}

/// An optional parameter that has one of these values.
pub fn one_of<'a>(form: &'a Form, name: &str, values: &[&str]) -> Outcome<Option<&'a str>> {
    match form.get(name) {
        Some(text) if !values.contains(&text) => Err(invalid_value(format!(
            "Value ({text}) for parameter {name} is invalid. Valid values: {}",
            values.join(", ")
        ))),
        value => Ok(value),
    }
}

/// Checks a group's name, a group's description or a rule's description.
pub fn checked_label(text: &str) -> Outcome<&str> {
    const SIGNS: &str = " ._-:/()#,@[]+=&;{}!$*";
    if text.len() > 255 || !is_made_of(text, SIGNS) {
        return Err(invalid_value(format!("{text:?} must have less than 256 characters from a-zA-Z0-9{SIGNS}")));
    }
    Ok(text)
}
