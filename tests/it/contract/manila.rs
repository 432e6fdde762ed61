//! Manila: share networks, and the shares that keep them in use.

use serde_json::{Value, json};
use trowel_sandbox::Service::Share;

use super::nova::assert_fault;
use super::{each, id};
use crate::support::cloud::{Cloud, on_both_clouds};

on_both_clouds!(
    a_share_keeps_its_share_network_in_use_until_it_is_gone,
    a_share_network_names_both_network_and_subnet_or_neither,
    share_networks_are_filtered_and_paged_by_offset,
);

async fn a_share_keeps_its_share_network_in_use_until_it_is_gone(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.share_network("a", "network", "subnet").await;
    let path = format!("share-networks/{}", id(&network));
    let call = async |method| project.call(Share, method, &path, Value::Null).await;
    assert_eq!(call("GET").await.body["share_network"], network);
    assert_fault(cloud.project().await.call(Share, "DELETE", &path, Value::Null).await, 404, "itemNotFound");

    let share = project.share(&id(&network)).await;
    let refusal = call("DELETE").await;
    let message = format!("Can not delete share network {}, it has 1 share(s).", id(&network));
    assert_eq!(refusal.body["conflictingRequest"]["message"], message);
    assert_fault(refusal, 409, "conflictingRequest");
    let using = format!("shares/detail?share_network_id={}", id(&network));
    assert_eq!(each(&project.ok(Share, "GET", &using, Value::Null).await["shares"], "id"), [&*share]);

    project.ok(Share, "DELETE", &format!("shares/{share}"), Value::Null).await;
    project.until_share(&share, "gone").await;
    assert_eq!(call("DELETE").await.status, 202);
    assert_fault(call("GET").await, 404, "itemNotFound");
}

async fn a_share_network_names_both_network_and_subnet_or_neither(cloud: Cloud) {
    let project = cloud.project().await;
    let create = async |fields| project.call(Share, "POST", "share-networks", json!({"share_network": fields})).await;
    assert_fault(create(json!({"neutron_net_id": "network"})).await, 400, "badRequest");
    assert_fault(create(json!({"neutron_subnet_id": "subnet"})).await, 400, "badRequest");
    assert_eq!(create(json!({"name": "bare"})).await.status, 200);
}

/// Manila does not sort them, so a page may hold any of those that match.
async fn share_networks_are_filtered_and_paged_by_offset(cloud: Cloud) {
    let project = cloud.project().await;
    cloud.project().await.share_network("foreign", "network", "here").await;
    for (name, subnet_id) in [("a", "here"), ("b", "there"), ("c", "here")] {
        project.share_network(name, "network", subnet_id).await;
    }

    let all = &["a", "b", "c"][..];
    for (query, matching, count) in [
        ("", all, 3),
        ("offset=2", all, 1),
        ("limit=1&offset=1", all, 1),
        ("neutron_subnet_id=here", &["a", "c"], 2),
        ("colour=red", &[], 0),
    ] {
        for prefix in [String::new(), format!("{}/", project.id)] {
            let listed = project.ok(Share, "GET", &format!("{prefix}share-networks/detail?{query}"), Value::Null).await;
            let listed = listed["share_networks"].as_array().unwrap();
            let found = matching.iter().filter(|name| listed.iter().any(|network| network["name"] == **name));
            assert_eq!((listed.len(), found.count()), (count, count), "{query}");
        }
    }
}
