//! Builds in the cloud what Kubermatic's Go controller would have built, with no help from Trowel.

use serde_json::{Value, json};
use trowel_sandbox::Service::Network;

use super::Site;
use crate::support::{aws::trusting, azure::id, cloud::text, merged};

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// Before the first numbered migration.
    Before2020,
    Today,
}

impl Site {
    /// Fills the spec in, but adds no finalizer. On OpenStack, see also [`Self::route_as_go_does`].
    pub async fn build_as_go_does(&mut self, era: Era) {
        let fields = match self.key {
            "aws" => self.build_on_aws(era).await,
            "azure" => self.build_on_azure(era).await,
            _ => self.build_on_openstack(era).await,
        };
        self.set(fields);
    }

    /// Gives the Cluster the API group and the field names of 2020, with these finalizers and this migration revision.
    pub fn turn_to_2020(&mut self, claims: &[&str], revision: u8) {
        let finalizers =
            Vec::from_iter(claims.iter().map(|claim| format!("kubermatic.io/cleanup-{}-{claim}", self.key)));
        let status = json!({"cloudMigrationRevision": revision, "conditions": [], "extendedHealth": {"cloudProviderInfrastructure": 1}});
        self.amend(
            json!({"apiVersion": "kubermatic.k8s.io/v1", "metadata": {"finalizers": finalizers}, "status": status}),
        );
        let section = self.cluster["spec"]["cloud"][self.key].as_object_mut().unwrap();
        for (today, then) in
            [("vpcID", "vpcId"), ("routeTableID", "routeTableId"), ("floatingIPPool", "floatingIpPool")]
        {
            if let Some(value) = section.remove(today) {
                section.insert(then.to_owned(), value);
            }
        }
    }

    async fn build_on_aws(&self, era: Era) -> Value {
        let aws = self.aws();
        let name = self.default_name();
        let vpc = text(&aws.ec2("DescribeVpcs", &[]).await["vpcSet"][0]["vpcId"]);
        let table = text(&aws.ec2("DescribeRouteTables", &[]).await["routeTableSet"][0]["routeTableId"]);
        let group = self.aws_group(&name).await;
        let mut rules = vec![("-1", None), ("tcp", Some(["22", "22"]))];
        if era == Era::Today {
            rules.extend([
                ("icmp", Some(["-1", "-1"])),
                ("tcp", Some(["30000", "32767"])),
                ("udp", Some(["30000", "32767"])),
            ]);
        }
        for (protocol, ports) in rules {
            let mut asked = vec![("GroupId", &*group), ("IpPermissions.1.IpProtocol", protocol)];
            asked.extend(match ports {
                Some([first, last]) => vec![
                    ("IpPermissions.1.FromPort", first),
                    ("IpPermissions.1.ToPort", last),
                    ("IpPermissions.1.IpRanges.1.CidrIp", "0.0.0.0/0"),
                ],
                None => vec![("IpPermissions.1.Groups.1.GroupId", &*group)],
            });
            aws.ec2("AuthorizeSecurityGroupIngress", &asked).await;
        }
        let subnets = aws.ec2("DescribeSubnets", &[]).await;
        let cluster_tag = format!("kubernetes.io/cluster/{}", self.name());
        let subnets = subnets["subnetSet"].as_array().unwrap().iter().map(|subnet| text(&subnet["subnetId"]));
        for id in subnets.chain([group.clone(), table.clone()]) {
            aws.ec2("CreateTags", &[("ResourceId.1", &id), ("Tag.1.Key", &cluster_tag), ("Tag.1.Value", "")]).await;
        }

        let control_plane = format!("{name}-control-plane");
        let worker = format!("{name}-worker");
        let mut fields =
            json!({"vpcID": vpc, "routeTableID": table, "securityGroupID": group, "instanceProfileName": name});
        if era == Era::Before2020 {
            self.aws_role(&name).await;
            self.aws_profile(&name, &name).await;
            return merged(fields, json!({"roleName": name}));
        }
        let owner = format!("owned-by.kubermatic.k8c.io/{}", self.name());
        let key = ("Tags.member.1.Key", &*owner);
        let value = ("Tags.member.1.Value", "");
        aws.ec2("CreateTags", &[("ResourceId.1", &group), ("Tag.1.Key", &owner), ("Tag.1.Value", "")]).await;
        for role in [&control_plane, &worker] {
            self.aws_role(role).await;
            aws.iam("TagRole", &[("RoleName", role), key, value]).await;
        }
        self.aws_profile(&name, &worker).await;
        aws.iam("TagInstanceProfile", &[("InstanceProfileName", &name), key, value]).await;
        fields["roleARN"] = json!(control_plane);
        fields
    }

    /// Creates a security group in the default VPC, with no rule and no tag. Returns its ID.
    pub async fn aws_group(&self, name: &str) -> String {
        let vpc = text(&self.aws().ec2("DescribeVpcs", &[]).await["vpcSet"][0]["vpcId"]);
        let asked = [("VpcId", &*vpc), ("GroupName", name), ("GroupDescription", "a group")];
        text(&self.aws().ec2("CreateSecurityGroup", &asked).await["groupId"])
    }

    /// Creates a role, and returns its ARN.
    pub async fn aws_role(&self, name: &str) -> String {
        let trust = trusting(&format!("arn:aws:iam::{}:root", self.aws().account), None);
        text(
            &self.aws().iam("CreateRole", &[("RoleName", name), ("AssumeRolePolicyDocument", &trust)]).await["Role"]["Arn"],
        )
    }

    pub async fn aws_profile(&self, name: &str, role: &str) {
        self.aws().iam("CreateInstanceProfile", &[("InstanceProfileName", name)]).await;
        self.aws().iam("AddRoleToInstanceProfile", &[("InstanceProfileName", name), ("RoleName", role)]).await;
    }

    /// The path of the resource with the default name, in the group with that name. `kind` is for example
    /// `routeTables`.
    pub fn azure_path(&self, kind: &str) -> String {
        let name = self.default_name();
        let provider = if kind == "availabilitySets" { "Compute" } else { "Network" };
        format!("resourceGroups/{name}/providers/Microsoft.{provider}/{kind}/{name}")
    }

    async fn build_on_azure(&self, era: Era) -> Value {
        let azure = self.azure();
        let name = self.default_name();
        let plain = |properties| json!({"location": "westeurope", "properties": properties});
        let tagged = |properties| merged(plain(properties), json!({"tags": {"cluster": self.name()}}));
        azure.put(&format!("resourceGroups/{name}"), tagged(json!({}))).await;
        azure.put(&self.azure_path("routeTables"), plain(json!({}))).await;
        let vnet = self.azure_path("virtualNetworks");
        azure.put(&vnet, tagged(json!({"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}}))).await;
        let table = (era == Era::Today).then(|| json!({"id": id(&self.azure_path("routeTables"))}));
        let subnet = merged(json!({"addressPrefix": "10.0.0.0/16"}), json!({"routeTable": table}));
        azure.put(&format!("{vnet}/subnets/{name}"), json!({"properties": subnet})).await;

        let mut rules = vec![
            azure_rule("ssh_ingress", 100, json!({"protocol": "Tcp", "destinationPortRange": "22"})),
            azure_rule("outbound_allow_all", 100, json!({"direction": "Outbound"})),
            azure_rule("a-load-balancers", 500, json!({"protocol": "Tcp", "destinationPortRange": "443"})),
        ];
        rules.extend(match era {
            Era::Today => [
                azure_rule(
                    "node_ports_ingress",
                    400,
                    json!({"sourceAddressPrefix": "0.0.0.0/0", "destinationPortRange": "30000-32767"}),
                ),
                azure_rule("icmp_by_allow_all", 800, json!({"protocol": "Icmp"})),
            ],
            Era::Before2020 => [
                azure_rule(
                    "inter_node_comm",
                    200,
                    json!({"sourceAddressPrefix": "VirtualNetwork", "destinationAddressPrefix": "VirtualNetwork"}),
                ),
                azure_rule("azure_load_balancer", 300, json!({"sourceAddressPrefix": "AzureLoadBalancer"})),
            ],
        });
        azure.put(&self.azure_path("networkSecurityGroups"), tagged(json!({"securityRules": rules}))).await;
        // This set has two fault domains, although today's table gives its region three.
        let counts = json!({"platformFaultDomainCount": 2, "platformUpdateDomainCount": 20});
        let set = if era == Era::Today { tagged(counts) } else { plain(counts) };
        azure.put(&self.azure_path("availabilitySets"), merged(set, json!({"sku": {"name": "Aligned"}}))).await;
        Value::from_iter(
            ["resourceGroup", "vnet", "subnet", "routeTable", "securityGroup", "availabilitySet"]
                .map(|field| (field, &*name)),
        )
    }

    /// Builds only the network and the security group.
    async fn build_on_openstack(&self, era: Era) -> Value {
        let project = self.project();
        let name = self.default_name();
        project.create("network", json!({"name": name})).await;
        let description = "Contains security rules for the Kubernetes worker nodes";
        let group =
            project.create("security_group", json!({"name": name, "description": description})).await["id"].take();
        let ports =
            |protocol, first, last| json!({"protocol": protocol, "port_range_min": first, "port_range_max": last});
        let mut rules = vec![json!({"remote_group_id": group}), ports("tcp", 22, 22)];
        if era == Era::Today {
            rules.push(json!({"protocol": "icmp"}));
            rules.extend(
                ["tcp", "udp"]
                    .map(|protocol| merged(ports(protocol, 30000, 32767), json!({"remote_ip_prefix": "0.0.0.0/0"}))),
            );
        }
        for rule in rules {
            let common = json!({"security_group_id": group, "direction": "ingress", "ethertype": "IPv4"});
            project.create("security_group_rule", merged(rule, common)).await;
        }
        json!({"network": name, "securityGroups": name, "floatingIPPool": "public"})
    }

    /// Builds the subnet and the router. The router has no tags, as before Kubermatic v2.28.
    pub async fn route_as_go_does(&mut self) {
        let project = self.project().clone();
        let name = self.default_name();
        let networks = project.ok(Network, "GET", &format!("networks?name={name}&name=public"), Value::Null).await;
        let id = |name: &str| {
            networks["networks"].as_array().unwrap().iter().find(|network| network["name"] == name).unwrap()["id"]
                .clone()
        };
        let subnet = json!({"name": name, "network_id": id(&name), "ip_version": 4, "cidr": "192.168.1.0/24"});
        let subnet = project.create("subnet", subnet).await["id"].take();
        let router = json!({"name": name, "external_gateway_info": {"network_id": id("public")}});
        let router = text(&project.create("router", router).await["id"]);
        project
            .ok(Network, "PUT", &format!("routers/{router}/add_router_interface"), json!({"subnet_id": subnet}))
            .await;
        self.set(json!({"subnetID": subnet, "routerID": router}));
    }
}

/// A rule that allows all inbound traffic, with the fields of `narrowed` merged in.
pub fn azure_rule(name: &str, priority: u16, narrowed: Value) -> Value {
    let open = json!({
        "access": "Allow", "direction": "Inbound", "priority": priority, "protocol": "*", "sourceAddressPrefix": "*",
        "sourcePortRange": "*", "destinationAddressPrefix": "*", "destinationPortRange": "*",
    });
    json!({"name": name, "properties": merged(open, narrowed)})
}
