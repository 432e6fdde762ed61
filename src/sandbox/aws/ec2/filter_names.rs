//! The filters of each kind of resource: the name of each, and the path of the field that it reads.
//!
//! EC2 has a few more, for fields that are not simulated. `isDefault` and `domain` have left the reference, but clients
//! still send them.

pub type Table = &'static [(&'static str, &'static str)];

pub const VPC: Table = &[
    ("vpc-id", "vpcId"),
    ("owner-id", "ownerId"),
    ("state", "state"),
    ("is-default", "isDefault"),
    ("isDefault", "isDefault"),
    ("cidr", "cidrBlock"),
    ("dhcp-options-id", "dhcpOptionsId"),
    ("cidr-block-association.cidr-block", "cidrBlockAssociationSet/cidrBlock"),
    ("cidr-block-association.association-id", "cidrBlockAssociationSet/associationId"),
    ("cidr-block-association.state", "cidrBlockAssociationSet/cidrBlockState/state"),
    ("ipv6-cidr-block-association.ipv6-cidr-block", "ipv6CidrBlockAssociationSet/ipv6CidrBlock"),
    ("ipv6-cidr-block-association.association-id", "ipv6CidrBlockAssociationSet/associationId"),
    ("ipv6-cidr-block-association.state", "ipv6CidrBlockAssociationSet/ipv6CidrBlockState/state"),
    ("ipv6-cidr-block-association.ipv6-pool", "ipv6CidrBlockAssociationSet/ipv6Pool"),
];

pub const DHCP_OPTIONS: Table = &[
    ("dhcp-options-id", "dhcpOptionsId"),
    ("owner-id", "ownerId"),
    ("key", "dhcpConfigurationSet/key"),
    ("value", "dhcpConfigurationSet/valueSet/value"),
];

pub const INTERNET_GATEWAY: Table = &[
    ("internet-gateway-id", "internetGatewayId"),
    ("owner-id", "ownerId"),
    ("attachment.vpc-id", "attachmentSet/vpcId"),
    ("attachment.state", "attachmentSet/state"),
];

pub const ENDPOINT: Table = &[
    ("vpc-endpoint-id", "vpcEndpointId"),
    ("vpc-id", "vpcId"),
    ("service-name", "serviceName"),
    ("service-region", "serviceRegion"),
    ("ip-address-type", "ipAddressType"),
    ("vpc-endpoint-type", "vpcEndpointType"),
    ("vpc-endpoint-state", "state"),
];

pub const SUBNET: Table = &[
    ("subnet-id", "subnetId"),
    ("subnet-arn", "subnetArn"),
    ("vpc-id", "vpcId"),
    ("owner-id", "ownerId"),
    ("state", "state"),
    ("availability-zone", "availabilityZone"),
    ("availability-zone-id", "availabilityZoneId"),
    ("cidr-block", "cidrBlock"),
    ("default-for-az", "defaultForAz"),
    ("enable-dns64", "enableDns64"),
    ("ipv6-native", "ipv6Native"),
    ("map-public-ip-on-launch", "mapPublicIpOnLaunch"),
    ("ipv6-cidr-block-association.ipv6-cidr-block", "ipv6CidrBlockAssociationSet/ipv6CidrBlock"),
    ("ipv6-cidr-block-association.association-id", "ipv6CidrBlockAssociationSet/associationId"),
    ("ipv6-cidr-block-association.state", "ipv6CidrBlockAssociationSet/ipv6CidrBlockState/state"),
];

pub const RESERVATION: Table = &[("reservationType", "reservationType"), ("subnet-id", "subnetId")];

pub const ADDRESS: Table = &[
    ("allocation-id", "allocationId"),
    ("association-id", "associationId"),
    ("domain", "domain"),
    ("instance-id", "instanceId"),
    ("network-border-group", "networkBorderGroup"),
    ("network-interface-id", "networkInterfaceId"),
    ("network-interface-owner-id", "networkInterfaceOwnerId"),
    ("private-ip-address", "privateIpAddress"),
    ("public-ip", "publicIp"),
];

pub const NAT_GATEWAY: Table =
    &[("nat-gateway-id", "natGatewayId"), ("state", "state"), ("subnet-id", "subnetId"), ("vpc-id", "vpcId")];

pub const ROUTE_TABLE: Table = &[
    ("route-table-id", "routeTableId"),
    ("vpc-id", "vpcId"),
    ("owner-id", "ownerId"),
    ("association.main", "associationSet/main"),
    ("association.subnet-id", "associationSet/subnetId"),
    ("association.route-table-id", "associationSet/routeTableId"),
    ("association.route-table-association-id", "associationSet/routeTableAssociationId"),
    ("route.destination-cidr-block", "routeSet/destinationCidrBlock"),
    ("route.destination-ipv6-cidr-block", "routeSet/destinationIpv6CidrBlock"),
    ("route.destination-prefix-list-id", "routeSet/destinationPrefixListId"),
    ("route.egress-only-internet-gateway-id", "routeSet/egressOnlyInternetGatewayId"),
    ("route.gateway-id", "routeSet/gatewayId"),
    ("route.instance-id", "routeSet/instanceId"),
    ("route.nat-gateway-id", "routeSet/natGatewayId"),
    ("route.transit-gateway-id", "routeSet/transitGatewayId"),
    ("route.vpc-peering-connection-id", "routeSet/vpcPeeringConnectionId"),
    ("route.origin", "routeSet/origin"),
    ("route.state", "routeSet/state"),
];

pub const GROUP: Table = &[
    ("group-id", "groupId"),
    ("group-name", "groupName"),
    ("description", "groupDescription"),
    ("vpc-id", "vpcId"),
    ("owner-id", "ownerId"),
    ("ip-permission.cidr", "ipPermissions/ipRanges/cidrIp"),
    ("ip-permission.ipv6-cidr", "ipPermissions/ipv6Ranges/cidrIpv6"),
    ("ip-permission.group-id", "ipPermissions/groups/groupId"),
    ("ip-permission.prefix-list-id", "ipPermissions/prefixListIds/prefixListId"),
    ("ip-permission.protocol", "ipPermissions/ipProtocol"),
    ("ip-permission.from-port", "ipPermissions/fromPort"),
    ("ip-permission.to-port", "ipPermissions/toPort"),
    ("egress.ip-permission.cidr", "ipPermissionsEgress/ipRanges/cidrIp"),
    ("egress.ip-permission.ipv6-cidr", "ipPermissionsEgress/ipv6Ranges/cidrIpv6"),
    ("egress.ip-permission.group-id", "ipPermissionsEgress/groups/groupId"),
    ("egress.ip-permission.prefix-list-id", "ipPermissionsEgress/prefixListIds/prefixListId"),
    ("egress.ip-permission.protocol", "ipPermissionsEgress/ipProtocol"),
    ("egress.ip-permission.from-port", "ipPermissionsEgress/fromPort"),
    ("egress.ip-permission.to-port", "ipPermissionsEgress/toPort"),
];

pub const KEY_PAIR: Table = &[("key-pair-id", "keyPairId"), ("key-name", "keyName"), ("fingerprint", "keyFingerprint")];

pub const INTERFACE: Table = &[
    ("network-interface-id", "networkInterfaceId"),
    ("vpc-id", "vpcId"),
    ("subnet-id", "subnetId"),
    ("owner-id", "ownerId"),
    ("availability-zone", "availabilityZone"),
    ("description", "description"),
    ("status", "status"),
    ("interface-type", "interfaceType"),
    ("private-ip-address", "privateIpAddress"),
    ("requester-id", "requesterId"),
    ("requester-managed", "requesterManaged"),
    ("group-id", "groupSet/groupId"),
    ("attachment.attachment-id", "attachment/attachmentId"),
    ("attachment.instance-id", "attachment/instanceId"),
    ("attachment.instance-owner-id", "attachment/instanceOwnerId"),
    ("attachment.status", "attachment/status"),
    ("association.allocation-id", "association/allocationId"),
    ("association.association-id", "association/associationId"),
    ("association.public-ip", "association/publicIp"),
];

pub const PREFIX_LIST: Table = &[("prefix-list-id", "prefixListId"), ("prefix-list-name", "prefixListName")];

pub const IPAM_POOL: Table = &[("ipam-pool-id", "ipamPoolId")];
