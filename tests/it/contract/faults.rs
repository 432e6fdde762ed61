//! The simulator's own promises: what it records, the faults it injects, and that it never panics.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use trowel_sandbox::Fault;
use trowel_sandbox::Service::{Compute, Identity, LoadBalancer, Network, Share};

use super::keystone::password;
use super::security_groups::ingress;
use super::{Neutron, id, slaac, subnet_fields, with};
use crate::support::cloud::{Cloud, Project};

/// A client of the simulator's public listener, as the product is.
pub struct Client {
    http: reqwest::Client,
    origin: String,
    token: String,
    /// The body of the login.
    pub grant: Value,
}

impl Client {
    pub async fn log_in(cloud: &Cloud, project: &Project) -> Client {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let login = http.post(format!("{}/auth/tokens", cloud.auth_url));
        let reply = login.json(&json!({"auth": password(project)})).send().await.unwrap();
        let token = reply.headers()["x-subject-token"].to_str().unwrap().into();
        let origin = cloud.auth_url.replace("/identity/v3", "");
        Client { http, origin, token, grant: reply.json().await.unwrap() }
    }

    pub async fn get(&self, path: &str) -> reqwest::Response {
        let request = self.http.get(format!("{}{path}", self.origin));
        request.header("x-auth-token", &self.token).send().await.unwrap()
    }

    async fn create_network(&self) -> reqwest::Result<reqwest::Response> {
        let request = self.http.post(format!("{}/network/v2.0/networks?fields=id", self.origin));
        request.header("X-Auth-Token", &self.token).json(&json!({"network": {}})).send().await
    }
}

/// A cloud whose next request meets `fault`.
async fn facing(fault: Fault) -> (Cloud, Project, Client) {
    let cloud = Cloud::simulated().await;
    let project = cloud.project().await;
    let client = Client::log_in(&cloud, &project).await;
    let mut fault = Some(fault);
    cloud.simulator().intercept(move |_| fault.take().unwrap_or(Fault::None));
    (cloud, project, client)
}

#[tokio::test]
async fn only_the_public_listener_is_observed() {
    let (cloud, project, client) = facing(Fault::None).await;
    client.create_network().await.unwrap();
    project.network().await;

    let [login, create] = &cloud.simulator().take_requests()[..] else { panic!("not two requests") };
    assert!(!login.is_write() && create.is_write());
    assert_eq!((create.service, &*create.path, &*create.query), (Network, "/v2.0/networks", "fields=id"));
    assert_eq!(create.body, json!({"network": {}}));
    assert_eq!(create.headers["x-auth-token"], client.token);
    assert!(cloud.simulator().take_requests().is_empty());
    assert_eq!(cloud.simulator().connections(), 1);
}

#[tokio::test]
async fn revocation_spares_the_harness() {
    let (cloud, project, client) = facing(Fault::None).await;
    let token = project.token();

    cloud.simulator().revoke_tokens();

    assert_eq!(client.create_network().await.unwrap().status(), 401);
    project.network().await;
    assert_eq!(project.token(), token);
}

#[tokio::test]
async fn an_injected_reply_replaces_the_action_until_it_is_cleared() {
    let (cloud, project, client) = facing(Fault::None).await;
    cloud.simulator().intercept(|_| {
        let headers = vec![("Retry-After".into(), "7".into())];
        Fault::Reply { status: 429, headers, body: "slow down".into() }
    });

    let reply = client.create_network().await.unwrap();
    assert_eq!(reply.status(), 429);
    assert_eq!(reply.headers()["retry-after"], "7");
    assert_eq!(reply.text().await.unwrap(), "slow down");
    assert!(project.list("network").await.is_empty());

    cloud.simulator().clear_intercept();
    assert_eq!(client.create_network().await.unwrap().status(), 201);
}

#[tokio::test]
async fn a_lost_reply_follows_the_action() {
    let (_cloud, project, client) = facing(Fault::LoseReply).await;

    assert!(client.create_network().await.is_err());
    assert_eq!(project.list("network").await.len(), 1);
}

/// A future to hold with, the news that it has been reached, and the means to release it.
fn gate() -> (impl Future<Output = ()>, oneshot::Receiver<()>, oneshot::Sender<()>) {
    let (reach, reached) = oneshot::channel();
    let (release, released) = oneshot::channel();
    let hold = async move {
        reach.send(()).unwrap();
        released.await.unwrap();
    };
    (hold, reached, release)
}

#[tokio::test]
async fn a_held_request_acts_even_after_its_client_has_gone() {
    let (hold, reached, release) = gate();
    let (_cloud, project, client) = facing(Fault::HoldRequest(Box::pin(hold))).await;
    let call = tokio::spawn(async move { client.create_network().await });
    reached.await.unwrap();
    call.abort();
    assert!(project.list("network").await.is_empty());

    release.send(()).unwrap();

    assert_eq!(project.list("network").await.len(), 1);
}

#[tokio::test]
async fn a_held_reply_follows_the_action() {
    let (hold, reached, release) = gate();
    let (_cloud, project, client) = facing(Fault::HoldReply(Box::pin(hold))).await;
    let call = tokio::spawn(async move { client.create_network().await });
    reached.await.unwrap();
    assert_eq!(project.list("network").await.len(), 1);
    assert!(!call.is_finished());

    release.send(()).unwrap();

    assert_eq!(call.await.unwrap().unwrap().status(), 201);
}

#[tokio::test]
async fn a_dropped_simulator_stops_serving() {
    let (cloud, _, client) = facing(Fault::None).await;

    drop(cloud);
    tokio::time::sleep(Duration::from_millis(10)).await;

    assert!(client.create_network().await.is_err());
}

/// A panic would close the connection, which fails the call.
#[tokio::test]
async fn every_malformed_body_gets_a_reply() {
    let cloud = Cloud::simulated().await;
    let admin = cloud.admin().await;
    let network = admin.network().await;
    let subnet = admin.subnet(&network, "10.0.0.0/24").await;
    let router = format!("routers/{}", id(&admin.router_on(&subnet).await));
    let group = admin.create("security_group", json!({})).await;
    let pool = json!({"prefixes": ["::/0"], "min_prefixlen": 0, "default_prefixlen": 64});
    let pool_id = id(&admin.create("subnetpool", pool.clone()).await);
    let public = id(&admin.get("networks?name=public").await.body["networks"][0]);

    let fixed_ips = json!([{"subnet_id": subnet["id"], "ip_address": "10.0.0.9"}]);
    let gateway = json!({"network_id": public, "external_fixed_ips": [{"ip_address": "203.0.113.9"}]});
    let routes = json!([{"destination": "10.9.0.0/24", "nexthop": "10.0.0.9"}]);
    let ranges = json!({
        "gateway_ip": "10.1.0.1",
        "allocation_pools": [{"start": "10.1.0.2", "end": "10.1.0.9"}],
        "enable_dhcp": false,
    });
    let pooled = json!({
        "network_id": network["id"],
        "ip_version": 6,
        "subnetpool_id": pool_id,
        "prefixlen": 64,
    });
    let rule = json!({
        "protocol": "tcp",
        "port_range_min": 1,
        "port_range_max": 2,
        "remote_ip_prefix": "10.0.0.0/8",
    });
    let requests = [
        (Identity, "POST", "auth/tokens", json!({"auth": password(&admin)})),
        (Network, "POST", "subnetpools", json!({"subnetpool": pool})),
        (Network, "POST", "subnets", json!({"subnet": with(subnet_fields(&network, "10.1.0.0/24"), ranges)})),
        (Network, "POST", "subnets", json!({"subnet": slaac(pooled)})),
        (Network, "POST", "ports", json!({"port": {"network_id": network["id"], "fixed_ips": fixed_ips}})),
        (Network, "PUT", &router, json!({"router": {"external_gateway_info": gateway, "routes": routes}})),
        (Network, "POST", "security-group-rules", json!({"security_group_rules": [ingress(&group, rule)]})),
        (Compute, "POST", "os-keypairs", json!({"keypair": {"name": "k", "public_key": "ssh-rsa AAAA"}})),
        (LoadBalancer, "POST", "lbaas/loadbalancers", json!({"loadbalancer": {"vip_subnet_id": subnet["id"]}})),
        (Share, "POST", "share-networks", json!({"share_network": {"name": "n"}})),
    ];
    let token = admin.token();
    for (service, method, path, body) in requests {
        for body in corruptions(&body) {
            let reply = cloud.send(service, method, path, &[("x-auth-token", &token)], body).await;
            assert!(reply.body.is_object(), "{method} {path}: {reply:?}");
        }
    }
}

/// The value with each part in turn, and the whole, replaced by something odd.
fn corruptions(value: &Value) -> Vec<Value> {
    let odd = json!([null, true, -1, 0, 128, 1e99, "", "é", "::", "0.0.0.0/0", "255.255.255.255/32", [], [null], {}]);
    let mut all = odd.as_array().unwrap().clone();
    let parts: Vec<_> = match value {
        Value::Array(items) => (0..items.len()).map(|index| format!("/{index}")).collect(),
        Value::Object(fields) => fields.keys().map(|name| format!("/{name}")).collect(),
        _ => Vec::new(),
    };
    for part in parts {
        for corrupted in corruptions(value.pointer(&part).unwrap()) {
            let mut whole = value.clone();
            *whole.pointer_mut(&part).unwrap() = corrupted;
            all.push(whole);
        }
    }
    all
}
