//! What holds for every request, whatever its resource.

use serde_json::{Value, json};

use super::*;
use crate::support::{azure::TENANT, cloud::text};

#[tokio::test]
async fn a_request_needs_an_api_version_and_a_known_subscription() {
    let arm = Arm::start().await;
    refused(arm.call("GET", &format!("{GROUP}?other=1")).await, 400, "MissingApiVersionParameter");
    refused(arm.call("GET", &format!("{GROUP}?api-version=v1")).await, 400, "InvalidApiVersionParameter");
    refused(arm.call("GET", &format!("/subscriptions/{TENANT}/{GROUP}")).await, 404, "SubscriptionNotFound");
}

#[tokio::test]
async fn case_never_matters_and_the_first_spelling_stays() {
    let arm = Arm::start().await;
    arm.put(TABLE, resource(json!({}))).await;
    let again = accepted(arm.try_put(&TABLE.to_uppercase(), json!({"location": "West Europe"})).await, 200);
    assert_eq!([&again["id"], &again["name"], &again["location"]], [&id(TABLE), "t", "westeurope"]);
    assert_eq!(arm.everything().await.len(), 2);
}

#[tokio::test]
async fn each_level_of_a_path_is_missing_in_its_own_words() {
    let arm = Arm::start().await;
    for method in ["GET", "DELETE"] {
        refused(arm.call(method, &SUBNET.replace("/rg/", "/other/")).await, 404, "ResourceGroupNotFound");
        refused(arm.call(method, SUBNET).await, 404, "ResourceNotFound");
    }
    refused(arm.try_put(SUBNET, subnet(json!({}))).await, 404, "ResourceNotFound");
    refused(arm.call("GET", NETWORK).await, 404, "ResourceNotFound");
    accepted(arm.call("DELETE", NETWORK).await, 204);
    arm.put(NETWORK, network(json!([]))).await;
    refused(arm.call("GET", SUBNET).await, 404, "NotFound");
    accepted(arm.call("DELETE", SUBNET).await, 204);
}

#[tokio::test]
async fn a_resource_needs_a_valid_name_and_a_location_that_never_changes() {
    let arm = Arm::start().await;
    refused(arm.try_put(&format!("{TABLE}-"), resource(json!({}))).await, 400, "InvalidResourceName");
    refused(arm.try_put("resourceGroups/r!g", resource(json!({}))).await, 400, "InvalidResourceGroup");
    refused(arm.try_put(TABLE, json!({})).await, 400, "LocationRequired");
    arm.put(TABLE, resource(json!({}))).await;
    refused(arm.try_put(TABLE, json!({"location": "eastus"})).await, 409, "InvalidResourceLocation");
    refused(arm.try_put(GROUP, json!({"location": "eastus"})).await, 409, "InvalidResourceGroupLocation");
}

#[tokio::test]
async fn preconditions_guard_against_a_write_in_between() {
    let arm = Arm::start().await;
    let put = async |header, etag: &str| arm.front.send("PUT", TABLE, &[(header, etag)], resource(json!({}))).await;
    refused(put("if-match", "*").await, 412, "PreconditionFailed");
    let while_updating = text(&accepted(put("if-none-match", "*").await, 201)["etag"]);
    refused(put("if-none-match", "*").await, 412, "PreconditionFailed");
    refused(put("if-match", &while_updating).await, 412, "PreconditionFailed");

    let (_, headers, table) = arm.call("GET", TABLE).await;
    let etag = text(&table["etag"]);
    assert_eq!(headers["etag"], etag);
    accepted(put("if-match", &etag).await, 200);
    refused(arm.front.send("DELETE", TABLE, &[("if-match", &etag)], Value::Null).await, 412, "PreconditionFailed");
}

#[tokio::test]
async fn only_creating_needs_the_provider_and_registering_it_takes_time() {
    let arm = Arm::start().await;
    arm.configure(|options| options.registered = false);
    refused(arm.call("GET", TABLE).await, 404, "ResourceNotFound");
    arm.hold();
    let provider = accepted(arm.call("POST", "providers/microsoft.network/register").await, 200);
    assert_eq!(provider["registrationState"], "Registering");
    let error = refused(arm.try_put(TABLE, resource(json!({}))).await, 409, "MissingSubscriptionRegistration");
    assert_eq!(error["details"][0]["target"], "Microsoft.Network");

    arm.release();
    assert_eq!(arm.get("providers/Microsoft.Network").await.unwrap()["registrationState"], "Registered");
    accepted(arm.try_put(TABLE, resource(json!({}))).await, 201);
    refused(arm.try_put(SET, resource(json!({}))).await, 409, "MissingSubscriptionRegistration");
}

#[tokio::test]
async fn each_verb_counts_against_its_own_limit() {
    let arm = Arm::start().await;
    let calls = [("GET", "reads", "11999"), ("PUT", "writes", "1199"), ("DELETE", "deletes", "14999")];
    for (method, limit, left) in calls.into_iter().chain([("GET", "reads", "11998")]) {
        let (_, headers, _) = arm.call(method, TABLE).await;
        assert_eq!(headers[format!("x-ms-ratelimit-remaining-subscription-{limit}")], left);
    }
}

#[tokio::test]
async fn a_value_of_the_wrong_type_anywhere_in_a_body_gets_an_answer() {
    let arm = Arm::start().await;
    let route = json!({"name": "r", "properties": {"addressPrefix": "0.0.0.0/0", "nextHopType": "None"}});
    let bodies = [
        (GROUP, json!({"location": "westeurope", "tags": {"a": "b"}})),
        (TABLE, resource(json!({"routes": [route]}))),
        (NETWORK, network(json!([subnet(json!({}))]))),
        (SUBNET, subnet(json!({"routeTable": link(TABLE)}))),
        (INTERFACE, interface()),
        (FIREWALL, resource(json!({"securityRules": [rules::rule("r", json!({}))]}))),
        (SET, compute::set(3)),
    ];
    for (path, body) in bodies {
        arm.put(path, body.clone()).await;
        for spoilt in spoil(&body) {
            let (status, _, reply) = arm.try_put(path, spoilt.clone()).await;
            assert!(status < 300 || (status < 500 && reply["error"]["code"].is_string()), "{spoilt}: {reply}");
        }
        arm.put(path, body).await;
    }
}

/// Copies of `value`, each with one of its nodes replaced.
fn spoil(value: &Value) -> Vec<Value> {
    let mut copies = vec![Value::Null, json!(-1), json!("é"), json!([7]), json!({"id": 7})];
    let inner: Vec<_> = match value {
        Value::Object(fields) => fields.keys().map(|name| format!("/{name}")).collect(),
        Value::Array(items) => (0..items.len()).map(|index| format!("/{index}")).collect(),
        _ => Vec::new(),
    };
    for pointer in inner {
        for spoilt in spoil(value.pointer(&pointer).unwrap()) {
            let mut copy = value.clone();
            *copy.pointer_mut(&pointer).unwrap() = spoilt;
            copies.push(copy);
        }
    }
    copies
}
