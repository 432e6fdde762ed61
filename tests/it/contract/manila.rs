//! The real test cloud has no Manila, so these follow its published API and source.

use serde_json::{Value, json};
use trowel_sandbox::Service::Share;

use super::nova::assert_fault;
use super::{each, id};
use crate::support::cloud::{Cloud, Project};

async fn share_network(project: &Project, name: &str, subnet_id: &str) -> Value {
    let body = json!({"share_network": {"name": name, "neutron_subnet_id": subnet_id}});
    let mut reply = project.call(Share, "POST", "share-networks", body).await;
    assert_eq!(reply.status, 200);
    reply.body["share_network"].take()
}

#[tokio::test]
async fn a_share_keeps_its_share_network_in_use() {
    let cloud = Cloud::simulated().await;
    let project = cloud.project().await;
    let network = share_network(&project, "a", "here").await;
    let call =
        async |method| project.call(Share, method, &format!("share-networks/{}", id(&network)), Value::Null).await;
    let share = json!({"share": {"share_proto": "NFS", "size": 1, "share_network_id": network["id"]}});
    project.ok(Share, "POST", "shares", share).await;

    assert_fault(call("DELETE").await, 409, "conflictingRequest");
    assert_eq!(call("GET").await.body["share_network"], network);

    let using = format!("shares/detail?share_network_id={}", id(&network));
    let share = project.ok(Share, "GET", &using, Value::Null).await["shares"][0].take();
    project.ok(Share, "DELETE", &format!("shares/{}", id(&share)), Value::Null).await;
    assert_eq!(call("DELETE").await.status, 202);
    assert_fault(call("GET").await, 404, "itemNotFound");
}

#[tokio::test]
async fn share_networks_are_filtered_and_paged_by_offset() {
    let cloud = Cloud::simulated_with(|options| options.page_size = Some(2)).await;
    let project = cloud.project().await;
    share_network(&cloud.project().await, "foreign", "here").await;
    for (name, subnet_id) in [("a", "here"), ("b", "there"), ("c", "here")] {
        share_network(&project, name, subnet_id).await;
    }

    for (query, names) in [
        ("", &["a", "b"][..]),
        ("offset=2", &["c"]),
        ("limit=1&offset=1", &["b"]),
        ("neutron_subnet_id=here", &["a", "c"]),
        ("colour=red", &[]),
    ] {
        for prefix in [String::new(), format!("{}/", project.id)] {
            let listed = project.ok(Share, "GET", &format!("{prefix}share-networks/detail?{query}"), Value::Null).await;
            assert_eq!(each(&listed["share_networks"], "name"), names, "{query}");
        }
    }
}
