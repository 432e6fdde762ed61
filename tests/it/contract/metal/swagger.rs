//! Tests of the check against metal-api's Swagger document.

use serde_json::{Value, json};

use super::Metal;
use crate::support::swagger::{check_request, reply_flaw, request_flaw};
use crate::support::upstream_data;

#[tokio::test]
async fn the_go_clients_bodies_pass() {
    let metal = Metal::start().await;
    metal.find("network", json!({"prefixes": null, "destinationprefixes": null, "labels": {"a": "b"}})).await;
    metal.post("/v1/ip", json!({"ipaddress": "203.0.113.10", "tags": null, "type": null})).await;
    metal.delete("/v1/ip/free/203.0.113.10").await;
    let requests = metal.simulator.take_requests();
    assert_eq!(requests.len(), 3);
    for request in &requests {
        check_request(request);
    }
}

#[test]
fn the_checker_finds_each_kind_of_flaw() {
    if upstream_data("metal/metal-api.json").is_none() {
        return;
    }
    for (method, path, body, flaw) in [
        ("POST", "/v1/networks/find", json!({}), "the call is unknown"),
        ("PUT", "/v1/ip/find", json!({}), "the call is unknown"),
        ("DELETE", "/v1/ip/free/", Value::Null, "the call is unknown"),
        ("DELETE", "/v1/ip/free/a", json!({}), "the call takes no body"),
        ("POST", "/v1/ip/find", Value::Null, "body is no object"),
        ("POST", "/v1/ip/find", json!({"projectID": "p"}), "body.projectID is unknown"),
        ("POST", "/v1/ip/find", json!({"tags": [1]}), "body.tags[] is no string"),
        ("POST", "/v1/network/find", json!({"labels": {"a": true}}), "body.labels.a is no string"),
        ("POST", "/v1/ip", json!({"tags": []}), "body.ipaddress is missing"),
        ("POST", "/v1/ip", json!({"ipaddress": "a", "type": ""}), r#"body.type is none of ["ephemeral","static"]"#),
    ] {
        assert_eq!(request_flaw(method, path, &body).as_deref(), Some(flaw));
    }
    for (status, body, flaw) in [
        (200, json!([{}]), "body[].allocationuuid is missing"),
        (201, json!([]), "status 201 is unknown"),
        (422, json!({"statuscode": "422", "message": ""}), "body.statuscode is no integer"),
    ] {
        assert_eq!(reply_flaw("POST", "/v1/ip/find", status, &body).as_deref(), Some(flaw));
    }
}
