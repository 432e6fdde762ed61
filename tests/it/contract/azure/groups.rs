//! The contract for Azure's resource groups.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_group_is_written_at_once_and_its_tags_are_replaced() {
    let arm = Arm::start().await;
    let created = arm.try_put("resourcegroups/Other", json!({"location": "eastus", "tags": {"a": "1"}})).await;
    assert!(!created.1.contains_key("azure-asyncoperation"));
    let expected = json!({
        "id": id("resourceGroups/Other"), "name": "Other", "type": "Microsoft.Resources/resourceGroups",
        "location": "eastus", "tags": {"a": "1"}, "properties": {"provisioningState": "Succeeded"},
    });
    assert_eq!(accepted(created, 201), expected);
    let updated = arm.try_put("resourcegroups/other", json!({"location": "eastus", "tags": {"b": "2"}})).await;
    assert_eq!(accepted(updated, 200)["tags"], json!({"b": "2"}));
}

#[tokio::test]
async fn a_group_lists_its_own_resources_without_children_or_properties() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([subnet(json!({}))]))).await;
    arm.put("resourceGroups/rg2", resource(json!({}))).await;
    arm.put(&TABLE.replace("/rg/", "/rg2/"), resource(json!({}))).await;
    let only =
        json!({"id": id(NETWORK), "name": "v", "type": "Microsoft.Network/virtualNetworks", "location": "westeurope"});
    assert_eq!(arm.get("resourceGroups/rg/resources").await, Some(json!({"value": [only]})));
}

#[tokio::test]
async fn deleting_a_group_closes_it_and_then_takes_all_that_it_holds() {
    let arm = Arm::start().await;
    arm.put(NETWORK, network(json!([subnet(json!({}))]))).await;
    arm.put(INTERFACE, interface()).await;
    arm.hold();
    let deletion = arm.call("DELETE", GROUP).await;
    assert_eq!((deletion.0, deletion.1.get("azure-asyncoperation")), (202, None));
    let running = arm.follow(&deletion, "location").await;
    assert_eq!((running.0, arm.state(GROUP).await), (202, json!("Deleting")));
    accepted(arm.call("DELETE", GROUP).await, 202);
    for path in [GROUP, TABLE] {
        refused(arm.try_put(path, resource(json!({}))).await, 409, "ResourceGroupBeingDeleted");
    }

    arm.release();
    accepted(arm.follow(&running, "location").await, 200);
    refused(arm.call("DELETE", GROUP).await, 404, "ResourceGroupNotFound");
    let reborn = arm.put(GROUP, resource(json!({}))).await;
    assert_eq!(arm.everything().await, [reborn]);
}

#[tokio::test]
async fn a_group_stays_while_another_uses_something_in_it() {
    let arm = Arm::start().await;
    arm.put(TABLE, resource(json!({}))).await;
    arm.put("resourceGroups/other", resource(json!({}))).await;
    arm.put(&NETWORK.replace("/rg/", "/other/"), network(json!([subnet(json!({"routeTable": link(TABLE)}))]))).await;
    let deletion = arm.call("DELETE", GROUP).await;
    let error = refused(arm.follow(&deletion, "location").await, 409, "ResourceGroupDeletionBlocked");
    assert_eq!(error["details"][0]["code"], "InUseRouteTableCannotBeDeleted");
    assert_eq!([arm.state(GROUP).await, arm.state(TABLE).await], ["Succeeded"; 2]);
}
