//! Creating and deleting security groups.

use serde_json::{Value, json};

use super::kinds::{GROUP, INTERFACE, VPC};
use super::rules::Rule;
use super::validation::{checked_label, invalid_value};
use super::{Region, tags};
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

impl Region {
    pub(super) fn add_default_group(&mut self, vpc: &str) {
        let id = self.add_group(vpc, "default", "default VPC security group", &[]);
        self.rules.insert(id.clone(), vec![Rule::everything_from(id)]);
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

    fn add_group(&mut self, vpc: &str, name: &str, description: &str, tags: &[Value]) -> String {
        let egress = json!({"ipProtocol": "-1", "ipRanges": [{"cidrIp": "0.0.0.0/0"}], "ipv6Ranges": [], "groups": []});
        let group = json!({
            "vpcId": vpc, "groupName": name, "groupDescription": description,
            "ipPermissionsEgress": [egress], "tagSet": tags,
        });
        let id = self.add(&GROUP, group).text("groupId").to_string();
        self.rules.insert(id.clone(), Vec::new());
        id
    }
}
