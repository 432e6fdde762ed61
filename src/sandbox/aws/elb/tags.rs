//! Tags. Lists do not show them and cannot be filtered by them, so they take requests of their own.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Elb, Entry, invalid, no_such_balancer, no_such_target_group};
use crate::aws::call::Call;
use crate::aws::form::Form;
use crate::aws::wire::{Api, Outcome, bad_request};

pub type Tags = BTreeMap<String, String>;

impl Elb {
    pub(super) fn describe_tags(&mut self, call: &Call) -> Outcome {
        let field = if call.api == Api::ClassicElb { "LoadBalancerName" } else { "ResourceArn" };
        let mut descriptions = Vec::new();
        for key in named(call)? {
            let tags = self.entry(call, key)?.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value}));
            descriptions.push(json!({field: key, "Tags": Vec::from_iter(tags)}));
        }
        Ok(json!({"TagDescriptions": descriptions}))
    }

    pub(super) fn add_tags(&mut self, call: &Call) -> Outcome {
        self.retag(call, |tags| with_requested_tags(tags, call.form))
    }

    pub(super) fn remove_tags(&mut self, call: &Call) -> Outcome {
        let keys = match call.api {
            Api::ClassicElb => call.form.list("Tags.member").map(|tag| tag.text("Key")).collect(),
            _ => call.form.texts("TagKeys.member"),
        };
        self.retag(call, |tags| Ok(tags.clone().into_iter().filter(|(key, _)| !keys.contains(&key.as_str())).collect()))
    }

    /// Changes all the resources that the request names, or none.
    fn retag(&mut self, call: &Call, change: impl Fn(&Tags) -> Outcome<Tags>) -> Outcome {
        let mut changed = Vec::new();
        for key in named(call)? {
            changed.push((key, change(&self.entry(call, key)?.tags)?));
        }
        for (key, tags) in changed {
            self.entry(call, key)?.tags = tags;
        }
        Ok(json!({}))
    }

    fn entry(&mut self, call: &Call, key: &str) -> Outcome<&mut Entry> {
        match call.api {
            Api::ClassicElb => self.classic.get_mut(key).ok_or_else(|| no_such_balancer(key)),
            _ if key.contains(":targetgroup/") => {
                self.target_groups.get_mut(key).ok_or_else(|| no_such_target_group(key))
            }
            _ => self.balancers.get_mut(key).ok_or_else(|| no_such_balancer(key)),
        }
    }
}

/// The names or ARNs in a request about tags.
fn named<'a>(call: &Call<'a>) -> Outcome<Vec<&'a str>> {
    let list = if call.api == Api::ClassicElb { "LoadBalancerNames.member" } else { "ResourceArns.member" };
    let keys = call.form.texts(list);
    if !(1..=20).contains(&keys.len()) {
        return Err(invalid("The request must name between 1 and 20 resources."));
    }
    Ok(keys)
}

pub fn with_requested_tags(tags: &Tags, form: &Form) -> Outcome<Tags> {
    let mut tags = tags.clone();
    for tag in form.list("Tags.member") {
        tags.insert(tag.sized("Key", 1..=128)?.into(), tag.text("Value").into());
    }
    if tags.len() > 50 {
        return Err(bad_request("TooManyTags", "A resource can have at most 50 tags."));
    }
    Ok(tags)
}
