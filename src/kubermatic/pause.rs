//! The operator's pause of a Cluster. It is an annotation of Kubermatic's namespace.
//!
//! Nowhere else would do. A cluster's owner can edit the Cluster's labels and annotations, the master overwrites the
//! Seed's, and the cluster's own namespace does not last for the whole of its life.

use std::collections::HashMap;

use serde_json::Value;
use trowel_api::pause::reason;

/// The Cluster's name follows it.
const PREFIX: &str = "paused.trowel/";

pub fn annotation(cluster: &str) -> String {
    format!("{PREFIX}{cluster}")
}

/// The reason of each paused Cluster, by its name.
pub fn reasons(namespace: &Value) -> HashMap<String, String> {
    let annotations = namespace["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?.to_owned(), reason(value)?))).collect()
}
