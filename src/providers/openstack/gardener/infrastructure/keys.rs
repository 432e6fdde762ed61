//! The keys of `status.state`. Those that we do not know are carried along.

// These are the Go extension's keys, byte for byte.

pub const FLOATING_NETWORK: &str = "FloatingNetwork";
pub const FLOATING_NETWORK_NAME: &str = "FloatingNetworkName";
pub const FLOATING_SUBNET_PATTERN: &str = "FloatingPoolSubnetName";
pub const ROUTER: &str = "Router";
/// This is no longer written, since it would go stale.
pub const ROUTER_IP: &str = "RouterIP";
pub const NETWORK: &str = "Network";
pub const NETWORK_NAME: &str = "NetworkName";
pub const SUBNET: &str = "Subnet";
pub const SECURITY_GROUP: &str = "SecurityGroup";
pub const SECURITY_GROUP_NAME: &str = "SecurityGroupName";
pub const KEY_PAIR: &str = "KeyPair";
pub const SHARE_NETWORK: &str = "ShareNetwork";
pub const SHARE_NETWORK_NAME: &str = "ShareNetworkName";
/// Keeps the state from being empty, which the Go extension takes for "nothing to delete".
pub const RESOURCES_EXIST: &str = "resource_exist";
/// The router, if one is found, is Terraform's. The Go extension defines this key but never sets it.
pub const FROM_TERRAFORM: &str = "MigratedFromTerraform";

// These are Trowel's own keys.

/// The IDs of other people's resources that share the cluster's name. A deletion writes it.
pub const FOREIGN_DUPLICATES: &str = "TrowelNamesakes";
/// The project that the stored IDs are in. Credentials for another project would just not see them.
pub const PROJECT: &str = "TrowelProject";
/// The user's network and router, which stay the user's even if the configuration stops naming them.
pub const USERS_NETWORK: &str = "TrowelUsersNetwork";
pub const USERS_ROUTER: &str = "TrowelUsersRouter";
/// Followed by a subnet's ID, it says that the subnet has a router interface whose port policy hides from us.
pub const HIDDEN_INTERFACE: &str = "TrowelHiddenInterface/";
/// Followed by a subnet's ID, it says when the router interface was added, for as long as that is not `ACTIVE`.
pub const INTERFACE_ADDED: &str = "TrowelInterfaceAdded/";
/// The timestamp of gardenlet's first request since the Shoot has left dual stack.
pub const LEFT_DUAL_STACK: &str = "TrowelLeftDualStack";
/// Marks that the cluster is to have a key pair, but has none yet.
pub const KEY_PAIR_DUE: &str = "TrowelKeyPairDue";
/// The older release of the Go extension whose form `providerStatus` has. Only the state survives a migration.
pub const STATUS_FORM: &str = "TrowelStatusForm";
