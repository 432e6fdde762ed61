//! The settings of the simulated AWS. By default it is instant and has no limits.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Options {
    /// The longest page of any list, whatever the caller asks for.
    pub page_size: Option<usize>,
    /// The quota for roles and for instance profiles, which is reported but not enforced. `None` means 1,000.
    pub iam_quota: Option<usize>,
    /// How long a new EC2 resource, role or instance profile is missing from lists, and "not found" even for writes.
    pub new_resource_lag: Duration,
    /// How long a NAT gateway is `pending`.
    pub nat_gateway_creation: Duration,
    /// How long a NAT gateway is `deleting`, during which it holds its address and its interface.
    pub nat_gateway_deletion: Duration,
    /// How many of the next NAT gateways end as `failed`. Each of them counts it down.
    pub failing_nat_gateways: usize,
    /// How long the IPv6 block of a VPC or a subnet is `associating`.
    pub ipv6_association: Duration,
    /// How long network interfaces outlive their load balancer or mount target.
    pub interface_linger: Duration,
    /// How long a file system or a mount target is `creating` or `deleting`.
    pub file_system_delay: Duration,
    pub throttle: Option<Throttle>,
    /// The most `vpcs` and `addresses` that an account may have in one region. The default VPC counts.
    pub quotas: BTreeMap<String, usize>,
}

/// A token bucket, of which there is one for each account, region and action. A request takes one token.
#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    /// How many tokens a full bucket holds.
    pub burst: u32,
    /// How many tokens it regains in a second.
    pub per_second: u32,
}
