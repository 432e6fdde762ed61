//! The kinds of object that a shim itself works with, and the address of an object. `gardener/policy.yaml` lists the
//! further kinds that the service may ask for.

use kube::{api::ApiResource, core::Request};
use serde_json::{Value, json};
use trowel_api::{Actuator, names, patch};
use trowel_gardener::machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    plural: &'static str,
}

pub const ACCESS_REVIEW: Kind =
    Kind::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
pub const ADMISSION_POLICY: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
pub const CLUSTER: Kind = Kind::new(trowel_gardener::API_VERSION, "Cluster", "clusters");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const EVENT: Kind = Kind::new("v1", "Event", "events");
pub const INFRASTRUCTURE: Kind = Kind::new(trowel_gardener::API_VERSION, "Infrastructure", "infrastructures");
pub const KUBERMATIC_CLUSTER: Kind = Kind::new(trowel_kubermatic::API_VERSIONS[0], "Cluster", "clusters");
pub const KUBERMATIC_SEED: Kind = Kind::new(trowel_kubermatic::API_VERSIONS[0], "Seed", "seeds");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const MACHINE_DEPLOYMENT: Kind = Kind::new(machine::API_VERSION, "MachineDeployment", "machinedeployments");
pub const MACHINE_SET: Kind = Kind::new(machine::API_VERSION, "MachineSet", "machinesets");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const WORKER: Kind = Kind::new(trowel_gardener::API_VERSION, "Worker", "workers");

/// One object's address. The namespace is empty for a cluster-scoped kind.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Kind {
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }

    /// The kind of an Infrastructure or a Worker.
    pub fn of_extension(object: &Value) -> Self {
        if object["kind"] == WORKER.kind { WORKER } else { INFRASTRUCTURE }
    }

    pub fn at<'a>(self, namespace: &'a str, name: &'a str) -> Place<'a> {
        Place { kind: self, namespace, name }
    }

    pub fn of(self, object: &Value) -> Place<'_> {
        let (namespace, name) = names(object);
        self.at(namespace, name)
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: self.api_version.to_owned(),
            kind: self.kind.to_owned(),
            plural: self.plural.to_owned(),
        }
    }

    /// Sets `apiVersion` and `kind`, which the items of a list and bare metadata do not state.
    pub fn with_type(self, mut object: Value) -> Value {
        patch::apply(&mut object, &json!({"apiVersion": self.api_version, "kind": self.kind}));
        object
    }
}

impl From<Actuator> for Kind {
    fn from(actuator: Actuator) -> Self {
        match actuator {
            Actuator::Infrastructure => INFRASTRUCTURE,
            Actuator::Worker => WORKER,
            Actuator::Cluster => KUBERMATIC_CLUSTER,
        }
    }
}

impl Place<'_> {
    pub fn request(self) -> Request {
        let root = if self.kind.api_version.contains('/') { "apis" } else { "api" };
        let scope = if self.namespace.is_empty() { String::new() } else { format!("namespaces/{}/", self.namespace) };
        Request::new(format!("/{root}/{}/{scope}{}", self.kind.api_version, self.kind.plural))
    }

    /// A name from a spec is anybody's text, and must not become a path or a query.
    pub fn can_exist(self) -> bool {
        let plain = |name: &str| name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-' || c == b'.');
        plain(self.namespace) && plain(self.name) && self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
    }
}
