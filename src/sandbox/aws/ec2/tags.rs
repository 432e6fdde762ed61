//! Tags. A request changes all the resources that it names, or none.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Region;
use super::filters::Filters;
use super::kinds::{self, Kind};
use super::validation::invalid_value;
use crate::aws::call::Call;
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, overlay};

const FILTERS: [(&str, &str); 4] =
    [("key", "key"), ("value", "value"), ("resource-id", "resourceId"), ("resource-type", "resourceType")];

impl Region {
    pub(super) fn create_tags(&mut self, form: &Form) -> Outcome {
        form.list("Tag").next().ok_or_else(|| missing("Tag"))?;
        self.retag(form, |tags| with_requested_tags(tags, form))
    }

    /// A tag that is named without a value is deleted whatever its value. A request that names no tag deletes all.
    pub(super) fn delete_tags(&mut self, form: &Form) -> Outcome {
        let asked: Vec<_> = form.list("Tag").collect();
        let names = |asked: &Form, tag: &Value| {
            tag["key"] == asked.text("Key") && asked.get("Value").is_none_or(|value| tag["value"] == value)
        };
        let stays = |tag: &&Value| !asked.is_empty() && !asked.iter().any(|asked| names(asked, tag));
        self.retag(form, |tags| Ok(tags.iter().filter(stays).cloned().collect()))
    }

    pub(super) fn describe_tags(&self, call: &Call) -> Outcome {
        let filters = Filters::read(call.form, &FILTERS)?;
        let mut found = Vec::new();
        for (id, resource) in self.resources.iter().filter(|(id, _)| !self.young.hides(id)) {
            for tag in resource.items("tagSet") {
                let entry = overlay(json!({"resourceId": id, "resourceType": kind_of(id)?.name}), tag);
                if filters.pass(&overlay(json!({"tagSet": [tag]}), &entry)) {
                    found.push((format!("{id} {}", tag.text("key")), entry));
                }
            }
        }
        call.page("tagSet", found)
    }

    fn retag(&mut self, form: &Form, change: impl Fn(&[Value]) -> Outcome<Vec<Value>>) -> Outcome {
        let ids = form.texts("ResourceId");
        ids.first().ok_or_else(|| missing("ResourceId"))?;
        let mut changed = BTreeMap::new();
        for id in ids {
            let resource = self.get(kind_of(id)?, id)?;
            let tags = change(resource.items("tagSet"))?;
            changed.insert(id, tags);
        }
        for (id, tags) in changed {
            self.update(id, json!({"tagSet": tags}));
        }
        Ok(Value::Null)
    }
}

/// The tags that a resource is to be created with.
pub fn specified(form: &Form, kind: &Kind) -> Outcome<Vec<Value>> {
    let mut tags = Vec::new();
    for specification in form.list("TagSpecification") {
        let name = specification.text("ResourceType");
        if name != kind.name {
            return Err(invalid_value(format!("'{name}' is not a valid taggable resource type for this operation.")));
        }
        tags = with_requested_tags(&tags, specification)?;
    }
    Ok(tags)
}

fn with_requested_tags(tags: &[Value], form: &Form) -> Outcome<Vec<Value>> {
    let mut tags: BTreeMap<_, _> = tags.iter().map(|tag| (tag.text("key"), tag.text("value"))).collect();
    for tag in form.list("Tag") {
        let key = tag.text("Key");
        let value = tag.text("Value");
        if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 || key.starts_with("aws:") {
            return Err(invalid_value(format!("The tag '{key}' is empty, too long or reserved.")));
        }
        tags.insert(key, value);
    }
    if tags.len() > 50 {
        return Err(bad_request("TagLimitExceeded", "The maximum number of Tags for a resource has been reached."));
    }
    Ok(tags.into_iter().map(|(key, value)| json!({"key": key, "value": value})).collect())
}

fn kind_of(id: &str) -> Outcome<&'static Kind> {
    let kind = kinds::ALL.into_iter().find(|kind| id.starts_with(kind.prefix));
    kind.ok_or_else(|| bad_request("InvalidID", format!("The ID '{id}' is not valid")))
}
