//! The actions that add rules to a security group and remove them.

use serde_json::{Value, json};

use super::Region;
use super::kinds::{GROUP, PREFIX_LIST};
use super::rules::{Direction, Rule, Source, merged, read_permissions};
use super::validation::invalid_value;
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

/// The default quota, for each direction and IP family. A rule from a group counts towards both families.
const QUOTA: usize = 60;

impl Region {
    /// Adds all the rules or none.
    pub(super) fn authorize(&mut self, form: &Form, direction: Direction) -> Outcome {
        let (id, asked) = self.requested_rules(form, direction)?;
        asked.iter().try_for_each(|rule| self.check_source(id, rule))?;
        let rules = self.rules_of(id);
        if let Some(rule) = asked.iter().find(|rule| rule.is_among(rules)) {
            let source = &rule.source;
            let protocol = &rule.traffic.protocol;
            let message = format!("the specified rule \"peer: {source}, {protocol}, ALLOW\" already exists");
            return Err(bad_request("InvalidPermission.Duplicate", message));
        }
        let count_without = |family| {
            rules.iter().chain(&asked).filter(|rule| rule.direction == direction && rule.kind != family).count()
        };
        if count_without(Source::Ipv4).max(count_without(Source::Ipv6)) > QUOTA {
            let message = "The maximum number of rules per security group has been reached.";
            return Err(bad_request("RulesPerSecurityGroupLimitExceeded", message));
        }
        if asked.iter().enumerate().any(|(index, rule)| rule.is_among(&asked[..index])) {
            return Err(invalid_value("The same permission must not appear multiple times"));
        }
        self.set_rules(id, [rules, &asked].concat());
        Ok(Value::Null)
    }

    /// A rule that is not there is an error, except in a default VPC, which only reports it.
    pub(super) fn revoke(&mut self, form: &Form, direction: Direction) -> Outcome {
        let (id, asked) = self.requested_rules(form, direction)?;
        let is_lenient = self.stored(self.stored(id).text("vpcId")).flag("isDefault");
        let rules = self.rules_of(id);
        let unknown: Vec<_> = asked.iter().filter(|rule| !rule.is_among(rules)).collect();
        if !unknown.is_empty() && !is_lenient {
            let message = "The specified rule does not exist in this security group.";
            return Err(bad_request("InvalidPermission.NotFound", message));
        }
        self.set_rules(id, rules.iter().filter(|rule| !rule.is_among(&asked)).cloned().collect());
        let unknown = (!unknown.is_empty()).then(|| merged(unknown, &self.account));
        Ok(json!({"return": true, "unknownIpPermissionSet": unknown}))
    }

    /// The group and the rules that a request names.
    fn requested_rules<'a>(&self, form: &'a Form, direction: Direction) -> Outcome<(&'a str, Vec<Rule>)> {
        let (id, _) = self.named(&GROUP, form)?;
        form.list("IpPermissions").next().ok_or_else(|| missing("IpPermissions"))?;
        Ok((id, read_permissions(form, direction)?))
    }

    fn check_source(&self, group: &str, rule: &Rule) -> Outcome<()> {
        match rule.kind {
            Source::Group if self.get(&GROUP, &rule.source)?["vpcId"] != self.stored(group)["vpcId"] => {
                Err(bad_request(GROUP.not_found, "You have specified two resources that belong to different networks."))
            }
            Source::PrefixList => self.get(&PREFIX_LIST, &rule.source).map(drop),
            _ => Ok(()),
        }
    }
}
