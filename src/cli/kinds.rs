//! The kinds of object in manifests, by what they mean to an operation.

use serde_json::Value;
use trowel::registry;
use trowel_api::{Actuator, KUBERMATIC_API_VERSIONS, json::text_at};
use trowel_gardener::{garden, machine};

use super::fields;

const MACHINE_KINDS: [&str; 4] = ["MachineClass", "MachineDeployment", "MachineSet", "Machine"];
const SCAFFOLDING: [&str; 8] = [
    "Namespace",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// An Infrastructure, a Worker, or Kubermatic's Cluster.
    Subject,
    GardenersCluster,
    KubermaticsSeed,
    /// A Shoot or a CloudProfile. Only a plan reads it, and derives the objects that gardenlet would make of it.
    InTheGarden,
    /// A machine object, or one of the further kinds that a provider reads. A Worker looks at all of them.
    Machinery,
    /// Such as a Secret. An operation reads only the few that it has a use for.
    Ordinary,
    /// Needed to apply the others to a cluster, but it says nothing about them.
    Scaffolding,
    Unread,
}

impl Role {
    pub fn of(object: &Value) -> Self {
        match (text_at(object, "/apiVersion"), text_at(object, "/kind")) {
            _ if Actuator::of(object).is_some() => Self::Subject,
            (trowel_gardener::API_VERSION, "Cluster") => Self::GardenersCluster,
            (version, "Seed") if KUBERMATIC_API_VERSIONS.contains(&version) => Self::KubermaticsSeed,
            (garden::API_VERSION, "Shoot" | "CloudProfile") => Self::InTheGarden,
            (machine::API_VERSION, kind) if MACHINE_KINDS.contains(&kind) => Self::Machinery,
            named if providers_kinds().any(|listed| listed == named) => Self::Machinery,
            ("v1", "Secret" | "ConfigMap" | "Pod") | ("apps/v1", "Deployment") => Self::Ordinary,
            (_, kind) if SCAFFOLDING.contains(&kind) => Self::Scaffolding,
            _ => Self::Unread,
        }
    }

    /// Whether an operation may read it beside its own object. Nothing else in the files is ever sent anywhere.
    pub fn is_observed(self) -> bool {
        matches!(self, Self::Machinery | Self::Ordinary)
    }
}

/// The kind that was probably meant, if this one is misspelt.
pub fn meant(kind: &str) -> Option<&'static str> {
    let others = [
        "Infrastructure",
        "Worker",
        "Cluster",
        "Seed",
        "Shoot",
        "CloudProfile",
        "Secret",
        "ConfigMap",
        "Pod",
        "Deployment",
    ];
    let known = others.into_iter().chain(MACHINE_KINDS).chain(providers_kinds().map(|(_, kind)| kind));
    fields::nearest(kind, known).filter(|nearest| *nearest != kind)
}

/// Why an object with [`Role::Unread`], or outside a plan one with [`Role::InTheGarden`], has no effect.
pub fn why_unread(object: &Value) -> String {
    let kind = text_at(object, "/kind");
    if Role::of(object) == Role::InTheGarden {
        return format!("only `trowel plan` reads a {kind}");
    }
    let advice = match kind {
        "Shoot" | "CloudProfile" => "; its apiVersion must be core.gardener.cloud/v1beta1",
        "NamespacedCloudProfile" => "; give the Cluster that gardenlet makes of it",
        _ => "",
    };
    format!("Trowel does not read the kind {kind} of {}{advice}", text_at(object, "/apiVersion"))
}

/// The API version and the kind of each.
fn providers_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    registry::providers().iter().flat_map(|provider| provider.manifests.kinds).copied()
}
