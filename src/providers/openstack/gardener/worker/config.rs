//! A pool's `providerConfig`.

use serde::Deserialize;
use trowel_api::json::or_default;
use trowel_gardener::worker::{NodeTemplate, hash::Additions};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a WorkerConfig")]
pub struct WorkerConfig {
    server_group: Option<ServerGroup>,
    #[serde(deserialize_with = "or_default")]
    pub node_template: NodeTemplate,
    #[serde(deserialize_with = "or_default")]
    pub machine_labels: Vec<MachineLabel>,
    #[serde(deserialize_with = "or_default")]
    pub additional_security_groups: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with a policy")]
struct ServerGroup {
    #[serde(deserialize_with = "or_default")]
    policy: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object with a name and a value")]
pub struct MachineLabel {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub value: String,
    #[serde(default, deserialize_with = "or_default")]
    trigger_rolling_on_update: bool,
}

impl WorkerConfig {
    /// The policy of the pool's server group, if it wants one.
    pub fn policy(&self) -> Option<&str> {
        self.server_group.as_ref().map(|group| group.policy.as_str()).filter(|policy| !policy.is_empty())
    }

    /// The Go extension's part of the pool hash, in its order.
    pub fn hashed(&self, server_group: Option<&str>) -> Additions {
        let rolling = self.machine_labels.iter().filter(|label| label.trigger_rolling_on_update);
        let mut labels: Vec<_> = rolling.map(|label| format!("{}={}", label.name, label.value)).collect();
        let mut security_groups = self.additional_security_groups.clone();
        labels.sort();
        security_groups.sort();
        let items = server_group.map(str::to_owned).into_iter().chain(labels).chain(security_groups);
        Additions::to_rolling_pools(items.collect())
    }
}
