//! The names that EC2 uses for each kind of resource. They are listed in full because they follow no rule.

pub struct Kind {
    /// The resource type, as a tag specification writes it.
    pub name: &'static str,
    pub prefix: &'static str,
    pub id_parameter: &'static str,
    pub id_field: &'static str,
    pub list: &'static str,
    pub not_found: &'static str,
    pub malformed: &'static str,
    /// Each filter's name, and a pointer to the field that it reads. EC2 has more.
    pub filters: &'static [(&'static str, &'static str)],
}

pub const ALL: [&Kind; 5] = [&VPC, &SUBNET, &ROUTE_TABLE, &GROUP, &INTERFACE];

pub const VPC: Kind = Kind {
    name: "vpc",
    prefix: "vpc-",
    id_parameter: "VpcId",
    id_field: "vpcId",
    list: "vpcSet",
    not_found: "InvalidVpcID.NotFound",
    malformed: "InvalidVpcID.Malformed",
    // `isDefault` has left the reference, but clients still send it.
    filters: &[("vpc-id", "/vpcId"), ("is-default", "/isDefault"), ("isDefault", "/isDefault"), ("cidr", "/cidrBlock")],
};

pub const SUBNET: Kind = Kind {
    name: "subnet",
    prefix: "subnet-",
    id_parameter: "SubnetId",
    id_field: "subnetId",
    list: "subnetSet",
    not_found: "InvalidSubnetID.NotFound",
    malformed: "InvalidSubnetID.Malformed",
    filters: &[("vpc-id", "/vpcId"), ("subnet-id", "/subnetId"), ("availability-zone", "/availabilityZone")],
};

pub const ROUTE_TABLE: Kind = Kind {
    name: "route-table",
    prefix: "rtb-",
    id_parameter: "RouteTableId",
    id_field: "routeTableId",
    list: "routeTableSet",
    not_found: "InvalidRouteTableID.NotFound",
    malformed: "InvalidRouteTableId.Malformed",
    filters: &[
        ("vpc-id", "/vpcId"),
        ("route-table-id", "/routeTableId"),
        ("association.main", "/associationSet/0/main"),
    ],
};

pub const GROUP: Kind = Kind {
    name: "security-group",
    prefix: "sg-",
    id_parameter: "GroupId",
    id_field: "groupId",
    list: "securityGroupInfo",
    not_found: "InvalidGroup.NotFound",
    malformed: "InvalidGroupId.Malformed",
    filters: &[("vpc-id", "/vpcId"), ("group-id", "/groupId"), ("group-name", "/groupName")],
};

pub const INTERFACE: Kind = Kind {
    name: "network-interface",
    prefix: "eni-",
    id_parameter: "NetworkInterfaceId",
    id_field: "networkInterfaceId",
    list: "networkInterfaceSet",
    not_found: "InvalidNetworkInterfaceID.NotFound",
    malformed: "InvalidNetworkInterfaceId.Malformed",
    filters: &[("vpc-id", "/vpcId"), ("subnet-id", "/subnetId"), ("group-id", "/groupSet/0/groupId")],
};
