//! Octavia's load balancers. They take time to create and to delete, and hold a port in their subnet until they are
//! gone.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::call::{Call, Caller};
use super::neutron::Neutron;
use crate::Options;
use crate::json::{Fields, new_uuid, now, overlay, pick, plain};
use crate::reply::{Outcome, Reply};

/// Octavia's default policy wants this role beside `member`.
pub const ROLE: &str = "load-balancer_member";
const FILTERS: &str = "id name description project_id provider provisioning_status \
    operating_status vip_address vip_network_id vip_port_id vip_subnet_id";

#[derive(Clone, Default)]
pub struct Octavia {
    /// Oldest first, which is how they are listed.
    load_balancers: Vec<LoadBalancer>,
}

#[derive(Clone)]
struct LoadBalancer {
    fields: Value,
    pending_since: Instant,
}

impl LoadBalancer {
    fn status(&self) -> &str {
        self.fields.text("provisioning_status")
    }
}

impl Octavia {
    pub fn catch_up(&mut self, options: &Options, neutron: &mut Neutron) {
        self.load_balancers.retain_mut(|balancer| {
            let waited = balancer.pending_since.elapsed();
            match balancer.status() {
                "PENDING_CREATE" if waited >= options.load_balancer_creation => {
                    balancer.fields["provisioning_status"] = json!("ACTIVE");
                    balancer.fields["operating_status"] = json!("ONLINE");
                }
                "PENDING_DELETE" if waited >= options.load_balancer_deletion => {
                    neutron.remove_port(balancer.fields.text("vip_port_id"));
                    return false;
                }
                _ => {}
            }
            true
        });
    }

    pub fn answer(&mut self, call: &Call, caller: Outcome<Caller>, neutron: &mut Neutron) -> Outcome {
        let path = call.path();
        let path = match (call.method(), path.as_slice()) {
            ("GET", []) => {
                let links = json!([{"rel": "self", "href": call.url("/v2")}]);
                let version = json!({"id": "v2.0", "status": "CURRENT", "links": links});
                return Ok(Reply::ok(json!({"versions": [version]})));
            }
            (_, ["v2" | "v2.0", "lbaas", "loadbalancers", path @ ..]) => path,
            _ => return Err(Reply::no_such_path()),
        };
        let caller = caller?;
        if !caller.may_use_octavia {
            return Err(forbidden());
        }
        match (call.method(), path) {
            ("GET", []) => self.list(call, &caller),
            ("POST", []) => self.create(&caller, &call.body()["loadbalancer"], neutron),
            ("GET", [id]) => Ok(Reply::ok(json!({"loadbalancer": self.find(&caller, id)?.fields}))),
            ("DELETE", [id]) => {
                let cascade = call.parameter("cascade").is_some_and(|value| value.eq_ignore_ascii_case("true"));
                self.delete(&caller, id, cascade)
            }
            _ => Err(Reply::no_such_path()),
        }
    }

    fn list(&self, call: &Call, caller: &Caller) -> Outcome {
        let mut filters = call.query.clone();
        filters.retain(|(name, _)| name != "limit" && name != "marker");
        if !filters.iter().all(|(name, _)| FILTERS.split_whitespace().any(|known| known == name)) {
            return Err(error(400, "One or more arguments are either duplicate or invalid"));
        }
        let all = self.load_balancers.iter().map(|balancer| &balancer.fields);
        let start = match call.parameter("marker") {
            None => 0,
            Some(marker) => {
                let invalid = || error(400, format!("Supplied pagination marker '{marker}' is not valid."));
                all.clone().position(|balancer| balancer.id() == marker).ok_or_else(invalid)? + 1
            }
        };
        if call.parameter("limit").is_some_and(|limit| limit.parse::<i64>().is_err()) {
            return Err(error(400, "Supplied pagination limit is not valid."));
        }
        let size = call.page_size().unwrap_or(usize::MAX);
        let page: Vec<_> = (all.skip(start))
            .filter(|balancer| caller.owns(balancer))
            .filter(|balancer| filters.iter().all(|(name, value)| plain(&balancer[name]) == *value))
            .take(size)
            .collect();
        // Unlike Neutron's links, Octavia's drop the filters, so following one widens the list.
        let mut links = Vec::new();
        if let (Some(limit), Some(first), Some(last)) = (call.page_size(), page.first(), page.last()) {
            let limit = ("limit", &*limit.to_string());
            if start > 0 {
                links.push(call.page_link("previous", &[limit, ("marker", first.id()), ("page_reverse", "True")]));
            }
            if page.len() == size {
                links.push(call.page_link("next", &[limit, ("marker", last.id())]));
            }
        }
        Ok(Reply::ok(json!({"loadbalancers": page, "loadbalancers_links": links})))
    }

    fn create(&mut self, caller: &Caller, fields: &Value, neutron: &mut Neutron) -> Outcome {
        let id = new_uuid();
        let subnet_id = fields["vip_subnet_id"]
            .as_str()
            .ok_or_else(|| error(400, "Validation failure: VIP must contain a vip_subnet_id."))?;
        let port = json!({
            "name": format!("octavia-lb-{id}"),
            "device_id": format!("lb-{id}"),
            "device_owner": "Octavia",
        });
        let port = neutron.plug(caller, subnet_id, port).map_err(|refusal| match refusal.status {
            404 => error(400, format!("Subnet {subnet_id} not found.")),
            _ => error(400, format!("Validation failure: {}", refusal.body["NeutronError"].text("message"))),
        })?;
        let with_pool = fields.items("listeners").iter().filter(|listener| listener["default_pool"].is_object());
        let pools = with_pool.map(|_| json!({"id": new_uuid()}));
        let listeners = fields.items("listeners").iter().map(|_| json!({"id": new_uuid()}));
        let balancer = json!({
            "id": id,
            "name": "",
            "description": "",
            "project_id": caller.project_id,
            "provider": "amphora",
            "admin_state_up": true,
            "provisioning_status": "PENDING_CREATE",
            "operating_status": "OFFLINE",
            "vip_address": port["fixed_ips"][0]["ip_address"],
            "vip_network_id": port["network_id"],
            "vip_port_id": port["id"],
            "vip_subnet_id": subnet_id,
            "listeners": listeners.collect::<Value>(),
            "pools": pools.collect::<Value>(),
            "tags": [],
            "created_at": now(""),
            "updated_at": null,
        });
        let fields = overlay(balancer, &pick(fields, &["name", "description", "tags"]));
        let reply = Reply::new(201, json!({"loadbalancer": fields}));
        self.load_balancers.push(LoadBalancer { fields, pending_since: Instant::now() });
        Ok(reply)
    }

    fn delete(&mut self, caller: &Caller, id: &str, cascade: bool) -> Outcome {
        let balancer = self.find(caller, id)?;
        if !cascade && !balancer.fields.items("listeners").is_empty() {
            return Err(error(400, format!("Validation failure: Cannot delete Load Balancer {id} - it has children")));
        }
        let status = balancer.status();
        if status.starts_with("PENDING_") {
            return Err(error(409, format!("Invalid state {status} of loadbalancer resource {id}")));
        }
        balancer.fields["provisioning_status"] = json!("PENDING_DELETE");
        balancer.pending_since = Instant::now();
        Ok(Reply::empty(204))
    }

    fn find(&mut self, caller: &Caller, id: &str) -> Outcome<&mut LoadBalancer> {
        match self.load_balancers.iter_mut().find(|balancer| balancer.fields.id() == id) {
            Some(balancer) if caller.owns(&balancer.fields) => Ok(balancer),
            Some(_) => Err(forbidden()),
            None => Err(error(404, format!("Load Balancer {id} not found."))),
        }
    }
}

fn forbidden() -> Reply {
    error(403, "Policy does not allow this request to be performed.")
}

fn error(status: u16, message: impl Into<String>) -> Reply {
    Reply::new(status, json!({"faultcode": "Client", "faultstring": message.into(), "debuginfo": null}))
}
