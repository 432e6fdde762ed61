//! What Trowel may assume of Azure Resource Manager, pinned over raw HTTP on the simulator alone.
//! In `go/azuretest`, Azure's own SDK drives the same simulator.

mod compute;
mod groups;
mod login;
mod networks;
mod operations;
mod requests;
mod rules;

use std::ops::Deref;
use std::time::Duration;

use serde_json::{Value, json};
use trowel_sandbox::azure::Options;

use crate::support::azure::{Azure, Reply, Session, id};

const GROUP: &str = "resourceGroups/rg";
const NETWORK: &str = "resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/v";
const SUBNET: &str = "resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/v/subnets/s";
const TABLE: &str = "resourceGroups/rg/providers/Microsoft.Network/routeTables/t";
const FIREWALL: &str = "resourceGroups/rg/providers/Microsoft.Network/networkSecurityGroups/g";
const INTERFACE: &str = "resourceGroups/rg/providers/Microsoft.Network/networkInterfaces/i";
const SET: &str = "resourceGroups/rg/providers/Microsoft.Compute/availabilitySets/a";

/// An Azure with the group `rg`. Tests arrange it through the back door, and try things at the front.
struct Arm {
    azure: Azure,
    front: Session,
}

impl Deref for Arm {
    type Target = Azure;

    fn deref(&self) -> &Azure {
        &self.azure
    }
}

impl Arm {
    async fn start() -> Arm {
        let azure = Azure::simulated().await;
        azure.put(GROUP, resource(json!({}))).await;
        Arm { front: Session::open(azure.simulator().azure_url()).await, azure }
    }

    fn configure(&self, change: impl FnOnce(&mut Options)) {
        self.simulator().configure(|options| change(&mut options.azure));
    }

    fn hold(&self) {
        self.configure(|options| options.operation_time = Duration::MAX);
    }

    fn release(&self) {
        self.configure(|options| options.operation_time = Duration::ZERO);
    }

    async fn call(&self, method: &str, path: &str) -> Reply {
        self.front.send(method, path, &[], Value::Null).await
    }

    async fn try_put(&self, path: &str, body: Value) -> Reply {
        self.front.send("PUT", path, &[], body).await
    }

    async fn follow(&self, (_, headers, _): &Reply, header: &str) -> Reply {
        self.front.follow(headers[header].to_str().unwrap()).await
    }

    async fn property(&self, path: &str, name: &str) -> Value {
        self.get(path).await.unwrap_or_else(|| panic!("{path} is missing"))["properties"][name].take()
    }

    async fn state(&self, path: &str) -> Value {
        self.property(path, "provisioningState").await
    }
}

fn resource(properties: Value) -> Value {
    json!({"location": "westeurope", "properties": properties})
}

fn network(subnets: Value) -> Value {
    resource(json!({"addressSpace": {"addressPrefixes": ["10.0.0.0/16", "fd00::/48"]}, "subnets": subnets}))
}

/// `s`, in 10.0.0.0/24 unless `properties` say otherwise.
fn subnet(properties: Value) -> Value {
    json!({"name": "s", "properties": super::with(json!({"addressPrefix": "10.0.0.0/24"}), properties)})
}

fn interface() -> Value {
    resource(json!({"ipConfigurations": [{"name": "ip", "properties": {"subnet": link(SUBNET)}}]}))
}

fn link(path: &str) -> Value {
    json!({"id": id(path)})
}

#[track_caller]
fn accepted((status, _, body): Reply, expected: u16) -> Value {
    assert_eq!(status, expected, "{body}");
    body
}

/// Returns the error.
#[track_caller]
fn refused((status, _, mut body): Reply, expected: u16, code: &str) -> Value {
    assert_eq!((status, body["error"]["code"].as_str()), (expected, Some(code)), "{body}");
    assert!(body["error"]["message"].is_string(), "{body}");
    body["error"].take()
}
