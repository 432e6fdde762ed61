//! Public NAT gateways.
//!
//! ```text
//! pending ─┬─ available ─┬─ deleting ── deleted
//!          └─ failed ────┘
//! ```
//!
//! A request with valid IDs is always accepted. Whatever else is wrong with it shows later, as the state `failed`.

use serde_json::{Value, json};

use super::addresses::is_associated;
use super::delays::Change;
use super::kinds::{ADDRESS, NAT_GATEWAY, SUBNET};
use super::validation::{invalid_value, one_of};
use super::{Region, ServiceInterface, UNSHOWN, tags};
use crate::aws::call::Call;
use crate::aws::form::Form;
use crate::aws::wire::Outcome;
use crate::json::{Fields, now, overlay};

impl Region {
    pub(super) fn create_nat_gateway(&mut self, call: &Call) -> Outcome<String> {
        let form = call.form;
        one_of(form, "ConnectivityType", &["public"])?;
        let (subnet_id, subnet) = self.named(&SUBNET, form)?;
        let (allocation, address) = self.named(&ADDRESS, form)?;
        let tags = tags::specified(form, &NAT_GATEWAY)?;
        if subnet.flag("ipv6Native") {
            return Err(invalid_value(format!("The subnet {subnet_id} has no IPv4 block.")));
        }
        let failure = self.nat_failure(call, subnet, address);
        let is_doomed = failure.is_some();
        let gateway = json!({
            "subnetId": subnet_id, "vpcId": subnet["vpcId"], "state": "pending", "connectivityType": "public",
            "createTime": now(".000Z"), "tagSet": tags, UNSHOWN: {"failure": failure},
            "natGatewayAddressSet": [{"allocationId": allocation, "isPrimary": true, "status": "associating"}],
        });
        let id = self.add(&NAT_GATEWAY, gateway);
        let interface = self.add_service_interface(&ServiceInterface {
            subnet: subnet_id,
            groups: &[],
            description: &format!("Interface for NAT Gateway {id}"),
            interface_type: "nat_gateway",
            requester: "amazon-vpc",
            is_public: false,
        });
        if !is_doomed {
            self.bind_address(allocation, &interface);
        }
        self.edit(&id, |gateway| gateway[UNSHOWN]["interface"] = json!(interface));
        self.begin(Change::NatGatewayCreation(id.clone()));
        Ok(id)
    }

    /// The fields that the gateway will show when it has failed, if it is going to.
    fn nat_failure(&self, call: &Call, subnet: &Value, address: &Value) -> Option<Value> {
        let vpc = subnet.text("vpcId");
        let (code, message) = if let Some(left) = call.failing_nat_gateways.get().checked_sub(1) {
            call.failing_nat_gateways.set(left);
            ("InternalError", "The network interface of this NAT gateway is in an invalid state.".into())
        } else if is_associated(address) {
            let id = address.text("allocationId");
            ("Resource.AlreadyAssociated", format!("Elastic IP address [{id}] is already associated"))
        } else if !self.has_internet_gateway(vpc) {
            ("Gateway.NotAttached", format!("Network {vpc} has no Internet gateway attached"))
        } else {
            return None;
        };
        Some(json!({"failureCode": code, "failureMessage": message}))
    }

    pub(super) fn finish_nat_creation(&mut self, id: &str) {
        let gateway = self.stored(id);
        if gateway["state"] != "pending" {
            return;
        }
        let failure = gateway[UNSHOWN]["failure"].clone();
        if !failure.is_null() {
            let address =
                json!({"allocationId": gateway["natGatewayAddressSet"][0]["allocationId"], "status": "failed"});
            self.end_nat_gateway(id, overlay(failure, &json!({"state": "failed", "natGatewayAddressSet": [address]})));
            return;
        }
        let interface = self.stored(gateway[UNSHOWN].text("interface"));
        let association = &interface["association"];
        let address = json!({
            "allocationId": association["allocationId"], "associationId": association["associationId"],
            "publicIp": association["publicIp"], "privateIp": interface["privateIpAddress"],
            "networkInterfaceId": interface["networkInterfaceId"], "isPrimary": true, "status": "succeeded",
        });
        self.update(id, json!({"state": "available", "natGatewayAddressSet": [address]}));
    }

    /// Deleting it again changes nothing.
    pub(super) fn delete_nat_gateway(&mut self, form: &Form) -> Outcome {
        let (id, gateway) = self.named(&NAT_GATEWAY, form)?;
        if !matches!(gateway.text("state"), "deleting" | "deleted") {
            self.update(id, json!({"state": "deleting", "deleteTime": now(".000Z")}));
            self.begin(Change::NatGatewayDeletion(id.into()));
        }
        Ok(json!({"natGatewayId": id}))
    }

    pub(super) fn finish_nat_deletion(&mut self, id: &str) {
        self.end_nat_gateway(id, json!({"state": "deleted"}));
    }

    /// Frees its address and its subnet. It stays listed, and its routes stay but lead nowhere.
    fn end_nat_gateway(&mut self, id: &str, fields: Value) {
        let gateway = self.stored(id).clone();
        self.remove_interface(gateway[UNSHOWN].text("interface"));
        self.set_route_state(id, gateway.text("vpcId"), "blackhole");
        self.update(id, fields);
    }
}
