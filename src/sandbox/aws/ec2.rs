//! One account's EC2 in one region.

mod filters;
mod groups;
mod ingress;
mod kinds;
mod networks;
mod rules;
mod tags;
mod validation;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::Call;
use super::wire::{Outcome, bad_request};
use crate::json::{Fields, new_hex_id, overlay};
use filters::Filters;
use kinds::{GROUP, INTERFACE, Kind, ROUTE_TABLE, SUBNET, VPC};
use rules::Rule;

#[derive(Clone)]
pub struct Region {
    account: String,
    /// The key is the ID, whose prefix tells the kind.
    resources: BTreeMap<String, Value>,
    /// The ingress rules of each security group, by its ID.
    rules: BTreeMap<String, Vec<Rule>>,
}

impl Region {
    pub fn new(call: &Call) -> Region {
        let mut region = Region { account: call.key.account.clone(), resources: [].into(), rules: [].into() };
        region.add_default_vpc(call.region);
        region
    }

    pub fn act(&mut self, call: &Call) -> Outcome {
        let form = call.form;
        match call.action {
            "DescribeVpcs" => self.describe(&VPC, call),
            "DescribeSubnets" => self.describe(&SUBNET, call),
            "DescribeRouteTables" => self.describe(&ROUTE_TABLE, call),
            "DescribeSecurityGroups" => self.describe(&GROUP, call),
            "DescribeNetworkInterfaces" => self.describe(&INTERFACE, call),
            "CreateVpc" => self.create_vpc(form),
            "CreateSubnet" => self.create_subnet(form, call.region),
            "CreateRouteTable" => self.create_route_table(form),
            "CreateNetworkInterface" => self.create_interface(form),
            "DeleteNetworkInterface" => self.delete_interface(form),
            "CreateSecurityGroup" => self.create_group(form),
            "DeleteSecurityGroup" => self.delete_group(form),
            "AuthorizeSecurityGroupIngress" => self.authorize(form),
            "RevokeSecurityGroupIngress" => self.revoke(form),
            "CreateTags" => self.create_tags(form),
            "DeleteTags" => self.delete_tags(form),
            "DescribeTags" => self.describe_tags(call),
            _ => Err(call.unknown_action()),
        }
    }

    /// Asking for an ID that does not exist is an error. An ID that a filter leaves out is not.
    fn describe(&self, kind: &Kind, call: &Call) -> Outcome {
        let ids = call.form.texts(kind.id_parameter);
        let filters = Filters::read(call.form, kind.filters)?;
        if !ids.is_empty() && call.form.get("MaxResults").is_some() {
            return Err(bad_request("InvalidParameterCombination", "IDs cannot be used with the parameter maxResults"));
        }
        for id in &ids {
            self.get(kind, id)?;
        }
        let found = self.all(kind).filter(|resource| ids.is_empty() || ids.contains(&resource.text(kind.id_field)));
        let found = found.filter(|resource| filters.pass(resource));
        call.page(kind.list, found.map(|resource| (resource.text(kind.id_field).into(), self.shown(resource))))
    }

    fn shown(&self, resource: &Value) -> Value {
        // EC2 leaves out an empty set of tags.
        let tags = resource.items("tagSet");
        let tags = if tags.is_empty() { None } else { Some(tags) };
        let permissions = self.rules.get(resource.text("groupId")).map(|rules| rules::merged(rules, &self.account));
        overlay(resource.clone(), &json!({"tagSet": tags, "ipPermissions": permissions}))
    }

    fn all(&self, kind: &Kind) -> impl Iterator<Item = &Value> {
        self.resources.iter().filter(|(id, _)| id.starts_with(kind.prefix)).map(|(_, resource)| resource)
    }

    fn get(&self, kind: &Kind, id: &str) -> Outcome<&Value> {
        if !id.starts_with(kind.prefix) {
            return Err(bad_request(kind.malformed, format!("Invalid id: {id:?} (expecting \"{}...\")", kind.prefix)));
        }
        let message = || format!("The {} ID '{id}' does not exist", kind.name);
        self.resources.get(id).ok_or_else(|| bad_request(kind.not_found, message()))
    }

    fn add(&mut self, kind: &Kind, fields: Value) -> Value {
        let id = format!("{}{:.17}", kind.prefix, new_hex_id());
        let resource = overlay(fields, &json!({kind.id_field: id, "ownerId": self.account}));
        self.resources.insert(id, resource.clone());
        resource
    }
}
