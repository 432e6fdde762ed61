//! The contract for Azure's availability sets.

use serde_json::json;

use super::*;
use crate::support::merged;

pub fn set(fault_domains: u32) -> Value {
    let counts = json!({"platformFaultDomainCount": fault_domains, "platformUpdateDomainCount": 20});
    merged(resource(counts), json!({"sku": {"name": "Aligned"}}))
}

#[tokio::test]
async fn a_set_comes_and_goes_at_once_with_a_plain_200() {
    let arm = Arm::start().await;
    arm.hold();
    let expected = json!({
        "id": id(SET), "name": "a", "type": "Microsoft.Compute/availabilitySets", "location": "westeurope",
        "sku": {"name": "Aligned"},
        "properties": {"platformFaultDomainCount": 3, "platformUpdateDomainCount": 20, "virtualMachines": []},
    });
    assert_eq!(accepted(arm.try_put(SET, set(3)).await, 200), expected);
    accepted(arm.call("DELETE", SET).await, 200);
    accepted(arm.call("DELETE", SET).await, 204);
}

#[tokio::test]
async fn the_region_limits_the_fault_domains_and_they_never_change() {
    let arm = Arm::start().await;
    for body in [set(0), set(4), merged(set(3), json!({"location": "uksouth"}))] {
        assert_eq!(
            refused(arm.try_put(SET, body).await, 400, "InvalidParameter")["target"],
            "platformFaultDomainCount"
        );
    }
    arm.put(SET, set(2)).await;
    let error = refused(arm.try_put(SET, set(3)).await, 409, "PropertyChangeNotAllowed");
    assert_eq!(error["target"], "platformFaultDomainCount");
    assert_eq!(arm.put(SET, merged(set(2), json!({"tags": {"a": "b"}}))).await["tags"], json!({"a": "b"}));
}

#[tokio::test]
async fn a_set_stays_while_it_holds_a_machine() {
    let arm = Arm::start().await;
    let machine = "resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/m";
    arm.put(SET, set(3)).await;
    arm.put(machine, resource(json!({"availabilitySet": link(SET)}))).await;
    assert_eq!(arm.property(SET, "virtualMachines").await, json!([link(machine)]));
    refused(arm.call("DELETE", SET).await, 409, "OperationNotAllowed");
    arm.delete(machine).await;
    accepted(arm.call("DELETE", SET).await, 200);
}
