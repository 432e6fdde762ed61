//! The kinds of resource: what each is called, and what a client may do with its attributes.

use super::errors::error;
use crate::reply::Reply;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Network,
    Subnet,
    SubnetPool,
    Port,
    Router,
    SecurityGroup,
    Rule,
    FloatingIp,
}

/// Attribute names, separated by spaces.
#[derive(Clone, Copy)]
pub struct Names(pub &'static str);

impl Names {
    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_whitespace()
    }

    pub fn has(self, name: &str) -> bool {
        self.iter().any(|known| known == name)
    }
}

pub struct Schema {
    /// Must be sent on create.
    pub required: Names,
    /// May be sent on create only.
    pub fixed: Names,
    /// May be sent on create and on update.
    pub mutable: Names,
    /// What a list can be filtered by, beside what every kind has.
    pub filters: Names,
}

impl Kind {
    pub const ALL: [Kind; 8] = [
        Kind::Network,
        Kind::Subnet,
        Kind::SubnetPool,
        Kind::Port,
        Kind::Router,
        Kind::SecurityGroup,
        Kind::Rule,
        Kind::FloatingIp,
    ];

    /// The kind whose collection is at this segment of a URL.
    pub fn at(collection: &str) -> Option<Kind> {
        Kind::ALL.into_iter().find(|kind| kind.plural().replace('_', "-") == collection)
    }

    pub fn singular(self) -> &'static str {
        match self {
            Kind::Network => "network",
            Kind::Subnet => "subnet",
            Kind::SubnetPool => "subnetpool",
            Kind::Port => "port",
            Kind::Router => "router",
            Kind::SecurityGroup => "security_group",
            Kind::Rule => "security_group_rule",
            Kind::FloatingIp => "floatingip",
        }
    }

    pub fn plural(self) -> String {
        format!("{}s", self.singular())
    }

    pub fn not_found(self, id: &str) -> Reply {
        let (type_name, title, ending) = match self {
            Kind::Network => ("NetworkNotFound", "Network", "could not be found."),
            Kind::Subnet => ("SubnetNotFound", "Subnet", "could not be found."),
            Kind::SubnetPool => ("SubnetPoolNotFound", "Subnet pool", "could not be found."),
            Kind::Port => ("PortNotFound", "Port", "could not be found."),
            Kind::Router => ("RouterNotFound", "Router", "could not be found"),
            Kind::SecurityGroup => ("SecurityGroupNotFound", "Security group", "does not exist"),
            Kind::Rule => ("SecurityGroupRuleNotFound", "Security group rule", "does not exist"),
            Kind::FloatingIp => ("FloatingIPNotFound", "Floating IP", "could not be found"),
        };
        error(404, type_name, format!("{title} {id} {ending}"))
    }

    pub fn schema(self) -> Schema {
        let [required, fixed, mutable, filters] = match self {
            Kind::Network => [
                "",
                "availability_zone_hints",
                "name description admin_state_up mtu shared router:external port_security_enabled",
                "name admin_state_up mtu status shared router:external is_default",
            ],
            Kind::Subnet => [
                "network_id ip_version",
                "cidr subnetpool_id prefixlen ipv6_ra_mode ipv6_address_mode gateway_ip \
                 allocation_pools",
                "name description enable_dhcp dns_nameservers host_routes",
                "name network_id ip_version cidr subnetpool_id ipv6_ra_mode ipv6_address_mode \
                 gateway_ip enable_dhcp",
            ],
            Kind::SubnetPool => [
                "prefixes",
                "shared default_prefixlen min_prefixlen max_prefixlen",
                "name description",
                "name ip_version shared is_default default_prefixlen min_prefixlen max_prefixlen",
            ],
            Kind::Port => [
                "network_id",
                "",
                "name description admin_state_up device_id device_owner fixed_ips security_groups \
                 port_security_enabled allowed_address_pairs",
                "name network_id admin_state_up status mac_address device_id device_owner \
                 fixed_ips security_groups",
            ],
            Kind::Router => [
                "",
                "availability_zone_hints",
                "name description admin_state_up external_gateway_info",
                "name admin_state_up",
            ],
            Kind::FloatingIp => [
                "floating_network_id",
                "",
                "description port_id",
                "floating_network_id floating_ip_address fixed_ip_address port_id router_id",
            ],
            Kind::SecurityGroup => ["", "", "name description stateful", "name shared"],
            Kind::Rule => [
                "security_group_id direction",
                "description ethertype protocol port_range_min port_range_max remote_ip_prefix \
                 remote_group_id",
                "",
                "security_group_id direction ethertype protocol port_range_min port_range_max \
                 remote_ip_prefix remote_group_id",
            ],
        }
        .map(Names);
        Schema { required, fixed, mutable, filters }
    }
}
