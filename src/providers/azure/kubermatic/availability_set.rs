//! A new availability set. Its counts cannot be changed, so an existing one is never compared.

use serde_json::{Value, json};

/// Where managed disks have three fault domains, or only one. Nearly all other regions have two.
const THREE_FAULT_DOMAINS: &str = "brazilsouth canadacentral centralindia centralus eastus eastus2 francecentral japaneast \
    northcentralus northeurope southcentralus swedencentral westeurope westus westus2 westus3";
const ONE_FAULT_DOMAIN: &str = "centraluseuap eastusstg newzealandnorth";

pub fn new_body(location: &str) -> Value {
    let is_among = |regions: &str| regions.split_whitespace().any(|region| region == location);
    let fault_domains = if is_among(THREE_FAULT_DOMAINS) {
        3
    } else if is_among(ONE_FAULT_DOMAIN) {
        1
    } else {
        2
    };
    json!({
        "sku": {"name": "Aligned"},
        "properties": {"platformFaultDomainCount": fault_domains, "platformUpdateDomainCount": 20},
    })
}
