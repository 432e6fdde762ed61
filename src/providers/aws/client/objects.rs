//! The AWS objects that Trowel reads, with only the fields that it uses.

use serde::Deserialize;
use trowel_api::v1::Blocker;

/// EC2 calls the elements of a list `item`, and IAM `member`.
#[derive(Clone, Deserialize)]
pub struct List<T> {
    #[serde(default = "Vec::new", rename = "item", alias = "member", alias = "entry")]
    pub items: Vec<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new() }
    }
}

/// One page of any list. The list itself is required, so that no other reply passes for an empty one.
#[derive(Deserialize)]
pub struct Page<T> {
    #[serde(rename = "vpcSet", alias = "routeTableSet", alias = "subnetSet", alias = "securityGroupInfo")]
    #[serde(alias = "PolicyNames", alias = "AttachedPolicies", alias = "Roles", alias = "InstanceProfiles")]
    #[serde(alias = "networkInterfaceSet", alias = "tagSet", alias = "EvaluationResults", alias = "SummaryMap")]
    #[serde(alias = "dhcpOptionsSet", alias = "internetGatewaySet", alias = "egressOnlyInternetGatewaySet")]
    #[serde(alias = "vpcEndpointSet", alias = "addressesSet", alias = "natGatewaySet", alias = "keySet")]
    #[serde(alias = "subnetIpv6CidrReservationSet", alias = "accountAttributeSet", alias = "TagDescriptions")]
    #[serde(alias = "LoadBalancerDescriptions", alias = "LoadBalancers", alias = "TargetGroups")]
    pub list: List<T>,
    #[serde(default, rename = "nextToken", alias = "Marker", alias = "NextMarker")]
    pub next: String,
}

#[derive(Clone, Deserialize)]
pub struct Tag {
    #[serde(alias = "Key")]
    pub key: String,
    #[serde(default, alias = "Value")]
    pub value: String,
}

impl List<Tag> {
    pub fn of(pairs: &[(String, String)]) -> Self {
        Self { items: pairs.iter().cloned().map(|(key, value)| Tag { key, value }).collect() }
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.items.iter().find(|tag| tag.key == key).map(|tag| tag.value.as_str())
    }
}

/// A route table, a subnet or a security group, as far as tags go.
#[derive(Clone, Deserialize)]
pub struct Tagged {
    #[serde(rename = "routeTableId", alias = "subnetId", alias = "groupId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
}

#[derive(Clone, Default, Deserialize)]
pub struct SecurityGroup {
    #[serde(rename = "groupId")]
    pub id: String,
    #[serde(default, rename = "groupName")]
    pub name: String,
    #[serde(default, rename = "vpcId")]
    pub vpc_id: String,
    #[serde(default, rename = "ipPermissions")]
    pub permissions: List<Permission>,
    #[serde(default, rename = "ipPermissionsEgress")]
    pub outbound_permissions: List<Permission>,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    pub ip_protocol: String,
    pub from_port: String,
    pub to_port: String,
    pub groups: List<Peer>,
    pub ip_ranges: List<Peer>,
    pub ipv6_ranges: List<Peer>,
    pub prefix_list_ids: List<Peer>,
}

/// A group, a range or a prefix list that a permission lets in.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Peer {
    #[serde(rename = "groupId", alias = "cidrIp", alias = "cidrIpv6", alias = "prefixListId")]
    pub id: String,
    pub description: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Role {
    #[serde(rename = "RoleName")]
    pub name: String,
    pub arn: String,
    #[serde(default)]
    pub tags: List<Tag>,
    /// Percent-encoded.
    #[serde(default)]
    pub assume_role_policy_document: String,
    #[serde(default)]
    pub role_last_used: LastUse,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct LastUse {
    pub region: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct InstanceProfile {
    #[serde(rename = "InstanceProfileName")]
    pub name: String,
    pub arn: String,
    #[serde(default)]
    pub roles: List<Role>,
    #[serde(default)]
    pub tags: List<Tag>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    pub network_interface_id: String,
    /// Such as the load balancer's name.
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub attachment: Attachment,
}

impl NetworkInterface {
    /// The name in `ELB name`, or in `ELB net/name/id`.
    pub fn balancer(&self) -> Option<&str> {
        let path = self.description.strip_prefix("ELB ")?;
        Some(path.split('/').nth(1).unwrap_or(path))
    }

    pub fn nat_gateway(&self) -> Option<&str> {
        self.description.strip_prefix("Interface for NAT Gateway ")
    }

    /// The IDs in `EFS mount target for fs-1 (fsmt-2)`.
    pub fn mount_target(&self) -> Option<(&str, &str)> {
        self.description.strip_prefix("EFS mount target for ")?.strip_suffix(')')?.split_once(" (")
    }

    pub fn blocker(&self) -> Blocker {
        let owner = format!("{} {}", self.attachment.instance_id, self.description);
        Blocker::new("network interface", &self.network_interface_id, owner.trim())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attachment {
    pub instance_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Identity {
    pub account: String,
    pub arn: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation {
    pub eval_action_name: String,
    pub eval_decision: String,
    #[serde(default)]
    pub missing_context_values: List<String>,
    pub organizations_decision_detail: Option<OrganizationsDecision>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct OrganizationsDecision {
    pub allowed_by_organizations: bool,
}

/// The one thing that an action returns.
#[derive(Deserialize)]
pub struct One<T> {
    #[serde(rename = "Role", alias = "InstanceProfile", alias = "PolicyDocument", alias = "PolicyArn")]
    #[serde(alias = "groupId", alias = "Credentials", alias = "associationId")]
    #[serde(alias = "vpc", alias = "dhcpOptions", alias = "internetGateway", alias = "egressOnlyInternetGateway")]
    #[serde(alias = "vpcEndpoint", alias = "subnet", alias = "natGateway", alias = "routeTable")]
    #[serde(alias = "enableDnsSupport", alias = "enableDnsHostnames")]
    pub value: T,
}
