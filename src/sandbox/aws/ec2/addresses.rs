//! Elastic IP addresses.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::describe::shown;
use super::kinds::{ADDRESS, INTERFACE};
use super::validation::one_of;
use super::{Region, new_id, tags};
use crate::aws::call::Call;
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, pick};

/// Public addresses come from 198.18.0.0/15, which is set aside for tests and has room for a large fleet.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const ADDRESSES: u32 = 131_070;

impl Region {
    pub(super) fn new_public_ip(&mut self) -> String {
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.public_addresses);
        self.public_addresses = (self.public_addresses + 1) % ADDRESSES;
        address.to_string()
    }

    pub(super) fn allocate_address(&mut self, call: &Call) -> Outcome {
        one_of(call.form, "Domain", &["vpc", "standard"])?;
        let tags = tags::specified(call.form, &ADDRESS)?;
        self.check_quota(call, "addresses", &ADDRESS, "AddressLimitExceeded")?;
        let address = json!({
            "publicIp": self.new_public_ip(), "domain": "vpc", "publicIpv4Pool": "amazon",
            "networkBorderGroup": self.name, "tagSet": tags,
        });
        let id = self.add(&ADDRESS, address);
        Ok(pick(self.stored(&id), &["allocationId", "publicIp", "domain", "publicIpv4Pool", "networkBorderGroup"]))
    }

    /// This list has no pages.
    pub(super) fn describe_addresses(&self, form: &Form) -> Outcome {
        let mut found = self.search(&ADDRESS, form)?;
        let ips = form.texts("PublicIp");
        if let Some(ip) = ips.iter().find(|&&ip| !found.iter().any(|address| address["publicIp"] == ip)) {
            return Err(bad_request("InvalidAddress.NotFound", format!("Address '{ip}' not found.")));
        }
        found.retain(|address| ips.is_empty() || ips.contains(&address.text("publicIp")));
        Ok(json!({ADDRESS.list: Vec::from_iter(found.into_iter().map(shown))}))
    }

    pub(super) fn associate_address(&mut self, form: &Form) -> Outcome {
        let (id, address) = self.named(&ADDRESS, form)?;
        let (interface_id, interface) = self.named(&INTERFACE, form)?;
        if is_associated(address) || !interface["association"].is_null() {
            let message = format!("resource {id} or {interface_id} is already associated");
            return Err(bad_request("Resource.AlreadyAssociated", message));
        }
        let vpc = interface.text("vpcId");
        if !self.has_internet_gateway(vpc) {
            return Err(bad_request("Gateway.NotAttached", format!("Network {vpc} has no Internet gateway attached")));
        }
        Ok(json!({"associationId": self.bind_address(id, interface_id)}))
    }

    pub(super) fn disassociate_address(&mut self, form: &Form) -> Outcome {
        let id = form.required("AssociationId")?;
        let unknown =
            || bad_request("InvalidAssociationID.NotFound", format!("The association ID '{id}' does not exist"));
        let address = self.all(&ADDRESS).find(|address| address["associationId"] == id).ok_or_else(unknown)?;
        let interface = address.text("networkInterfaceId").to_string();
        if self.stored(&interface).flag("requesterManaged") {
            return Err(bad_request("AuthFailure", "You do not have permission to access the specified resource."));
        }
        self.unbind_address(&interface);
        Ok(Value::Null)
    }

    pub(super) fn release_address(&mut self, form: &Form) -> Outcome {
        let (id, address) = self.named(&ADDRESS, form)?;
        if is_associated(address) && self.stored(address.text("networkInterfaceId")).flag("requesterManaged") {
            return Err(bad_request("AuthFailure", "You do not have permission to access the specified resource."));
        }
        if is_associated(address) {
            return Err(bad_request(
                "InvalidIPAddress.InUse",
                format!("Address {} is in use.", address.text("publicIp")),
            ));
        }
        self.resources.remove(id);
        Ok(Value::Null)
    }

    /// Returns the ID of the association.
    pub(super) fn bind_address(&mut self, address: &str, interface: &str) -> String {
        let id = new_id("eipassoc-");
        let on_interface = json!({
            "associationId": id, "allocationId": address, "publicIp": self.stored(address)["publicIp"],
            "ipOwnerId": self.account,
        });
        let on_address = json!({
            "associationId": id, "networkInterfaceId": interface, "networkInterfaceOwnerId": self.account,
            "privateIpAddress": self.stored(interface)["privateIpAddress"],
        });
        self.update(interface, json!({"association": on_interface}));
        self.update(address, on_address);
        id
    }

    /// Frees the address of an interface, if it has one.
    pub(super) fn unbind_address(&mut self, interface: &str) {
        let address = self.stored(interface)["association"].text("allocationId").to_string();
        let free = json!({
            "associationId": null, "networkInterfaceId": null, "networkInterfaceOwnerId": null,
            "privateIpAddress": null,
        });
        self.update(&address, free);
        self.update(interface, json!({"association": null}));
    }
}

pub fn is_associated(address: &Value) -> bool {
    !address["associationId"].is_null()
}

/// The quota of addresses is the one attribute of an account that matters here.
pub fn account_attributes(call: &Call) -> Outcome {
    let quota = call.options.quotas.get("addresses").map_or(ADDRESSES.to_string(), usize::to_string);
    let asked = call.form.texts("AttributeName");
    let all = [("supported-platforms", "VPC"), ("max-elastic-ips", &quota), ("vpc-max-elastic-ips", &quota)];
    let attributes = all.into_iter().filter(|(name, _)| asked.is_empty() || asked.contains(name));
    let attributes = attributes
        .map(|(name, value)| json!({"attributeName": name, "attributeValueSet": [{"attributeValue": value}]}));
    Ok(json!({"accountAttributeSet": Vec::from_iter(attributes)}))
}
