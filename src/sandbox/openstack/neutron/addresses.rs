//! Address arithmetic, and handing addresses out to ports.

use std::collections::BTreeSet;
use std::iter::successors;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::errors::{error, invalid_input};
use super::kind::Kind;
use super::ports::is_router_port;
use super::store::Neutron;
use crate::json::{Fields, plain};
use crate::reply::{Outcome, Reply};

impl Neutron {
    /// The `fixed_ips` of `port`: as `asked`, or else one address of each family.
    pub(super) fn assign_addresses(&self, port: &Value, asked: Option<&[Value]>) -> Outcome<Value> {
        let network_id = port.text("network_id");
        let mut subnets: Vec<_> = self.all_with(Kind::Subnet, "network_id", network_id).collect();
        subnets.sort_by_key(|subnet| cidr(subnet));
        let others = self.all_with(Kind::Port, "network_id", network_id).filter(|other| other.id() != port.id());
        let taken = others.flat_map(held_by).collect();
        let mut lease = Lease { port, taken, fixed_ips: Vec::new() };

        if let Some(asked) = asked {
            for requested in asked {
                let wanted = requested.get("ip_address").map(parse_address).transpose()?;
                let subnet = self.subnet_for(requested, wanted, &subnets, network_id)?;
                match wanted {
                    Some(address) => lease.claim(subnet, address)?,
                    None => lease.take_from(&[subnet])?,
                }
            }
        } else {
            for family in [4, 6] {
                let mut managed = subnets.clone();
                managed.retain(|subnet| subnet["ip_version"] == family && !is_slaac(subnet));
                if !managed.is_empty() {
                    lease.take_from(&managed)?;
                }
            }
        }
        if asked.is_none() || !is_router_port(port) {
            for subnet in subnets.into_iter().filter(|subnet| is_slaac(subnet)) {
                if !lease.fixed_ips.iter().any(|fixed_ip| fixed_ip["subnet_id"] == subnet.id()) {
                    lease.fixed_ips.push(slaac(subnet, port));
                }
            }
        }
        Ok(lease.fixed_ips.into())
    }

    fn subnet_for<'a>(
        &self,
        requested: &Value,
        wanted: Option<IpAddr>,
        subnets: &[&'a Value],
        network_id: &str,
    ) -> Outcome<&'a Value> {
        if subnets.is_empty() {
            return Err(invalid_input("IP allocation requires subnets for network"));
        }
        let mut subnets = subnets.iter().copied();
        match (requested["subnet_id"].as_str(), wanted) {
            (Some(id), _) => {
                self.get(Kind::Subnet, id)?;
                subnets.find(|subnet| subnet.id() == id).ok_or_else(|| {
                    invalid_input(format!(
                        "Failed to create port on network {network_id}, because fixed_ips included \
                         invalid subnet {id}"
                    ))
                })
            }
            (None, Some(address)) => subnets.find(|subnet| cidr(subnet).contains(&address)).ok_or_else(|| {
                let message = format!(
                    "IP address {address} is not a valid IP for any of the subnets on the \
                         specified network."
                );
                error(400, "InvalidIpForNetwork", message)
            }),
            (None, None) => Err(invalid_input("IP allocation requires subnet_id or ip_address")),
        }
    }
}

/// The addresses of one port, while they are being chosen.
struct Lease<'a> {
    port: &'a Value,
    taken: BTreeSet<IpAddr>,
    fixed_ips: Vec<Value>,
}

impl Lease<'_> {
    fn claim(&mut self, subnet: &Value, address: IpAddr) -> Outcome<()> {
        if !cidr(subnet).contains(&address) {
            let message = format!("IP address {address} is not a valid IP for the specified subnet.");
            return Err(error(400, "InvalidIpForSubnet", message));
        }
        if !self.taken.insert(address) {
            let message = format!("IP address {address} already allocated in subnet {}", subnet.id());
            return Err(error(409, "IpAddressAlreadyAllocated", message));
        }
        self.fixed_ips.push(json!({"subnet_id": subnet.id(), "ip_address": address}));
        Ok(())
    }

    /// Takes an address in the first subnet that has one, preferring one that the port holds.
    fn take_from(&mut self, subnets: &[&Value]) -> Outcome<()> {
        for subnet in subnets {
            if is_slaac(subnet) {
                self.fixed_ips.push(slaac(subnet, self.port));
                return Ok(());
            }
            let held = held_by(self.port).filter(|address| cidr(subnet).contains(address));
            let pooled = subnet.items("allocation_pools").iter().flat_map(|pool| {
                let end = address(&pool["end"]);
                successors(address(&pool["start"]), |&current| after(current))
                    .take_while(move |&current| Some(current) <= end)
            });
            if let Some(free) = held.chain(pooled).find(|address| !self.taken.contains(address)) {
                return self.claim(subnet, free);
            }
        }
        let message = format!("No more IP addresses available on network {}.", self.port.text("network_id"));
        Err(error(409, "IpAddressGenerationFailure", message))
    }
}

/// The pools that a new subnet asks for, or else all its host addresses but the gateway.
pub fn allocation_pools(subnet: &Value, range: IpNet) -> Outcome<Value> {
    let gateway = subnet.get("gateway_ip").filter(|gateway| !gateway.is_null()).map(parse_address).transpose()?;
    let last = if range.addr().is_ipv4() { before(range.broadcast()) } else { Some(range.broadcast()) };
    let first = after(range.network());
    let asked = subnet.items("allocation_pools");
    for pool in asked {
        if ![first, address(&pool["start"]), address(&pool["end"]), last].is_sorted() {
            return Err(out_of_bounds(pool, range));
        }
    }
    if !asked.is_empty() {
        return Ok(asked.into());
    }
    let spans = match gateway.filter(|gateway| range.contains(gateway)) {
        Some(gateway) => vec![(first, before(gateway)), (after(gateway), last)],
        None => vec![(first, last)],
    };
    let spans = spans.into_iter().filter_map(|(start, end)| start.zip(end)).filter(|(start, end)| start <= end);
    Ok(spans.map(|(start, end)| json!({"start": start, "end": end})).collect())
}

fn out_of_bounds(pool: &Value, range: IpNet) -> Reply {
    let start = pool.text("start");
    let end = pool.text("end");
    let message = format!("The allocation pool {start}-{end} spans beyond the subnet cidr {range}.");
    error(400, "OutOfBoundsAllocationPool", message)
}

/// The fixed IP that `port` gives itself in `subnet`: the prefix, then its MAC address as EUI-64.
pub fn slaac(subnet: &Value, port: &Value) -> Value {
    let mac = u128::from_str_radix(&port.text("mac_address").replace(':', ""), 16).unwrap_or(0);
    let interface = ((mac >> 24 << 40) | (0xfffe << 24) | (mac & 0xff_ffff)) ^ (1 << 57);
    let prefix = match cidr(subnet).network() {
        IpAddr::V6(prefix) => prefix.to_bits(),
        IpAddr::V4(_) => 0,
    };
    json!({"subnet_id": subnet.id(), "ip_address": Ipv6Addr::from_bits(prefix | interface)})
}

pub fn is_slaac(subnet: &Value) -> bool {
    let modes = [subnet.text("ipv6_address_mode"), subnet.text("ipv6_ra_mode")];
    modes.contains(&"slaac") || modes.contains(&"dhcpv6-stateless")
}

pub fn held_by(port: &Value) -> impl Iterator<Item = IpAddr> {
    port.items("fixed_ips").iter().filter_map(|fixed_ip| address(&fixed_ip["ip_address"]))
}

/// The range of a stored subnet, which was checked on the way in.
pub fn cidr(subnet: &Value) -> IpNet {
    subnet.text("cidr").parse().unwrap_or_default()
}

pub fn address(value: &Value) -> Option<IpAddr> {
    value.as_str()?.parse().ok()
}

fn parse_address(value: &Value) -> Outcome<IpAddr> {
    address(value).ok_or_else(|| invalid_input(format!("'{}' is not a valid IP address", plain(value))))
}

pub fn version(address: IpAddr) -> u8 {
    if address.is_ipv4() { 4 } else { 6 }
}

pub fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

pub fn after(address: IpAddr) -> Option<IpAddr> {
    offset(address, 1)
}

fn before(address: IpAddr) -> Option<IpAddr> {
    offset(address, -1)
}

fn offset(address: IpAddr, by: i32) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(v4) => Ipv4Addr::from_bits(v4.to_bits().checked_add_signed(by)?).into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits().checked_add_signed(by.into())?).into(),
    })
}
