//! The contract for Azure's long-running operations.

use serde_json::json;

use super::*;

const STATUS: &str = "azure-asyncoperation";

#[tokio::test]
async fn a_put_is_updating_until_its_operation_ends() {
    let arm = Arm::start().await;
    arm.hold();
    arm.configure(|options| options.retry_after = Some(2));
    let put = arm.try_put(NETWORK, network(json!([subnet(json!({}))]))).await;
    assert_eq!((put.0, put.1.get("location")), (201, None));
    let running = arm.follow(&put, STATUS).await;
    assert_eq!([&put.1["retry-after"], &running.1["retry-after"]], ["2"; 2]);
    assert_eq!(accepted(running, 200), json!({"status": "InProgress"}));
    assert_eq!([arm.state(NETWORK).await, arm.state(SUBNET).await], ["Updating"; 2]);

    arm.release();
    assert_eq!(accepted(arm.follow(&put, STATUS).await, 200), json!({"status": "Succeeded"}));
    assert_eq!([arm.state(NETWORK).await, arm.state(SUBNET).await], ["Succeeded"; 2]);
}

#[tokio::test]
async fn an_operation_that_takes_no_time_is_still_asynchronous() {
    let arm = Arm::start().await;
    let put = arm.try_put(TABLE, resource(json!({}))).await;
    assert!(put.1.contains_key(STATUS) && !put.1.contains_key("retry-after"));
    assert_eq!(put.2["properties"]["provisioningState"], "Updating");
    assert_eq!(arm.state(TABLE).await, "Succeeded");
}

#[tokio::test]
async fn a_delete_can_be_followed_through_either_header() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([subnet(json!({}))]))).await;
    arm.hold();
    let deletion = arm.call("DELETE", SUBNET).await;
    assert_eq!((deletion.0, &deletion.2), (202, &Value::Null));
    assert_eq!([arm.state(NETWORK).await, arm.state(SUBNET).await], ["Updating", "Deleting"]);
    accepted(arm.follow(&deletion, "location").await, 202);
    assert_eq!(arm.call("DELETE", SUBNET).await.1[STATUS], deletion.1[STATUS]);

    arm.release();
    accepted(arm.follow(&deletion, "location").await, 204);
    assert_eq!(arm.follow(&deletion, STATUS).await.2["status"], "Succeeded");
    assert_eq!((arm.state(NETWORK).await, arm.get(SUBNET).await), (json!("Succeeded"), None));
}

#[tokio::test]
async fn only_the_operation_says_why_it_failed_and_another_put_repairs_it() {
    let arm = Arm::start().await;
    arm.configure(|options| options.failing = Some("routetables/".into()));
    let put = arm.try_put(TABLE, resource(json!({}))).await;
    let end = accepted(arm.follow(&put, STATUS).await, 200);
    assert_eq!([&end["status"], &end["error"]["code"]], ["Failed", "InternalServerError"]);
    assert_eq!(arm.state(TABLE).await, "Failed");

    arm.put(NETWORK, network(json!([]))).await;
    let using = arm.try_put(SUBNET, subnet(json!({"routeTable": link(TABLE)}))).await;
    refused(using, 400, "ReferencedResourceNotProvisioned");
    let deletion = arm.call("DELETE", TABLE).await;
    refused(arm.follow(&deletion, "location").await, 500, "InternalServerError");
    assert_eq!(arm.state(TABLE).await, "Failed");

    arm.configure(|options| options.failing = None);
    accepted(arm.try_put(TABLE, resource(json!({}))).await, 200);
    assert_eq!(arm.state(TABLE).await, "Succeeded");
}

#[tokio::test]
async fn an_operation_locks_the_resource_with_its_children() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([]))).await;
    arm.hold();
    accepted(arm.try_put(SUBNET, subnet(json!({}))).await, 201);
    refused(arm.try_put(&format!("{SUBNET}2"), subnet(json!({}))).await, 409, "AnotherOperationInProgress");
    for reply in [arm.try_put(NETWORK, network(json!([]))).await, arm.call("DELETE", NETWORK).await] {
        assert_eq!(refused(reply, 429, "RetryableError")["details"][0]["code"], "RetryableErrorDueToAnotherOperation");
    }
    accepted(arm.try_put(&format!("{NETWORK}2"), network(json!([]))).await, 201);
}

#[tokio::test]
async fn a_resource_cannot_be_referred_to_until_it_is_provisioned() {
    let arm = Arm::start().await;
    arm.hold();
    arm.put(NETWORK, network(json!([]))).await;
    accepted(arm.try_put(TABLE, resource(json!({}))).await, 201);
    let error = refused(arm.try_put(SUBNET, subnet(json!({"routeTable": link(TABLE)}))).await, 429, "RetryableError");
    assert_eq!(error["details"][0]["code"], "ReferencedResourceNotProvisioned");
}
