//! The contract for metal-api's IPs and their tags.

use serde_json::{Value, json};

use super::{Metal, OTHER_PROJECT, PROJECT, accepted, refused, with};

const SEEDED: &str = "203.0.113.10";

#[tokio::test]
async fn null_keeps_tags_and_a_list_replaces_them() {
    let metal = Metal::start().await;
    for (tags, stored) in
        [(json!(["b", "a", "b"]), json!(["a", "b"])), (Value::Null, json!(["a", "b"])), (json!([]), json!([]))]
    {
        let updated = metal.post("/v1/ip", json!({"ipaddress": SEEDED, "tags": tags, "type": null})).await;
        assert_eq!(updated.1["tags"], stored);
        assert_eq!(metal.get(&format!("/v1/ip/{SEEDED}")).await, updated);
    }
    refused(metal.post("/v1/ip", json!({"ipaddress": "192.0.2.1"})).await, 404, "no ip with id \"192.0.2.1\" found");
}

#[tokio::test]
async fn an_ip_can_become_static_but_not_go_back() {
    let metal = Metal::start().await;
    let ip = accepted(metal.try_ip(json!({})).await, 201);
    let retype = async |to: &str| metal.post("/v1/ip", json!({"ipaddress": ip["ipaddress"], "type": to})).await;
    assert_eq!(retype("other").await.1["type"], "ephemeral");
    assert_eq!(retype("static").await.1["type"], "static");
    refused(retype("ephemeral").await, 400, "from static to ephemeral");
}

#[tokio::test]
async fn only_a_machines_tag_keeps_an_ip_from_being_freed() {
    let metal = Metal::start().await;
    accepted(metal.try_ip(json!({"machineid": "m"})).await, 201);
    refused(metal.delete("/v1/ip/free/203.0.113.1").await, 400, "ip with machine scope can not be deleted");
    accepted(metal.try_ip(json!({"type": "static", "tags": ["in-use"]})).await, 201);
    accepted(metal.delete("/v1/ip/free/203.0.113.2").await, 200);
    refused(metal.delete("/v1/ip/free/203.0.113.2").await, 404, "NotFound no ip");
}

#[tokio::test]
async fn an_address_must_be_free_and_within_the_projects_reach() {
    let metal = Metal::start().await;
    let asked = json!({"projectid": PROJECT, "networkid": "internet"});
    let claim = async |ip: &str| metal.post(&format!("/v1/ip/allocate/{ip}"), asked.clone()).await;
    assert_eq!(accepted(claim("203.0.113.77").await, 201)["ipaddress"], "203.0.113.77");
    refused(claim(SEEDED).await, 409, "ip already allocated");
    refused(claim("192.0.2.1").await, 422, "not contained in any of the defined prefixes");

    let small = json!({"networkid": metal.network(json!({"length": {"IPv4": 30}})).await["id"]});
    refused(metal.try_ip(with(small.clone(), json!({"projectid": OTHER_PROJECT}))).await, 422, "is not shared");
    for expected in ["10.0.0.1", "10.0.0.2"] {
        assert_eq!(metal.try_ip(small.clone()).await.1["ipaddress"], expected);
    }
    refused(metal.try_ip(small).await, 500, "no ips left");
}

#[tokio::test]
async fn a_search_matches_whole_tags() {
    let metal = Metal::start().await;
    accepted(metal.try_ip(json!({"tags": ["a=1", "b=2"], "machineid": "m"})).await, 201);
    for (query, count) in [
        (json!({"tags": null, "type": null}), 2),
        (json!({"tags": ["b=2", "a=1"]}), 1),
        (json!({"tags": ["a"]}), 0),
        (json!({"type": ""}), 0),
        (json!({"type": "static", "ipaddress": SEEDED, "projectid": PROJECT, "networkid": "internet"}), 1),
        (json!({"projectid": OTHER_PROJECT}), 0),
        (json!({"machineid": "m"}), 1),
        (json!({"networkprefix": "203.0.113.0/24"}), 2),
        (json!({"addressfamily": "IPv6"}), 0),
    ] {
        assert_eq!(metal.find("ip", query.clone()).await.len(), count, "{query}");
    }
}
