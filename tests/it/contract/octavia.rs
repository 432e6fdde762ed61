//! The real test cloud has no Octavia, so these follow its published API and source.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_sandbox::Service::LoadBalancer;

use super::listing::next_query;
use super::{Neutron, assert_refused, each, id, with};
use crate::support::cloud::{Cloud, Project, Reply};

const AN_HOUR: Duration = Duration::from_secs(3600);

async fn project_with_subnet(cloud: &Cloud) -> (Project, Value) {
    let project = cloud.project().await;
    let subnet = project.subnet(&project.network().await, "10.0.0.0/24").await;
    (project, subnet)
}

async fn create(project: &Project, subnet: &Value, fields: Value) -> String {
    let body = json!({"loadbalancer": with(fields, json!({"vip_subnet_id": subnet["id"]}))});
    let created = project.ok(LoadBalancer, "POST", "lbaas/loadbalancers", body).await;
    assert_eq!(created["loadbalancer"]["provisioning_status"], "PENDING_CREATE");
    format!("/{}", id(&created["loadbalancer"]))
}

async fn call(project: &Project, method: &str, suffix: &str) -> Reply {
    project.call(LoadBalancer, method, &format!("lbaas/loadbalancers{suffix}"), Value::Null).await
}

async fn status(project: &Project, balancer: &str) -> Value {
    call(project, "GET", balancer).await.body["loadbalancer"]["provisioning_status"].take()
}

#[tokio::test]
async fn the_vip_port_keeps_the_subnet_in_use_until_deletion_ends() {
    let cloud = Cloud::simulated_with(|options| options.load_balancer_deletion = AN_HOUR).await;
    let (project, subnet) = project_with_subnet(&cloud).await;
    let balancer = create(&project, &subnet, json!({})).await;
    assert_eq!(status(&project, &balancer).await, "ACTIVE");
    assert_eq!(project.list("port").await[0]["device_owner"], "Octavia");

    assert_eq!(call(&project, "DELETE", &balancer).await.status, 204);
    assert_eq!(status(&project, &balancer).await, "PENDING_DELETE");
    assert_eq!(call(&project, "DELETE", &balancer).await.status, 409);
    assert_refused(project.try_delete("subnet", &subnet).await, 409, "SubnetInUse");

    cloud.simulator().configure(|options| options.load_balancer_deletion = Duration::ZERO);
    let gone = call(&project, "GET", &balancer).await;
    assert_eq!((gone.status, &gone.body["faultcode"]), (404, &json!("Client")));
    project.delete("subnet", &id(&subnet)).await;
}

#[tokio::test]
async fn one_that_is_still_being_created_cannot_be_deleted() {
    let cloud = Cloud::simulated_with(|options| options.load_balancer_creation = AN_HOUR).await;
    let (project, subnet) = project_with_subnet(&cloud).await;
    let balancer = create(&project, &subnet, json!({})).await;

    assert_eq!(call(&project, "DELETE", &format!("{balancer}?cascade=true")).await.status, 409);
}

#[tokio::test]
async fn one_with_listeners_goes_only_by_its_owners_cascade() {
    let cloud = Cloud::simulated().await;
    let (project, subnet) = project_with_subnet(&cloud).await;
    let listeners = json!({"listeners": [{"protocol": "TCP", "protocol_port": 443}]});
    let balancer = create(&project, &subnet, listeners).await;
    let cascade = format!("{balancer}?cascade=true");

    assert_eq!(call(&project, "DELETE", &balancer).await.status, 400);
    assert_eq!(call(&cloud.project().await, "DELETE", &cascade).await.status, 403);
    assert_eq!(call(&project, "DELETE", &cascade).await.status, 204);
}

#[tokio::test]
async fn the_next_link_forgets_the_filters() {
    let cloud = Cloud::simulated_with(|options| options.page_size = Some(2)).await;
    let (project, subnet) = project_with_subnet(&cloud).await;
    let elsewhere = project.subnet(&project.network().await, "10.1.0.0/24").await;
    for (name, subnet) in [("a", &subnet), ("x", &elsewhere), ("b", &subnet), ("y", &elsewhere)] {
        create(&project, subnet, json!({"name": name})).await;
    }

    let first = call(&project, "GET", &format!("?vip_subnet_id={}", id(&subnet))).await.body;
    let next = next_query(&first["loadbalancers_links"]).unwrap();
    let second = call(&project, "GET", &format!("?{next}")).await.body;

    assert_eq!(each(&first["loadbalancers"], "name"), ["a", "b"]);
    assert_eq!(each(&second["loadbalancers"], "name"), ["y"]);
    assert_eq!(second["loadbalancers_links"], json!([]));
    assert_eq!(call(&project, "GET", "?colour=red").await.status, 400);
    assert_eq!(call(&cloud.project().await, "GET", "").await.body["loadbalancers"], json!([]));
}
