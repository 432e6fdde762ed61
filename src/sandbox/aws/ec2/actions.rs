//! The table of EC2's actions.

use super::Region;
use super::kinds;
use super::rules::Direction::{Egress, Ingress};
use crate::aws::call::Call;
use crate::aws::wire::{Outcome, Refusal};

type Action = fn(&mut Region, &Call) -> Outcome;

impl Region {
    pub fn act(&mut self, call: &Call) -> Outcome {
        let action = action(call.action).ok_or_else(|| call.unknown_action())?;
        // A dry run tests only the caller's rights, which have been checked by now.
        if call.form.flag("DryRun")? {
            return Err(Refusal::new(412, "DryRunOperation", "Request would have succeeded, but DryRun flag is set."));
        }
        action(self, call)
    }
}

fn action(name: &str) -> Option<Action> {
    Some(match name {
        "DescribeAccountAttributes" => |_, call| super::addresses::account_attributes(call),
        "DescribeAvailabilityZones" => |ec2, call| ec2.describe_zones(call.form),
        "DescribeIpamPools" => |ec2, call| ec2.describe(&kinds::IPAM_POOL, call),
        "DescribePrefixLists" => |ec2, call| ec2.describe(&kinds::PREFIX_LIST, call),

        "CreateVpc" => Region::create_vpc,
        "DescribeVpcs" => |ec2, call| ec2.describe(&kinds::VPC, call),
        "DescribeVpcAttribute" => |ec2, call| ec2.describe_vpc_attribute(call.form),
        "ModifyVpcAttribute" => |ec2, call| ec2.modify_vpc_attribute(call.form),
        "AssociateVpcCidrBlock" => |ec2, call| ec2.associate_vpc_block(call.form),
        "DeleteVpc" => |ec2, call| ec2.delete_vpc(call.form),

        "CreateDhcpOptions" => |ec2, call| ec2.create_dhcp_options(call.form),
        "DescribeDhcpOptions" => |ec2, call| ec2.describe(&kinds::DHCP_OPTIONS, call),
        "AssociateDhcpOptions" => |ec2, call| ec2.associate_dhcp_options(call.form),
        "DeleteDhcpOptions" => |ec2, call| ec2.delete_dhcp_options(call.form),

        "CreateInternetGateway" => |ec2, call| ec2.create_internet_gateway(call.form),
        "DescribeInternetGateways" => |ec2, call| ec2.describe(&kinds::INTERNET_GATEWAY, call),
        "AttachInternetGateway" => |ec2, call| ec2.attach_internet_gateway(call.form),
        "DetachInternetGateway" => |ec2, call| ec2.detach_internet_gateway(call.form),
        "DeleteInternetGateway" => |ec2, call| ec2.delete_internet_gateway(call.form),

        "CreateEgressOnlyInternetGateway" => {
            |ec2, call| ec2.create_once(call, "egressOnlyInternetGateway", Region::create_egress_gateway)
        }
        "DescribeEgressOnlyInternetGateways" => |ec2, call| ec2.describe(&kinds::EGRESS_GATEWAY, call),
        "DeleteEgressOnlyInternetGateway" => |ec2, call| ec2.delete_egress_gateway(call.form),

        "CreateVpcEndpoint" => |ec2, call| ec2.create_once(call, "vpcEndpoint", Region::create_endpoint),
        "DescribeVpcEndpoints" => |ec2, call| ec2.describe(&kinds::ENDPOINT, call),
        "ModifyVpcEndpoint" => |ec2, call| ec2.modify_endpoint(call.form),
        "DeleteVpcEndpoints" => |ec2, call| ec2.delete_endpoints(call.form),

        "CreateSubnet" => Region::create_subnet,
        "DescribeSubnets" => |ec2, call| ec2.describe(&kinds::SUBNET, call),
        "ModifySubnetAttribute" => |ec2, call| ec2.modify_subnet_attribute(call.form),
        "AssociateSubnetCidrBlock" => |ec2, call| ec2.associate_subnet_block(call.form),
        "DeleteSubnet" => |ec2, call| ec2.delete_subnet(call.form),

        "CreateSubnetCidrReservation" => |ec2, call| ec2.create_reservation(call.form),
        "GetSubnetCidrReservations" => |ec2, call| ec2.get_reservations(call),
        "DeleteSubnetCidrReservation" => |ec2, call| ec2.delete_reservation(call.form),

        "AllocateAddress" => Region::allocate_address,
        "DescribeAddresses" => |ec2, call| ec2.describe_addresses(call.form),
        "AssociateAddress" => |ec2, call| ec2.associate_address(call.form),
        "DisassociateAddress" => |ec2, call| ec2.disassociate_address(call.form),
        "ReleaseAddress" => |ec2, call| ec2.release_address(call.form),

        "CreateNatGateway" => |ec2, call| ec2.create_once(call, "natGateway", Region::create_nat_gateway),
        "DescribeNatGateways" => |ec2, call| ec2.describe(&kinds::NAT_GATEWAY, call),
        "DeleteNatGateway" => |ec2, call| ec2.delete_nat_gateway(call.form),

        "CreateRouteTable" => |ec2, call| ec2.create_once(call, "routeTable", Region::create_route_table),
        "DescribeRouteTables" => |ec2, call| ec2.describe(&kinds::ROUTE_TABLE, call),
        "DeleteRouteTable" => |ec2, call| ec2.delete_route_table(call.form),
        "CreateRoute" => |ec2, call| ec2.create_route(call.form),
        "ReplaceRoute" => |ec2, call| ec2.replace_route(call.form),
        "DeleteRoute" => |ec2, call| ec2.delete_route(call.form),
        "AssociateRouteTable" => |ec2, call| ec2.associate_route_table(call.form),
        "ReplaceRouteTableAssociation" => |ec2, call| ec2.replace_association(call.form),
        "DisassociateRouteTable" => |ec2, call| ec2.disassociate_route_table(call.form),

        "CreateSecurityGroup" => |ec2, call| ec2.create_group(call.form),
        "DescribeSecurityGroups" => |ec2, call| ec2.describe(&kinds::GROUP, call),
        "DeleteSecurityGroup" => |ec2, call| ec2.delete_group(call.form),
        "AuthorizeSecurityGroupIngress" => |ec2, call| ec2.authorize(call.form, Ingress),
        "AuthorizeSecurityGroupEgress" => |ec2, call| ec2.authorize(call.form, Egress),
        "RevokeSecurityGroupIngress" => |ec2, call| ec2.revoke(call.form, Ingress),
        "RevokeSecurityGroupEgress" => |ec2, call| ec2.revoke(call.form, Egress),

        "ImportKeyPair" => |ec2, call| ec2.import_key_pair(call.form),
        "DescribeKeyPairs" => |ec2, call| ec2.describe_key_pairs(call.form),
        "DeleteKeyPair" => |ec2, call| ec2.delete_key_pair(call.form),

        "CreateNetworkInterface" => |ec2, call| ec2.create_interface(call.form),
        "DescribeNetworkInterfaces" => |ec2, call| ec2.describe(&kinds::INTERFACE, call),
        "AttachNetworkInterface" => |ec2, call| ec2.attach_interface(call.form),
        "DetachNetworkInterface" => |ec2, call| ec2.detach_interface(call.form),
        "DeleteNetworkInterface" => |ec2, call| ec2.delete_interface(call.form),

        "CreateTags" => |ec2, call| ec2.create_tags(call.form),
        "DescribeTags" => |ec2, call| ec2.describe_tags(call),
        "DeleteTags" => |ec2, call| ec2.delete_tags(call.form),
        _ => return None,
    })
}
