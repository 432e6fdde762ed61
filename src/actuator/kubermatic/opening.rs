//! What one rule of a security group lets in, and from where.

use std::fmt;

use ipnet::IpNet;
use trowel_kubermatic::{Family, PortRange};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening(pub Traffic, pub Source);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    All,
    Icmp,
    Tcp(PortRange),
    Udp(PortRange),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The members of the group itself. OpenStack needs a rule for each family.
    Members(Option<Family>),
    Range(IpNet),
}

impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Traffic::All => write!(f, "everything"),
            Traffic::Icmp => write!(f, "icmp"),
            Traffic::Tcp(ports) => write!(f, "tcp {ports}"),
            Traffic::Udp(ports) => write!(f, "udp {ports}"),
        }?;
        match self.1 {
            Source::Members(Some(Family::Ipv6)) => write!(f, " from the group, over IPv6"),
            Source::Members(_) => write!(f, " from the group"),
            Source::Range(range) => write!(f, " from {range}"),
        }
    }
}
