//! One account's EC2 in one region.
//!
//! Each resource is kept as the JSON that `Describe` shows. An action checks everything first and changes things last,
//! so a refused request has no effect.

mod actions;
mod addresses;
mod associations;
mod blocks;
mod delays;
mod describe;
mod dhcp;
mod endpoints;
mod filter_names;
mod filters;
mod gateways;
mod groups;
mod interfaces;
mod key_pairs;
mod kinds;
mod nat;
mod permissions;
mod reservations;
mod routes;
mod rules;
mod subnets;
mod tags;
mod tokens;
mod validation;
mod vpcs;
mod zones;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::call::Call;
use super::form::Form;
use super::lag::Young;
use super::wire::{Outcome, bad_request};
use crate::json::{Fields, new_hex_id, overlay};
use delays::Change;
pub use interfaces::ServiceInterface;
use kinds::Kind;
use rules::Rule;
use tokens::Remembered;

/// The field of a resource that holds what `Describe` does not show, such as a VPC's attributes.
const UNSHOWN: &str = "unshown";

/// Entries are shared with the snapshots that stale reads use, which makes a snapshot cheap.
#[derive(Clone, Default)]
pub struct Region {
    account: String,
    name: String,
    /// The key is the ID, whose prefix tells the kind.
    resources: BTreeMap<String, Arc<Value>>,
    /// The rules of each security group, by its ID.
    rules: BTreeMap<String, Arc<Vec<Rule>>>,
    young: Young,
    /// What has begun and not yet ended, in order.
    underway: Vec<(Instant, Change)>,
    /// By action and client token.
    tokens: BTreeMap<(String, String), Arc<Remembered>>,
    default_dhcp_options: String,
    /// How many of each have been handed out, so that none is used twice.
    public_addresses: u32,
    ipv6_blocks: u16,
}

impl Region {
    pub fn new(call: &Call) -> Region {
        let mut region = Region { account: call.key.account.clone(), name: call.region.into(), ..Region::default() };
        region.add_default_dhcp_options();
        region.add_default_vpc(call);
        region.add_prefix_lists();
        region.add_ipam_pool();
        region.young = Young::default();
        region
    }

    /// Every resource of a kind, including those that callers cannot see yet.
    fn all<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Value> + use<'a> {
        let prefix = kind.prefix;
        let from_prefix = self.resources.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.take_while(move |(id, _)| id.starts_with(prefix)).map(|(_, resource)| &**resource)
    }

    fn in_vpc<'a>(&'a self, kind: &Kind, vpc: &'a str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.all(kind).filter(move |resource| resource["vpcId"] == vpc)
    }

    /// A resource that a caller names.
    fn get(&self, kind: &Kind, id: &str) -> Outcome<&Value> {
        if !id.starts_with(kind.prefix) {
            return Err(bad_request(kind.malformed, format!("Invalid id: {id:?} (expecting \"{}...\")", kind.prefix)));
        }
        let resource = self.resources.get(id).filter(|_| !self.young.hides(id));
        let message = || format!("The {} ID '{id}' does not exist", kind.name);
        resource.map(|resource| &**resource).ok_or_else(|| bad_request(kind.not_found, message()))
    }

    /// The ID in the kind's usual parameter, and its resource.
    fn named<'a>(&self, kind: &Kind, form: &'a Form) -> Outcome<(&'a str, &Value)> {
        let id = form.required(kind.id_parameter)?;
        Ok((id, self.get(kind, id)?))
    }

    /// A resource that another one refers to, however new it is. `Null` if it is gone.
    fn stored(&self, id: &str) -> &Value {
        self.resources.get(id).map_or(&Value::Null, |resource| resource)
    }

    /// Returns the new ID.
    fn add(&mut self, kind: &Kind, fields: Value) -> String {
        let id = new_id(kind.prefix);
        let owner = kind.shows_owner.then_some(&self.account);
        let resource = overlay(fields, &json!({kind.id_field: id, "ownerId": owner}));
        self.resources.insert(id.clone(), Arc::new(resource));
        self.young.add(&id);
        id
    }

    fn edit(&mut self, id: &str, change: impl FnOnce(&mut Value)) {
        if let Some(resource) = self.resources.get_mut(id) {
            change(Arc::make_mut(resource));
        }
    }

    /// Overwrites these fields. `null` removes one.
    fn update(&mut self, id: &str, fields: Value) {
        self.edit(id, |resource| *resource = overlay(resource.take(), &fields));
    }

    fn edit_list(&mut self, id: &str, list: &str, change: impl FnOnce(&mut Vec<Value>)) {
        self.edit(id, |resource| {
            if let Some(items) = resource[list].as_array_mut() {
                change(items);
            }
        });
    }

    /// The IDs of the resources that pass the test, for changing them afterwards.
    fn ids(&self, kind: &Kind, test: impl Fn(&Value) -> bool) -> Vec<String> {
        self.all(kind).filter(|resource| test(resource)).map(|resource| resource.text(kind.id_field).into()).collect()
    }

    fn check_quota(&self, call: &Call, quota: &str, kind: &Kind, code: &'static str) -> Outcome<()> {
        if call.options.quotas.get(quota).is_some_and(|&limit| self.all(kind).count() >= limit) {
            return Err(bad_request(code, format!("The maximum number of {quota} has been reached.")));
        }
        Ok(())
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}{:.17}", new_hex_id())
}
