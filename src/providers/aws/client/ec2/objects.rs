//! EC2's network objects, with only the fields that Trowel uses.

use serde::{Deserialize, Deserializer};

use crate::client::{List, Tag};

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vpc {
    #[serde(rename = "vpcId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    #[serde(default)]
    pub cidr_block: String,
    #[serde(default)]
    pub dhcp_options_id: String,
    #[serde(default, rename = "cidrBlockAssociationSet")]
    pub ipv4_blocks: List<Block>,
    #[serde(default, rename = "ipv6CidrBlockAssociationSet")]
    pub ipv6_blocks: List<Block>,
}

/// A range of a VPC or a subnet.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Block {
    #[serde(rename = "cidrBlock", alias = "ipv6CidrBlock")]
    pub range: String,
    #[serde(rename = "cidrBlockState", alias = "ipv6CidrBlockState")]
    state: BlockState,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct BlockState {
    state: String,
}

impl List<Block> {
    pub fn of_range(range: &str) -> Self {
        Self { items: vec![Block { range: range.to_owned(), state: BlockState { state: "associated".to_owned() } }] }
    }

    /// The ranges that can be used now.
    pub fn associated(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter(|block| block.state.state == "associated").map(|block| block.range.as_str())
    }

    /// Those, and the ones that are still being associated.
    pub fn taken(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter(|block| block.state.state.starts_with("associat")).map(|block| block.range.as_str())
    }
}

#[derive(Clone, Default, Deserialize)]
pub struct DhcpOptions {
    #[serde(rename = "dhcpOptionsId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    #[serde(default, rename = "dhcpConfigurationSet")]
    options: List<DhcpOption>,
}

#[derive(Clone, Deserialize)]
struct DhcpOption {
    key: String,
    #[serde(default, rename = "valueSet")]
    values: List<Attribute>,
}

impl DhcpOptions {
    /// Its values, with commas between.
    pub fn value(&self, key: &str) -> String {
        let values =
            self.options.items.iter().filter(|option| option.key == key).flat_map(|option| &option.values.items);
        Vec::from_iter(values.map(|attribute| attribute.value.as_str())).join(",")
    }
}

#[derive(Clone, Deserialize)]
pub struct Attribute {
    pub value: String,
}

#[derive(Clone, Default, Deserialize)]
pub struct InternetGateway {
    #[serde(rename = "internetGatewayId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    #[serde(default, rename = "attachmentSet")]
    pub(super) attachments: List<VpcAttachment>,
}

#[derive(Clone, Default, Deserialize)]
pub struct EgressOnlyGateway {
    #[serde(rename = "egressOnlyInternetGatewayId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    #[serde(default, rename = "attachmentSet")]
    pub(super) attachments: List<VpcAttachment>,
}

#[derive(Clone, Deserialize)]
pub(super) struct VpcAttachment {
    #[serde(default, rename = "vpcId")]
    pub vpc: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VpcEndpoint {
    #[serde(rename = "vpcEndpointId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    pub vpc_id: String,
    #[serde(default)]
    pub service_name: String,
    #[serde(default)]
    pub state: String,
    #[serde(default)]
    pub ip_address_type: String,
    #[serde(default, rename = "routeTableIdSet")]
    pub route_tables: List<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    #[serde(rename = "subnetId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    pub vpc_id: String,
    pub availability_zone: String,
    /// Empty in a subnet that has only IPv6.
    #[serde(default)]
    pub cidr_block: String,
    #[serde(default, rename = "ipv6CidrBlockAssociationSet")]
    pub ipv6_blocks: List<Block>,
    #[serde(default, deserialize_with = "flag")]
    pub map_public_ip_on_launch: bool,
    #[serde(default, deserialize_with = "flag")]
    pub assign_ipv6_address_on_creation: bool,
    #[serde(default, deserialize_with = "flag")]
    pub enable_dns64: bool,
    #[serde(default, rename = "privateDnsNameOptionsOnLaunch")]
    pub host_names: HostNames,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct HostNames {
    #[serde(rename = "hostnameType")]
    pub form: String,
    #[serde(rename = "enableResourceNameDnsAAAARecord", deserialize_with = "flag")]
    pub has_aaaa_record: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    /// Empty for an address of EC2-Classic.
    #[serde(default, rename = "allocationId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    pub public_ip: String,
    /// Empty while it is free.
    #[serde(default)]
    pub association_id: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NatGateway {
    #[serde(rename = "natGatewayId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    #[serde(default)]
    pub vpc_id: String,
    #[serde(default)]
    pub subnet_id: String,
    pub state: String,
    #[serde(default)]
    pub failure_code: String,
    #[serde(default)]
    pub failure_message: String,
    #[serde(default, rename = "natGatewayAddressSet")]
    pub addresses: List<NatAddress>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NatAddress {
    pub allocation_id: String,
    pub public_ip: String,
    pub network_interface_id: String,
}

impl NatGateway {
    pub fn has_interface(&self, id: &str) -> bool {
        self.addresses.items.iter().any(|address| address.network_interface_id == id)
    }

    pub fn holds(&self, allocation: &str) -> bool {
        self.addresses.items.iter().any(|address| address.allocation_id == allocation)
    }

    pub fn public_ips(&self) -> impl Iterator<Item = &str> {
        self.addresses.items.iter().map(|address| address.public_ip.as_str()).filter(|ip| !ip.is_empty())
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteTable {
    #[serde(rename = "routeTableId")]
    pub id: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
    pub vpc_id: String,
    #[serde(default, rename = "routeSet")]
    pub routes: List<Route>,
    #[serde(default, rename = "associationSet")]
    pub associations: List<Association>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Route {
    destination_cidr_block: String,
    destination_ipv6_cidr_block: String,
    gateway_id: String,
    nat_gateway_id: String,
    egress_only_internet_gateway_id: String,
    network_interface_id: String,
    transit_gateway_id: String,
    vpc_peering_connection_id: String,
}

impl Route {
    pub fn leads_to(&self, destination: &str) -> bool {
        self.destination_cidr_block == destination || self.destination_ipv6_cidr_block == destination
    }

    pub fn target(&self) -> &str {
        let targets = [
            &self.gateway_id,
            &self.nat_gateway_id,
            &self.egress_only_internet_gateway_id,
            &self.network_interface_id,
            &self.transit_gateway_id,
            &self.vpc_peering_connection_id,
        ];
        targets.into_iter().find(|id| !id.is_empty()).map_or("another target", String::as_str)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Association {
    #[serde(rename = "routeTableAssociationId")]
    pub id: String,
    pub subnet_id: String,
    #[serde(deserialize_with = "flag")]
    pub main: bool,
}

impl RouteTable {
    pub fn association_of(&self, subnet: &str) -> Option<&Association> {
        self.associations.items.iter().find(|association| association.subnet_id == subnet)
    }

    pub fn is_main(&self) -> bool {
        self.associations.items.iter().any(|association| association.main)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyPair {
    pub key_name: String,
    pub key_fingerprint: String,
    #[serde(default)]
    pub key_pair_id: String,
    #[serde(default)]
    pub public_key: String,
    #[serde(default, rename = "tagSet")]
    pub tags: List<Tag>,
}

/// An empty element counts as `false`.
fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(String::deserialize(deserializer)?.eq_ignore_ascii_case("true"))
}
