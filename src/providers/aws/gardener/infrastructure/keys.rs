//! The keys of the state. They are the Go extension's, so that it can take a cluster back.

pub const VPC: &str = "VPC";
pub const VPC_IPV6: &str = "VPCIPv6CidrBlock";
pub const DHCP_OPTIONS: &str = "DHCPOptions";
pub const DEFAULT_GROUP: &str = "DefaultSecurityGroup";
pub const NODES_GROUP: &str = "NodesSecurityGroup";
pub const INTERNET_GATEWAY: &str = "InternetGateway";
pub const EGRESS_ONLY_GATEWAY: &str = "EgressOnlyInternetGateway";
/// The table of the public subnets, which is not the VPC's main table.
pub const PUBLIC_TABLE: &str = "MainRouteTable";
pub const SERVICE_RANGE: &str = "ServiceCIDR";
pub const EGRESS_RANGES: &str = "EgressCIDRs";
pub const ROLE: &str = "IAMRoleName";
pub const ROLE_ARN: &str = "IAMRoleARN";
pub const PROFILE: &str = "IAMInstanceProfileName";
pub const POLICY: &str = "IAMRolePolicyName";
pub const KEY_PAIR: &str = "KeyPair";
pub const KEY_FINGERPRINT: &str = "KeyPairFingerprint";
pub const KEY_DIGEST: &str = "KeyPairSpecFingerprint";
pub const FILE_SYSTEM: &str = "efsSystemID";
pub const FROM_TERRAFORM: &str = "MigratedFromTerraform";

// The beginnings of keys.
pub const ENDPOINTS: &str = "VPCEndpoints/";
pub const MOUNT_TARGETS: &str = "efsMountTargets/";
pub const ZONES: &str = "Zones/";
/// Followed by an ID: when Trowel created that resource, until a list has shown it or the reconcile has succeeded.
pub const CREATED: &str = "TrowelCreated/";

// The last parts of a zone's keys.
pub const SUFFIX: &str = "Suffix";
pub const ADDRESS: &str = "NATGatewayElasticIP";
pub const NAT_GATEWAY: &str = "NATGateway";
pub const ZONE_TABLE: &str = "ZoneRouteTable";

/// Trowel's own, only during a deletion that began without a state: that the tags have been searched, and each ID found.
pub const SEARCHED: &str = "TrowelSearched";
pub const FOUND: &str = "TrowelFound/";

pub fn of_zone(zone: &str, last_part: &str) -> String {
    format!("{ZONES}{zone}/{last_part}")
}
