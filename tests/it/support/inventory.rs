//! What a cloud project holds, as its member sees it.

use serde_json::{Value, json};

use super::cloud::{Project, text};

const KINDS: [&str; 6] = ["network", "subnet", "router", "port", "security_group", "security_group_rule"];

/// Every resource of the project with all its fields, by kind.
pub async fn inventory(project: &Project) -> Value {
    let mut all = json!({"key_pair": project.key_pairs().await});
    for kind in KINDS {
        let mut found = project.list(kind).await;
        found.sort_by_key(|resource| text(&resource["id"]));
        for rules in found.iter_mut().filter_map(|group| group.get_mut("security_group_rules")?.as_array_mut()) {
            rules.sort_by_key(|rule| text(&rule["id"]));
        }
        all[kind] = json!(found);
    }
    all
}

/// How many of each kind there are. Kinds of which there is none are left out.
pub async fn counts(project: &Project) -> Value {
    let inventory = inventory(project).await;
    let counts = inventory.as_object().unwrap().iter().map(|(kind, all)| (kind.clone(), all.as_array().unwrap().len()));
    Value::from_iter(counts.filter(|(_, count)| *count > 0))
}

/// The counts for one cluster with the plain configuration.
pub fn one_of_each() -> Value {
    json!({"network": 1, "subnet": 1, "router": 1, "port": 1, "security_group": 1, "security_group_rule": 5, "key_pair": 1})
}
