//! What Terraformer leaves in a cluster's namespace, and clearing it away.

use serde_json::Value;
use trowel_api::{
    is_deleting,
    json::text_at,
    v1::{Change, Query},
};
use trowel_gardener::{Extension, terraformer};

use crate::observed::Observed;

/// What a provider is told of Terraformer's objects.
#[derive(Clone, Copy, Default)]
pub struct Terraformer<'a> {
    /// Whether any of them exists.
    pub was_here: bool,
    /// Terraform's state, from the ConfigMap. Empty if there is none.
    pub state_file: &'a str,
}

#[derive(Default)]
pub struct Leftovers<'a> {
    pods: Vec<&'a Value>,
    /// The state, the variables and the configuration, as far as they exist.
    objects: Vec<&'a Value>,
    state_file: &'a str,
}

/// The queries for the pods, and then for the three objects. Only the state is read whole.
pub fn queries(infrastructure: &Extension) -> [Query; 4] {
    let namespace = &infrastructure.metadata.namespace;
    let name = &infrastructure.metadata.name;
    let pods = Query { labels: terraformer::pod_labels(name).into(), ..Query::core("Pod", namespace, "") };
    let [state, variables, config] = terraformer::objects(name).map(|(kind, name)| Query::core(kind, namespace, &name));
    [pods.metadata(), state, variables.metadata(), config.metadata()]
}

impl<'a> Leftovers<'a> {
    pub fn find(observed: &'a Observed, infrastructure: &Extension) -> Self {
        let [pods, state, variables, config] = queries(infrastructure).map(|query| observed.find(&query));
        let state_file = state.first().map_or("", |config_map| text_at(config_map, "/data/terraform.tfstate"));
        Self { pods, objects: [state, variables, config].concat(), state_file }
    }

    pub fn summary(&self) -> Terraformer<'a> {
        Terraformer { was_here: !self.objects.is_empty(), state_file: self.state_file }
    }

    pub fn has_pods(&self) -> bool {
        !self.pods.is_empty()
    }

    pub fn stop_pods(&self) -> Vec<Change> {
        let running = self.pods.iter().filter(|pod| !is_deleting(pod));
        running.map(|pod| Change::delete(pod, "Trowel takes over from Terraformer")).collect()
    }

    pub fn remove(&self) -> Vec<Change> {
        const REASON: &str = "Terraformer no longer runs";
        let mut changes = Vec::new();
        for object in &self.objects {
            changes.extend(Change::release(object, &[terraformer::FINALIZER], REASON));
            if !is_deleting(object) {
                changes.push(Change::delete(object, REASON));
            }
        }
        changes
    }
}
