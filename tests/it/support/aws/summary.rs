//! All that an account holds outside its default VPC, in the form that the Go extension's recordings have.

use std::{cmp::Reverse, net::Ipv6Addr};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::Aws;
use crate::support::{cloud::text, merged};

/// By ID. Each object has a `label`, which names it without its ID.
#[derive(Debug, PartialEq)]
pub struct Summary(pub Map<String, Value>);

impl Aws {
    pub async fn summary(&self) -> Summary {
        let mut summary = Summary(Map::new());
        self.add_vpcs(&mut summary).await;
        self.add_subnets(&mut summary).await;
        self.add_routing(&mut summary).await;
        self.add_groups_and_key_pairs(&mut summary).await;
        self.add_iam(&mut summary).await;
        self.add_file_systems_and_balancers(&mut summary).await;
        let all = summary.0.clone();
        summary.0.retain(|_, it| it["vpc"].as_str().is_none_or(|vpc| all.contains_key(vpc)));
        summary
    }

    /// The same for any two accounts that hold the same.
    pub async fn census(&self) -> Value {
        self.summary().await.comparable()
    }

    async fn all(&self, action: &str, set: &str) -> Vec<Value> {
        items(&self.run(action).await[set]).to_vec()
    }

    async fn add_vpcs(&self, summary: &mut Summary) {
        for vpc in self.all("DescribeVpcs", "vpcSet").await.iter().filter(|vpc| vpc["isDefault"] != "true") {
            let is_on = async |attribute: &str| {
                let line = format!("DescribeVpcAttribute VpcId={} Attribute={attribute}", text(&vpc["vpcId"]));
                self.read(&line, &format!("/{attribute}/value")).await == "true"
            };
            let fields = json!({
                "cidr": vpc["cidrBlock"], "ipv6": ipv6_blocks(vpc), "dhcp": vpc["dhcpOptionsId"],
                "tenancy": vpc["instanceTenancy"],
                "dnsSupport": is_on("enableDnsSupport").await, "dnsHostnames": is_on("enableDnsHostnames").await,
            });
            summary.add(vpc, "vpcId", fields);
        }
        let sets = self.all("DescribeDhcpOptions", "dhcpOptionsSet").await;
        // The one without tags is the default VPC's.
        for set in sets.iter().filter(|set| !items(&set["tagSet"]).is_empty()) {
            let options = items(&set["dhcpConfigurationSet"]).iter();
            let options = Value::from_iter(options.map(|it| (text(&it["key"]), each(&it["valueSet"], "value"))));
            summary.add(set, "dhcpOptionsId", json!({"options": options}));
        }
        for (action, set, id) in [
            ("DescribeInternetGateways", "internetGatewaySet", "internetGatewayId"),
            ("DescribeEgressOnlyInternetGateways", "egressOnlyInternetGatewaySet", "egressOnlyInternetGatewayId"),
        ] {
            for gateway in self.all(action, set).await {
                summary.add(&gateway, id, json!({"vpc": gateway["attachmentSet"][0]["vpcId"]}));
            }
        }
    }

    async fn add_subnets(&self, summary: &mut Summary) {
        for subnet in self.all("DescribeSubnets", "subnetSet").await {
            let mut reserved = Vec::new();
            if !ipv6_blocks(&subnet).is_empty() {
                let line = format!("GetSubnetCidrReservations SubnetId={}", text(&subnet["subnetId"]));
                let all = self.all(&line, "subnetIpv6CidrReservationSet").await;
                reserved.extend(all.iter().map(|it| format!("{} {}", text(&it["cidr"]), text(&it["reservationType"]))));
            }
            let names = &subnet["privateDnsNameOptionsOnLaunch"];
            let switches = ["Ipv6Native", "EnableDns64", "AssignIpv6AddressOnCreation", "MapPublicIpOnLaunch"];
            let fields = json!({
                "vpc": subnet["vpcId"], "zone": subnet["availabilityZone"], "cidr": subnet["cidrBlock"],
                "ipv6": ipv6_blocks(&subnet), "reserved": reserved,
                "names": {
                    "HostnameType": names["hostnameType"],
                    "EnableResourceNameDnsARecord": names["enableResourceNameDnsARecord"] == "true",
                    "EnableResourceNameDnsAAAARecord": names["enableResourceNameDnsAAAARecord"] == "true",
                },
                "on": Vec::from_iter(switches.iter().filter(|name| subnet[in_ec2s_case(name)] == "true")),
            });
            summary.add(&subnet, "subnetId", fields);
        }
    }

    async fn add_routing(&self, summary: &mut Summary) {
        for table in self.all("DescribeRouteTables", "routeTableSet").await {
            let routes = items(&table["routeSet"]).iter().filter(|route| route["gatewayId"] != "local").map(|route| {
                let first = |names: &[&str]| names.iter().find_map(|name| route[*name].as_str());
                let to = first(&["destinationCidrBlock", "destinationIpv6CidrBlock"]).unwrap_or("prefix-list");
                format!("{to} {}", first(&["gatewayId", "natGatewayId", "egressOnlyInternetGatewayId"]).unwrap())
            });
            let of_subnets = items(&table["associationSet"]).iter().filter(|it| it["subnetId"].is_string());
            let associations = of_subnets.map(|it| (text(&it["subnetId"]), it["routeTableAssociationId"].clone()));
            let fields = json!({"vpc": table["vpcId"], "routes": Vec::from_iter(routes), "associations": Value::from_iter(associations)});
            summary.add(&table, "routeTableId", fields);
        }
        for address in self.all("DescribeAddresses", "addressesSet").await {
            summary.add(&address, "allocationId", json!({"ip": address["publicIp"]}));
        }
        for it in self.all("DescribeNatGateways", "natGatewaySet").await.iter().filter(|it| is_alive(it)) {
            let address = &it["natGatewayAddressSet"][0]["allocationId"];
            summary.add(it, "natGatewayId", json!({"vpc": it["vpcId"], "subnet": it["subnetId"], "address": address}));
        }
        for it in self.all("DescribeVpcEndpoints", "vpcEndpointSet").await.iter().filter(|it| is_alive(it)) {
            let fields = json!({
                "vpc": it["vpcId"], "service": it["serviceName"], "addressType": it["ipAddressType"],
                "routeTables": it["routeTableIdSet"],
            });
            summary.add(it, "vpcEndpointId", fields);
        }
    }

    async fn add_groups_and_key_pairs(&self, summary: &mut Summary) {
        for group in self.all("DescribeSecurityGroups", "securityGroupInfo").await {
            let mut rules = Vec::new();
            for (direction, list) in [("in", "ipPermissions"), ("out", "ipPermissionsEgress")] {
                for it in items(&group[list]) {
                    let protocol = text(&it["ipProtocol"]);
                    let ports = || format!("{}-{}", text(&it["fromPort"]), text(&it["toPort"]));
                    let ports = if protocol == "-1" { "all".to_owned() } else { ports() };
                    let peers = [("groups", "groupId"), ("ipRanges", "cidrIp"), ("ipv6Ranges", "cidrIpv6")];
                    let peers = peers.iter().flat_map(|(list, field)| each(&it[list], field));
                    rules.extend(peers.map(|peer| format!("{direction} {protocol} {ports} {peer}")));
                }
            }
            let name = text(&group["groupName"]);
            let fields = json!({
                "label": format!("sg<{name}>"), "vpc": group["vpcId"], "name": name,
                "description": group["groupDescription"], "rules": rules,
            });
            summary.add(&group, "groupId", fields);
        }
        for pair in self.all("DescribeKeyPairs", "keySet").await {
            summary.add(&pair, "keyPairId", json!({"name": pair["keyName"], "fingerprint": pair["keyFingerprint"]}));
        }
    }

    async fn add_iam(&self, summary: &mut Summary) {
        let document = |encoded: &Value| {
            serde_json::from_str::<Value>(&percent_decode_str(&text(encoded)).decode_utf8_lossy()).unwrap()
        };
        for role in self.all("iam:ListRoles", "Roles").await {
            let name = text(&role["RoleName"]);
            let mut policies = json!({});
            for policy in self.all(&format!("iam:ListRolePolicies RoleName={name}"), "PolicyNames").await {
                let found = self.run(&format!("iam:GetRolePolicy RoleName={name} PolicyName={}", text(&policy))).await;
                policies[text(&policy)] = document(&found["PolicyDocument"]);
            }
            let fields = json!({
                "label": format!("role<{name}>"), "tags": {}, "path": role["Path"],
                "trust": document(&role["AssumeRolePolicyDocument"]), "policies": policies,
            });
            summary.0.insert(format!("role/{}", text(&role["RoleId"])), fields);
        }
        for it in self.all("iam:ListInstanceProfiles", "InstanceProfiles").await {
            let label = format!("profile<{}>", text(&it["InstanceProfileName"]));
            let fields =
                json!({"label": label, "tags": {}, "path": it["Path"], "roles": each(&it["Roles"], "RoleName")});
            summary.0.insert(format!("profile/{}", text(&it["InstanceProfileId"])), fields);
        }
    }

    async fn add_file_systems_and_balancers(&self, summary: &mut Summary) {
        for it in items(&self.efs("GET", "file-systems", Value::Null).await["FileSystems"]) {
            let id = text(&it["FileSystemId"]);
            let tags = Value::from_iter(items(&it["Tags"]).iter().map(|tag| (text(&tag["Key"]), tag["Value"].clone())));
            let label = format!("fs<{}>", tags["Name"].as_str().unwrap_or_default());
            let fields =
                json!({"label": label, "tags": tags, "encrypted": it["Encrypted"], "token": it["CreationToken"]});
            let targets = self.efs("GET", &format!("mount-targets?FileSystemId={id}"), Value::Null).await;
            for target in items(&targets["MountTargets"]) {
                let label = format!("fsmt<{}>", text(&summary.0[&text(&target["SubnetId"])]["zone"]));
                let fields = json!({"label": label, "tags": {}, "fileSystem": id, "subnet": target["SubnetId"]});
                summary.0.insert(text(&target["MountTargetId"]), fields);
            }
            summary.0.insert(id, fields);
        }
        for (kind, action, list, field) in [
            ("elb", "elb:DescribeLoadBalancers", "LoadBalancerDescriptions", "LoadBalancerName"),
            ("elbv2", "elbv2:DescribeLoadBalancers", "LoadBalancers", "LoadBalancerName"),
            ("targets", "elbv2:DescribeTargetGroups", "TargetGroups", "TargetGroupName"),
        ] {
            for name in each(&self.run(action).await[list], field) {
                summary.0.insert(format!("{kind}/{name}"), json!({"label": format!("{kind}<{name}>")}));
            }
        }
    }
}

impl Summary {
    fn add(&mut self, object: &Value, id: &str, fields: Value) {
        let id = text(&object[id]);
        let tags =
            Value::from_iter(items(&object["tagSet"]).iter().map(|tag| (text(&tag["key"]), tag["value"].clone())));
        let label = format!("{}<{}>", id.split('-').next().unwrap(), tags["Name"].as_str().unwrap_or("implicit"));
        self.0.insert(id, merged(json!({"label": label, "tags": tags}), fields));
    }

    /// Sorted, and with repeats.
    pub fn labels(&self) -> Vec<String> {
        let mut labels = Vec::from_iter(self.0.values().map(|it| text(&it["label"])));
        labels.sort();
        labels
    }

    /// Which of the workers' subnets has the Services' range depends on their IDs, so the ranges stand apart.
    pub fn comparable(&self) -> Value {
        let mut objects = Vec::from_iter(self.0.values().map(trowel_api::patch::pruned));
        let reserved = objects.iter_mut().filter_map(|it| it.as_object_mut()?.remove("reserved"));
        let reserved = Vec::from_iter(reserved.flat_map(|ranges| items(&ranges).to_vec()));
        self.without_ids(&json!({"objects": objects, "reserved": reserved}))
    }

    /// With a label in place of all that AWS chooses, and with every list sorted.
    pub fn without_ids(&self, value: &Value) -> Value {
        let mut names = Vec::new();
        for (id, it) in &self.0 {
            let label = text(&it["label"]);
            names.extend(it["ip"].as_str().map(|ip| (format!("{ip}/32"), format!("{label}/32"))));
            names.extend(it["ip"].as_str().map(|ip| (format!("\"{ip}\""), format!("\"{label}\""))));
            for (subnet, association) in it["associations"].as_object().into_iter().flatten() {
                names.push((text(association), format!("association of {}", text(&self.0[subnet]["label"]))));
            }
            for range in items(&it["reserved"]) {
                names.push((text(range).split(' ').next().unwrap().to_owned(), "the Services' range".to_owned()));
            }
            for block in items(&it["ipv6"]).iter().map(text).filter(|_| id.starts_with("vpc-")) {
                let start = u128::from(block.split('/').next().unwrap().parse::<Ipv6Addr>().unwrap());
                names.extend(
                    (0..256).map(|n| (format!("{}/64", Ipv6Addr::from(start + (n << 64))), format!("/64 {n}"))),
                );
                names.push((block, "/56".to_owned()));
            }
            names.push((id.clone(), label));
        }
        names.sort_by_key(|(chosen, _)| Reverse(chosen.len()));
        let replaced = names.iter().fold(value.to_string(), |json, (chosen, name)| json.replace(chosen, name));
        let mut value = serde_json::from_str(&replaced).unwrap();
        sort_lists(&mut value);
        value
    }
}

fn sort_lists(value: &mut Value) {
    match value {
        Value::Array(all) => {
            all.iter_mut().for_each(sort_lists);
            all.sort_by_cached_key(|it| (it["label"].to_string(), it.to_string()));
        }
        Value::Object(fields) => {
            fields.values_mut().for_each(sort_lists);
            fields.sort_keys();
        }
        _ => {}
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// EC2's replies begin with a small letter what its requests and its SDKs begin with a capital.
pub fn in_ec2s_case(name: &str) -> String {
    name[..1].to_lowercase() + &name[1..]
}

fn each(list: &Value, field: &str) -> Vec<String> {
    items(list).iter().map(|it| text(&it[field])).collect()
}

fn ipv6_blocks(object: &Value) -> Vec<String> {
    each(&object["ipv6CidrBlockAssociationSet"], "ipv6CidrBlock")
}

fn is_alive(object: &Value) -> bool {
    object["state"] != "deleted" && object["state"] != "failed"
}
