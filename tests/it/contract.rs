//! What Trowel may assume of OpenStack, pinned over raw HTTP.
//!
//! Most tests run on both the simulator and a real cloud, which is what makes the simulator worth
//! trusting. Where the two disagree, the real one is right.
//! [`metal`] does the same for metal-api, on the simulator alone.

mod aws;
mod azure;
mod faults;
mod keystone;
mod listing;
mod manila;
mod metal;
mod networks;
mod nova;
mod octavia;
mod options;
mod ports;
mod quotas;
mod recordings;
mod routers;
mod security_groups;
mod subnets;

use serde_json::{Value, json};
use trowel_sandbox::Service::Network;

use crate::support::cloud::{Cloud, Project, Reply, collection, random_name, text};

const NO_SUCH_ID: &str = "00000000-0000-4000-8000-000000000000";

/// Checks a Neutron error's status and type. The status alone says too little.
#[track_caller]
fn assert_refused(reply: Reply, status: u16, error_type: &str) {
    let found = (reply.status, reply.body["NeutronError"]["type"].as_str());
    assert_eq!(found, (status, Some(error_type)), "{}", reply.body);
}

fn id(resource: &Value) -> String {
    text(&resource["id"])
}

/// One attribute of each resource, sorted.
fn each(resources: &Value, name: &str) -> Vec<String> {
    let resources = resources.as_array().unwrap_or_else(|| panic!("not a list: {resources}"));
    let mut values: Vec<_> = resources.iter().map(|resource| text(&resource[name])).collect();
    values.sort();
    values
}

fn with(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

/// Neutron calls that may be refused, and the resources that many tests start from.
trait Neutron {
    async fn get(&self, path: &str) -> Reply;
    async fn show(&self, kind: &str, resource: &Value) -> Value;
    async fn try_create(&self, kind: &str, fields: Value) -> Reply;
    async fn try_update(&self, kind: &str, resource: &Value, fields: Value) -> Reply;
    async fn try_delete(&self, kind: &str, resource: &Value) -> Reply;
    async fn network(&self) -> Value;
    async fn subnet(&self, network: &Value, cidr: &str) -> Value;
    /// `action` is `add` or `remove`.
    async fn interface(&self, action: &str, router: &Value, target: Value) -> Reply;
    /// A new router with an interface in `subnet`.
    async fn router_on(&self, subnet: &Value) -> Value;
}

impl Neutron for Project {
    async fn get(&self, path: &str) -> Reply {
        self.call(Network, "GET", path, Value::Null).await
    }

    async fn show(&self, kind: &str, resource: &Value) -> Value {
        let path = format!("{}/{}", collection(kind), id(resource));
        self.ok(Network, "GET", &path, Value::Null).await[kind].take()
    }

    async fn try_create(&self, kind: &str, fields: Value) -> Reply {
        self.call(Network, "POST", &collection(kind), json!({kind: fields})).await
    }

    async fn try_update(&self, kind: &str, resource: &Value, fields: Value) -> Reply {
        let path = format!("{}/{}", collection(kind), id(resource));
        self.call(Network, "PUT", &path, json!({kind: fields})).await
    }

    async fn try_delete(&self, kind: &str, resource: &Value) -> Reply {
        let path = format!("{}/{}", collection(kind), id(resource));
        self.call(Network, "DELETE", &path, Value::Null).await
    }

    async fn network(&self) -> Value {
        self.create("network", json!({})).await
    }

    async fn subnet(&self, network: &Value, cidr: &str) -> Value {
        self.create("subnet", subnet_fields(network, cidr)).await
    }

    async fn interface(&self, action: &str, router: &Value, target: Value) -> Reply {
        let path = format!("routers/{}/{action}_router_interface", id(router));
        self.call(Network, "PUT", &path, target).await
    }

    async fn router_on(&self, subnet: &Value) -> Value {
        let router = self.create("router", json!({})).await;
        let added = self.interface("add", &router, json!({"subnet_id": subnet["id"]})).await;
        assert_eq!(added.status, 200, "{}", added.body);
        router
    }
}

fn subnet_fields(network: &Value, cidr: &str) -> Value {
    let ip_version = if cidr.contains(':') { 6 } else { 4 };
    json!({"network_id": network["id"], "cidr": cidr, "ip_version": ip_version})
}

fn slaac(fields: Value) -> Value {
    with(fields, json!({"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}))
}

/// An external network for one test alone, and its subnets.
async fn external_network<const N: usize>(cloud: &Cloud, cidrs: [&str; N]) -> (Value, [Value; N]) {
    let admin = cloud.admin().await;
    let fields = json!({"name": random_name("external"), "router:external": true});
    let network = admin.create("network", fields).await;
    let mut subnets = Vec::new();
    for cidr in cidrs {
        subnets.push(admin.subnet(&network, cidr).await);
    }
    (network, subnets.try_into().unwrap())
}
