//! Internet gateways, and the egress-only gateways of IPv6. A VPC has at most one of each.

use serde_json::{Value, json};

use super::kinds::{EGRESS_GATEWAY, INTERFACE, INTERNET_GATEWAY, Kind, VPC};
use super::validation::{has_dependencies, invalid_value};
use super::{Region, tags};
use crate::aws::call::Call;
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

impl Region {
    pub(super) fn gateway_of(&self, kind: &Kind, vpc: &str) -> Option<&Value> {
        self.all(kind).find(|gateway| attached_vpc(gateway) == Some(vpc))
    }

    pub fn has_internet_gateway(&self, vpc: &str) -> bool {
        self.gateway_of(&INTERNET_GATEWAY, vpc).is_some()
    }

    pub(super) fn create_internet_gateway(&mut self, form: &Form) -> Outcome {
        let tags = tags::specified(form, &INTERNET_GATEWAY)?;
        let id = self.add(&INTERNET_GATEWAY, json!({"attachmentSet": [], "tagSet": tags}));
        Ok(json!({"internetGateway": self.created(&id)}))
    }

    pub(super) fn attach_internet_gateway(&mut self, form: &Form) -> Outcome {
        let (id, gateway) = self.named(&INTERNET_GATEWAY, form)?;
        let (vpc, _) = self.named(&VPC, form)?;
        if let Some(other) = attached_vpc(gateway) {
            let message = format!("resource {id} is already attached to network {other}");
            return Err(bad_request("Resource.AlreadyAssociated", message));
        }
        if self.has_internet_gateway(vpc) {
            return Err(invalid_value(format!("Network {vpc} already has an internet gateway attached")));
        }
        // For this kind of gateway, EC2 says `available` in place of `attached`.
        self.update(id, json!({"attachmentSet": [{"vpcId": vpc, "state": "available"}]}));
        self.set_route_state(id, vpc, "active");
        Ok(Value::Null)
    }

    pub(super) fn detach_internet_gateway(&mut self, form: &Form) -> Outcome {
        let (id, gateway) = self.named(&INTERNET_GATEWAY, form)?;
        let vpc = form.required("VpcId")?;
        if attached_vpc(gateway) != Some(vpc) {
            return Err(bad_request("Gateway.NotAttached", format!("resource {id} is not attached to network {vpc}")));
        }
        if self.in_vpc(&INTERFACE, vpc).any(|interface| !interface["association"].is_null()) {
            let message = format!(
                "Network {vpc} has some mapped public address(es). \
                 Please unmap those public address(es) before detaching the gateway."
            );
            return Err(bad_request("DependencyViolation", message));
        }
        self.update(id, json!({"attachmentSet": []}));
        self.set_route_state(id, vpc, "blackhole");
        Ok(Value::Null)
    }

    pub(super) fn delete_internet_gateway(&mut self, form: &Form) -> Outcome {
        let (id, gateway) = self.named(&INTERNET_GATEWAY, form)?;
        if attached_vpc(gateway).is_some() {
            return Err(has_dependencies(&format!("internetGateway '{id}'")));
        }
        self.resources.remove(id);
        Ok(Value::Null)
    }

    pub(super) fn create_egress_gateway(&mut self, call: &Call) -> Outcome<String> {
        let (vpc, _) = self.named(&VPC, call.form)?;
        let tags = tags::specified(call.form, &EGRESS_GATEWAY)?;
        if self.gateway_of(&EGRESS_GATEWAY, vpc).is_some() {
            return Err(invalid_value(format!("Network {vpc} already has an egress-only internet gateway attached")));
        }
        Ok(self.add(&EGRESS_GATEWAY, json!({"attachmentSet": [{"vpcId": vpc, "state": "attached"}], "tagSet": tags})))
    }

    pub(super) fn delete_egress_gateway(&mut self, form: &Form) -> Outcome {
        let (id, gateway) = self.named(&EGRESS_GATEWAY, form)?;
        let vpc = attached_vpc(gateway).unwrap_or_default().to_string();
        self.resources.remove(id);
        self.set_route_state(id, &vpc, "blackhole");
        Ok(json!({"returnCode": true}))
    }
}

pub fn attached_vpc(gateway: &Value) -> Option<&str> {
    gateway.items("attachmentSet").first().map(|attachment| attachment.text("vpcId"))
}
