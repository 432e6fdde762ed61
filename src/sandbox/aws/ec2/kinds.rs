//! The names that EC2 uses for each kind of resource. They are listed in full because they follow no rule.

use super::filter_names::{self, Table};

pub struct Kind {
    /// The resource type, as a tag specification writes it.
    pub name: &'static str,
    pub prefix: &'static str,
    pub id_parameter: &'static str,
    pub id_field: &'static str,
    pub list: &'static str,
    pub not_found: &'static str,
    pub malformed: &'static str,
    /// Whether it has the field `ownerId`.
    pub shows_owner: bool,
    pub filters: Table,
}

pub const ALL: [&Kind; 15] = [
    &VPC,
    &DHCP_OPTIONS,
    &INTERNET_GATEWAY,
    &EGRESS_GATEWAY,
    &ENDPOINT,
    &SUBNET,
    &RESERVATION,
    &ADDRESS,
    &NAT_GATEWAY,
    &ROUTE_TABLE,
    &GROUP,
    &KEY_PAIR,
    &INTERFACE,
    &PREFIX_LIST,
    &IPAM_POOL,
];

pub const VPC: Kind = Kind {
    name: "vpc",
    prefix: "vpc-",
    id_parameter: "VpcId",
    id_field: "vpcId",
    list: "vpcSet",
    not_found: "InvalidVpcID.NotFound",
    malformed: "InvalidVpcID.Malformed",
    shows_owner: true,
    filters: filter_names::VPC,
};

pub const DHCP_OPTIONS: Kind = Kind {
    name: "dhcp-options",
    prefix: "dopt-",
    id_parameter: "DhcpOptionsId",
    id_field: "dhcpOptionsId",
    list: "dhcpOptionsSet",
    not_found: "InvalidDhcpOptionID.NotFound",
    malformed: "InvalidDhcpOptionsId.Malformed",
    shows_owner: true,
    filters: filter_names::DHCP_OPTIONS,
};

pub const INTERNET_GATEWAY: Kind = Kind {
    name: "internet-gateway",
    prefix: "igw-",
    id_parameter: "InternetGatewayId",
    id_field: "internetGatewayId",
    list: "internetGatewaySet",
    not_found: "InvalidInternetGatewayID.NotFound",
    malformed: "InvalidInternetGatewayId.Malformed",
    shows_owner: true,
    filters: filter_names::INTERNET_GATEWAY,
};

pub const EGRESS_GATEWAY: Kind = Kind {
    name: "egress-only-internet-gateway",
    prefix: "eigw-",
    id_parameter: "EgressOnlyInternetGatewayId",
    id_field: "egressOnlyInternetGatewayId",
    list: "egressOnlyInternetGatewaySet",
    not_found: "InvalidEgressOnlyInternetGatewayId.NotFound",
    malformed: "InvalidEgressOnlyInternetGatewayId.Malformed",
    shows_owner: false,
    filters: &[],
};

pub const ENDPOINT: Kind = Kind {
    name: "vpc-endpoint",
    prefix: "vpce-",
    id_parameter: "VpcEndpointId",
    id_field: "vpcEndpointId",
    list: "vpcEndpointSet",
    not_found: "InvalidVpcEndpointId.NotFound",
    malformed: "InvalidVpcEndpointId.Malformed",
    shows_owner: true,
    filters: filter_names::ENDPOINT,
};

pub const SUBNET: Kind = Kind {
    name: "subnet",
    prefix: "subnet-",
    id_parameter: "SubnetId",
    id_field: "subnetId",
    list: "subnetSet",
    not_found: "InvalidSubnetID.NotFound",
    malformed: "InvalidSubnetID.Malformed",
    shows_owner: true,
    filters: filter_names::SUBNET,
};

pub const RESERVATION: Kind = Kind {
    name: "subnet-cidr-reservation",
    prefix: "scr-",
    id_parameter: "SubnetCidrReservationId",
    id_field: "subnetCidrReservationId",
    list: "subnetCidrReservationSet",
    not_found: "InvalidSubnetCidrReservationID.NotFound",
    malformed: "InvalidSubnetCidrReservationID.Malformed",
    shows_owner: true,
    filters: filter_names::RESERVATION,
};

pub const ADDRESS: Kind = Kind {
    name: "elastic-ip",
    prefix: "eipalloc-",
    id_parameter: "AllocationId",
    id_field: "allocationId",
    list: "addressesSet",
    not_found: "InvalidAllocationID.NotFound",
    malformed: "InvalidAllocationID.NotFound",
    shows_owner: false,
    filters: filter_names::ADDRESS,
};

pub const NAT_GATEWAY: Kind = Kind {
    name: "natgateway",
    prefix: "nat-",
    id_parameter: "NatGatewayId",
    id_field: "natGatewayId",
    list: "natGatewaySet",
    not_found: "NatGatewayNotFound",
    malformed: "NatGatewayMalformed",
    shows_owner: false,
    filters: filter_names::NAT_GATEWAY,
};

pub const ROUTE_TABLE: Kind = Kind {
    name: "route-table",
    prefix: "rtb-",
    id_parameter: "RouteTableId",
    id_field: "routeTableId",
    list: "routeTableSet",
    not_found: "InvalidRouteTableID.NotFound",
    malformed: "InvalidRouteTableId.Malformed",
    shows_owner: true,
    filters: filter_names::ROUTE_TABLE,
};

pub const GROUP: Kind = Kind {
    name: "security-group",
    prefix: "sg-",
    id_parameter: "GroupId",
    id_field: "groupId",
    list: "securityGroupInfo",
    not_found: "InvalidGroup.NotFound",
    malformed: "InvalidGroupId.Malformed",
    shows_owner: true,
    filters: filter_names::GROUP,
};

pub const KEY_PAIR: Kind = Kind {
    name: "key-pair",
    prefix: "key-",
    id_parameter: "KeyPairId",
    id_field: "keyPairId",
    list: "keySet",
    not_found: "InvalidKeyPair.NotFound",
    malformed: "InvalidParameterValue",
    shows_owner: false,
    filters: filter_names::KEY_PAIR,
};

pub const INTERFACE: Kind = Kind {
    name: "network-interface",
    prefix: "eni-",
    id_parameter: "NetworkInterfaceId",
    id_field: "networkInterfaceId",
    list: "networkInterfaceSet",
    not_found: "InvalidNetworkInterfaceID.NotFound",
    malformed: "InvalidNetworkInterfaceId.Malformed",
    shows_owner: true,
    filters: filter_names::INTERFACE,
};

pub const PREFIX_LIST: Kind = Kind {
    name: "prefix-list",
    prefix: "pl-",
    id_parameter: "PrefixListId",
    id_field: "prefixListId",
    list: "prefixListSet",
    not_found: "InvalidPrefixListId.NotFound",
    malformed: "InvalidPrefixListId.Malformed",
    shows_owner: false,
    filters: filter_names::PREFIX_LIST,
};

pub const IPAM_POOL: Kind = Kind {
    name: "ipam-pool",
    prefix: "ipam-pool-",
    id_parameter: "IpamPoolId",
    id_field: "ipamPoolId",
    list: "ipamPoolSet",
    not_found: "InvalidIpamPoolId.NotFound",
    malformed: "InvalidIpamPoolId.Malformed",
    shows_owner: true,
    filters: filter_names::IPAM_POOL,
};
