//! A pool's `providerConfig`.

use serde::Deserialize;
use trowel_api::json::{self, FieldError, or_default};
use trowel_gardener::worker::{NodeTemplate, Pool};

use crate::gardener::API_VERSION;

const TYPE_FIELDS: [&str; 2] = ["apiVersion", "kind"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a WorkerConfig")]
pub struct WorkerConfig {
    #[serde(deserialize_with = "or_default")]
    api_version: String,
    #[serde(deserialize_with = "or_default")]
    kind: String,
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
    pub fn read(pool: &Pool) -> Result<Self, FieldError> {
        let config = json::decode::<Option<Self>>("providerConfig", &pool.provider_config)?.unwrap_or_default();
        // Go's decoder takes a missing version or kind from the type that it decodes into.
        let is_bare = pool
            .provider_config
            .as_object()
            .is_none_or(|fields| fields.keys().all(|field| TYPE_FIELDS.contains(&field.as_str())));
        if config.api_version != API_VERSION && !(config.api_version.is_empty() && is_bare) {
            return Err(FieldError::new("providerConfig.apiVersion", format!("must be {API_VERSION}")));
        }
        if !["", "WorkerConfig"].contains(&config.kind.as_str()) {
            return Err(FieldError::new("providerConfig.kind", "must be WorkerConfig"));
        }
        Ok(config)
    }

    /// The policy of the pool's server group, if it wants one.
    pub fn policy(&self) -> Option<&str> {
        self.server_group.as_ref().map(|group| group.policy.as_str()).filter(|policy| !policy.is_empty())
    }

    /// The Go extension's part of the pool hash, in its order.
    pub fn hashed(&self, server_group: Option<&str>) -> Vec<String> {
        let rolling = self.machine_labels.iter().filter(|label| label.trigger_rolling_on_update);
        let mut labels: Vec<_> = rolling.map(|label| format!("{}={}", label.name, label.value)).collect();
        let mut security_groups = self.additional_security_groups.clone();
        labels.sort();
        security_groups.sort();
        server_group.map(str::to_owned).into_iter().chain(labels).chain(security_groups).collect()
    }
}
