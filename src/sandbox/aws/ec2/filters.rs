//! The filters of a `Describe` action. A resource must match every filter, and any one value of a filter is enough.

use serde_json::Value;

use super::validation::invalid_value;
use crate::aws::form::Form;
use crate::aws::wildcard::is_like;
use crate::aws::wire::Outcome;
use crate::json::{Fields, plain};

pub struct Filters<'a>(Vec<(Subject<'a>, Vec<&'a str>)>);

enum Subject<'a> {
    Field(&'a str),
    TagKeys,
    Tag(&'a str),
}

impl<'a> Filters<'a> {
    pub fn read(form: &'a Form, known: &[(&str, &'a str)]) -> Outcome<Filters<'a>> {
        let subject = |name: &'a str| match known.iter().find(|(known, _)| *known == name) {
            Some((_, pointer)) => Ok(Subject::Field(pointer)),
            None if name == "tag-key" => Ok(Subject::TagKeys),
            None => (name.strip_prefix("tag:").map(Subject::Tag))
                .ok_or_else(|| invalid_value(format!("The filter '{name}' is invalid"))),
        };
        let filters = form.list("Filter").map(|filter| Ok((subject(filter.text("Name"))?, filter.texts("Value"))));
        filters.collect::<Outcome<_>>().map(Filters)
    }

    pub fn pass(&self, resource: &Value) -> bool {
        self.0.iter().all(|(subject, patterns)| {
            let is_wanted = |value: &Value| patterns.iter().any(|pattern| is_like(&plain(value), pattern));
            let mut tags = resource.items("tagSet").iter();
            match subject {
                Subject::Field(pointer) => resource.pointer(pointer).is_some_and(is_wanted),
                Subject::TagKeys => tags.any(|tag| is_wanted(&tag["key"])),
                Subject::Tag(key) => tags.any(|tag| tag["key"] == *key && is_wanted(&tag["value"])),
            }
        })
    }
}
