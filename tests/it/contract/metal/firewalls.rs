//! The contract for metal-api's firewalls and images.

use serde_json::{Value, json};

use super::{Metal, OTHER_PROJECT, PROJECT, Reply, accepted, refused, text, with};

async fn allocate(metal: &Metal, network: &Value, fields: Value) -> Reply {
    let asked = json!({
        "name": "wall", "projectid": PROJECT, "partitionid": "part-a", "sizeid": "c1-small-x86",
        "imageid": "firewall-ubuntu-3.0", "ssh_pub_keys": ["key"], "tags": ["cluster=a"],
        "networks": [{"networkid": "internet", "autoacquire": true}, {"networkid": network["id"], "autoacquire": true}],
    });
    metal.post("/v1/firewall/allocate", with(asked, fields)).await
}

#[tokio::test]
async fn a_firewall_holds_its_networks_until_it_is_freed() {
    let metal = Metal::start().await;
    let network = metal.network(json!({})).await;
    let firewall = accepted(allocate(&metal, &network, json!({})).await, 200);
    let id = text(&firewall["id"]);
    assert_eq!(firewall["events"]["log"][0]["event"], "Phoned Home");
    assert_eq!(metal.get(&format!("/v1/firewall/{id}")).await, (200, firewall));
    assert_eq!(metal.find("ip", json!({"machineid": id})).await.len(), 2);
    refused(metal.free_network(&network).await, 422, "has ips");

    accepted(metal.post("/v1/ip", json!({"ipaddress": "203.0.113.1", "type": "static"})).await, 200);
    accepted(metal.delete(&format!("/v1/machine/{id}/free")).await, 200);
    refused(metal.get(&format!("/v1/firewall/{id}")).await, 404, "machine is not a firewall");
    assert!(metal.find("firewall", json!({})).await.is_empty());
    assert_eq!(metal.get("/v1/ip/203.0.113.1").await.1["tags"], json!([]), "a static IP only loses the tag");
    accepted(metal.free_network(&network).await, 200);
}

#[tokio::test]
async fn a_firewall_is_found_by_name_project_and_current_tags() {
    let metal = Metal::start().await;
    let id = accepted(allocate(&metal, &metal.network(json!({})).await, json!({})).await, 200)["id"].take();
    accepted(metal.post("/v1/machine", json!({"id": id, "tags": ["cluster=a", "cluster=b"]})).await, 200);
    let updated = metal.post("/v1/machine", json!({"id": id, "tags": [], "ssh_pub_keys": ["new"]})).await;
    assert_eq!(updated.1["allocation"]["ssh_pub_keys"], json!(["new"]));
    for (query, count) in [
        (json!({"allocation_name": "wall", "allocation_project": PROJECT, "tags": ["cluster=b"]}), 1),
        (json!({"tags": ["cluster=a"]}), 0),
        (json!({"allocation_name": "other"}), 0),
        (json!({"allocation_project": OTHER_PROJECT}), 0),
    ] {
        assert_eq!(metal.find("firewall", query.clone()).await.len(), count, "{query}");
    }
}

#[tokio::test]
async fn a_refused_firewall_leaves_no_ip_behind() {
    let metal = Metal::start().await;
    let full = metal.network(json!({"length": {"IPv4": 32}})).await;
    for (fields, status, message) in [
        (json!({"imageid": "ubuntu-24.4"}), 422, "not usable for a firewall"),
        (json!({"sizeid": "huge"}), 404, "no size with id"),
        (json!({"networks": [{"networkid": "internet"}]}), 422, "no private network given"),
        (json!({"projectid": OTHER_PROJECT}), 422, "does not belong to the project"),
        (json!({}), 500, "no ips left"),
    ] {
        refused(allocate(&metal, &full, fields).await, status, message);
    }
    assert!(metal.find("ip", json!({"type": "ephemeral"})).await.is_empty());
}

#[tokio::test]
async fn a_short_image_id_stands_for_the_newest_patch() {
    let metal = Metal::start().await;
    let latest = async |version: &str| metal.get(&format!("/v1/image/firewall-ubuntu-{version}/latest")).await;
    for (asked, found) in
        [("3", "3.0.20240201"), ("3.0", "3.0.20240201"), ("3.0.20240101", "3.0.20240101"), ("3.1", "3.1.20250101")]
    {
        assert_eq!(latest(asked).await.1["id"], format!("firewall-ubuntu-{found}"));
    }
    for unknown in ["3.2", "3.0.1", "3.0.0.0", "x"] {
        refused(latest(unknown).await, 404, "no image for id");
    }
}
