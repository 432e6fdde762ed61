//! metal-stack's metal-api v1 in memory: networks, IPs and firewalls.
//!
//! | It starts with | |
//! |---|---|
//! | projects | `00000000-0000-0000-0000-000000000001` and `...0002` |
//! | partitions | `part-a` (10.0.0.0/16 in /22s), `part-dual` (IPv6 first), `part-tiny` (room for one network), `part-bare` (no super network) |
//! | external network | `internet`, 203.0.113.0/24, where the first project holds the static IP 203.0.113.10 |
//! | sizes | `c1-small-x86`, `c1-xlarge-x86` |
//! | images | `firewall-ubuntu-3.0.20240101`, `-3.0.20240201`, `-3.1.20250101`, `ubuntu-24.4.20250101` |
//! | HMAC keys | `metal-admin`, `metal-edit`, `metal-view` |
//! | bearer tokens | `metal-token` (admin), `metal-view-token`, `other-tenant-token` |
//!
//! It follows the server's source. The tests check its replies against the server's Swagger document.

mod auth;
mod body;
mod catalog;
mod errors;
mod firewalls;
mod ips;
mod networks;
mod prefixes;
mod seed;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::Request;
use crate::json::{now, overlay};
use crate::reply::Reply;
pub(crate) use auth::authorize;

#[derive(Clone, Default)]
pub(crate) struct Metal {
    networks: Vec<Value>,
    ips: Vec<Value>,
    /// A freed machine stays, without an allocation.
    machines: Vec<Value>,
    /// Prefixes that the IPAM counts as taken, although no network has them.
    leaked_prefixes: Vec<IpNet>,
    last_vrf: u64,
}

impl Metal {
    /// Acts on a request. The caller has already checked its credentials.
    pub fn answer(&mut self, request: &Request) -> Reply {
        let segments = request.segments();
        let path: Vec<_> = segments.iter().map(String::as_str).collect();
        let Some((&"v1", path)) = path.split_first() else { return Reply::no_such_path() };
        let body = || body::decode(&request.body);
        let outcome = match (request.method.as_str(), path) {
            ("POST", ["network", "find"]) => body().and_then(|query| self.find_networks(&query)),
            ("POST", ["network", "allocate"]) => body().and_then(|asked| self.allocate_network(&asked)),
            ("GET", ["network", id]) => self.network(id).map(|network| self.with_usage(network)),
            ("DELETE", ["network", "free", id]) => self.free_network(id),
            ("POST", ["ip", "find"]) => body().and_then(|query| self.find_ips(&query)),
            ("POST", ["ip", "allocate"]) => body().and_then(|asked| self.allocate_ip(&asked, None)),
            ("POST", ["ip", "allocate", ip]) => body().and_then(|asked| self.allocate_ip(&asked, Some(ip))),
            ("POST", ["ip"]) => body().and_then(|asked| self.update_ip(&asked)),
            ("GET", ["ip", ip]) => self.ip(ip).map(|ip| ip.clone()),
            ("DELETE", ["ip", "free", ip]) => self.free_ip(ip),
            ("POST", ["firewall", "find"]) => body().map(|query| self.find_firewalls(&query)),
            ("POST", ["firewall", "allocate"]) => body().and_then(|asked| self.allocate_firewall(&asked)),
            ("GET", ["firewall", id]) => self.firewall(id),
            ("POST", ["machine"]) => body().and_then(|asked| self.update_machine(&asked)),
            ("DELETE", ["machine", id, "free"]) => self.free_machine(id),
            ("GET", ["image", id, "latest"]) => catalog::image(id),
            _ => Err(Reply::no_such_path()),
        };
        // Allocating a firewall answers 200 rather than 201, because the machine existed before.
        let status = if matches!(path, ["network" | "ip", "allocate", ..]) { 201 } else { 200 };
        outcome.map_or_else(|refusal| refusal, |body| Reply::new(status, body))
    }
}

/// Adds the timestamps that every entity has.
fn entity(fields: Value) -> Value {
    overlay(fields, &json!({"created": now("Z"), "changed": now("Z")}))
}

fn change(entity: &mut Value, fields: &Value) -> Value {
    *entity = overlay(overlay(entity.take(), fields), &json!({"changed": now("Z")}));
    entity.clone()
}
