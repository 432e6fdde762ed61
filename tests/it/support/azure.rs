//! The simulated Azure, with a plain HTTP client to arrange and inspect it.
//!
//! The client uses the back door, so a test sees only the product's traffic. A path is below the
//! subscription, like `resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/v`, or is a
//! resource's whole ID.

use reqwest::header::HeaderMap;
use serde_json::Value;
use trowel_sandbox::{Options, Simulator};

use super::cloud::text;

pub const TENANT: &str = "00000000-0000-0000-0000-00000000000a";
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-00000000000b";
pub const CLIENT: &str = "00000000-0000-0000-0000-00000000000c";
pub const SECRET: &str = "sandbox-secret";

/// The status, the headers and the body, which is `Null` if there is none.
pub type Reply = (u16, HeaderMap, Value);

pub struct Azure {
    simulator: Simulator,
    back_door: Session,
}

impl Azure {
    pub async fn simulated() -> Azure {
        Azure::simulated_with(|_| {}).await
    }

    pub async fn simulated_with(change: impl FnOnce(&mut Options)) -> Azure {
        let mut options = Options { record: true, ..Options::default() };
        change(&mut options);
        let simulator = Simulator::start(options).await.expect("the simulator starts");
        let origin = simulator.open_back_door().await.expect("the back door opens");
        Azure { simulator, back_door: Session::open(format!("{origin}/azure")).await }
    }

    pub fn simulator(&self) -> &Simulator {
        &self.simulator
    }

    /// Sends one request. An operation that it starts runs for as long as the options say.
    pub async fn send(&self, method: &str, path: &str, body: Value) -> Reply {
        self.back_door.send(method, path, &[], body).await
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        let (status, _, body) = self.send("GET", path, Value::Null).await;
        assert!(matches!(status, 200 | 404), "GET {path}: {status} {body}");
        (status == 200).then_some(body)
    }

    /// Returns the resource once it is written, which is at once even while operations are held.
    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.complete("PUT", path, body).await;
        self.get(path).await.expect("what was written exists")
    }

    pub async fn delete(&self, path: &str) {
        self.complete("DELETE", path, Value::Null).await;
    }

    /// Each group, followed by its resources in full.
    pub async fn everything(&self) -> Vec<Value> {
        let mut all = Vec::new();
        for group in self.list("resourceGroups").await {
            let resources = self.list(&format!("{}/resources", text(&group["id"]))).await;
            all.push(group);
            for resource in resources {
                all.extend(self.get(&text(&resource["id"])).await);
            }
        }
        all
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await.map_or(Vec::new(), |page| page["value"].as_array().unwrap().clone())
    }

    /// One poll is enough, because a poll through the back door ends the operation.
    async fn complete(&self, method: &str, path: &str, body: Value) {
        let (status, headers, body) = self.send(method, path, body).await;
        assert!(status < 300, "{method} {path}: {status} {body}");
        if let Some(url) = headers.get("azure-asyncoperation").or(headers.get("location")) {
            let (status, _, body) = self.back_door.follow(url.to_str().unwrap()).await;
            let has_succeeded = status == 200 && (body.is_null() || body["status"] == "Succeeded");
            assert!(has_succeeded, "the operation of {method} {path}: {status} {body}");
        }
    }
}

/// A login at the simulator's main listener or at its back door.
pub struct Session {
    client: reqwest::Client,
    base: String,
    token: String,
}

impl Session {
    pub async fn open(base: String) -> Session {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let session = Session { client, base, token: String::new() };
        let (status, _, body) = session.log_in(TENANT, &login_form()).await;
        assert_eq!(status, 200, "{body}");
        Session { token: text(&body["access_token"]), ..session }
    }

    pub async fn log_in(&self, tenant: &str, form: &str) -> Reply {
        let request = self.client.post(format!("{}/{tenant}/oauth2/v2.0/token", self.base));
        exchange(request.header("content-type", "application/x-www-form-urlencoded").body(form.to_owned())).await
    }

    /// The api-version is added unless `path` has a query, and the token unless `headers` have one.
    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Value) -> Reply {
        let path = if path.starts_with('/') { path.into() } else { id(path) };
        let query = if path.contains('?') { String::new() } else { format!("?api-version={}", version(&path)) };
        let mut request = self.client.request(method.parse().unwrap(), format!("{}{path}{query}", self.base));
        if headers.iter().all(|&(name, _)| name != "authorization") {
            request = request.bearer_auth(&self.token);
        }
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        exchange(if body.is_null() { request } else { request.json(&body) }).await
    }

    /// Follows a URL from a reply's header, which must lead back to the same listener.
    pub async fn follow(&self, url: &str) -> Reply {
        let path = url.strip_prefix(&self.base).unwrap_or_else(|| panic!("{url} is not below {}", self.base));
        self.send("GET", path, &[], Value::Null).await
    }
}

/// The ID of what is at `path`.
pub fn id(path: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/{path}")
}

pub fn login_form() -> String {
    format!("grant_type=client_credentials&client_id={CLIENT}&client_secret={SECRET}&scope=arm%2F.default")
}

/// The versions that Kubermatic's SDKs send.
fn version(path: &str) -> &'static str {
    match path.to_lowercase() {
        path if path.contains("/microsoft.network/") => "2022-01-01",
        path if path.contains("/microsoft.compute/") => "2022-03-01",
        _ => "2021-04-01",
    }
}

async fn exchange(request: reqwest::RequestBuilder) -> Reply {
    let response = request.send().await.expect("the simulator answers");
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    let body = response.bytes().await.unwrap();
    (status, headers, if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() })
}
