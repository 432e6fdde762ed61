//! A class's `networkInterfaces`.

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use trowel_api::json::FieldError;

use super::config::Interface;

const FIELD: &str = "providerConfig.networkInterfaces";
/// The Go extension's limit. Without one, a single range could fill the memory.
const MAX_INTERFACES: usize = 1024;

/// Where a zone's nodes are attached.
pub struct Network<'a> {
    pub subnet: &'a str,
    pub security_group: &'a str,
    pub has_ipv6: bool,
}

/// The configured interfaces, or else a single one. A `null` in them stands for a field that is left out.
pub fn network_interfaces(configured: &[Interface], network: &Network<'_>) -> Result<Vec<Value>, FieldError> {
    let mut interfaces = Vec::new();
    if configured.is_empty() {
        interfaces.push(json!({"subnetID": network.subnet, "securityGroupIDs": [network.security_group]}));
    }
    for (index, interface) in configured.iter().enumerate() {
        let cards = cards(interface);
        if cards.is_empty() {
            return Err(FieldError::new(format!("{FIELD}[{index}].networkCardIndexRange.to"), "is less than from"));
        }
        for card in cards {
            if interfaces.len() == MAX_INTERFACES {
                return Err(FieldError::new(FIELD, format!("stands for more than {MAX_INTERFACES} interfaces")));
            }
            interfaces.push(on_card(interface, card, network));
        }
    }
    if network.has_ipv6
        && let Some(first) = interfaces.first_mut()
    {
        // The address is the node's own, and the prefix is for its pods.
        first["ipv6AddressCount"] = json!(1);
        first["ipv6PrefixCount"] = json!(1);
    }
    Ok(interfaces)
}

fn cards(interface: &Interface) -> RangeInclusive<i32> {
    let only = interface.network_card_index.unwrap_or(0);
    interface.network_card_index_range.as_ref().map_or(only..=only, |range| range.from..=range.to)
}

fn on_card(interface: &Interface, card: i32, network: &Network<'_>) -> Value {
    json!({
        "interfaceType": interface.r#type(),
        "deviceIndex": interface.device_index,
        "networkCardIndex": card,
        "description": interface.description,
        "subnetID": interface.subnet_id.as_deref().unwrap_or(network.subnet),
        "securityGroupIDs": [network.security_group],
        "associatePublicIPAddress": false,
        "deleteOnTermination": true,
    })
}
