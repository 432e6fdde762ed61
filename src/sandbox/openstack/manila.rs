//! Manila's share networks at microversion 2.0. Shares are simulated only so that a share network can be in use.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::call::{Call, Caller};
use super::nova::without_project_id;
use crate::Options;
use crate::json::{Fields, new_uuid, now, overlay, pick, plain};
use crate::reply::{Outcome, Reply};

#[derive(Clone, Default)]
pub struct Manila {
    share_networks: Vec<Value>,
    shares: Vec<Value>,
    /// The ID of each share that is being deleted, and since when.
    deleting: Vec<(String, Instant)>,
}

impl Manila {
    pub fn catch_up(&mut self, options: &Options) {
        for (id, _) in self.deleting.extract_if(.., |(_, since)| since.elapsed() >= options.share_deletion) {
            self.shares.retain(|share| share.id() != id);
        }
    }

    pub fn answer(&mut self, call: &Call, caller: Outcome<Caller>) -> Outcome {
        let path = call.path();
        let path = match (call.method(), path.as_slice()) {
            ("GET", []) => return Ok(versions(300, call)),
            ("GET", ["v2"]) => return Ok(versions(200, call)),
            (_, ["v2", path @ ..]) => path,
            _ => return Err(Reply::no_such_path()),
        };
        let caller = &caller?;
        match (call.method(), without_project_id(path, caller)?) {
            ("GET", ["share-networks", form @ ..]) if matches!(form, [] | ["detail"]) => {
                let page = list(&self.share_networks, call, caller, form.is_empty());
                Ok(Reply::ok(json!({"share_networks": page})))
            }
            ("GET", ["share-networks", id]) => Ok(Reply::ok(json!({"share_network": self.share_network(caller, id)?}))),
            ("POST", ["share-networks"]) => self.create_share_network(caller, call.body()),
            ("DELETE", ["share-networks", id]) => self.delete_share_network(caller, id),
            ("GET", ["shares", form @ ..]) if matches!(form, [] | ["detail"]) => {
                Ok(Reply::ok(json!({"shares": list(&self.shares, call, caller, form.is_empty())})))
            }
            ("POST", ["shares"]) => self.create_share(caller, call.body()),
            ("GET", ["shares", id]) => Ok(Reply::ok(json!({"share": find(&self.shares, caller, "Share", id)?}))),
            ("DELETE", ["shares", id]) => self.delete_share(caller, id),
            _ => Err(Reply::no_such_path()),
        }
    }

    fn share_network(&self, caller: &Caller, id: &str) -> Outcome<&Value> {
        find(&self.share_networks, caller, "Share network", id)
    }

    /// The IDs are not checked with Neutron, because Manila first uses them when a share needs a server.
    fn create_share_network(&mut self, caller: &Caller, body: &Value) -> Outcome {
        let chosen = ["name", "description", "neutron_net_id", "neutron_subnet_id"];
        let unset = ["network_type", "segmentation_id", "cidr", "ip_version", "nova_net_id", "updated_at"];
        let blank = chosen.iter().chain(&unset).map(|&name| (name, Value::Null)).collect();
        let network = overlay(new(caller, blank), &pick(wrapped(body, "share_network")?, &chosen));
        if network["neutron_net_id"].is_null() != network["neutron_subnet_id"].is_null() {
            return Err(Reply::fault(400, "Specify both neutron_net_id and neutron_subnet_id, or none of them."));
        }
        self.share_networks.push(network.clone());
        Ok(Reply::ok(json!({"share_network": network})))
    }

    fn delete_share_network(&mut self, caller: &Caller, id: &str) -> Outcome {
        self.share_network(caller, id)?;
        let shares = self.shares.iter().filter(|share| share["share_network_id"] == id).count();
        if shares > 0 {
            let message = format!("Can not delete share network {id}, it has {shares} share(s).");
            return Err(Reply::fault(409, message));
        }
        self.share_networks.retain(|network| network.id() != id);
        Ok(Reply::empty(202))
    }

    fn create_share(&mut self, caller: &Caller, body: &Value) -> Outcome {
        let fields = wrapped(body, "share")?;
        if let Some(id) = fields["share_network_id"].as_str() {
            self.share_network(caller, id)?;
        }
        let blank = json!({"name": null, "share_network_id": null, "status": "available"});
        let chosen = pick(fields, &["name", "share_network_id", "share_proto", "size"]);
        let share = overlay(new(caller, blank), &chosen);
        self.shares.push(share.clone());
        Ok(Reply::ok(json!({"share": share})))
    }

    fn delete_share(&mut self, caller: &Caller, id: &str) -> Outcome {
        find(&self.shares, caller, "Share", id)?;
        for share in self.shares.iter_mut().filter(|share| share.id() == id) {
            share["status"] = json!("deleting");
        }
        self.deleting.push((id.to_owned(), Instant::now()));
        Ok(Reply::empty(202))
    }
}

fn new(caller: &Caller, fields: Value) -> Value {
    let id = new_uuid();
    let created_at = now(".000000");
    overlay(fields, &json!({"id": id, "project_id": caller.project_id, "created_at": created_at}))
}

fn wrapped<'a>(body: &'a Value, name: &str) -> Outcome<&'a Value> {
    body.get(name).ok_or_else(|| Reply::fault(422, "Unable to process the contained instructions"))
}

fn find<'a>(all: &'a [Value], caller: &Caller, title: &str, id: &str) -> Outcome<&'a Value> {
    let found = all.iter().find(|found| found.id() == id && caller.owns(found));
    found.ok_or_else(|| Reply::fault(404, format!("{title} {id} could not be found.")))
}

/// Manila promises no order. Nothing says whether more pages follow, and an unknown filter matches nothing.
fn list(all: &[Value], call: &Call, caller: &Caller, brief: bool) -> Vec<Value> {
    let every_project = caller.is_admin && call.parameter("all_tenants").is_some();
    let mut filters = call.query.clone();
    filters.retain(|(name, _)| !matches!(name.as_str(), "limit" | "offset" | "all_tenants"));
    all.iter()
        .rev()
        .filter(|found| every_project || found["project_id"] == caller.project_id)
        .filter(|found| filters.iter().all(|(name, value)| plain(&found[name]) == *value))
        .skip(call.parameter("offset").and_then(|offset| offset.parse().ok()).unwrap_or(0))
        .take(call.page_size().unwrap_or(usize::MAX))
        .map(|found| if brief { pick(found, &["id", "name"]) } else { found.clone() })
        .collect()
}

fn versions(status: u16, call: &Call) -> Reply {
    let version = json!({
        "id": "v2.0",
        "status": "CURRENT",
        "version": "2.0",
        "min_version": "2.0",
        "links": [{"rel": "self", "href": call.url("/v2/")}],
    });
    Reply::new(status, json!({"versions": [version]}))
}
