//! Mount targets. A file system has at most one in each zone, all in one VPC, and each has a network interface.

use serde_json::{Value, json};

use super::{Efs, STATE, invalid, required};
use crate::aws::call::Call;
use crate::aws::ec2::{Region, ServiceInterface};
use crate::aws::wire::{Outcome, Refusal, bad_request};
use crate::json::{Fields, new_hex_id};

impl Efs {
    fn mount_target(&self, id: &str) -> Outcome<&Value> {
        let unknown = || Refusal::new(404, "MountTargetNotFound", format!("Mount target '{id}' does not exist."));
        self.mount_targets.get(id).ok_or_else(unknown)
    }

    pub(super) fn mount_targets_of(&self, file_system: &str) -> impl Iterator<Item = &Value> {
        self.mount_targets.values().filter(move |target| target["FileSystemId"] == file_system)
    }

    pub(super) fn create_mount_target(&mut self, call: &Call, ec2: &mut Region) -> Outcome {
        let body = &call.request.body;
        let file_system = required(body, "FileSystemId")?;
        let subnet_id = required(body, "SubnetId")?;
        if self.file_system(file_system)?[STATE] != "available" {
            let message = format!("File system '{file_system}' is not available.");
            return Err(Refusal::new(409, "IncorrectFileSystemLifeCycleState", message));
        }
        let unknown = || bad_request("SubnetNotFound", format!("The subnet ID '{subnet_id}' does not exist"));
        let subnet = ec2.subnet(subnet_id).ok_or_else(unknown)?.clone();
        check_address_type(body, &subnet)?;
        let groups = requested_groups(body, subnet.text("vpcId"), ec2)?;
        let clashes = |other: &Value| {
            other["VpcId"] != subnet["vpcId"] || other["AvailabilityZoneName"] == subnet["availabilityZone"]
        };
        if self.mount_targets_of(file_system).any(clashes) {
            let message = "A mount target already exists in this Availability Zone, or in another VPC.";
            return Err(Refusal::new(409, "MountTargetConflict", message));
        }

        let id = format!("fsmt-{:.17}", new_hex_id());
        let interface = ec2.add_service_interface(&ServiceInterface {
            subnet: subnet_id,
            groups: &Vec::from_iter(groups.iter().map(String::as_str)),
            description: &format!("EFS mount target for {file_system} ({id})"),
            interface_type: "interface",
            requester: "amazon-efs",
            is_public: false,
        });
        let target = json!({
            "MountTargetId": id, "FileSystemId": file_system, "OwnerId": call.key.account, "SubnetId": subnet_id,
            "VpcId": subnet["vpcId"], "AvailabilityZoneName": subnet["availabilityZone"],
            "AvailabilityZoneId": subnet["availabilityZoneId"], "NetworkInterfaceId": interface,
            "IpAddress": ec2.service_interface(&interface)["privateIpAddress"],
        });
        self.mount_targets.insert(id.clone(), target);
        self.begin(&id, "creating");
        self.mount_target(&id).cloned()
    }

    pub(super) fn describe_mount_targets(&self, call: &Call) -> Outcome {
        let found = match (call.form.get("FileSystemId"), call.form.get("MountTargetId")) {
            (Some(id), None) => self.file_system(id).map(|_| self.mount_targets_of(id).collect())?,
            (None, Some(id)) => vec![self.mount_target(id)?],
            _ => return Err(invalid("The request must name either a file system or a mount target.")),
        };
        call.page("MountTargets", found.into_iter().map(|target| (target.text("MountTargetId").into(), target.clone())))
    }

    pub(super) fn delete_mount_target(&mut self, id: &str) -> Outcome {
        self.mount_target(id)?;
        self.begin(id, "deleting");
        Ok(Value::Null)
    }

    pub(super) fn describe_groups(&self, id: &str, ec2: &Region) -> Outcome {
        let target = self.mount_target(id)?;
        if target[STATE] == "deleting" {
            return Err(incorrect_state(id));
        }
        let groups = ec2.service_interface(target.text("NetworkInterfaceId")).items("groupSet");
        Ok(json!({"SecurityGroups": Vec::from_iter(groups.iter().map(|group| &group["groupId"]))}))
    }

    pub(super) fn modify_groups(&self, id: &str, body: &Value, ec2: &mut Region) -> Outcome {
        let target = self.mount_target(id)?;
        if target[STATE] != "available" {
            return Err(incorrect_state(id));
        }
        let groups = requested_groups(body, target.text("VpcId"), ec2)?;
        ec2.set_interface_groups(target.text("NetworkInterfaceId"), &Vec::from_iter(groups.iter().map(String::as_str)));
        Ok(Value::Null)
    }
}

/// The subnet must have a block of each family that the mount target is to have.
fn check_address_type(body: &Value, subnet: &Value) -> Outcome<()> {
    let has_ipv4 = !subnet.flag("ipv6Native");
    let has_ipv6 = !subnet.items("ipv6CidrBlockAssociationSet").is_empty();
    let address_type = body["IpAddressType"].as_str().unwrap_or("IPV4_ONLY");
    let fits = match address_type {
        "IPV4_ONLY" => has_ipv4,
        "IPV6_ONLY" => has_ipv6,
        "DUAL_STACK" => has_ipv4 && has_ipv6,
        _ => false,
    };
    if fits { Ok(()) } else { Err(invalid(format!("The subnet does not support the address type {address_type}."))) }
}

/// The VPC's default group stands in for none.
fn requested_groups(body: &Value, vpc: &str, ec2: &Region) -> Outcome<Vec<String>> {
    let groups: Vec<_> = body.texts("SecurityGroups").map(String::from).collect();
    if groups.len() > 5 {
        return Err(bad_request("SecurityGroupLimitExceeded", "A mount target has at most five security groups."));
    }
    if let Some(id) = groups.iter().find(|id| !ec2.has_group(id, vpc)) {
        return Err(bad_request("SecurityGroupNotFound", format!("The security group '{id}' does not exist in {vpc}")));
    }
    Ok(if groups.is_empty() { vec![ec2.default_group(vpc)] } else { groups })
}

fn incorrect_state(id: &str) -> Refusal {
    Refusal::new(409, "IncorrectMountTargetState", format!("Mount target '{id}' is not available."))
}
