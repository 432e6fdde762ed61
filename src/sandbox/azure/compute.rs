//! What an availability set must satisfy.

use serde_json::Value;

use super::errors::{about, refusal};
use crate::json::Fields;
use crate::reply::Outcome;

pub fn check_set(new: &Value, old: Option<&Value>) -> Outcome<()> {
    let fault_domains = match new["sku"].text("name") {
        "Aligned" => managed_fault_domains(new.text("location")),
        "Classic" => 3,
        other => return Err(about("sku.name", 400, "InvalidParameter", format!("The SKU '{other}' is invalid."))),
    };
    let counts = [("platformFaultDomainCount", "fault", fault_domains), ("platformUpdateDomainCount", "update", 20)];
    for (name, noun, most) in counts {
        let count = &new["properties"][name];
        if !count.as_u64().is_some_and(|count| (1..=most).contains(&count)) {
            let message = format!("The specified {noun} domain count {count} must fall in the range 1 to {most}.");
            return Err(about(name, 400, "InvalidParameter", message));
        }
        if old.is_some_and(|old| old["properties"][name] != *count) {
            let message = format!("Changing property '{name}' is not allowed.");
            return Err(about(name, 409, "PropertyChangeNotAllowed", message));
        }
    }
    if old.is_some_and(|old| old["sku"]["name"] == "Aligned") && new["sku"]["name"] == "Classic" {
        let message = "Changing availability set SKU from 'Aligned' to 'Classic' is not allowed.";
        return Err(refusal(409, "OperationNotAllowed", message));
    }
    Ok(())
}

/// The number of fault domains that a region offers to machines with managed disks.
fn managed_fault_domains(location: &str) -> u64 {
    match location {
        "centraluseuap" | "eastusstg" | "newzealandnorth" => 1,
        "brazilsouth" | "canadacentral" | "centralindia" | "centralus" | "eastus" | "eastus2" | "francecentral"
        | "japaneast" | "northcentralus" | "northeurope" | "southcentralus" | "swedencentral" | "westeurope"
        | "westus" | "westus2" | "westus3" => 3,
        _ => 2,
    }
}
