//! The simulator's options, each of which stands for a way in which real clouds differ.

use std::time::{Duration, Instant};

use serde_json::json;
use trowel_sandbox::Tls;

use super::faults::Client;
use super::{Neutron, assert_refused};
use crate::support::cloud::{Cloud, text};

#[tokio::test]
async fn tls_serves_the_given_certificate() {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls = Tls { certificate_pem: pair.cert.pem(), key_pem: pair.signing_key.serialize_pem() };
    let cloud = Cloud::simulated_with(|options| options.tls = Some(tls)).await;
    let get = async |roots: &[reqwest::Certificate]| {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(roots.to_vec());
        client.build().unwrap().get(&cloud.auth_url).send().await
    };

    assert!(get(&[]).await.is_err());
    let trusted = get(&[reqwest::Certificate::from_der(pair.cert.der()).unwrap()]).await.unwrap();
    assert!(trusted.text().await.unwrap().contains("https://127.0.0.1"));
    assert!(cloud.project().await.list("network").await.is_empty());
}

#[tokio::test]
async fn the_catalog_is_as_configured_and_each_form_of_path_is_served() {
    let catalog = vec![("compute".into(), "/compute/v2.1/{project_id}".into())];
    let cloud = Cloud::simulated_with(|options| options.catalog = catalog).await;
    let project = cloud.project().await;
    let client = Client::log_in(&cloud, &project).await;

    let [compute] = client.grant["token"]["catalog"].as_array().unwrap().as_slice() else {
        panic!("not one service: {}", client.grant);
    };
    assert!(text(&compute["endpoints"][0]["url"]).ends_with(&format!("/compute/v2.1/{}", project.id)));
    for (path, status) in [
        ("/network/", 200),
        ("/network/networks", 404),
        ("/load-balancer/v2/lbaas/loadbalancers", 200),
        ("/load-balancer/v2.0/lbaas/loadbalancers", 200),
        ("/load-balancer/v2/v2.0/lbaas/loadbalancers", 404),
        ("/identity/v2.0/v3", 404),
        ("/elsewhere", 404),
    ] {
        assert_eq!(client.get(path).await.status(), status, "{path}");
    }
}

#[tokio::test]
async fn requests_take_their_latency_and_tokens_expire() {
    let latency = Duration::from_millis(50);
    let cloud = Cloud::simulated_with(|options| (options.latency, options.token_lifetime) = (latency, latency)).await;
    let client = Client::log_in(&cloud, &cloud.project().await).await;

    let start = Instant::now();
    assert_eq!(client.get("/network/v2.0/networks").await.status(), 401);
    assert!(start.elapsed() >= latency);
}

#[tokio::test]
async fn the_server_may_page_unasked_with_links_to_another_origin() {
    let cloud = Cloud::simulated_with(|options| {
        options.page_size = Some(1);
        options.page_link_origin = Some("http://internal.invalid".into());
    })
    .await;
    let project = cloud.project().await;
    project.network().await;
    project.network().await;

    let page = project.get("networks?limit=100").await.body;

    assert_eq!(page["networks"].as_array().unwrap().len(), 1);
    let next = text(&page["networks_links"][0]["href"]);
    assert!(next.starts_with("http://internal.invalid/network/v2.0/networks?limit=1&marker="), "{next}");
    assert_eq!(project.list("network").await.len(), 2);
}

#[tokio::test]
async fn a_router_port_has_the_chosen_owner_and_is_down_until_activated() {
    let owner = "network:ha_router_replicated_interface";
    let cloud = Cloud::simulated_with(|options| {
        options.router_port_owner = owner.into();
        options.port_activation = None;
    })
    .await;
    let project = cloud.project().await;
    let router = project.router_on(&project.subnet(&project.network().await, "10.0.0.0/24").await).await;

    let port = project.list("port").await.remove(0);
    assert_eq!([&port["device_owner"], &port["status"]], [owner, "DOWN"]);
    assert_refused(project.try_delete("router", &router).await, 409, "RouterInUse");

    cloud.simulator().configure(|options| options.port_activation = Some(Duration::ZERO));
    assert_eq!(project.show("port", &port).await["status"], "ACTIVE");
}

#[tokio::test]
async fn the_policy_can_be_switched_while_running() {
    let cloud = Cloud::simulated().await;
    let project = cloud.project().await;
    let public = project.get("networks?name=public").await.body["networks"][0]["id"].take();
    let router = json!({"external_gateway_info": {"network_id": public, "enable_snat": true}});

    for (stock, visible_subnets, status) in [(true, 0, 403), (false, 2, 201)] {
        cloud.simulator().configure(|options| options.stock_policy = stock);
        assert_eq!(project.get("subnets").await.body["subnets"].as_array().unwrap().len(), visible_subnets);
        assert_eq!(project.try_create("router", router.clone()).await.status, status);
    }
}
