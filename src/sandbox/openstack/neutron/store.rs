//! Stores Neutron's resources, and decides which of them a caller can see.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::kind::Kind;
use super::table::Table;
use crate::json::{Fields, new_uuid, now, overlay};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

#[derive(Clone, Default)]
pub struct Neutron {
    pub(super) resources: BTreeMap<Kind, Table>,
    /// The limits, by project ID and kind.
    pub(super) quotas: BTreeMap<(String, Kind), i64>,
    /// Router ports that are still `DOWN`, and since when.
    pub(super) starting_ports: Vec<(String, Instant)>,
    pub(super) public_network_id: String,
    pub(super) stock_policy: bool,
}

impl Neutron {
    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.candidates(kind, &[])
    }

    pub(super) fn candidates(&self, kind: Kind, conditions: &[(&str, &[&str])]) -> std::vec::IntoIter<&Value> {
        self.resources.get(&kind).map(|table| table.candidates(conditions)).unwrap_or_default().into_iter()
    }

    /// The resources whose attribute `name` is `value`.
    pub(super) fn all_with<'a>(&'a self, kind: Kind, name: &'a str, value: &'a str) -> impl Iterator<Item = &'a Value> {
        self.candidates(kind, &[(name, &[value])]).filter(move |resource| resource[name] == value)
    }

    pub(super) fn get(&self, kind: Kind, id: &str) -> Outcome<&Value> {
        self.resources.get(&kind).and_then(|table| table.get(id)).ok_or_else(|| kind.not_found(id))
    }

    /// A resource that the caller may not see is reported as not found.
    pub(super) fn find(&self, kind: Kind, caller: &Caller, id: &str) -> Outcome<&Value> {
        let resource = self.get(kind, id)?;
        if self.is_visible(kind, caller, resource) { Ok(resource) } else { Err(kind.not_found(id)) }
    }

    pub(super) fn is_visible(&self, kind: Kind, caller: &Caller, resource: &Value) -> bool {
        let network = || self.get(Kind::Network, resource.text("network_id"));
        caller.owns(resource)
            || match kind {
                Kind::Network => resource.flag("shared") || resource.flag("router:external"),
                Kind::SubnetPool => resource.flag("shared"),
                Kind::Subnet => network().is_ok_and(|network| network.flag("shared") || caller.owns(network)),
                Kind::Port => network().is_ok_and(|network| caller.owns(network)),
                Kind::Router | Kind::SecurityGroup | Kind::Rule | Kind::FloatingIp => false,
            }
    }

    /// The resource with the children that the API lists inside it.
    pub(super) fn show(&self, kind: Kind, resource: &Value) -> Value {
        let mut shown = resource.clone();
        if kind == Kind::Network {
            let subnets = self.all_with(Kind::Subnet, "network_id", resource.id());
            shown["subnets"] = subnets.map(Fields::id).collect();
        }
        if kind == Kind::SecurityGroup {
            let rules = self.all_with(Kind::Rule, "security_group_id", resource.id());
            shown["security_group_rules"] = rules.cloned().collect();
        }
        shown
    }

    /// Stores a resource, adding the attributes that every kind has.
    pub(super) fn insert(&mut self, kind: Kind, fields: &Value) -> Value {
        let standard = json!({
            "id": new_uuid(),
            "tenant_id": fields["project_id"],
            "description": "",
            "tags": [],
            "created_at": now("Z"),
            "updated_at": now("Z"),
            "revision_number": 1,
        });
        let resource = overlay(standard, fields);
        self.resources.entry(kind).or_default().put(resource.clone());
        resource
    }

    pub(super) fn change(&mut self, kind: Kind, id: &str, changes: Value) {
        let table = self.resources.entry(kind).or_default();
        if let Some(resource) = table.take(id) {
            let revision = resource["revision_number"].as_u64().unwrap_or_default() + 1;
            let stamp = json!({"revision_number": revision, "updated_at": now("Z")});
            table.put(overlay(resource, &overlay(changes, &stamp)));
        }
    }

    /// Raises the revision number, as a change to a child does.
    pub(super) fn touch(&mut self, kind: Kind, id: &str) {
        self.change(kind, id, json!({}));
    }

    pub(super) fn remove(&mut self, kind: Kind, is_selected: impl Fn(&Value) -> bool) {
        let ids = Vec::from_iter(
            self.all(kind).filter(|resource| is_selected(resource)).map(|resource| resource.id().to_owned()),
        );
        for id in ids {
            self.resources.entry(kind).or_default().take(&id);
        }
    }
}
