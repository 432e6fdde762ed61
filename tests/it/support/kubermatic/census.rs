//! Lists what is in a Cluster's cloud, in forms that tests can compare.

use serde_json::{Value, json};

use super::{Site, SiteCloud};
use crate::support::{aws::Aws, cloud::text, inventory::inventory};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Site {
    /// Every resource with all its fields, including its ID.
    pub async fn inventory(&self) -> Value {
        match &*self.cloud {
            SiteCloud::Aws(aws) => aws_inventory(aws).await,
            SiteCloud::Azure(azure) => json!(azure.everything().await),
            SiteCloud::OpenStack(_, project) => {
                let mut all = inventory(project).await;
                // Kubermatic's pass does not wait for a router's port, which becomes active in its own time.
                for port in all["port"].as_array_mut().unwrap() {
                    port["status"] = Value::Null;
                }
                all
            }
        }
    }

    /// A sorted line for each resource, tag, rule and link, with no ID, and `<c>` for the cluster's name.
    pub async fn census(&self) -> Vec<String> {
        let all = self.inventory().await;
        let lines = match &*self.cloud {
            SiteCloud::Aws(_) => aws_census(&all),
            SiteCloud::Azure(_) => items(&all).flat_map(azure_census).collect(),
            SiteCloud::OpenStack(..) => openstack_census(&all),
        };
        let mut lines: Vec<_> = lines.iter().map(|line| line.replace('"', "").replace(&self.name(), "<c>")).collect();
        lines.sort();
        lines
    }

    /// The lines of the census that begin with `start`, without that prefix.
    pub async fn lines(&self, start: &str) -> Vec<String> {
        self.census().await.iter().filter_map(|line| Some(line.strip_prefix(start)?.trim().to_owned())).collect()
    }
}

async fn aws_inventory(aws: &Aws) -> Value {
    let mut all = json!({"roles": [], "profiles": []});
    for (action, list) in
        [("SecurityGroups", "securityGroupInfo"), ("Subnets", "subnetSet"), ("RouteTables", "routeTableSet")]
    {
        all[list] = aws.ec2(&format!("Describe{action}"), &[]).await[list].take();
    }
    for listed in items(&aws.iam("ListRoles", &[]).await["Roles"]) {
        let name = [("RoleName", listed["RoleName"].as_str().unwrap())];
        let mut role = aws.iam("GetRole", &name).await["Role"].take();
        role["policies"] = json!({});
        for policy in items(&aws.iam("ListRolePolicies", &name).await["PolicyNames"]).map(text) {
            let document = aws.iam("GetRolePolicy", &[name[0], ("PolicyName", &policy)]).await;
            role["policies"][policy] = document["PolicyDocument"].clone();
        }
        all["roles"].as_array_mut().unwrap().push(role);
    }
    for listed in items(&aws.iam("ListInstanceProfiles", &[]).await["InstanceProfiles"]) {
        let name = [("InstanceProfileName", listed["InstanceProfileName"].as_str().unwrap())];
        all["profiles"]
            .as_array_mut()
            .unwrap()
            .push(aws.iam("GetInstanceProfile", &name).await["InstanceProfile"].take());
    }
    all
}

fn aws_census(all: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let kinds = [
        ("group", "securityGroupInfo", "groupName"),
        ("subnet", "subnetSet", "availabilityZone"),
        ("table", "routeTableSet", ""),
        ("role", "roles", "RoleName"),
        ("profile", "profiles", "InstanceProfileName"),
    ];
    for (kind, list, name_field) in kinds {
        for resource in items(&all[list]) {
            let name = resource[name_field].as_str().unwrap_or("-");
            lines.extend(aws_resource_lines(kind, name, resource));
        }
    }
    lines
}

fn aws_resource_lines(kind: &str, name: &str, resource: &Value) -> Vec<String> {
    let mut lines = vec![format!("{kind} {name}")];
    let ec2_tags = items(&resource["tagSet"]).map(|tag| &tag["key"]);
    let iam_tags = items(&resource["Tags"]).map(|tag| &tag["Key"]);
    for key in ec2_tags.chain(iam_tags) {
        lines.push(format!("tag {key} on {kind} {name}"));
    }
    for (policy, _) in resource["policies"].as_object().into_iter().flatten() {
        lines.push(format!("policy {policy} on {name}"));
    }
    for role in items(&resource["Roles"]) {
        lines.push(format!("link {} in {name}", role["RoleName"]));
    }
    if name == "default" {
        return lines;
    }
    for permission in items(&resource["ipPermissions"]) {
        let ipv4 = items(&permission["ipRanges"]).map(|range| text(&range["cidrIp"]));
        let ipv6 = items(&permission["ipv6Ranges"]).map(|range| text(&range["cidrIpv6"]));
        let groups = items(&permission["groups"]).map(|_| "group".to_owned());
        let port = permission["fromPort"].as_str().filter(|port| *port != "-1").unwrap_or("*");
        for source in ipv4.chain(ipv6).chain(groups) {
            lines.push(format!("rule {} {port} {source}", permission["ipProtocol"]));
        }
    }
    lines
}

fn azure_census(resource: &Value) -> Vec<String> {
    let properties = &resource["properties"];
    let kind = text(&resource["type"]);
    let mut lines =
        vec![format!("{} {} {}", kind.rsplit('/').next().unwrap(), resource["name"], resource["tags"]["cluster"])];
    let either = |properties: &Value, one: &str| {
        Vec::from_iter(items(&properties[format!("{one}es")]).chain([&properties[one]]).filter_map(Value::as_str))
            .join(",")
    };
    for rule in items(&properties["securityRules"]) {
        let fields = ["priority", "access", "protocol", "destinationPortRange"]
            .map(|field| rule["properties"][field].to_string());
        lines.push(format!(
            "rule {} {} {}",
            rule["name"],
            fields.join(" "),
            either(&rule["properties"], "sourceAddressPrefix")
        ));
    }
    if !kind.ends_with("/virtualNetworks") {
        return lines;
    }
    for subnet in items(&properties["subnets"]) {
        let table = subnet["properties"]["routeTable"]["id"].as_str().and_then(|id| id.rsplit('/').next());
        lines.push(format!(
            "subnet {} {} {}",
            subnet["name"],
            either(&subnet["properties"], "addressPrefix"),
            table.unwrap_or("-")
        ));
    }
    lines
}

fn openstack_census(all: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in ["network", "subnet", "router", "security_group"] {
        for resource in items(&all[kind]) {
            lines.push(format!("{kind} {}", resource["name"]));
            lines.extend(items(&resource["tags"]).map(|tag| format!("tag {tag}")));
            if resource["external_gateway_info"].is_object() {
                lines.push(format!("gateway {}", resource["name"]));
            }
        }
    }
    for port in items(&all["port"]).filter(|port| port["device_owner"] == "network:router_interface") {
        let subnets =
            items(&all["subnet"]).filter(|subnet| items(&port["fixed_ips"]).any(|ip| ip["subnet_id"] == subnet["id"]));
        lines.extend(subnets.map(|subnet| format!("interface {}", subnet["name"])));
    }
    for rule in items(&all["security_group_rule"]).filter(|rule| rule["direction"] == "ingress") {
        let anywhere = if rule["ethertype"] == "IPv4" { "0.0.0.0/0" } else { "::/0" };
        let source = if rule["remote_group_id"].is_null() {
            rule["remote_ip_prefix"].as_str().unwrap_or(anywhere)
        } else {
            "group"
        };
        let port = rule["port_range_min"].as_u64().map_or("*".to_owned(), |port| port.to_string());
        lines.push(format!("rule {} {port} {source}", rule["protocol"].as_str().unwrap_or("-1")));
    }
    lines
}
