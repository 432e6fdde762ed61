//! One account's load balancers in one region, in both APIs. They carry no traffic and have no targets.
//!
//! What matters here is what a load balancer holds on to: its interfaces, and through them its subnets and groups.

mod balancers;
mod classic;
mod placement;
mod tags;
mod target_groups;

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::time::Instant;

use super::call::Call;
use super::ec2::Region;
use super::form::{Form, is_made_of};
use super::wire::{Api, Outcome, Refusal, bad_request};
use tags::Tags;

#[derive(Clone, Default)]
pub struct Elb {
    /// By name.
    classic: Entries,
    /// By ARN, as are the next two.
    balancers: Entries,
    target_groups: Entries,
    listeners: BTreeMap<String, Value>,
}

type Entries = BTreeMap<String, Entry>;

/// A load balancer or a target group.
#[derive(Clone)]
struct Entry {
    shown: Value,
    tags: Tags,
    interfaces: Vec<String>,
}

impl Entry {
    fn abandon_interfaces(&self, ec2: &mut Region) {
        self.interfaces.iter().for_each(|id| ec2.abandon_interface(id, Instant::now()));
    }
}

impl Elb {
    pub fn act(&mut self, call: &Call, ec2: &mut Region) -> Outcome {
        match (call.api, call.action) {
            (_, "DescribeTags") => self.describe_tags(call),
            (_, "AddTags") => self.add_tags(call),
            (_, "RemoveTags") => self.remove_tags(call),
            (Api::ClassicElb, "CreateLoadBalancer") => self.create_classic(call, ec2),
            (Api::ClassicElb, "DescribeLoadBalancers") => self.describe_classic(call),
            (Api::ClassicElb, "DeleteLoadBalancer") => self.delete_classic(call.form, ec2),
            (Api::Elb, "CreateLoadBalancer") => self.create_balancer(call, ec2),
            (Api::Elb, "DescribeLoadBalancers") => self.describe_balancers(call),
            (Api::Elb, "DeleteLoadBalancer") => self.delete_balancer(call.form, ec2),
            (Api::Elb, "CreateListener") => self.create_listener(call.form),
            (Api::Elb, "DescribeListeners") => self.describe_listeners(call),
            (Api::Elb, "DeleteListener") => self.delete_listener(call.form),
            (Api::Elb, "CreateTargetGroup") => self.create_target_group(call, ec2),
            (Api::Elb, "DescribeTargetGroups") => self.describe_target_groups(call),
            (Api::Elb, "DeleteTargetGroup") => self.delete_target_group(call.form),
            _ => Err(call.unknown_action()),
        }
    }
}

/// The name of a new load balancer or target group.
fn checked_name<'a>(form: &'a Form, parameter: &str) -> Outcome<&'a str> {
    let name = form.sized(parameter, 1..=32)?;
    if !is_made_of(name, "-") || name.starts_with('-') || name.ends_with('-') {
        return Err(invalid(format!("The name '{name}' may have only letters, digits and inner hyphens.")));
    }
    Ok(name)
}

fn port(form: &Form, parameter: &str) -> Outcome<u16> {
    let port = form.text(parameter).parse().ok().filter(|&port| port > 0);
    port.ok_or_else(|| invalid(format!("{parameter} must be between 1 and 65535.")))
}

fn arn<'a>(form: &'a Form, parameter: &str) -> Outcome<&'a str> {
    let arn = form.text(parameter);
    if !arn.starts_with("arn:") {
        return Err(invalid(format!("'{arn}' is not a valid {parameter}")));
    }
    Ok(arn)
}

/// The entries that have these values in `field`, or all if no value is given. One unknown value fails the request.
fn select<'a>(
    entries: &'a Entries,
    field: &str,
    values: &[&str],
    unknown: fn(&str) -> Refusal,
) -> Outcome<Vec<(String, &'a Entry)>> {
    let with =
        |value: &&str| entries.iter().find(|(_, entry)| entry.shown[field] == *value).ok_or_else(|| unknown(value));
    let found: Vec<_> =
        if values.is_empty() { entries.iter().collect() } else { values.iter().map(with).collect::<Outcome<_>>()? };
    Ok(found.into_iter().map(|(key, entry)| (key.clone(), entry)).collect())
}

fn invalid(message: impl Into<String>) -> Refusal {
    bad_request("ValidationError", message)
}

fn no_such_balancer(name: &str) -> Refusal {
    bad_request("LoadBalancerNotFound", format!("Load balancer '{name}' not found"))
}

fn no_such_target_group(name: &str) -> Refusal {
    bad_request("TargetGroupNotFound", format!("Target group '{name}' not found"))
}

fn name_taken(name: &str) -> Refusal {
    bad_request("DuplicateLoadBalancerName", format!("A load balancer named '{name}' exists, with other settings"))
}
