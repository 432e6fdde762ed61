//! How the simulated metal-api records requests, and copes with faults and malformed bodies.

use serde_json::{Value, json};
use trowel_sandbox::{Fault, Service};

use super::{Metal, PROJECT, refused, with};

#[tokio::test]
async fn only_http_is_recorded_and_a_search_is_no_write() {
    let metal = Metal::start().await;
    metal.simulator.metal("POST", "/v1/ip/find", json!({}));
    metal.find("network", json!({})).await;
    metal.network(json!({})).await;
    let requests = metal.simulator.take_requests();
    let seen: Vec<_> = requests.iter().map(|it| (it.service, it.path.as_str(), it.is_write())).collect();
    assert_eq!(seen, [(Service::Metal, "/v1/network/find", false), (Service::Metal, "/v1/network/allocate", true)]);
}

#[tokio::test]
async fn a_lost_reply_still_allocates() {
    let metal = Metal::start().await;
    metal.simulator.intercept(|request| if request.is_write() { Fault::LoseReply } else { Fault::None });
    let request = metal.client.post(metal.simulator.metal_url() + "/v1/network/allocate").bearer_auth("metal-token");
    assert!(request.json(&json!({"projectid": PROJECT, "partitionid": "part-a"})).send().await.is_err());
    assert_eq!(metal.find("network", json!({"projectid": PROJECT})).await.len(), 1);
}

#[tokio::test]
async fn any_body_gets_an_answer() {
    let metal = Metal::start().await;
    let valid = json!({
        "projectid": PROJECT, "partitionid": "part-a", "networkid": "internet", "ipaddress": "203.0.113.10",
        "sizeid": "c1-small-x86", "imageid": "firewall-ubuntu-3.0", "id": null, "tags": null, "labels": null,
        "networks": [{"networkid": metal.network(json!({})).await["id"]}], "length": null, "prefixes": null,
    });
    let oddities = json!([null, "", "é-.", -1, [], [""], [{}], {}, {"IPv4": 0}, {"IPv4": 255}, {"IPv6": 128}]);
    for call in [
        "network/find",
        "network/allocate",
        "ip/find",
        "ip/allocate",
        "ip",
        "firewall/find",
        "firewall/allocate",
        "machine",
    ] {
        let path = format!("/v1/{call}");
        refused(metal.post(&path, Value::Null).await, 400, "not a JSON object");
        for name in valid.as_object().unwrap().keys() {
            for oddity in oddities.as_array().unwrap() {
                let (status, body) = metal.post(&path, with(valid.clone(), json!({name: oddity}))).await;
                assert!(status < 500, "{call} with {name} = {oddity}: {body}");
            }
        }
    }
}
