//! A request's parameters, as the tree that names like `Filter.1.Value.2` spell out.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::wire::{Outcome, Refusal, bad_request};

/// Deeper than any parameter, and shallow enough that dropping the tree cannot overflow the stack.
const DEPTH: usize = 8;

#[derive(Default)]
pub struct Form {
    value: Option<String>,
    fields: BTreeMap<String, Form>,
}

impl Form {
    pub fn new(body: &Value) -> Form {
        let mut root = Form::default();
        for (name, value) in body.as_object().into_iter().flatten() {
            let mut leaf = &mut root;
            for part in name.splitn(DEPTH, '.') {
                leaf = leaf.fields.entry(part.into()).or_default();
            }
            leaf.value = value.as_str().map(String::from);
        }
        root
    }

    pub fn of_query(query: &str) -> Form {
        Form::new(&url::form_urlencoded::parse(query.as_bytes()).collect())
    }

    fn at(&self, path: &str) -> Option<&Form> {
        path.split('.').try_fold(self, |form, part| form.fields.get(part))
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.at(path)?.value.as_deref()
    }

    pub fn boolean(&self, path: &str) -> Outcome<Option<bool>> {
        let invalid = |_| bad_request("InvalidParameterValue", format!("The value of {path} must be true or false."));
        self.get(path).map(|text| text.to_lowercase().parse().map_err(invalid)).transpose()
    }

    /// A boolean that is false when absent.
    pub fn flag(&self, path: &str) -> Outcome<bool> {
        self.boolean(path).map(Option::unwrap_or_default)
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// The entries `<path>.1`, `<path>.2` and so on, up to the first gap.
    pub fn list(&self, path: &str) -> impl Iterator<Item = &Form> {
        let list = self.at(path);
        (1usize..).map_while(move |index| list?.fields.get(&index.to_string()))
    }

    pub fn texts(&self, path: &str) -> Vec<&str> {
        self.list(path).filter_map(|entry| entry.value.as_deref()).collect()
    }

    /// A parameter that EC2 requires.
    pub fn required(&self, name: &str) -> Outcome<&str> {
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(|| missing(name))
    }

    /// A parameter that IAM, STS or ELB requires, with a length in this range.
    pub fn sized(&self, name: &str, length: RangeInclusive<usize>) -> Outcome<&str> {
        let value = self.get(name).ok_or_else(|| violation(name, "not be null"))?;
        if !length.contains(&value.chars().count()) {
            return Err(violation(name, &format!("have length between {} and {}", length.start(), length.end())));
        }
        Ok(value)
    }

    /// The name of something in IAM or STS.
    pub fn name(&self, name: &str, length: RangeInclusive<usize>) -> Outcome<&str> {
        let value = self.sized(name, length)?;
        if !is_made_of(value, "_+=,.@-") {
            return Err(violation(name, r"satisfy regular expression pattern: [\w+=,.@-]+"));
        }
        Ok(value)
    }
}

/// Whether `text` has only ASCII letters, digits and those `signs`.
pub fn is_made_of(text: &str, signs: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

pub fn missing(name: &str) -> Refusal {
    bad_request("MissingParameter", format!("The request must contain the parameter {name}"))
}

pub fn violation(name: &str, rule: &str) -> Refusal {
    let message =
        format!("1 validation error detected: Value at '{name}' failed to satisfy constraint: Member must {rule}");
    bad_request("ValidationError", message)
}
