//! The filters of a `Describe` action. A resource must match every filter, and any one value of a filter is enough.

use serde_json::Value;

use super::validation::invalid_value;
use crate::aws::form::Form;
use crate::aws::wildcard::is_like;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

/// The most values that all the filters of one request may have together.
const VALUES: usize = 200;

pub struct Filters<'a>(Vec<(Subject<'a>, Vec<&'a str>)>);

enum Subject<'a> {
    Path(&'a str),
    Tag(&'a str),
}

impl<'a> Filters<'a> {
    /// `known` has each filter's name and the path that it reads. The filters on tags are always known.
    pub fn read(form: &'a Form, known: &[(&str, &'a str)]) -> Outcome<Filters<'a>> {
        let subject = |name: &'a str| match known.iter().find(|(known, _)| *known == name) {
            Some((_, path)) => Ok(Subject::Path(path)),
            None if name == "tag-key" => Ok(Subject::Path("tagSet/key")),
            // It has left the reference, but clients still send it.
            None if name == "tag-value" => Ok(Subject::Path("tagSet/value")),
            None => (name.strip_prefix("tag:").map(Subject::Tag))
                .ok_or_else(|| invalid_value(format!("The filter '{name}' is invalid"))),
        };
        let filters = form.list("Filter").map(|filter| Ok((subject(filter.text("Name"))?, filter.texts("Value"))));
        let filters: Vec<_> = filters.collect::<Outcome<_>>()?;
        if filters.iter().map(|(_, values)| values.len()).sum::<usize>() > VALUES {
            let message = format!("The maximum number of filter values specified on a single call is {VALUES}");
            return Err(bad_request("FilterLimitExceeded", message));
        }
        Ok(Filters(filters))
    }

    pub fn pass(&self, resource: &Value) -> bool {
        self.0.iter().all(|(subject, patterns)| match subject {
            Subject::Path(path) => matches(resource, path, patterns),
            Subject::Tag(key) => {
                resource.items("tagSet").iter().any(|tag| tag["key"] == *key && matches(&tag["value"], "", patterns))
            }
        })
    }
}

/// Whether any value at a path like `routeSet/state` fits a pattern. A list on the way stands for all its items.
fn matches(value: &Value, path: &str, patterns: &[&str]) -> bool {
    let fits = |text: &str| patterns.iter().any(|pattern| is_like(text, pattern));
    match value {
        Value::Null => false,
        Value::Array(items) => items.iter().any(|item| matches(item, path, patterns)),
        Value::Object(_) => {
            let (field, rest) = path.split_once('/').unwrap_or((path, ""));
            matches(&value[field], rest, patterns)
        }
        Value::String(text) => fits(text),
        scalar => fits(&scalar.to_string()),
    }
}
