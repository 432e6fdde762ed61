//! Octavia: load balancers that take time to come and to go, their ports, and its own policy.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_sandbox::Service::LoadBalancer;

use super::listing::next_query;
use super::{Neutron, assert_refused, each, id};
use crate::support::cloud::{Cloud, Project, Reply, on_both_clouds};

on_both_clouds!(
    a_pending_one_cannot_be_deleted_and_its_port_stays_to_the_end,
    one_with_listeners_and_pools_goes_only_by_its_owners_cascade,
    a_member_without_octavias_own_role_may_do_nothing,
    the_next_link_forgets_the_filters,
    a_mistake_is_refused,
);

async fn project_with_subnet(cloud: &Cloud) -> (Project, Value) {
    let project = cloud.project().await;
    let subnet = project.subnet(&project.network().await, "10.0.0.0/24").await;
    (project, subnet)
}

async fn call(project: &Project, method: &str, suffix: &str) -> Reply {
    project.call(LoadBalancer, method, &format!("lbaas/loadbalancers{suffix}"), Value::Null).await
}

#[track_caller]
fn assert_fault(reply: Reply, status: u16, message: &str) {
    let fault = json!({"faultcode": "Client", "faultstring": message, "debuginfo": null});
    assert_eq!((reply.status, reply.body), (status, fault));
}

async fn a_pending_one_cannot_be_deleted_and_its_port_stays_to_the_end(cloud: Cloud) {
    cloud.slow_load_balancers(Duration::from_secs(2));
    let (project, subnet) = project_with_subnet(&cloud).await;
    let balancer = project.begin_load_balancer(&id(&subnet), json!({"description": "slow"})).await;
    let delete = async || call(&project, "DELETE", &format!("/{balancer}?cascade=true")).await;
    assert_fault(delete().await, 409, &format!("Invalid state PENDING_CREATE of loadbalancer resource {balancer}"));

    project.until_load_balancer(&balancer, "ACTIVE").await;
    let port = project.list("port").await.remove(0);
    assert_eq!(port["device_owner"], "Octavia");
    assert_eq!(port["device_id"], format!("lb-{balancer}"));
    assert_eq!(port["name"], format!("octavia-lb-{balancer}"));

    assert_eq!(delete().await.status, 204);
    assert_fault(delete().await, 409, &format!("Invalid state PENDING_DELETE of loadbalancer resource {balancer}"));
    assert_refused(project.try_delete("subnet", &subnet).await, 409, "SubnetInUse");

    project.until_load_balancer(&balancer, "gone").await;
    assert_fault(delete().await, 404, &format!("Load Balancer {balancer} not found."));
    assert_eq!(call(&project, "GET", "").await.body["loadbalancers"], json!([]));
    project.delete("subnet", &id(&subnet)).await;
}

async fn one_with_listeners_and_pools_goes_only_by_its_owners_cascade(cloud: Cloud) {
    let (project, subnet) = project_with_subnet(&cloud).await;
    let balancer = project.load_balancer(&id(&subnet), json!({})).await;
    let read = call(&project, "GET", &format!("/{balancer}")).await.body["loadbalancer"].take();
    assert_eq!(["listeners", "pools"].map(|children| read[children].as_array().unwrap().len()), [1, 1]);

    let has_children = format!("Validation failure: Cannot delete Load Balancer {balancer} - it has children");
    assert_fault(call(&project, "DELETE", &format!("/{balancer}")).await, 400, &has_children);

    let stranger = cloud.project().await;
    let cascade = format!("/{balancer}?cascade=true");
    assert_eq!(call(&stranger, "GET", "").await.body["loadbalancers"], json!([]));
    assert_eq!(call(&stranger, "GET", &format!("/{balancer}")).await.status, 403);
    assert_eq!(call(&stranger, "DELETE", &cascade).await.status, 403);
    assert_eq!(call(&project, "DELETE", &cascade).await.status, 204);
}

async fn a_member_without_octavias_own_role_may_do_nothing(cloud: Cloud) {
    let (project, subnet) = project_with_subnet(&cloud).await;
    let one = format!("/{}", project.load_balancer(&id(&subnet), json!({})).await);
    let member = project.plain_member().await;
    for (method, suffix) in [("GET", ""), ("GET", &one), ("DELETE", &format!("{one}?cascade=true"))] {
        assert_fault(call(&member, method, suffix).await, 403, "Policy does not allow this request to be performed.");
    }
}

async fn the_next_link_forgets_the_filters(cloud: Cloud) {
    let (project, subnet) = project_with_subnet(&cloud).await;
    let elsewhere = project.subnet(&project.network().await, "10.1.0.0/24").await;
    for (name, subnet) in [("a", &subnet), ("b", &subnet), ("x", &elsewhere)] {
        project.load_balancer(&id(subnet), json!({"name": name, "listeners": null})).await;
        // Octavia orders by the second of creation, and then by ID.
        if cloud.try_simulator().is_none() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    let filter = format!("?vip_subnet_id={}", id(&subnet));
    let first = call(&project, "GET", &format!("{filter}&limit=2")).await.body;
    let next = next_query(&first["loadbalancers_links"]).unwrap();
    let second = call(&project, "GET", &format!("?{next}")).await.body;

    assert_eq!(each(&first["loadbalancers"], "name"), ["a", "b"]);
    assert_eq!(each(&second["loadbalancers"], "name"), ["x"]);
    assert_eq!(each(&second["loadbalancers_links"], "rel"), ["previous"]);
    assert_eq!(call(&project, "GET", &filter).await.body["loadbalancers_links"], json!([]));
}

async fn a_mistake_is_refused(cloud: Cloud) {
    let project = cloud.project().await;
    let unknown_filter = "One or more arguments are either duplicate or invalid";
    assert_fault(call(&project, "GET", "?colour=red").await, 400, unknown_filter);
    assert_eq!(call(&project, "GET", "?limit=None").await.status, 400);

    let subnet = uuid::Uuid::new_v4().to_string();
    let body = json!({"loadbalancer": {"vip_subnet_id": subnet}});
    let created = project.call(LoadBalancer, "POST", "lbaas/loadbalancers", body).await;
    assert_fault(created, 400, &format!("Subnet {subnet} not found."));
}
