//! The objects in a Worker's namespace: how to ask for them, and how to read them.

use serde_json::Value;
use trowel_api::{
    finalizers, is_deleting,
    json::text_at,
    names,
    v1::{Query, Secret},
};
use trowel_gardener::machine::{self, CLASS_LABEL, CONTROLLER, CONTROLLER_POD_LABEL};

use super::provider::Quirks;
use crate::{call::Call, observed::Observed};

pub const POOL_LABEL: &str = "worker.gardener.cloud/pool";

#[derive(Clone, Copy)]
pub struct Seen<'a> {
    observed: &'a Observed,
    pub namespace: &'a str,
    credentials: (&'a str, &'a str),
    quirks: &'static Quirks,
}

/// What a step may ask for. Each has only the fields that are read.
#[derive(Clone, Copy)]
pub enum Ask {
    Deployments,
    Sets,
    /// Only their metadata.
    Machines,
    Classes,
    ClassSecrets,
    /// MCM's Deployment.
    Controller,
    ControllerPods,
    Credentials,
    CredentialsMetadata,
}

/// A MachineDeployment.
#[derive(Clone, Copy)]
pub struct Deployment<'a>(pub &'a Value);

impl<'a> Seen<'a> {
    pub fn new(call: &'a Call, quirks: &'static Quirks) -> Self {
        Self {
            observed: &call.observed,
            namespace: &call.subject.metadata.namespace,
            credentials: call.subject.secret(),
            quirks,
        }
    }

    pub fn query(self, ask: Ask) -> Query {
        let of_mcm = |kind| self.all(machine::API_VERSION, kind);
        match ask {
            Ask::Deployments => of_mcm("MachineDeployment"),
            Ask::Sets => of_mcm("MachineSet").only(&["spec.replicas", "spec.template.spec.class", "status.replicas"]),
            Ask::Machines => of_mcm("Machine").metadata(),
            Ask::Classes => of_mcm("MachineClass"),
            Ask::ClassSecrets => self.all("v1", "Secret").labelled(CLASS_LABEL),
            Ask::Controller => {
                self.all("apps/v1", "Deployment").named(CONTROLLER).only(&["spec.replicas", "status.replicas"])
            }
            Ask::ControllerPods => self.all("v1", "Pod").labelled(CONTROLLER_POD_LABEL).metadata(),
            Ask::Credentials => Query::core("Secret", self.credentials.0, self.credentials.1),
            Ask::CredentialsMetadata => self.query(Ask::Credentials).metadata(),
        }
    }

    pub fn queries(self, asks: &[Ask]) -> Vec<Query> {
        let with_other_label = |ask: &Ask| {
            let label = self.quirks.class_secret_label.filter(|_| matches!(ask, Ask::ClassSecrets));
            [Some(self.query(*ask)), label.map(|label| self.all("v1", "Secret").labelled(label))]
        };
        asks.iter().flat_map(with_other_label).flatten().collect()
    }

    pub fn all(self, api_version: &str, kind: &str) -> Query {
        Query::all(api_version, kind, self.namespace)
    }

    pub fn find(self, ask: Ask) -> Vec<&'a Value> {
        self.observed.find_any(&self.queries(&[ask]))
    }

    pub fn named(self, ask: Ask, wanted: &str) -> Option<&'a Value> {
        self.observed.find(&self.query(ask).named(wanted)).pop()
    }

    /// With its values.
    pub fn secret(self, name: &str) -> Option<&'a Secret> {
        self.observed.secret(&Query::core("Secret", self.namespace, name))
    }

    pub fn credentials(self) -> Option<&'a Secret> {
        self.observed.secret(&self.query(Ask::Credentials))
    }

    pub fn deployments(self) -> Vec<Deployment<'a>> {
        self.find(Ask::Deployments).into_iter().map(Deployment).collect()
    }

    pub fn deployment(self, name: &str) -> Option<Deployment<'a>> {
        self.named(Ask::Deployments, name).map(Deployment)
    }

    pub fn sets_of(self, deployment: &str) -> Vec<&'a Value> {
        self.find(Ask::Sets).into_iter().filter(|set| deployment_of(set) == deployment).collect()
    }

    /// How many of a deployment's machines have yet to move to its class.
    pub fn outdated_machines(self, deployment: Deployment<'_>) -> u32 {
        let sets = self.sets_of(deployment.name());
        if sets.is_empty() {
            return deployment.counted("replicas").saturating_sub(deployment.counted("updatedReplicas"));
        }
        // The sets are right even before MCM has counted anew for the deployment.
        let old_sets = sets.into_iter().filter(|set| class_of(set) != deployment.class());
        old_sets.map(|set| count(set, "/status/replicas")).fold(0, u32::saturating_add)
    }

    pub fn controller(self) -> Option<&'a Value> {
        self.find(Ask::Controller).pop()
    }

    pub fn controller_runs(self) -> bool {
        self.controller().is_some_and(|controller| count(controller, "/spec/replicas") > 0)
    }
}

impl<'a> Deployment<'a> {
    pub fn name(self) -> &'a str {
        name(self.0)
    }

    /// The name of its pool, or its own if it bears none.
    pub fn pool(self) -> &'a str {
        let labels = [&self.0["metadata"]["labels"], self.node_labels()];
        let mut names = labels.into_iter().filter_map(|labels| labels[POOL_LABEL].as_str());
        names.find(|name| !name.is_empty()).unwrap_or(self.name())
    }

    pub fn node_labels(self) -> &'a Value {
        &self.0["spec"]["template"]["spec"]["nodeTemplate"]["metadata"]["labels"]
    }

    pub fn class(self) -> &'a str {
        class_of(self.0)
    }

    pub fn replicas(self) -> u32 {
        count(self.0, "/spec/replicas")
    }

    /// A counter of its status.
    pub fn counted(self, counter: &str) -> u32 {
        count(&self.0["status"][counter], "")
    }

    /// Whether its status is about its present spec.
    pub fn is_observed(self) -> bool {
        self.counted("observedGeneration") >= count(self.0, "/metadata/generation")
    }

    /// `True`, `False`, `Unknown`, or empty if it has no such condition.
    pub fn condition(self, r#type: &str) -> &'a str {
        condition(self.0, r#type).map_or("", |condition| text_at(condition, "/status"))
    }

    /// Each one's name and description. Once it is being deleted, only a failed deletion matters.
    pub fn failed_machines(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let matters = move |failed: &&Value| {
            !is_deleting(self.0) || matches!(text_at(failed, "/lastOperation/type"), "Delete" | "")
        };
        items(&self.0["status"]["failedMachines"])
            .filter(matters)
            .map(|failed| (text_at(failed, "/name"), text_at(failed, "/lastOperation/description")))
    }
}

pub fn name(object: &Value) -> &str {
    names(object).1
}

/// Go leaves a zero out.
pub fn count(object: &Value, pointer: &str) -> u32 {
    object.pointer(pointer).and_then(Value::as_u64).map_or(0, |number| number.try_into().unwrap_or(u32::MAX))
}

/// Of a MachineDeployment or a MachineSet.
pub fn class_of(object: &Value) -> &str {
    text_at(object, "/spec/template/spec/class/name")
}

pub fn condition<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == r#type)
}

pub fn owner<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    items(&object["metadata"]["ownerReferences"]).find(|owner| owner["kind"] == kind)?["name"].as_str()
}

/// Of a MachineSet or a Machine. One that was just restored has only its label.
pub fn deployment_of(object: &Value) -> &str {
    owner(object, "MachineDeployment").unwrap_or(text_at(object, "/metadata/labels/name"))
}

pub fn is_held_by_mcm(object: &Value) -> bool {
    finalizers(object).iter().any(|finalizer| machine::FINALIZERS.contains(finalizer))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
