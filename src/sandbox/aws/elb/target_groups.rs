//! Target groups. Only a listener ties one to a load balancer, so after that has gone, just its tags say whose it is.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::tags::{Tags, with_requested_tags};
use super::{Elb, Entry, arn, checked_name, invalid, no_such_target_group, port, select};
use crate::aws::call::Call;
use crate::aws::ec2::Region;
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, new_hex_id, overlay};

impl Elb {
    /// Repeating it with the same settings returns the first one.
    pub(super) fn create_target_group(&mut self, call: &Call, ec2: &Region) -> Outcome {
        let form = call.form;
        let name = checked_name(form, "Name")?;
        let vpc = form.text("VpcId");
        if !ec2.has_vpc(vpc) {
            return Err(invalid(format!("The VPC ID '{vpc}' is not found")));
        }
        let tags = with_requested_tags(&Tags::new(), form)?;
        let arn = call.regional_arn(call.api, &format!("targetgroup/{name}/{:.16}", new_hex_id()));
        let shown = json!({
            "TargetGroupArn": arn, "TargetGroupName": name, "VpcId": vpc, "Port": port(form, "Port")?,
            "Protocol": form.sized("Protocol", 1..=8)?, "TargetType": form.get("TargetType").unwrap_or("instance"),
        });
        if let Some(first) = self.target_groups.values().find(|other| other.shown["TargetGroupName"] == name) {
            if ["VpcId", "Port", "Protocol", "TargetType"].iter().any(|field| first.shown[field] != shown[field]) {
                let message = format!("A target group named '{name}' exists, with other settings");
                return Err(bad_request("DuplicateTargetGroupName", message));
            }
            return Ok(json!({"TargetGroups": [first.shown]}));
        }
        self.target_groups.insert(arn, Entry { shown: shown.clone(), tags, interfaces: Vec::new() });
        Ok(json!({"TargetGroups": [shown]}))
    }

    pub(super) fn describe_target_groups(&self, call: &Call) -> Outcome {
        let form = call.form;
        let mut found = match form.texts("TargetGroupArns.member") {
            arns if !arns.is_empty() => select(&self.target_groups, "TargetGroupArn", &arns, no_such_target_group)?,
            _ => select(&self.target_groups, "TargetGroupName", &form.texts("Names.member"), no_such_target_group)?,
        };
        let links: BTreeSet<_> = self.listeners.values().map(link).collect();
        if let Some(balancer) = form.get("LoadBalancerArn") {
            self.named_balancer(form)?;
            found.retain(|(arn, _)| links.contains(&(arn, balancer)));
        }
        call.page_shown("TargetGroups", found, |entry| {
            let arn = entry.shown.text("TargetGroupArn");
            let users = links.range((arn, "")..).take_while(|(group, _)| *group == arn).map(|(_, balancer)| balancer);
            overlay(entry.shown.clone(), &json!({"LoadBalancerArns": Vec::from_iter(users)}))
        })
    }

    /// Deleting one that does not exist succeeds.
    pub(super) fn delete_target_group(&mut self, form: &Form) -> Outcome {
        let arn = arn(form, "TargetGroupArn")?;
        if !self.users_of(arn).is_empty() {
            let message = format!("Target group '{arn}' is currently in use by a listener or a rule");
            return Err(bad_request("ResourceInUse", message));
        }
        self.target_groups.remove(arn);
        Ok(json!({}))
    }

    /// The ARNs of the load balancers that forward to a target group.
    pub(super) fn users_of(&self, arn: &str) -> Vec<&str> {
        self.listeners.values().map(link).filter(|(group, _)| *group == arn).map(|(_, balancer)| balancer).collect()
    }
}

/// The ARNs of a listener's target group and of its load balancer.
fn link(listener: &Value) -> (&str, &str) {
    (listener["DefaultActions"][0].text("TargetGroupArn"), listener.text("LoadBalancerArn"))
}
