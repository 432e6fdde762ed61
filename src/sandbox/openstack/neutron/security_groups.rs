//! Security groups, and the default one that each project gets.

use serde_json::{Value, json};

use super::errors::error;
use super::kind::Kind;
use super::store::Neutron;
use crate::json::{Fields, overlay};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

impl Neutron {
    pub(super) fn create_security_group(&mut self, fields: &Value) -> Outcome<Value> {
        check_name(fields)?;
        self.default_security_group(fields.text("project_id"))?;
        self.insert_security_group(fields, &["egress"])
    }

    /// The ID of the project's default group, which is made when it is first needed.
    pub(super) fn default_security_group(&mut self, project_id: &str) -> Outcome<String> {
        if let Some(group) =
            self.all_with(Kind::SecurityGroup, "project_id", project_id).find(|group| is_default(group))
        {
            return Ok(group.id().into());
        }
        let group = json!({
            "project_id": project_id,
            "name": "default",
            "description": "Default security group",
        });
        Ok(self.insert_security_group(&group, &["egress", "ingress"])?.id().into())
    }

    /// A group starts open in `directions`: outwards to anywhere, inwards from its own members.
    fn insert_security_group(&mut self, fields: &Value, directions: &[&str]) -> Outcome<Value> {
        self.check_quota(Kind::Rule, fields.text("project_id"), 2 * directions.len())?;
        let defaults = json!({"name": "", "stateful": true, "shared": false});
        let group = self.insert(Kind::SecurityGroup, &overlay(defaults, fields));
        for &direction in directions {
            for ethertype in ["IPv4", "IPv6"] {
                self.insert_rule(&json!({
                    "project_id": group["project_id"],
                    "security_group_id": group.id(),
                    "direction": direction,
                    "ethertype": ethertype,
                    "remote_group_id": (direction == "ingress").then_some(group.id()),
                    "description": null,
                }));
            }
        }
        Ok(group)
    }

    /// Rules of other groups that refer to this one do not block its deletion. They are deleted with it.
    pub(super) fn release_security_group(&mut self, caller: &Caller, group: &Value) -> Outcome<()> {
        let id = group.id();
        if self.all(Kind::Port).any(|port| port.items("security_groups").contains(&group["id"])) {
            return Err(error(409, "SecurityGroupInUse", format!("Security Group {id} in use.")));
        }
        if is_default(group) && !caller.is_admin {
            let message = "Insufficient rights for removing default security group.";
            return Err(error(409, "SecurityGroupCannotRemoveDefault", message));
        }
        self.remove(Kind::Rule, |rule| rule["security_group_id"] == id || rule["remote_group_id"] == id);
        Ok(())
    }
}

pub fn check_rename(group: &Value, changes: &Value) -> Outcome<()> {
    check_name(changes)?;
    if is_default(group) && changes.get("name").is_some() {
        let message = "Updating default security group not allowed.";
        return Err(error(409, "SecurityGroupCannotUpdateDefault", message));
    }
    Ok(())
}

fn check_name(fields: &Value) -> Outcome<()> {
    if is_default(fields) {
        let message = "Default security group already exists.";
        return Err(error(409, "SecurityGroupDefaultAlreadyExists", message));
    }
    Ok(())
}

fn is_default(group: &Value) -> bool {
    group.text("name").eq_ignore_ascii_case("default")
}
