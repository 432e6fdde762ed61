//! Creating and deleting security groups.

use std::sync::Arc;

use serde_json::{Value, json};

use super::blocks::has_ipv6;
use super::kinds::{GROUP, INTERFACE, VPC};
use super::rules::Direction::{Egress, Ingress};
use super::rules::{Rule, Source, merged};
use super::validation::{checked_label, invalid_value};
use super::{Region, tags};
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

impl Region {
    pub(super) fn add_default_group(&mut self, vpc: &str) {
        let id = self.add_group(vpc, "default", "default VPC security group", &[]);
        self.add_rule(&id, Rule::everything(Ingress, Source::Group, &id));
    }

    pub fn default_group(&self, vpc: &str) -> String {
        self.ids(&GROUP, |group| group["vpcId"] == vpc && group["groupName"] == "default").pop().unwrap_or_default()
    }

    /// Whether a request to another service may use this group in that VPC.
    pub fn has_group(&self, id: &str, vpc: &str) -> bool {
        self.get(&GROUP, id).is_ok_and(|group| group["vpcId"] == vpc)
    }

    pub(super) fn create_group(&mut self, form: &Form) -> Outcome {
        let name = checked_label(form.required("GroupName")?)?;
        let description = checked_label(form.required("GroupDescription")?)?;
        if name.starts_with("sg-") {
            return Err(invalid_value("Group names may not be in the format sg-*"));
        }
        let default = self.all(&VPC).find(|vpc| vpc.flag("isDefault")).map_or("", |vpc| vpc.text("vpcId"));
        let vpc = self.get(&VPC, form.get("VpcId").unwrap_or(default))?.text("vpcId").to_string();
        if self.all(&GROUP).any(|group| group["vpcId"] == vpc && group.text("groupName").eq_ignore_ascii_case(name)) {
            let message = format!("The security group '{name}' already exists for VPC '{vpc}'");
            return Err(bad_request("InvalidGroup.Duplicate", message));
        }
        let tags = tags::specified(form, &GROUP)?;
        Ok(json!({"return": true, "groupId": self.add_group(&vpc, name, description, &tags), "tagSet": tags}))
    }

    pub(super) fn delete_group(&mut self, form: &Form) -> Outcome {
        let id = form.required("GroupId")?;
        if self.get(&GROUP, id)?["groupName"] == "default" {
            return Err(bad_request("CannotDelete", format!("the default group {id} cannot be deleted by a user")));
        }
        let is_attached =
            self.all(&INTERFACE).flat_map(|interface| interface.items("groupSet")).any(|group| group["groupId"] == id);
        let is_referenced =
            self.rules.iter().any(|(other, rules)| other != id && rules.iter().any(|rule| rule.source == id));
        if is_attached || is_referenced {
            return Err(bad_request("DependencyViolation", format!("resource {id} has a dependent object")));
        }
        self.resources.remove(id);
        self.rules.remove(id);
        Ok(json!({"return": true, "groupId": id}))
    }

    /// A new group lets everything out, in each family that its VPC has.
    fn add_group(&mut self, vpc: &str, name: &str, description: &str, tags: &[Value]) -> String {
        let id =
            self.add(&GROUP, json!({"vpcId": vpc, "groupName": name, "groupDescription": description, "tagSet": tags}));
        self.add_rule(&id, all_ipv4_egress());
        if has_ipv6(self.stored(vpc)) {
            self.add_rule(&id, all_ipv6_egress());
        }
        id
    }

    /// When a VPC gets IPv6, so do those of its groups whose egress is as it began.
    pub(super) fn allow_ipv6_egress(&mut self, vpc: &str) {
        for id in self.ids(&GROUP, |group| group["vpcId"] == vpc) {
            let rules = self.rules_of(&id);
            if all_ipv4_egress().is_among(rules) && rules.iter().filter(|rule| rule.direction == Egress).count() == 1 {
                self.add_rule(&id, all_ipv6_egress());
            }
        }
    }

    pub(super) fn rules_of(&self, group: &str) -> &[Rule] {
        self.rules.get(group).map_or(&[], |rules| rules.as_slice())
    }

    fn add_rule(&mut self, group: &str, rule: Rule) {
        self.set_rules(group, [self.rules_of(group), &[rule]].concat());
    }

    /// Also writes them into the group, where replies and filters find them.
    pub(super) fn set_rules(&mut self, group: &str, rules: Vec<Rule>) {
        let shown = |direction| merged(rules.iter().filter(|rule| rule.direction == direction), &self.account);
        self.update(group, json!({"ipPermissions": shown(Ingress), "ipPermissionsEgress": shown(Egress)}));
        self.rules.insert(group.into(), Arc::new(rules));
    }
}

fn all_ipv4_egress() -> Rule {
    Rule::everything(Egress, Source::Ipv4, "0.0.0.0/0")
}

fn all_ipv6_egress() -> Rule {
    Rule::everything(Egress, Source::Ipv6, "::/0")
}
