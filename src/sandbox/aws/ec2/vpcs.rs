//! VPCs and their attributes.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::blocks::{checked_vpc_range, ipv4_association};
use super::kinds::{EGRESS_GATEWAY, ENDPOINT, GROUP, INTERNET_GATEWAY, ROUTE_TABLE, SUBNET, VPC};
use super::validation::{has_dependencies, invalid_combination, one_of, parsed};
use super::{Region, UNSHOWN, tags};
use crate::aws::call::Call;
use crate::aws::form::{Form, missing};
use crate::aws::wire::Outcome;
use crate::json::{Fields, overlay};

/// Each attribute as `DescribeVpcAttribute` names it, and the parameter that changes it.
const ATTRIBUTES: [(&str, &str); 3] = [
    ("enableDnsSupport", "EnableDnsSupport.Value"),
    ("enableDnsHostnames", "EnableDnsHostnames.Value"),
    ("enableNetworkAddressUsageMetrics", "EnableNetworkAddressUsageMetrics.Value"),
];

impl Region {
    pub(super) fn add_default_vpc(&mut self, call: &Call) {
        let block = |third, length| Ipv4Net::new_assert([172, 31, third, 0].into(), length);
        let vpc = self.add_vpc(block(0, 16), json!({"isDefault": true}));
        self.edit(&vpc, |vpc| vpc[UNSHOWN]["enableDnsHostnames"] = json!(true));
        for (zone, third) in self.zones().iter().zip([0, 16, 32]) {
            let subnet = self.add_subnet(call, &vpc, zone, Some(block(third, 20)), &[]);
            self.update(&subnet, json!({"defaultForAz": true, "mapPublicIpOnLaunch": true}));
        }
    }

    /// Whether a request to another service may use this VPC.
    pub fn has_vpc(&self, id: &str) -> bool {
        self.get(&VPC, id).is_ok()
    }

    pub(super) fn create_vpc(&mut self, call: &Call) -> Outcome {
        let form = call.form;
        let cidr = checked_vpc_range(parsed(form, "CidrBlock")?.ok_or_else(|| missing("CidrBlock"))?)?;
        let tenancy = one_of(form, "InstanceTenancy", &["default", "dedicated"])?.unwrap_or("default");
        let tags = tags::specified(form, &VPC)?;
        let ipv6 = self.requested_ipv6_block(form)?;
        self.check_quota(call, "vpcs", &VPC, "VpcLimitExceeded")?;
        let id = self.add_vpc(cidr, json!({"instanceTenancy": tenancy, "tagSet": tags}));
        if let Some(block) = ipv6 {
            self.add_ipv6_block(&id, block);
        }
        Ok(json!({"vpc": overlay(self.created(&id), &json!({"state": "pending"}))}))
    }

    /// Also adds the main route table and the default group that every VPC has.
    fn add_vpc(&mut self, cidr: Ipv4Net, fields: Value) -> String {
        let defaults = json!({
            "cidrBlock": cidr.to_string(), "cidrBlockAssociationSet": [ipv4_association(cidr)],
            "ipv6CidrBlockAssociationSet": [], "dhcpOptionsId": self.default_dhcp_options,
            "instanceTenancy": "default", "isDefault": false, "state": "available",
            UNSHOWN: {"enableDnsSupport": true},
        });
        let id = self.add(&VPC, overlay(defaults, &fields));
        self.add_main_route_table(&id);
        self.add_default_group(&id);
        id
    }

    pub(super) fn describe_vpc_attribute(&self, form: &Form) -> Outcome {
        let name = one_of(form, "Attribute", &ATTRIBUTES.map(|(name, _)| name))?.ok_or_else(|| missing("Attribute"))?;
        let (id, vpc) = self.named(&VPC, form)?;
        Ok(json!({"vpcId": id, name: {"value": vpc[UNSHOWN].flag(name)}}))
    }

    pub(super) fn modify_vpc_attribute(&mut self, form: &Form) -> Outcome {
        let (id, _) = self.named(&VPC, form)?;
        let asked: Vec<_> = ATTRIBUTES.into_iter().filter(|(_, parameter)| form.get(parameter).is_some()).collect();
        let [(name, parameter)] = asked[..] else {
            return Err(invalid_combination("Exactly one attribute must be specified."));
        };
        let value = form.flag(parameter)?;
        self.edit(id, |vpc| vpc[UNSHOWN][name] = json!(value));
        Ok(Value::Null)
    }

    /// The main route table and the default group go with it. Anything else in it must go first.
    pub(super) fn delete_vpc(&mut self, form: &Form) -> Outcome {
        let (id, _) = self.named(&VPC, form)?;
        let tables = self.ids(&ROUTE_TABLE, |table| table["vpcId"] == id);
        let groups = self.ids(&GROUP, |group| group["vpcId"] == id);
        let holds = |kind| self.in_vpc(kind, id).next().is_some();
        let has_gateway = |kind| self.gateway_of(kind, id).is_some();
        if tables.len() > 1
            || groups.len() > 1
            || holds(&SUBNET)
            || holds(&ENDPOINT)
            || has_gateway(&INTERNET_GATEWAY)
            || has_gateway(&EGRESS_GATEWAY)
        {
            return Err(has_dependencies(&format!("vpc '{id}'")));
        }
        for part in tables.iter().chain(&groups) {
            self.resources.remove(part);
            self.rules.remove(part);
        }
        self.resources.remove(id);
        Ok(Value::Null)
    }
}
