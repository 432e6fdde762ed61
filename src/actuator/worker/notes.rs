//! What Trowel notes in the annotations of a MachineDeployment. No note rolls a node.
//!
//! MCM copies a deployment's annotations to its newest MachineSet, and gardenlet takes the sets along to
//! another seed. So these notes are all that Trowel can know of a pool after a migration.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trowel_api::{json::text_at, patch, text::sha256};
use trowel_gardener::{machine::ObjectMeta, worker::state::StoredObject};

/// `<class>=<hash>`: the class that stands in for that pool hash.
pub const KEPT_CLASS: &str = "trowel/kept-class";
/// A MachineClass in JSON, since the spec may no longer say how to make it. A pool under a hold has this note, and so
/// has a pool with a cloud resource during a migration.
pub const HELD_CLASS: &str = "trowel/held-class";
/// The Worker's own hold, since gardenlet makes a new Worker on the next seed.
pub const WORKER_HOLD: &str = "trowel/worker-hold";
/// `<group>=<machines>`: the Machines that were made before the pool had that server group.
pub const OUTSIDE_GROUP: &str = "trowel/outside-server-group";
/// The cloud project that the pool's server group is in.
pub const PROJECT: &str = "trowel/project";
/// A hash of the kubelet settings of a pool whose class name does not depend on them.
pub const KUBELET: &str = "trowel/kubelet-settings";

/// Kubernetes allows 256 KiB for all of an object's annotations.
const MAX_CLASS_BYTES: usize = 100 << 10;

/// The notes that a deployment should have, by the annotation's key.
pub type WantedNotes = BTreeMap<&'static str, String>;

/// The notes that an object has.
#[derive(Clone, Copy)]
pub struct Notes<'a> {
    annotations: &'a BTreeMap<String, String>,
}

impl<'a> Notes<'a> {
    /// Those of a MachineDeployment or a MachineSet.
    pub fn of(metadata: &'a ObjectMeta) -> Self {
        Self { annotations: &metadata.annotations }
    }

    /// Those of a MachineSet that is to be restored.
    pub fn of_stored(set: &'a StoredObject) -> Self {
        Self { annotations: &set.metadata.annotations }
    }

    /// An empty note counts as none.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.annotations.get(key).map(String::as_str).filter(|note| !note.is_empty())
    }

    pub(super) fn copy(self, keys: &[&'static str]) -> WantedNotes {
        keys.iter().filter_map(|key| Some((*key, self.get(key)?.to_owned()))).collect()
    }

    /// The pool hash that this class stands in for, if it is the class in [`KEPT_CLASS`].
    pub(super) fn hash_kept_for(self, class: &str) -> Option<&'a str> {
        self.get(KEPT_CLASS)?.strip_prefix(class)?.strip_prefix('=')
    }

    /// The class of this name, if it is the one in [`HELD_CLASS`].
    pub(super) fn held_class(self, name: &str) -> Option<Value> {
        let class: Value = serde_json::from_str(self.get(HELD_CLASS)?).ok()?;
        (text_at(&class, "/metadata/name") == name && class["providerSpec"].is_object()).then_some(class)
    }
}

/// The part of a class that is the same on any seed.
pub(super) fn portable(class: &Value, name: &str) -> Value {
    let mut annotations = class["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("trowel/"));
    patch::pruned(&json!({
        "metadata": {"name": name, "labels": class["metadata"]["labels"], "annotations": annotations},
        "provider": class["provider"],
        "providerSpec": class["providerSpec"],
        "nodeTemplate": class["nodeTemplate"],
    }))
}

/// The value of [`HELD_CLASS`]. A class that is too large for it cannot be rebuilt.
pub(super) fn held_class_note(class: &Value, name: &str) -> String {
    let note = portable(class, name).to_string();
    if note.len() <= MAX_CLASS_BYTES { note } else { "{}".to_owned() }
}

/// The value of [`KUBELET`].
pub(super) fn kubelet_note(settings: &[String]) -> String {
    sha256(&settings.join("\n"))[..16].to_owned()
}
