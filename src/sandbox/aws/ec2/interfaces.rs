//! Network interfaces: those of callers, and those that NAT gateways, load balancers and mount targets keep.
//!
//! An interface is what makes a subnet or a security group impossible to delete.

use ipnet::Ipv4Net;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::delays::Change;
use super::kinds::{GROUP, INTERFACE, SUBNET};
use super::validation::{one_of, parsed};
use super::{Region, new_id, tags};
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, overlay};

/// An interface that an AWS service manages, and that the account therefore cannot delete.
pub struct ServiceInterface<'a> {
    pub subnet: &'a str,
    pub groups: &'a [&'a str],
    pub description: &'a str,
    pub interface_type: &'a str,
    pub requester: &'a str,
    /// Whether it has a public address of AWS's own.
    pub is_public: bool,
}

impl Region {
    pub(super) fn create_interface(&mut self, form: &Form) -> Outcome {
        let (subnet_id, subnet) = self.named(&SUBNET, form)?;
        let vpc = subnet.text("vpcId");
        let default = self.default_group(vpc);
        let mut groups = form.texts("SecurityGroupId");
        for id in &groups {
            if self.get(&GROUP, id)?["vpcId"] != vpc {
                let message = format!("The security group {id} and subnet {subnet_id} belong to different networks.");
                return Err(bad_request("InvalidParameter", message));
            }
        }
        if groups.is_empty() {
            groups.push(&default);
        }
        let interface_type = one_of(form, "InterfaceType", &["efa", "efa-only", "trunk", "branch"])?;
        let fields = json!({
            "description": form.text("Description"), "status": "available", "requesterManaged": false,
            "interfaceType": interface_type.unwrap_or("interface"), "tagSet": tags::specified(form, &INTERFACE)?,
        });
        let id = self.add_interface(subnet_id, &groups, fields);
        Ok(json!({"networkInterface": self.created(&id)}))
    }

    /// Returns the new ID. The caller has checked the subnet and the groups.
    pub fn add_service_interface(&mut self, interface: &ServiceInterface) -> String {
        let association =
            interface.is_public.then(|| json!({"publicIp": self.new_public_ip(), "ipOwnerId": interface.requester}));
        let fields = json!({
            "description": interface.description, "interfaceType": interface.interface_type, "status": "in-use",
            "requesterManaged": true, "requesterId": interface.requester, "association": association,
            "attachment": {
                "attachmentId": new_id("ela-attach-"), "instanceOwnerId": interface.requester, "deviceIndex": 1,
                "status": "attached", "deleteOnTermination": false,
            },
        });
        self.add_interface(interface.subnet, interface.groups, fields)
    }

    /// A service has no more use for its interface, as of `since`. The interface lingers for a while.
    pub fn abandon_interface(&mut self, id: &str, since: Instant) {
        self.underway.push((since, Change::InterfaceRemoval(id.into())));
    }

    /// An interface that a service has added.
    pub fn service_interface(&self, id: &str) -> &Value {
        self.stored(id)
    }

    pub fn set_interface_groups(&mut self, id: &str, groups: &[&str]) {
        let groups: Vec<_> =
            groups.iter().map(|id| json!({"groupId": id, "groupName": self.stored(id)["groupName"]})).collect();
        self.update(id, json!({"groupSet": groups}));
    }

    fn add_interface(&mut self, subnet_id: &str, groups: &[&str], fields: Value) -> String {
        let subnet = self.stored(subnet_id);
        let neighbours = self.all(&INTERFACE).filter(|other| other["subnetId"] == subnet_id);
        let taken: Vec<_> = neighbours.map(|other| other.text("privateIpAddress")).collect();
        // The first addresses of a subnet are AWS's own.
        let hosts = subnet.text("cidrBlock").parse().into_iter().flat_map(|cidr: Ipv4Net| cidr.hosts().skip(3));
        let address = hosts.map(|host| host.to_string()).find(|host| !taken.contains(&host.as_str()));
        let place = json!({
            "subnetId": subnet_id, "vpcId": subnet["vpcId"], "availabilityZone": subnet["availabilityZone"],
            "privateIpAddress": address,
        });
        let id = self.add(&INTERFACE, overlay(place, &fields));
        self.set_interface_groups(&id, groups);
        id
    }

    /// Instances are not simulated, so any ID will do. It lets a test stand in for a node.
    pub(super) fn attach_interface(&mut self, form: &Form) -> Outcome {
        let (id, interface) = self.named(&INTERFACE, form)?;
        let instance = form.required("InstanceId")?;
        let index = parsed::<u8>(form, "DeviceIndex")?.ok_or_else(|| missing("DeviceIndex"))?;
        check_is_free(interface)?;
        let attachment_id = new_id("eni-attach-");
        let attachment = json!({
            "attachmentId": attachment_id, "instanceId": instance, "instanceOwnerId": self.account,
            "deviceIndex": index, "status": "attached", "deleteOnTermination": false,
        });
        self.update(id, json!({"attachment": attachment, "status": "in-use"}));
        Ok(json!({"attachmentId": attachment_id}))
    }

    pub(super) fn detach_interface(&mut self, form: &Form) -> Outcome {
        let attachment = form.required("AttachmentId")?;
        let Some(id) = self.ids(&INTERFACE, |interface| interface["attachment"]["attachmentId"] == attachment).pop()
        else {
            let message = format!("The attachment ID '{attachment}' does not exist");
            return Err(bad_request("InvalidAttachmentID.NotFound", message));
        };
        if self.stored(&id).flag("requesterManaged") {
            return Err(bad_request(
                "OperationNotPermitted",
                "You are not allowed to manage 'ela-attach' attachments.",
            ));
        }
        self.update(&id, json!({"attachment": null, "status": "available"}));
        Ok(Value::Null)
    }

    pub(super) fn delete_interface(&mut self, form: &Form) -> Outcome {
        let (id, interface) = self.named(&INTERFACE, form)?;
        check_is_free(interface)?;
        self.remove_interface(id);
        Ok(Value::Null)
    }

    pub(super) fn remove_interface(&mut self, id: &str) {
        self.unbind_address(id);
        if let Some(interface) = self.resources.remove(id) {
            self.set_route_state(id, interface.text("vpcId"), "blackhole");
        }
    }
}

fn check_is_free(interface: &Value) -> Outcome<()> {
    if interface["status"] != "available" {
        let message = format!("Interface: [{}] in use.", interface.text("networkInterfaceId"));
        return Err(bad_request("InvalidNetworkInterface.InUse", message));
    }
    Ok(())
}
