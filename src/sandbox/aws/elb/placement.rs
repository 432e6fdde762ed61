//! Where a new load balancer stands: its subnets, its security groups, and whether it faces the internet.

use serde_json::Value;

use super::invalid;
use crate::aws::ec2::{Region, ServiceInterface};
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

pub struct Placement {
    pub vpc: String,
    /// As EC2 shows them.
    pub subnets: Vec<Value>,
    pub groups: Vec<String>,
    pub scheme: String,
}

impl Placement {
    /// Only a network load balancer can do without groups. The others get the VPC's default group.
    pub fn read(form: &Form, ec2: &Region, needs_group: bool) -> Outcome<Placement> {
        let mapped = form.list("SubnetMappings.member").map(|mapping| mapping.text("SubnetId"));
        let mut subnets: Vec<Value> = Vec::new();
        for id in form.texts("Subnets.member").into_iter().chain(mapped) {
            let unknown = || bad_request("SubnetNotFound", format!("The subnet ID '{id}' is not valid"));
            let subnet = ec2.subnet(id).ok_or_else(unknown)?;
            let clashes = |other: &Value| {
                other["vpcId"] != subnet["vpcId"] || other["availabilityZone"] == subnet["availabilityZone"]
            };
            if subnets.iter().any(clashes) {
                let message = "The subnets must be in one VPC, and in different Availability Zones.";
                return Err(bad_request("InvalidConfigurationRequest", message));
            }
            subnets.push(subnet.clone());
        }
        let vpc =
            subnets.first().ok_or_else(|| invalid("At least one subnet must be specified"))?.text("vpcId").to_string();

        let mut groups: Vec<_> = form.texts("SecurityGroups.member").into_iter().map(String::from).collect();
        if let Some(id) = groups.iter().find(|id| !ec2.has_group(id, &vpc)) {
            return Err(bad_request(
                "InvalidSecurityGroup",
                format!("The security group '{id}' does not exist in {vpc}"),
            ));
        }
        if groups.is_empty() && needs_group {
            groups.push(ec2.default_group(&vpc));
        }

        let scheme = form.get("Scheme").unwrap_or("internet-facing");
        match scheme {
            "internet-facing" if !ec2.has_internet_gateway(&vpc) => {
                Err(bad_request("InvalidSubnet", format!("VPC {vpc} has no internet gateway")))
            }
            "internet-facing" | "internal" => Ok(Placement { vpc, subnets, groups, scheme: scheme.into() }),
            _ => Err(bad_request("InvalidScheme", format!("The scheme '{scheme}' is not valid."))),
        }
    }

    /// Adds one interface in each subnet, and returns their IDs.
    pub fn add_interfaces(&self, ec2: &mut Region, name: &str, interface_type: &str) -> Vec<String> {
        let groups: Vec<_> = self.groups.iter().map(String::as_str).collect();
        let add = |subnet: &Value| {
            ec2.add_service_interface(&ServiceInterface {
                subnet: subnet.text("subnetId"),
                groups: &groups,
                description: &format!("ELB {name}"),
                interface_type,
                requester: "amazon-elb",
                is_public: self.scheme == "internet-facing",
            })
        };
        self.subnets.iter().map(add).collect()
    }
}
