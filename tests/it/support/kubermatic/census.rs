//! What is in a Cluster's cloud, as its owner sees it.

use serde_json::{Value, json};

use super::{Ground, Site};
use crate::support::{aws::Aws, cloud::text, inventory::inventory};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Site {
    /// Everything, whole and with its ID.
    pub async fn inventory(&self) -> Value {
        match &*self.ground {
            Ground::Aws(aws) => aws_inventory(aws).await,
            Ground::Azure(azure) => json!(azure.everything().await),
            Ground::OpenStack(_, project) => inventory(project).await,
        }
    }

    /// A sorted line for each resource, tag, rule and link, with no ID, and `<c>` for the cluster's name.
    pub async fn census(&self) -> Vec<String> {
        let all = self.inventory().await;
        let lines = match &*self.ground {
            Ground::Aws(_) => aws_census(&all),
            Ground::Azure(_) => items(&all).flat_map(azure_census).collect(),
            Ground::OpenStack(..) => openstack_census(&all),
        };
        let mut lines: Vec<_> = lines.iter().map(|line| line.replace('"', "").replace(&self.name(), "<c>")).collect();
        lines.sort();
        lines
    }

    /// The lines of the census that begin so, without that beginning.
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
    for (kind, name, it) in
        kinds.into_iter().flat_map(|(kind, list, name)| items(&all[list]).map(move |it| (kind, &it[name], it)))
    {
        let name = name.as_str().unwrap_or("-");
        lines.push(format!("{kind} {name}"));
        let tags = items(&it["tagSet"]).map(|tag| &tag["key"]).chain(items(&it["Tags"]).map(|tag| &tag["Key"]));
        lines.extend(tags.map(|key| format!("tag {key} on {kind} {name}")));
        lines.extend(
            it["policies"].as_object().into_iter().flatten().map(|(policy, _)| format!("policy {policy} on {name}")),
        );
        lines.extend(items(&it["Roles"]).map(|role| format!("link {} in {name}", role["RoleName"])));
        for permission in items(&it["ipPermissions"]).filter(|_| name != "default") {
            let ranges = items(&permission["ipRanges"]).map(|it| text(&it["cidrIp"]));
            let ranges = ranges.chain(items(&permission["ipv6Ranges"]).map(|it| text(&it["cidrIpv6"])));
            let port = permission["fromPort"].as_str().filter(|port| *port != "-1").unwrap_or("*");
            let sources = ranges.chain(items(&permission["groups"]).map(|_| "group".to_owned()));
            lines.extend(sources.map(|source| format!("rule {} {port} {source}", permission["ipProtocol"])));
        }
    }
    lines
}

fn azure_census(it: &Value) -> Vec<String> {
    let properties = &it["properties"];
    let kind = text(&it["type"]);
    let mut lines = vec![format!("{} {} {}", kind.rsplit('/').next().unwrap(), it["name"], it["tags"]["cluster"])];
    let either = |properties: &Value, one: &str| {
        Vec::from_iter(items(&properties[format!("{one}es")]).chain([&properties[one]]).filter_map(Value::as_str))
            .join(",")
    };
    for rule in items(&properties["securityRules"]) {
        let fields =
            ["priority", "access", "protocol", "destinationPortRange"].map(|it| rule["properties"][it].to_string());
        lines.push(format!(
            "rule {} {} {}",
            rule["name"],
            fields.join(" "),
            either(&rule["properties"], "sourceAddressPrefix")
        ));
    }
    for subnet in items(&properties["subnets"]).filter(|_| kind.ends_with("/virtualNetworks")) {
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
        for it in items(&all[kind]) {
            lines.push(format!("{kind} {}", it["name"]));
            lines.extend(items(&it["tags"]).map(|tag| format!("tag {tag}")));
            lines.extend(it["external_gateway_info"].is_object().then(|| format!("gateway {}", it["name"])));
        }
    }
    for port in items(&all["port"]).filter(|port| port["device_owner"] == "network:router_interface") {
        let subnets =
            items(&all["subnet"]).filter(|it| items(&port["fixed_ips"]).any(|ip| ip["subnet_id"] == it["id"]));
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
