//! Kubermatic's providers, and what a Cluster holds for each cloud.

use serde_json::Value;

/// The annotations that a cloud's work leaves on a Cluster, or heeds.
pub mod annotation {
    pub const AWS_REGION: &str = "kubermatic.io/aws-region";
    pub const FLOATING_IP_POOL: &str = "kubermatic.k8c.io/openstack-floating-ip-pool-id";
    pub const LOAD_BALANCER_POOL: &str = "kubermatic.k8c.io/openstack-loadbalancer-floating-ip-pool-id";
    pub const SKIP_ROUTER: &str = "reconciliation.kubermatic.k8c.io/skip-router";
    /// The node-port rules that are the cluster's own, though Kubermatic left no mark on them, and
    /// the sources that the last pass was asked for.
    pub const ADOPTED_RULES: &str = "trowel/node-port-rules";
    /// This and the next two say where the cluster's own resources are.
    pub const OPENSTACK_PROJECT: &str = "trowel/openstack-project";
    pub const OPENSTACK_REGION: &str = "trowel/openstack-region";
    pub const AZURE_SUBSCRIPTION: &str = "trowel/azure-subscription";
    /// Kubermatic has no use for these, so a pass is good even if they cannot be stored.
    pub const NOTES: [&str; 4] = [ADOPTED_RULES, OPENSTACK_PROJECT, OPENSTACK_REGION, AZURE_SUBSCRIPTION];
}

const CLOUDLESS: [&str; 8] =
    ["alibaba", "anexia", "baremetal", "bringyourown", "digitalocean", "edge", "fake", "hetzner"];
const UNSERVED: [&str; 6] = ["gcp", "kubevirt", "nutanix", "packet", "vmwareclouddirector", "vsphere"];

/// Named by its key in a datacenter's `spec` and in a Cluster's `spec.cloud`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatacenterKind {
    Cloud(Cloud),
    /// A provider for which nothing has to be prepared in a cloud.
    Cloudless(&'static str),
    /// A provider that needs work in a cloud, which Trowel cannot do.
    Unserved(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Azure,
    OpenStack,
}

impl DatacenterKind {
    pub fn served() -> impl Iterator<Item = Self> {
        Cloud::ALL.map(Self::Cloud).into_iter().chain(CLOUDLESS.map(Self::Cloudless))
    }

    pub(crate) fn among(keys: &Value) -> Option<Self> {
        Self::served().chain(UNSERVED.map(Self::Unserved)).find(|provider| keys[provider.key()].is_object())
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Cloud(cloud) => cloud.key(),
            Self::Cloudless(key) | Self::Unserved(key) => key,
        }
    }

    pub fn cloud(self) -> Option<Cloud> {
        if let Self::Cloud(cloud) = self { Some(cloud) } else { None }
    }

    /// Whether Kubermatic keeps `status.lastProviderReconciliation` for it.
    pub fn has_passes(self) -> bool {
        matches!(self, Self::Cloud(_) | Self::Cloudless("bringyourown" | "edge"))
    }
}

/// The table of clouds: each method is a column. It is here and not in the providers' crates because the shim's policy
/// reads it, and must not trust the service for it.
impl Cloud {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Azure, Self::OpenStack];

    pub fn key(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Azure => "azure",
            Self::OpenStack => "openstack",
        }
    }

    /// The fields of `spec.cloud.<key>` that a pass fills in.
    pub fn written_fields(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["vpcID", "routeTableID", "securityGroupID", "roleARN", "instanceProfileName"],
            Self::Azure => &["resourceGroup", "vnet", "subnet", "routeTable", "securityGroup", "availabilitySet"],
            Self::OpenStack => &["floatingIPPool", "network", "securityGroups", "subnetID", "ipv6SubnetID", "routerID"],
        }
    }

    pub fn written_annotations(self) -> &'static [&'static str] {
        use annotation::*;
        match self {
            Self::Aws => &[AWS_REGION, ADOPTED_RULES],
            Self::Azure => &[AZURE_SUBSCRIPTION],
            Self::OpenStack => {
                &[FLOATING_IP_POOL, LOAD_BALANCER_POOL, ADOPTED_RULES, OPENSTACK_PROJECT, OPENSTACK_REGION]
            }
        }
    }

    /// Whether Kubermatic's CA bundle applies to the cloud's endpoints.
    pub fn uses_ca_bundle(self) -> bool {
        match self {
            Self::Aws | Self::Azure => false,
            Self::OpenStack => true,
        }
    }

    /// The key in the Secret for a field of the spec. The Secret has kept the spelling that the spec had in 2020.
    pub fn secret_key(self, field: &str) -> &str {
        if self == Self::Aws && field == "accessKeyID" { "accessKeyId" } else { field }
    }

    /// All that is read of the Secret that `credentialsReference` names.
    pub fn secret_keys(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["accessKeyId", "secretAccessKey"],
            Self::Azure => &["tenantID", "subscriptionID", "clientID", "clientSecret"],
            Self::OpenStack => &[
                "applicationCredentialID",
                "applicationCredentialSecret",
                "token",
                "domain",
                "username",
                "password",
                "project",
                "projectID",
                "tenant",
                "tenantID",
            ],
        }
    }

    /// The fields of `spec.cloud.<key>` that say how to log in, beside those that [`Self::secret_keys`] names.
    pub(crate) fn access_fields(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &[
                "credentialsReference",
                "accessKeyID",
                "assumeRoleARN",
                "assumeRoleExternalID",
                "disableIAMReconciling",
            ],
            Self::Azure => &["credentialsReference"],
            Self::OpenStack => &["credentialsReference", "useToken"],
        }
    }

    /// All that is read of a datacenter's `spec.<key>`.
    pub(crate) fn datacenter_fields(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["region"],
            Self::Azure => &["location"],
            Self::OpenStack => {
                // The last is the Cluster's spelling. It is read only to be refused.
                &[
                    "authURL",
                    "auth_url",
                    "region",
                    "dnsServers",
                    "dns_servers",
                    "nodePortsAllowedIPRange",
                    "nodePortsAllowedIPRanges",
                ]
            }
        }
    }
}
