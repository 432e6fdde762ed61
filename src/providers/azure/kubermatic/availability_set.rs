//! A new availability set. Its counts cannot be changed, so an existing one is never compared.

use serde_json::{Value, json};

/// Where managed disks have three fault domains, or only one. Nearly all other regions have two.
const THREE: &str = "brazilsouth canadacentral centralindia centralus eastus eastus2 francecentral japaneast \
    northcentralus northeurope southcentralus swedencentral westeurope westus westus2 westus3";
const ONE: &str = "centraluseuap eastusstg newzealandnorth";

pub fn fresh(location: &str) -> Value {
    let is_among = |regions: &str| regions.split_whitespace().any(|region| region == location);
    let fault_domains = [(THREE, 3), (ONE, 1)].into_iter().find(|(regions, _)| is_among(regions)).map_or(2, |it| it.1);
    json!({
        "sku": {"name": "Aligned"},
        "properties": {"platformFaultDomainCount": fault_domains, "platformUpdateDomainCount": 20},
    })
}
