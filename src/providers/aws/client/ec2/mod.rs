//! The kinds of EC2's network objects: the names of their actions, and what they have in common.

mod objects;

pub use objects::*;
use serde::de::DeserializeOwned;

use super::{List, SecurityGroup, Tag};

/// What all of these objects have in common.
pub trait Object: Clone + Default + DeserializeOwned + Send + Sync {
    /// Its name in messages.
    const KIND: &'static str;
    /// Its name in a request that tags it.
    const RESOURCE_TYPE: &'static str;
    const DESCRIBE: &'static str;
    const CREATE: &'static str;
    const DELETE: &'static str;
    /// The filter for its ID. It is empty if the list can be filtered by tags alone.
    const ID_FILTER: &'static str;
    /// The parameter of [`Self::DELETE`].
    const ID_PARAMETER: &'static str;

    fn id(&self) -> &str;
    fn tags(&self) -> &List<Tag>;
    fn set_identity(&mut self, id: &str, tags: List<Tag>);

    /// Its tag `Name`.
    fn name(&self) -> &str {
        self.tags().value("Name").unwrap_or_default()
    }
}

/// What differs from one kind of [`Object`] to the next.
pub trait Placed: Object {
    /// Whether its create takes a `ClientToken`.
    const TAKES_TOKEN: bool = false;

    /// Empty if it is in none.
    fn vpc(&self) -> &str {
        ""
    }

    /// `false` once it has failed or its deletion has begun. EC2 lists such objects for a while.
    fn is_alive(&self) -> bool {
        true
    }

    /// Whether its deletion has begun, and is not over.
    fn is_being_deleted(&self) -> bool {
        false
    }
}

macro_rules! objects {
    ($($type:ident: $kind:literal, $resource_type:literal, $actions:expr, $id_filter:literal, $id_parameter:literal;)*) => {$(
        impl Object for $type {
            const KIND: &'static str = $kind;
            const RESOURCE_TYPE: &'static str = $resource_type;
            const DESCRIBE: &'static str = $actions[0];
            const CREATE: &'static str = $actions[1];
            const DELETE: &'static str = $actions[2];
            const ID_FILTER: &'static str = $id_filter;
            const ID_PARAMETER: &'static str = $id_parameter;

            fn id(&self) -> &str {
                &self.id
            }

            fn tags(&self) -> &List<Tag> {
                &self.tags
            }

            fn set_identity(&mut self, id: &str, tags: List<Tag>) {
                id.clone_into(&mut self.id);
                self.tags = tags;
            }
        }
    )*};
}

objects! {
    Vpc: "VPC", "vpc", ["DescribeVpcs", "CreateVpc", "DeleteVpc"], "vpc-id", "VpcId";
    DhcpOptions: "DHCP options", "dhcp-options",
        ["DescribeDhcpOptions", "CreateDhcpOptions", "DeleteDhcpOptions"], "dhcp-options-id", "DhcpOptionsId";
    InternetGateway: "internet gateway", "internet-gateway",
        ["DescribeInternetGateways", "CreateInternetGateway", "DeleteInternetGateway"],
        "internet-gateway-id", "InternetGatewayId";
    EgressOnlyGateway: "egress-only gateway", "egress-only-internet-gateway",
        ["DescribeEgressOnlyInternetGateways", "CreateEgressOnlyInternetGateway", "DeleteEgressOnlyInternetGateway"],
        "", "EgressOnlyInternetGatewayId";
    VpcEndpoint: "endpoint", "vpc-endpoint",
        ["DescribeVpcEndpoints", "CreateVpcEndpoint", "DeleteVpcEndpoints"], "vpc-endpoint-id", "VpcEndpointId.1";
    Subnet: "subnet", "subnet", ["DescribeSubnets", "CreateSubnet", "DeleteSubnet"], "subnet-id", "SubnetId";
    Address: "elastic IP", "elastic-ip",
        ["DescribeAddresses", "AllocateAddress", "ReleaseAddress"], "allocation-id", "AllocationId";
    NatGateway: "NAT gateway", "natgateway",
        ["DescribeNatGateways", "CreateNatGateway", "DeleteNatGateway"], "nat-gateway-id", "NatGatewayId";
    RouteTable: "route table", "route-table",
        ["DescribeRouteTables", "CreateRouteTable", "DeleteRouteTable"], "route-table-id", "RouteTableId";
    SecurityGroup: "security group", "security-group",
        ["DescribeSecurityGroups", "CreateSecurityGroup", "DeleteSecurityGroup"], "group-id", "GroupId";
}

impl Placed for Vpc {
    fn vpc(&self) -> &str {
        &self.id
    }
}

impl Placed for DhcpOptions {}

impl Placed for Address {}

impl Placed for InternetGateway {
    fn vpc(&self) -> &str {
        self.attachments.items.first().map_or("", |attachment| &attachment.vpc)
    }
}

impl Placed for EgressOnlyGateway {
    const TAKES_TOKEN: bool = true;

    fn vpc(&self) -> &str {
        self.attachments.items.first().map_or("", |attachment| &attachment.vpc)
    }
}

impl Placed for VpcEndpoint {
    const TAKES_TOKEN: bool = true;

    fn vpc(&self) -> &str {
        &self.vpc_id
    }

    // The API's model spells the states with a capital, and EC2 itself without.
    fn is_alive(&self) -> bool {
        !["deleting", "deleted", "failed"].contains(&self.state.to_lowercase().as_str())
    }

    fn is_being_deleted(&self) -> bool {
        self.state.eq_ignore_ascii_case("deleting")
    }
}

impl Placed for Subnet {
    fn vpc(&self) -> &str {
        &self.vpc_id
    }
}

impl Placed for NatGateway {
    const TAKES_TOKEN: bool = true;

    fn vpc(&self) -> &str {
        &self.vpc_id
    }

    fn is_alive(&self) -> bool {
        !["deleting", "deleted", "failed"].contains(&self.state.as_str())
    }

    fn is_being_deleted(&self) -> bool {
        self.state == "deleting"
    }
}

impl Placed for RouteTable {
    const TAKES_TOKEN: bool = true;

    fn vpc(&self) -> &str {
        &self.vpc_id
    }
}

impl Placed for SecurityGroup {
    fn vpc(&self) -> &str {
        &self.vpc_id
    }
}
