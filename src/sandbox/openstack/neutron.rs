//! Neutron v2.0 as Zed's ML2 and router plugins behave.
//!
//! This file routes requests, and holds the steps that all kinds of resource share. Each kind's own rules are in its
//! module.

mod addresses;
mod attributes;
mod errors;
mod floating_ips;
mod interfaces;
mod kind;
mod listing;
mod networks;
mod ports;
mod quotas;
mod routers;
mod rules;
mod security_groups;
mod store;
mod subnet_pools;
mod subnets;
mod table;

use serde_json::{Value, json};

use super::call::{Call, Caller};
use crate::Options;
use crate::json::Fields;
use crate::reply::{Outcome, Reply};
use errors::{disallowed, error, malformed};
use kind::Kind;
pub use store::Neutron;

impl Neutron {
    pub fn catch_up(&mut self, options: &Options) {
        self.follow_policy(options.stock_policy);
        if let Some(delay) = options.port_activation {
            self.activate_ports(delay);
        }
    }

    pub fn answer(&mut self, call: &Call, caller: Outcome<Caller>) -> Outcome {
        let no_such_path = || error(404, "HTTPNotFound", "The resource could not be found.");
        let path = call.path();
        let (collection, path) = match (call.method(), path.as_slice()) {
            ("GET", []) => {
                let links = json!([{"rel": "self", "href": call.url("/v2.0/")}]);
                let version = json!({"id": "v2.0", "status": "CURRENT", "links": links});
                return Ok(Reply::ok(json!({"versions": [version]})));
            }
            (_, ["v2.0", collection, path @ ..]) => (*collection, path),
            (_, ["v2.0"]) => return caller.map(|_| Reply::ok(json!({"resources": []}))),
            _ => return Err(Reply::no_such_path()),
        };
        let caller = &caller?;
        if collection == "quotas" {
            return self.answer_quotas(call, caller, path).unwrap_or_else(|| Err(no_such_path()));
        }
        let kind = Kind::at(collection).ok_or_else(no_such_path)?;
        match (call.method(), kind, path) {
            ("GET", _, []) => self.list(kind, call, caller),
            ("GET", _, [id]) => {
                let shown = listing::select(call, self.show(kind, self.find(kind, caller, id)?));
                Ok(Reply::ok(json!({kind.singular(): shown})))
            }
            ("POST", Kind::Rule, []) if call.body().get(kind.plural()).is_some() => {
                let rules = self.create_rules(caller, call.body().items(&kind.plural()))?;
                Ok(Reply::new(201, json!({kind.plural(): rules})))
            }
            ("POST", _, []) => {
                let created = self.create(kind, caller, sent_fields(kind, call)?)?;
                Ok(Reply::new(201, json!({kind.singular(): created})))
            }
            ("PUT", _, [id]) => self.update(kind, call, caller, id),
            ("DELETE", _, [id]) => self.delete(kind, call, caller, id),
            ("PUT", Kind::Router, [id, "add_router_interface"]) => self.add_interface(call, caller, id),
            ("PUT", Kind::Router, [id, "remove_router_interface"]) => self.remove_interface(call, caller, id),
            ("GET", _, [id, "tags"]) => Ok(Reply::ok(json!({"tags": self.find(kind, caller, id)?.items("tags")}))),
            ("PUT" | "DELETE", _, [id, "tags", tag]) => self.change_tag(kind, call, caller, id, tag),
            (_, _, [] | [_]) => Err(error(405, "HTTPMethodNotAllowed", "Method not allowed.")),
            _ => Err(no_such_path()),
        }
    }

    fn create(&mut self, kind: Kind, caller: &Caller, fields: &Value) -> Outcome<Value> {
        let fields = attributes::for_create(kind, caller, fields)?;
        self.check_quota(kind, fields.text("project_id"), 1)?;
        let created = match kind {
            Kind::Network => self.create_network(&fields),
            Kind::Subnet => self.create_subnet(caller, &fields),
            Kind::SubnetPool => self.create_subnet_pool(&fields),
            Kind::Port => self.create_port(caller, &fields),
            Kind::Router => self.create_router(caller, &fields),
            Kind::SecurityGroup => self.create_security_group(&fields),
            Kind::Rule => self.create_rule(caller, &fields),
            Kind::FloatingIp => self.create_floating_ip(caller, &fields),
        }?;
        Ok(self.show(kind, &created))
    }

    fn update(&mut self, kind: Kind, call: &Call, caller: &Caller, id: &str) -> Outcome {
        let mut changes = attributes::for_update(kind, caller, sent_fields(kind, call)?)?;
        let current = self.find_to_change(kind, call, caller, id, "update")?;
        match kind {
            Kind::Subnet => subnets::check_name_servers(&changes, &current["ip_version"])?,
            Kind::Port => self.prepare_port_update(caller, &current, &mut changes)?,
            Kind::Router => self.prepare_router_update(caller, &current, &mut changes)?,
            Kind::SecurityGroup => security_groups::check_rename(&current, &changes)?,
            Kind::FloatingIp => self.prepare_floating_ip_update(caller, &current, &mut changes)?,
            Kind::Network | Kind::SubnetPool | Kind::Rule => {}
        }
        self.change(kind, id, changes);
        Ok(Reply::ok(json!({kind.singular(): self.show(kind, self.get(kind, id)?)})))
    }

    fn delete(&mut self, kind: Kind, call: &Call, caller: &Caller, id: &str) -> Outcome {
        let current = self.find_to_change(kind, call, caller, id, "delete")?;
        match kind {
            Kind::Network => self.release_network(id)?,
            Kind::Subnet => self.release_subnet(&current)?,
            Kind::SubnetPool => self.release_subnet_pool(id)?,
            Kind::Port => self.release_port(&current)?,
            Kind::Router => self.release_router(id)?,
            Kind::FloatingIp => self.release_floating_ip(id),
            Kind::SecurityGroup => self.release_security_group(caller, &current)?,
            Kind::Rule => self.touch(Kind::SecurityGroup, current.text("security_group_id")),
        }
        self.remove(kind, |resource| resource.id() == id);
        Ok(Reply::empty(204))
    }

    fn change_tag(&mut self, kind: Kind, call: &Call, caller: &Caller, id: &str, tag: &str) -> Outcome {
        let mut tags = self.find_to_change(kind, call, caller, id, "update")?.items("tags").to_vec();
        let is_added = call.method() == "PUT";
        match (tags.iter().position(|other| other == tag), is_added) {
            (Some(_), true) => return Ok(Reply::empty(201)),
            (None, true) => tags.push(json!(tag)),
            (Some(at), false) => drop(tags.remove(at)),
            (None, false) => return Err(error(404, "TagNotFound", format!("Tag {tag} could not be found."))),
        }
        self.change(kind, id, json!({"tags": tags}));
        Ok(Reply::empty(if is_added { 201 } else { 204 }))
    }

    /// The resource, if the caller may change it and any `If-Match` holds.
    fn find_to_change(&self, kind: Kind, call: &Call, caller: &Caller, id: &str, verb: &str) -> Outcome<Value> {
        let resource = self.find(kind, caller, id)?;
        if !caller.owns(resource) {
            return Err(disallowed(&format!("rule:{verb}_{}", kind.singular())));
        }
        let expected = call.header("if-match").and_then(|value| value.strip_prefix("revision_number="));
        let revision = resource["revision_number"].to_string();
        if let Some(expected) = expected.filter(|&expected| expected != revision) {
            let message = format!("Constrained to {expected}, but current revision is {revision}");
            return Err(error(412, "RevisionNumberConstraintFailed", message));
        }
        Ok(resource.clone())
    }
}

fn sent_fields<'a>(kind: Kind, call: &'a Call) -> Outcome<&'a Value> {
    let name = kind.singular();
    let fields = call.body().get(name).filter(|fields| fields.is_object());
    fields.ok_or_else(|| malformed(format!("Unable to find '{name}' in request body")))
}
