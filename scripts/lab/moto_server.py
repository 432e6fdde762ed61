"""moto, a mock of AWS, corrected so that it can carry a Shoot's infrastructure. aws.sh starts it.

    python moto_server.py PORT ENV_FILE

It listens on 127.0.0.1, and then writes its endpoint, an admin's key and the folder of AWS's API models to ENV_FILE.
The corrections follow AWS's documentation, and have not been compared with AWS itself.
"""

import ipaddress
import itertools
import json
import os
import secrets
import sys
import threading
from pathlib import Path

import botocore
import flask
from moto.ec2.exceptions import DependencyViolationError, EC2ClientError
from moto.ec2.models import EC2Backend, subnets, vpcs
from moto.ec2.responses import EC2Response
from moto.ec2.utils import add_tag_specification, generic_filter
from moto.efs.models import MountTarget
from moto.iam.access_control import IAMRequestBase
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    create_backend_app,
)
from werkzeug.serving import make_server


def around(owner):
    """Put the decorated function in place of the method of the same name, which it gets as its first argument."""

    def install(patch):
        plain = getattr(owner, patch.__name__)
        setattr(owner, patch.__name__, lambda *args, **named: patch(plain, *args, **named))

    return install


def in_use(what):
    return DependencyViolationError(f"{what} has dependencies and cannot be deleted.")


# NAT gateways and elastic IPs


@around(EC2Backend)
def describe_nat_gateways(plain, ec2, filters, ids):
    for unknown in set(ids or []) - set(ec2.nat_gateways):
        raise EC2ClientError("NatGatewayNotFound", f"NAT gateway {unknown} was not found")
    by_tag = {name: values for name, values in (filters or {}).items() if name.startswith("tag")}
    return generic_filter(by_tag, plain(ec2, filters, ids))


@around(EC2Backend)
def create_nat_gateway(plain, ec2, subnet_id, allocation_id, **more):
    if allocation_id and ec2.address_by_allocation([allocation_id])[0].association_id:
        raise EC2ClientError("Resource.AlreadyAssociated", f"Elastic IP {allocation_id} is already associated")
    return plain(ec2, subnet_id, allocation_id, **more)


@around(EC2Backend)
def delete_nat_gateway(plain, ec2, nat_id):
    (nat,) = ec2.describe_nat_gateways(None, [nat_id])
    for address in ec2.addresses:
        if address.eni is nat._eni:
            ec2.disassociate_address(address=address.public_ip)
    ec2.enis.pop(nat._eni.id, None)
    return plain(ec2, nat_id)


@around(EC2Backend)
def release_address(plain, ec2, address=None, allocation_id=None):
    if allocation_id and ec2.address_by_allocation([allocation_id])[0].association_id:
        raise EC2ClientError("AuthFailure", "You do not have permission to access the specified resource.")
    return plain(ec2, address, allocation_id)


# Gateway endpoints


def route_endpoint(ec2, endpoint, table_id):
    ec2.create_route(
        table_id, None, gateway_id=endpoint.id, destination_prefix_list_id=endpoint.destination_prefix_list_id
    )


@around(EC2Response)
def create_vpc_endpoint(plain, call):
    reply = plain(call)
    endpoint = reply.result["VpcEndpoint"]
    endpoint.vpc_endpoint_type = endpoint.vpc_endpoint_type or "Gateway"
    endpoint.ip_address_type = call._get_param("IpAddressType") or "ipv4"
    return reply


@around(EC2Response)
def modify_vpc_endpoint(plain, call):
    ec2 = call.ec2_backend
    (endpoint,) = ec2.describe_vpc_endpoints([call._get_param("VpcEndpointId")])
    before = set(endpoint.route_table_ids)
    reply = plain(call)
    for table_id in set(endpoint.route_table_ids) - before:
        route_endpoint(ec2, endpoint, table_id)
    for table_id in before - set(endpoint.route_table_ids):
        ec2.delete_route(table_id, endpoint.destination_prefix_list_id)
    endpoint.ip_address_type = call._get_param("IpAddressType") or endpoint.ip_address_type
    return reply


@around(EC2Backend)
def delete_vpc_endpoints(plain, ec2, vpce_ids):
    plain(ec2, vpce_ids)
    for endpoint_id in vpce_ids:
        ec2.vpc_end_points.pop(endpoint_id, None)


@around(EC2Backend)
def delete_route_table(plain, ec2, table_id):
    plain(ec2, table_id)
    for endpoint in ec2.vpc_end_points.values():
        endpoint.route_table_ids = [other for other in endpoint.route_table_ids if other != table_id]


# IPv6

blocks = itertools.count(1)
vpcs.random_ipv6_cidr = lambda: f"2001:db8:{next(blocks):x}:100::/56"
subnets.Subnet.enable_dns64 = False
subnets.Subnet.ipv6_cidr_block_association_set = property(
    lambda subnet: [
        it for it in subnet.ipv6_cidr_block_associations.values() if it["ipv6CidrBlockState"]["State"] == "associated"
    ]
)


@around(subnets.Subnet)
def attach_ipv6_cidr_block_associations(plain, subnet, block):
    wanted = ipaddress.ip_network(block)
    for other in subnet.ec2_backend.describe_subnets(filters={"vpc-id": [subnet.vpc_id]}):
        if any(
            wanted.overlaps(ipaddress.ip_network(it["ipv6CidrBlock"])) for it in other.ipv6_cidr_block_association_set
        ):
            raise EC2ClientError("InvalidSubnet.Conflict", f"The CIDR '{block}' conflicts with another subnet")
    return plain(subnet, block)


class Unlisted(ipaddress.IPv6Network):
    """moto would keep each of the million addresses of a /108 reservation in a set."""

    def __iter__(self):
        return iter(())


@around(subnets.Subnet)
def create_cidr_reservation(plain, subnet, kind, block, tags=None):
    return plain(subnet, kind, Unlisted(block) if block.version == 6 else block, tags)


@around(EC2Response)
def create_subnet(plain, call):
    reply = plain(call)
    subnet = reply.result["Subnet"]
    if subnet.ipv6_native:
        subnet._available_ip_addresses = 0  # The field counts IPv4 addresses, and clients read it as 32 bits.
        subnet.private_dns_name_options_on_launch.update(
            HostnameType="resource-name", EnableResourceNameDnsAAAARecord=True
        )
    return reply


@around(EC2Response)
def modify_subnet_attribute(plain, call):
    subnet = call.ec2_backend.get_subnet(call._get_param("SubnetId"))
    names = subnet.private_dns_name_options_on_launch
    if (value := call._get_param("EnableDns64.Value")) is not None:
        subnet.enable_dns64 = value
    if (value := call._get_param("EnableResourceNameDnsAAAARecordOnLaunch.Value")) is not None:
        names["EnableResourceNameDnsAAAARecord"] = value
    names["HostnameType"] = call._get_param("PrivateDnsHostnameTypeOnLaunch") or names["HostnameType"]
    return plain(call)


@around(EC2Response)
def describe_egress_only_internet_gateways(plain, call):
    reply, key = plain(call), "EgressOnlyInternetGateways"
    reply.result[key] = generic_filter(call._filters_from_querystring(), reply.result[key])
    return reply


# Deletion in the wrong order


@around(EC2Backend)
def delete_subnet(plain, ec2, subnet_id):
    if any(eni.subnet.id == subnet_id for eni in ec2.enis.values()):
        raise in_use(f"The subnet '{subnet_id}'")
    return plain(ec2, subnet_id)


@around(EC2Backend)
def delete_security_group(plain, ec2, name=None, group_id=None):
    if any(group.id == group_id for eni in ec2.enis.values() for group in eni.group_set):
        raise DependencyViolationError(f"resource {group_id} has a dependent object")
    return plain(ec2, name, group_id)


@around(EC2Backend)
def delete_vpc(plain, ec2, vpc_id):
    vpc = ec2.get_vpc(vpc_id)
    if (
        any(gateway.vpc is vpc for gateway in ec2.internet_gateways.values())
        or any(
            it.vpc_id == vpc_id for it in [*ec2.egress_only_internet_gateways.values(), *ec2.vpc_end_points.values()]
        )
        or any(group.name != "default" for group in ec2.groups[vpc_id].values())
    ):
        raise in_use(f"The vpc '{vpc_id}'")
    options = dict(ec2.dhcp_options_sets)
    deleted = plain(ec2, vpc_id)
    ec2.dhcp_options_sets.update(options)  # AWS keeps the DHCP options of a deleted VPC.
    return deleted


# What a new VPC and its DHCP options start with


@around(EC2Response)
def create_dhcp_options(plain, call):
    reply = plain(call)
    reply.result["DhcpOptions"].add_tags(add_tag_specification(call._get_param("TagSpecifications", [])))
    return reply


@around(EC2Response)
def create_vpc(plain, call):
    reply = plain(call)
    group = call.ec2_backend.get_security_group_from_name("default", vpc_id=reply.result["Vpc"].id)
    call.ec2_backend.authorize_security_group_ingress(
        group.id, "-1", None, None, [], source_groups=[{"GroupId": group.id}]
    )
    return reply


# The description by which AWS says whose a network interface is


@around(MountTarget)
def set_network_interface(plain, target, interface):
    interface.description = f"EFS mount target for {target.file_system_id} ({target.mount_target_id})"
    return plain(target, interface)


# The server


def keep_body():
    """Unless the body is kept, moto checks a signature against the form as Python would encode it."""
    flask.request.get_data()


@around(IAMRequestBase)
def _create_aws_request(plain, check):
    """For a request with no body, such as a GET to EFS, moto would check the signature with the query as body."""
    request = plain(check)
    request.data = check._body
    return request


def backend(service):
    app = create_backend_app(service)
    app.before_request(keep_body)
    return app


def open_account(account):
    everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    iam = iam_backends[account]["aws"]
    iam.create_user("us-east-1", "admin")
    iam.put_user_policy("admin", "everything", json.dumps(everything))
    key = iam.create_access_key("admin")
    return {"account": account, "access_key_id": key.access_key_id, "secret_access_key": key.secret_access_key}


def main():
    port, env = int(sys.argv[1]), Path(sys.argv[2])
    os.environ["MOTO_PORT"] = str(port)
    moto, lock = DomainDispatcherApplication(backend), threading.Lock()

    # Once moto's checks are on, no request can open an account: a key counts only in the account that holds it.
    # So this adds POST /accounts, which answers with the key of a new account's admin.
    def serve(request, respond):
        with lock:  # moto's state is not safe to share between threads.
            if (request["REQUEST_METHOD"], request["PATH_INFO"]) != ("POST", "/accounts"):
                return list(moto(request, respond))
            respond("200 OK", [("Content-Type", "application/json")])
            return [json.dumps(open_account(f"{secrets.randbelow(10**12):012}")).encode()]

    listener = make_server("127.0.0.1", port, serve, threaded=True)
    where = {"endpoint": f"http://127.0.0.1:{port}", "models": str(Path(botocore.__file__).parent / "data")}
    # The file appears in one step, because aws.sh takes it as the sign that the server is ready.
    draft = env.with_suffix(".new")
    draft.write_text(json.dumps(where | open_account("123456789012")))
    draft.rename(env)
    listener.serve_forever()


if __name__ == "__main__":
    main()
