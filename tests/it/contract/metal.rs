//! What Trowel may assume of metal-api, pinned over raw HTTP. Every reply is also held to the
//! server's Swagger document.

mod auth;
mod fcm;
mod firewalls;
mod ips;
mod networks;
mod server;
mod swagger;

use serde_json::{Value, json};
use trowel_sandbox::{Options, Simulator};

use super::with;
use crate::support::{assert_contains, cloud::text, swagger::check_reply};

const PROJECT: &str = "00000000-0000-0000-0000-000000000001";
const OTHER_PROJECT: &str = "00000000-0000-0000-0000-000000000002";

type Reply = (u16, Value);

struct Metal {
    simulator: Simulator,
    client: reqwest::Client,
}

impl Metal {
    async fn start() -> Metal {
        let simulator = Simulator::start(Options { record: true, ..Options::default() }).await.unwrap();
        Metal { simulator, client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    async fn send(&self, headers: &[(&str, &str)], method: &str, path: &str, body: Value) -> Reply {
        let request = self.client.request(method.parse().unwrap(), self.simulator.metal_url() + path);
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        let status = response.status().as_u16();
        let body: Value = response.json().await.unwrap();
        // The server departs from the document: an error is a string, which holds the documented
        // object unless it is the tenant filter's.
        assert_eq!(body.is_string(), status >= 400, "{body}");
        let body = body.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(body);
        if !(status == 403 && body.is_string()) {
            check_reply(method, path, status, &body);
        }
        (status, body)
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        self.send(&[("authorization", "Bearer metal-token")], method, path, body).await
    }

    async fn post(&self, path: &str, body: Value) -> Reply {
        self.call("POST", path, body).await
    }

    async fn get(&self, path: &str) -> Reply {
        self.call("GET", path, Value::Null).await
    }

    async fn delete(&self, path: &str) -> Reply {
        self.call("DELETE", path, Value::Null).await
    }

    async fn find(&self, kind: &str, query: Value) -> Vec<Value> {
        accepted(self.post(&format!("/v1/{kind}/find"), query).await, 200).as_array().unwrap().clone()
    }

    /// In the first project and `part-a`, unless `fields` say otherwise. So too the other helpers.
    async fn try_network(&self, fields: Value) -> Reply {
        self.post("/v1/network/allocate", with(json!({"projectid": PROJECT, "partitionid": "part-a"}), fields)).await
    }

    async fn network(&self, fields: Value) -> Value {
        accepted(self.try_network(fields).await, 201)
    }

    async fn try_ip(&self, fields: Value) -> Reply {
        self.post("/v1/ip/allocate", with(json!({"projectid": PROJECT, "networkid": "internet"}), fields)).await
    }

    async fn free_network(&self, network: &Value) -> Reply {
        self.delete(&format!("/v1/network/free/{}", text(&network["id"]))).await
    }
}

#[track_caller]
fn accepted((status, body): Reply, expected: u16) -> Value {
    assert_eq!(status, expected, "{body}");
    body
}

#[track_caller]
fn refused(reply: Reply, status: u16, message: &str) {
    let body = accepted(reply, status);
    assert_eq!(body["statuscode"], status);
    assert_contains(text(&body["message"]), message);
}
