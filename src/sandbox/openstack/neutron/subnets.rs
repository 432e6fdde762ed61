//! Subnets of both families.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{self, address, cidr, is_slaac, overlap, version};
use super::errors::{bad_request, error, invalid_attribute, invalid_input};
use super::kind::Kind;
use super::ports::{goes_with_its_network, is_router_interface, is_router_port, uses_subnet};
use super::store::Neutron;
use crate::json::{Fields, overlay, plain};
use crate::openstack::call::Caller;
use crate::reply::Outcome;

impl Neutron {
    pub(super) fn create_subnet(&mut self, caller: &Caller, fields: &Value) -> Outcome<Value> {
        let network_id = fields.text("network_id");
        // Seeing the network is enough: the subnet may be in another project's shared one.
        self.find(Kind::Network, caller, network_id)?;
        let defaults = json!({
            "name": "",
            "subnetpool_id": null,
            "enable_dhcp": true,
            "ipv6_ra_mode": null,
            "ipv6_address_mode": null,
            "dns_nameservers": [],
            "host_routes": [],
            "service_types": [],
            "revision_number": 0,
        });
        let mut subnet = overlay(defaults, fields);
        let length = subnet.as_object_mut().and_then(|subnet| subnet.remove("prefixlen"));
        check_name_servers(&subnet, &subnet["ip_version"])?;

        let asked = fields.get("cidr").filter(|cidr| !cidr.is_null()).map(parse_cidr).transpose()?;
        let range = match (fields["subnetpool_id"].as_str(), asked) {
            (_, Some(_)) if length.is_some() => {
                Err(bad_request("subnets", "cidr and prefixlen must not be supplied together"))
            }
            (Some(pool_id), _) => self.allocate_prefix(caller, pool_id, &subnet, asked, length),
            (None, Some(range)) => Ok(range),
            (None, None) => Err(bad_request("subnets", "a subnetpool must be specified in the absence of a cidr")),
        }?;
        check_range(&subnet, range)?;
        self.check_siblings(&subnet, range)?;

        subnet["cidr"] = json!(range.to_string());
        if subnet.get("gateway_ip").is_none() {
            // Unless a pool chose the range, an IPv6 gateway is the subnet-router anycast address.
            let is_anycast = version(range.addr()) == 6 && asked.is_some();
            subnet["gateway_ip"] =
                json!(if is_anycast { Some(range.network()) } else { addresses::after(range.network()) });
        }
        subnet["allocation_pools"] = addresses::allocation_pools(&subnet, range)?;
        let subnet = self.insert(Kind::Subnet, &subnet);
        self.touch(Kind::Network, network_id);
        if is_slaac(&subnet) {
            self.autoconfigure_ports(&subnet);
        }
        Ok(subnet)
    }

    fn check_siblings(&self, subnet: &Value, range: IpNet) -> Outcome<()> {
        let network_id = subnet.text("network_id");
        for sibling in self.all_with(Kind::Subnet, "network_id", network_id) {
            if overlap(cidr(sibling), range) {
                return Err(invalid_input(format!(
                    "Requested subnet with cidr: {range} for network: {network_id} overlaps with \
                     another subnet"
                )));
            }
            let is_same_family = sibling["ip_version"] == subnet["ip_version"];
            if is_same_family && sibling["subnetpool_id"] != subnet["subnetpool_id"] {
                let message = "Subnets hosted on the same network must be allocated from \
                               the same subnet pool.";
                return Err(error(400, "NetworkSubnetPoolAffinityError", message));
            }
        }
        Ok(())
    }

    /// Ports that are already on the network get an address in a new SLAAC subnet.
    fn autoconfigure_ports(&mut self, subnet: &Value) {
        let ports = self.all_with(Kind::Port, "network_id", subnet.text("network_id"));
        for port in ports.filter(|port| !is_router_port(port)).cloned().collect::<Vec<_>>() {
            let fixed_ips = [port.items("fixed_ips"), &[addresses::slaac(subnet, &port)]].concat();
            self.change(Kind::Port, port.id(), json!({"fixed_ips": fixed_ips}));
        }
    }

    /// Only a router interface blocks the deletion of a SLAAC subnet. Other ports just lose their address in it.
    pub(super) fn release_subnet(&mut self, subnet: &Value) -> Outcome<()> {
        let id = subnet.id();
        let ports: Vec<_> = self.all(Kind::Port).filter(|port| uses_subnet(port, id)).cloned().collect();
        let blocks = |port| {
            if is_slaac(subnet) { is_router_interface(port) } else { !goes_with_its_network(port) }
        };
        if ports.iter().any(blocks) {
            let message = format!(
                "Unable to complete operation on subnet {id}: One or more ports have an IP \
                 allocation from this subnet."
            );
            return Err(error(409, "SubnetInUse", message));
        }
        for port in &ports {
            self.drop_addresses(port, id);
        }
        self.touch(Kind::Network, subnet.text("network_id"));
        Ok(())
    }
}

pub fn check_name_servers(fields: &Value, ip_version: &Value) -> Outcome<()> {
    let servers = fields.items("dns_nameservers");
    for (index, server) in servers.iter().enumerate() {
        let text = plain(server);
        let refuse = |reason| invalid_attribute("dns_nameservers", reason);
        let parsed = address(server).ok_or_else(|| refuse(format!("'{text}' is not a valid nameserver")))?;
        if servers.iter().take(index).any(|earlier| earlier == server) {
            return Err(refuse(format!("Duplicate nameserver '{text}'")));
        }
        check_family("dns_nameserver", &text, parsed, ip_version)?;
    }
    if servers.len() > 5 {
        let message = "Unable to complete operation for new subnet. \
                       The number of DNS nameservers exceeds the limit 5.";
        return Err(error(400, "DNSNameServersExhausted", message));
    }
    Ok(())
}

/// Host bits are dropped without complaint.
pub fn parse_cidr(value: &Value) -> Outcome<IpNet> {
    let text = plain(value);
    let range = text.parse::<IpNet>();
    range.map(|range| range.trunc()).map_err(|_| invalid_input(format!("{text} is not in a CIDR format")))
}

fn check_range(subnet: &Value, range: IpNet) -> Outcome<()> {
    check_family("cidr", &range.to_string(), range.addr(), &subnet["ip_version"])?;
    if subnet.flag("enable_dhcp") && range.max_prefix_len() - range.prefix_len() < 2 {
        return Err(invalid_input("Subnet has a prefix length that is incompatible with DHCP service enabled"));
    }
    if is_slaac(subnet) && range.prefix_len() != 64 {
        return Err(invalid_input(format!(
            "Invalid CIDR {range} for IPv6 address mode. OpenStack uses the EUI-64 address format, \
             which requires the prefix to be /64"
        )));
    }
    Ok(())
}

fn check_family(name: &str, text: &str, address: IpAddr, ip_version: &Value) -> Outcome<()> {
    if *ip_version == version(address) {
        return Ok(());
    }
    Err(invalid_input(format!("{name} '{text}' does not match the ip_version '{ip_version}'")))
}
