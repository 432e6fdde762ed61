//! Subnets, with their blocks and attributes.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::blocks::{blocks, has_ipv6, overlap};
use super::delays::Change;
use super::kinds::{INTERFACE, RESERVATION, ROUTE_TABLE, SUBNET, VPC};
use super::validation::{has_dependencies, invalid_combination, invalid_value, one_of, parsed};
use super::{Region, new_id, tags};
use crate::aws::call::Call;
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Api, Outcome, bad_request};
use crate::json::Fields;

const HOSTNAME_TYPE: &str = "PrivateDnsHostnameTypeOnLaunch";

/// The parameter of each attribute, and a pointer to its field.
const ATTRIBUTES: [(&str, &str); 6] = [
    ("AssignIpv6AddressOnCreation.Value", "/assignIpv6AddressOnCreation"),
    ("MapPublicIpOnLaunch.Value", "/mapPublicIpOnLaunch"),
    ("EnableDns64.Value", "/enableDns64"),
    ("EnableResourceNameDnsARecordOnLaunch.Value", "/privateDnsNameOptionsOnLaunch/enableResourceNameDnsARecord"),
    ("EnableResourceNameDnsAAAARecordOnLaunch.Value", "/privateDnsNameOptionsOnLaunch/enableResourceNameDnsAAAARecord"),
    (HOSTNAME_TYPE, "/privateDnsNameOptionsOnLaunch/hostnameType"),
];

impl Region {
    /// A subnet that a request to another service names.
    pub fn subnet(&self, id: &str) -> Option<&Value> {
        self.get(&SUBNET, id).ok()
    }

    pub(super) fn create_subnet(&mut self, call: &Call) -> Outcome {
        let form = call.form;
        let (vpc, _) = self.named(&VPC, form)?;
        let zone = match (form.get("AvailabilityZone"), form.get("AvailabilityZoneId")) {
            (Some(name), _) => self.zone("zoneName", name)?,
            (None, Some(id)) => self.zone("zoneId", id)?,
            (None, None) => self.zone("zoneName", &format!("{}a", self.name))?,
        };
        let ipv4 = parsed::<Ipv4Net>(form, "CidrBlock")?.map(|cidr| cidr.trunc());
        let ipv6 = parsed::<Ipv6Net>(form, "Ipv6CidrBlock")?.map(|cidr| cidr.trunc());
        match (form.flag("Ipv6Native")?, ipv4, ipv6) {
            (false, None, _) => return Err(missing("CidrBlock")),
            (true, _, None) => return Err(missing("Ipv6CidrBlock")),
            (true, Some(_), _) => return Err(invalid_combination("An IPv6-only subnet cannot have an IPv4 block.")),
            _ => {}
        }
        for cidr in ipv4.map(IpNet::from).into_iter().chain(ipv6.map(IpNet::from)) {
            self.check_subnet_block(vpc, cidr)?;
        }
        let id = self.add_subnet(call, vpc, &zone, ipv4, &tags::specified(form, &SUBNET)?);
        if let Some(cidr) = ipv6 {
            self.add_subnet_block(&id, cidr);
        }
        Ok(json!({"subnet": self.created(&id)}))
    }

    /// Without an IPv4 block it is IPv6-only.
    pub(super) fn add_subnet(
        &mut self,
        call: &Call,
        vpc: &str,
        zone: &Value,
        ipv4: Option<Ipv4Net>,
        tags: &[Value],
    ) -> String {
        let is_native = ipv4.is_none();
        // AWS keeps five addresses of each subnet for itself.
        let addresses = ipv4.map_or(0, |cidr| (1u64 << (32 - cidr.prefix_len())).saturating_sub(5));
        let subnet = json!({
            "vpcId": vpc, "availabilityZone": zone["zoneName"], "availabilityZoneId": zone["zoneId"],
            "cidrBlock": ipv4.map(|cidr| cidr.to_string()), "availableIpAddressCount": addresses,
            "ipv6CidrBlockAssociationSet": [], "ipv6Native": is_native, "assignIpv6AddressOnCreation": is_native,
            "enableDns64": false, "mapPublicIpOnLaunch": false, "mapCustomerOwnedIpOnLaunch": false,
            "privateDnsNameOptionsOnLaunch": {
                "hostnameType": if is_native { "resource-name" } else { "ip-name" },
                "enableResourceNameDnsARecord": false, "enableResourceNameDnsAAAARecord": is_native,
            },
            "defaultForAz": false, "state": "available", "tagSet": tags,
        });
        let id = self.add(&SUBNET, subnet);
        self.update(&id, json!({"subnetArn": call.regional_arn(Api::Ec2, &format!("subnet/{id}"))}));
        id
    }

    pub(super) fn associate_subnet_block(&mut self, form: &Form) -> Outcome {
        let (id, subnet) = self.named(&SUBNET, form)?;
        let cidr = parsed::<Ipv6Net>(form, "Ipv6CidrBlock")?.ok_or_else(|| missing("Ipv6CidrBlock"))?.trunc();
        if has_ipv6(subnet) {
            return Err(bad_request("CidrLimitExceeded", format!("The subnet {id} already has an IPv6 block.")));
        }
        self.check_subnet_block(subnet.text("vpcId"), cidr.into())?;
        Ok(json!({"subnetId": id, "ipv6CidrBlockAssociation": self.add_subnet_block(id, cidr)}))
    }

    fn check_subnet_block(&self, id: &str, cidr: IpNet) -> Outcome<()> {
        let vpc = self.stored(id);
        let length = cidr.prefix_len();
        let is_usable = match cidr {
            IpNet::V4(_) => (16..=28).contains(&length),
            IpNet::V6(_) => {
                let is_ready = |block: &Value| block["ipv6CidrBlockState"]["state"] == "associated";
                let is_associated = vpc.items("ipv6CidrBlockAssociationSet").iter().all(is_ready);
                is_associated && (44..=64).contains(&length) && length.is_multiple_of(4)
            }
        };
        if !is_usable || !blocks(vpc).any(|block| block.contains(&cidr)) {
            return Err(bad_request("InvalidSubnet.Range", format!("The CIDR '{cidr}' is invalid.")));
        }
        if self.in_vpc(&SUBNET, id).flat_map(blocks).any(|other| overlap(other, cidr)) {
            let message = format!("The CIDR '{cidr}' conflicts with another subnet");
            return Err(bad_request("InvalidSubnet.Conflict", message));
        }
        Ok(())
    }

    /// Returns the association.
    fn add_subnet_block(&mut self, subnet: &str, cidr: Ipv6Net) -> Value {
        let association = json!({
            "associationId": new_id("subnet-cidr-assoc-"), "ipv6CidrBlock": cidr.to_string(),
            "ipv6CidrBlockState": {"state": "associating"},
        });
        self.update(subnet, json!({"ipv6CidrBlockAssociationSet": [association]}));
        self.begin(Change::Ipv6Association(subnet.into()));
        association
    }

    pub(super) fn modify_subnet_attribute(&mut self, form: &Form) -> Outcome {
        let (id, subnet) = self.named(&SUBNET, form)?;
        let asked: Vec<_> = ATTRIBUTES.into_iter().filter(|(parameter, _)| form.get(parameter).is_some()).collect();
        let [(parameter, pointer)] = asked[..] else {
            return Err(invalid_combination("Exactly one attribute must be specified."));
        };
        let value = match parameter {
            HOSTNAME_TYPE => json!(one_of(form, parameter, &["ip-name", "resource-name"])?),
            _ => json!(form.flag(parameter)?),
        };
        let is_for_ipv6 = ["Ipv6", "Dns64", "AAAA"].iter().any(|part| parameter.contains(part));
        let is_associated = subnet["ipv6CidrBlockAssociationSet"][0]["ipv6CidrBlockState"]["state"] == "associated";
        let has_family = if is_for_ipv6 { is_associated } else { !subnet.flag("ipv6Native") };
        if (value == true || value == "ip-name") && !has_family {
            return Err(invalid_value(format!("The subnet {id} lacks the kind of block that {parameter} needs.")));
        }
        self.edit(id, |subnet| {
            if let Some(field) = subnet.pointer_mut(pointer) {
                *field = value;
            }
        });
        Ok(Value::Null)
    }

    /// Its reservations and its association with a route table go with it.
    pub(super) fn delete_subnet(&mut self, form: &Form) -> Outcome {
        let (id, _) = self.named(&SUBNET, form)?;
        let is_its = |resource: &Value| resource["subnetId"] == id;
        if self.all(&INTERFACE).any(is_its) {
            return Err(has_dependencies(&format!("subnet '{id}'")));
        }
        for table in self.ids(&ROUTE_TABLE, |table| table.items("associationSet").iter().any(is_its)) {
            self.edit_list(&table, "associationSet", |associations| associations.retain(|it| !is_its(it)));
        }
        for reservation in self.ids(&RESERVATION, is_its) {
            self.resources.remove(&reservation);
        }
        self.resources.remove(id);
        Ok(Value::Null)
    }
}
