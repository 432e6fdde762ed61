//! The machine state: a Worker's MachineSets and Machines, on their way to another seed.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trowel_api::json::or_default;

use crate::machine;

/// The most that a state may unpack to. 5,000 Machines are about 10 MiB.
pub const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineState {
    /// By name.
    #[serde(default, deserialize_with = "or_default")]
    pub machine_deployments: BTreeMap<String, Stored>,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stored {
    pub replicas: u32,
    #[serde(deserialize_with = "or_default")]
    pub machine_sets: Vec<StoredObject>,
    #[serde(deserialize_with = "or_default")]
    pub machines: Vec<StoredObject>,
}

/// A MachineSet or a Machine, with only the fields that are the same on any seed.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct StoredObject {
    pub metadata: StoredMetadata,
    pub spec: Map<String, Value>,
    #[serde(default, deserialize_with = "or_default", skip_serializing)]
    status: OldStatus,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct StoredMetadata {
    pub name: String,
    #[serde(default)]
    namespace: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
struct OldStatus {
    /// The node's name, which newer versions of MCM keep in the label `node`.
    node: Option<String>,
}

impl MachineState {
    /// Reads a Worker's `status.state`, packed or not. The error reads on from the field's name.
    pub fn open(stored: &Value) -> Result<Self, String> {
        let state = Self::decode(stored)?;
        for (name, stored) in &state.machine_deployments {
            let lacks = |objects: &[StoredObject], field| {
                objects.iter().position(|object| !object.spec.get(field).is_some_and(Value::is_object))
            };
            let fault = match (lacks(&stored.machine_sets, "template"), lacks(&stored.machines, "class")) {
                (Some(index), _) => format!("machineSets[{index}].spec: it has no template"),
                (_, Some(index)) => format!("machines[{index}].spec: it has no class"),
                _ if stored.machine_sets.is_empty() && !stored.machines.is_empty() => {
                    "machineSets: its machines have none".to_owned()
                }
                _ => continue,
            };
            return Err(format!("is damaged at machineDeployments.{name}.{fault}"));
        }
        Ok(state)
    }

    pub fn provider_ids(&self) -> impl Iterator<Item = &str> {
        let machines = self.machine_deployments.values().flat_map(|stored| &stored.machines);
        machines.filter_map(StoredObject::provider_id)
    }

    fn decode(stored: &Value) -> Result<Self, String> {
        let is_empty = stored.is_null() || stored.as_object().is_some_and(|fields| fields.values().all(Value::is_null));
        match (&stored["state"], stored.get("machineDeployments")) {
            (Value::String(packed), _) => Self::unpack(packed),
            (Value::Null, Some(_)) => serde_path_to_error::deserialize(stored).map_err(damaged),
            (Value::Null, None) if is_empty => Ok(Self::default()),
            _ => Err("is not a machine state: it has neither the text \"state\" nor \"machineDeployments\"".to_owned()),
        }
    }

    /// The shape of Gardener v1.82 and later. Earlier ones read only `json!(self)`.
    pub fn packed(&self) -> Value {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let bytes = encoder.write_all(json!(self).to_string().as_bytes()).and_then(|()| encoder.finish());
        json!({"state": BASE64_STANDARD.encode(bytes.expect("writing to memory cannot fail"))})
    }

    fn unpack(packed: &str) -> Result<Self, String> {
        let bytes = trowel_api::text::from_base64(packed).ok_or("is damaged: it is not base64")?;
        let mut text = Vec::new();
        if !bytes.is_empty() {
            let unpacked = GzDecoder::new(bytes.as_slice()).take(MAX_BYTES as u64 + 1).read_to_end(&mut text);
            unpacked.map_err(|error| format!("is damaged: {error}"))?;
        }
        match text.len() {
            0 => Ok(Self::default()),
            1..=MAX_BYTES => {
                trowel_api::json::within_limits(&text)?;
                serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&text)).map_err(damaged)
            }
            _ => Err(format!("unpacks to more than the limit of {} MiB", MAX_BYTES >> 20)),
        }
    }
}

impl Stored {
    /// The set with the deployment's template. MCM copies the deployment's annotations to it.
    pub fn newest_set(&self) -> Option<&StoredObject> {
        self.machine_sets.iter().max_by_key(|set| {
            let revision = set.metadata.annotations.get("deployment.kubernetes.io/revision");
            revision.and_then(|number| number.parse::<u64>().ok())
        })
    }
}

impl StoredObject {
    /// The ID of a Machine's server, if it has one.
    pub fn provider_id(&self) -> Option<&str> {
        self.spec.get("providerID")?.as_str()
    }

    /// The name of a Machine's class.
    pub fn class(&self) -> Option<&str> {
        self.spec.get("class")?["name"].as_str()
    }

    /// A MachineSet's template.
    pub fn template(&self) -> Option<&Value> {
        self.spec.get("template")
    }

    /// The class in a MachineSet's template.
    pub fn template_class(&self) -> Option<&str> {
        self.template()?["spec"]["class"]["name"].as_str()
    }

    /// A label that a MachineSet gives its nodes.
    pub fn node_label(&self, key: &str) -> Option<&str> {
        self.template()?["spec"]["nodeTemplate"]["metadata"]["labels"][key].as_str()
    }

    /// The object as it is to be created. `kind` is `MachineSet` or `Machine`.
    pub fn manifest(&self, kind: &str, namespace: &str) -> Value {
        let StoredMetadata { name, annotations, .. } = &self.metadata;
        let metadata =
            json!({"namespace": namespace, "name": name, "labels": self.labels(), "annotations": annotations});
        json!({"apiVersion": machine::API_VERSION, "kind": kind, "metadata": metadata, "spec": self.spec})
    }

    /// `None` unless it is a MachineSet or a Machine with its spec.
    pub fn of(live: &Value) -> Option<Self> {
        let mut object = Self::deserialize(live).ok()?;
        object.metadata.labels = object.labels();
        object.status = OldStatus::default();
        Some(object)
    }

    /// Whether a Machine has got as far as a server.
    pub fn has_server(&self) -> bool {
        self.labels().contains_key("node") || self.spec.get("providerID").is_some_and(|id| id != "")
    }

    fn labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.metadata.labels.clone();
        if let Some(node) = &self.status.node
            && !node.is_empty()
        {
            labels.entry("node".to_owned()).or_insert_with(|| node.clone());
        }
        labels
    }
}

fn damaged(error: serde_path_to_error::Error<serde_json::Error>) -> String {
    let cause = error.inner().to_string();
    // The path says where, better than a column of the unpacked text can.
    let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
    format!("is damaged at {}: {}", error.path(), trowel_api::wording::plain(cause))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn gzip(bytes: &[u8]) -> Value {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        json!({"state": BASE64_STANDARD.encode(encoder.finish().unwrap())})
    }

    #[test]
    fn nothing_stored_is_no_machines_and_anything_else_must_be_a_state() {
        for empty in [Value::Null, json!({}), json!({"state": null}), json!({"state": ""}), gzip(b""), gzip(b"{}")] {
            assert_eq!(MachineState::open(&empty), Ok(MachineState::default()), "{empty}");
        }
        let nameless = json!({"machineDeployments": {"a": {"machines": [{"metadata": {}, "spec": {}}]}}});
        let holding =
            |spec| json!({"machineDeployments": {"a": {"machines": [{"metadata": {"name": "m"}, "spec": spec}]}}});
        let cases = [
            (holding(json!({})), "a.machines[0].spec: it has no class"),
            (holding(json!({"class": {}})), "a.machineSets: its machines have none"),
            (json!({"firewalls": []}), "is not a machine state"),
            (json!({"state": "!"}), "not base64"),
            (json!({"state": "AAAAAAAAAAAAAAAA"}), "is damaged"),
            (gzip(b"{\"machineDep"), "is damaged"),
            (nameless, "machineDeployments.a.machines[0].metadata: missing field `name`"),
            (gzip(&vec![b' '; MAX_BYTES + 1]), "more than the limit of 64 MiB"),
        ];
        for (stored, message) in cases {
            assert!(MachineState::open(&stored).unwrap_err().contains(message), "{message}");
        }
    }

    #[test]
    fn an_old_status_names_the_node_only_if_no_label_does() {
        let node = |labels| {
            let live = json!({"metadata": {"name": "m", "labels": labels}, "spec": {}, "status": {"node": "old"}});
            StoredObject::deserialize(live).unwrap().manifest("Machine", "n")["metadata"]["labels"]["node"].take()
        };
        assert_eq!([node(json!(null)), node(json!({"node": "new"}))], ["old", "new"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn both_shapes_open_to_what_was_stored(names in prop::collection::vec("\\PC{1,5}", 0..4), replicas: u32) {
            let objects = || names.iter().map(|name| json!({"metadata": {"name": name}, "spec": {"class": {"name": name}, "template": {}}}));
            let objects = || objects().map(|live| StoredObject::of(&live).unwrap()).collect();
            let stored = Stored { replicas, machine_sets: objects(), machines: objects() };
            let state = MachineState { machine_deployments: [("a".to_owned(), stored)].into() };
            prop_assert_eq!(&MachineState::open(&state.packed()).unwrap(), &state);
            prop_assert_eq!(&MachineState::open(&json!(state)).unwrap(), &state);
        }

        #[test]
        fn a_state_that_is_cut_short_never_opens(cut in 1..8usize) {
            let packed = MachineState::default().packed();
            let bytes = BASE64_STANDARD.decode(packed["state"].as_str().unwrap()).unwrap();
            let stored = json!({"state": BASE64_STANDARD.encode(&bytes[..bytes.len() - 4 * cut])});
            prop_assert!(MachineState::open(&stored).is_err());
        }
    }
}
