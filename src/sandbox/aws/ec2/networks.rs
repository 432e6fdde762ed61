//! VPCs with their subnets, route tables and network interfaces. Only tests create these, so addresses are not checked
//! for overlap.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::kinds::{GROUP, INTERFACE, ROUTE_TABLE, SUBNET, VPC};
use super::validation::invalid_value;
use super::{Region, tags};
use crate::aws::form::Form;
use crate::aws::wire::Outcome;
use crate::json::{Fields, new_hex_id};

impl Region {
    pub(super) fn add_default_vpc(&mut self, region: &str) {
        let vpc = self.add_vpc(json!({"cidrBlock": "172.31.0.0/16", "isDefault": true, "state": "available"}));
        for (zone, start) in [('a', 0), ('b', 16), ('c', 32)] {
            let subnet = json!({
                "vpcId": vpc["vpcId"], "cidrBlock": format!("172.31.{start}.0/20"),
                "availabilityZone": format!("{region}{zone}"), "defaultForAz": true, "state": "available",
            });
            self.add(&SUBNET, subnet);
        }
    }

    pub(super) fn create_vpc(&mut self, form: &Form) -> Outcome {
        let cidr = cidr(form)?;
        let tags = tags::specified(form, &VPC)?;
        let vpc = self.add_vpc(json!({"cidrBlock": cidr, "isDefault": false, "state": "available", "tagSet": tags}));
        Ok(json!({"vpc": vpc}))
    }

    pub(super) fn create_subnet(&mut self, form: &Form, region: &str) -> Outcome {
        let subnet = json!({
            "vpcId": self.get(&VPC, form.required("VpcId")?)?["vpcId"], "cidrBlock": cidr(form)?,
            "availabilityZone": form.get("AvailabilityZone").map_or(format!("{region}a"), String::from),
            "defaultForAz": false, "state": "available", "tagSet": tags::specified(form, &SUBNET)?,
        });
        Ok(json!({"subnet": self.add(&SUBNET, subnet)}))
    }

    pub(super) fn create_route_table(&mut self, form: &Form) -> Outcome {
        let mut table = route_table(self.get(&VPC, form.required("VpcId")?)?, json!([]));
        table["tagSet"] = json!(tags::specified(form, &ROUTE_TABLE)?);
        Ok(json!({"routeTable": self.add(&ROUTE_TABLE, table)}))
    }

    pub(super) fn create_interface(&mut self, form: &Form) -> Outcome {
        let subnet = self.get(&SUBNET, form.required("SubnetId")?)?;
        let group = |id| self.get(&GROUP, id).map(|group| json!({"groupId": id, "groupName": group["groupName"]}));
        let groups = form.texts("SecurityGroupId").into_iter().map(group).collect::<Outcome<Vec<_>>>()?;
        let interface = json!({
            "subnetId": subnet["subnetId"], "vpcId": subnet["vpcId"], "groupSet": groups, "status": "available",
        });
        Ok(json!({"networkInterface": self.add(&INTERFACE, interface)}))
    }

    pub(super) fn delete_interface(&mut self, form: &Form) -> Outcome {
        let id = form.required("NetworkInterfaceId")?;
        self.get(&INTERFACE, id)?;
        self.resources.remove(id);
        Ok(Value::Null)
    }

    /// Also adds the main route table and the default group that every VPC has.
    fn add_vpc(&mut self, fields: Value) -> Value {
        let vpc = self.add(&VPC, fields);
        let main = json!([{"routeTableAssociationId": format!("rtbassoc-{:.17}", new_hex_id()), "main": true}]);
        self.add(&ROUTE_TABLE, route_table(&vpc, main));
        self.add_default_group(vpc.text("vpcId"));
        vpc
    }
}

fn route_table(vpc: &Value, associations: Value) -> Value {
    let local = json!({"destinationCidrBlock": vpc["cidrBlock"], "gatewayId": "local", "state": "active"});
    json!({"vpcId": vpc["vpcId"], "routeSet": [local], "associationSet": associations})
}

fn cidr(form: &Form) -> Outcome<String> {
    let text = form.required("CidrBlock")?;
    let cidr: Ipv4Net = text.parse().map_err(|_| invalid_value(format!("{text} is not a valid CIDR block.")))?;
    Ok(cidr.trunc().to_string())
}
