//! The resources of one kind, with the indexes that a real database would have. Without them, the time
//! for a request would grow with the number of clusters.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::json::Fields;

const INDEXED: [&str; 6] = ["id", "name", "project_id", "network_id", "device_id", "security_group_id"];

#[derive(Clone, Default)]
pub struct Table {
    /// By ID, which is also the order of lists.
    rows: BTreeMap<String, Value>,
    /// The IDs for each attribute and value.
    index: BTreeMap<(&'static str, String), BTreeSet<String>>,
}

impl Table {
    pub fn get(&self, id: &str) -> Option<&Value> {
        self.rows.get(id)
    }

    /// Returns at least the resources that meet all conditions. Only one index is used, so the caller must still
    /// filter.
    pub fn candidates(&self, conditions: &[(&str, &[&str])]) -> Vec<&Value> {
        let look_up = |&(name, values): &(&str, &[&str])| {
            let name = INDEXED.into_iter().find(|indexed| *indexed == name)?;
            let ids = values.iter().filter_map(|value| self.index.get(&(name, (*value).to_owned())));
            Some(BTreeSet::from_iter(ids.flatten()))
        };
        match conditions.iter().filter_map(look_up).min_by_key(BTreeSet::len) {
            Some(ids) => ids.into_iter().filter_map(|id| self.get(id)).collect(),
            None => self.rows.values().collect(),
        }
    }

    pub fn put(&mut self, resource: Value) {
        self.take(resource.id());
        for name in INDEXED {
            self.index.entry((name, resource.text(name).to_owned())).or_default().insert(resource.id().to_owned());
        }
        self.rows.insert(resource.id().to_owned(), resource);
    }

    pub fn take(&mut self, id: &str) -> Option<Value> {
        let resource = self.rows.remove(id)?;
        for key in INDEXED.map(|name| (name, resource.text(name).to_owned())) {
            if self.index.get_mut(&key).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                self.index.remove(&key);
            }
        }
        Some(resource)
    }
}
