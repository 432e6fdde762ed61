//! A cluster in memory, for running an operation from files.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    Found,
    call_loop::{Objects, View},
    finalizers, is_deleting, names, patch, place_in,
    v1::{Change, ObjectRef, Query, Secret, change::Action},
};

/// Stands in for the API server. It honours finalizers and counts generations, but checks no schema and no
/// precondition.
#[derive(Clone, Default)]
pub struct Memory {
    /// The object of the call.
    pub subject: Value,
    /// By kind, namespace and name.
    objects: BTreeMap<[String; 3], Value>,
}

impl Memory {
    /// An object with no namespace gets the subject's, as if applied with `kubectl -n`.
    pub fn new(subject: Value, objects: impl IntoIterator<Item = Value>) -> Self {
        let mut memory = Self { subject, objects: BTreeMap::new() };
        for object in objects {
            memory.insert(object);
        }
        memory
    }

    pub fn insert(&mut self, mut object: Value) {
        place_in(&mut object, names(&self.subject).0);
        // Fold `stringData` into `data`, as the API server does. Otherwise it would overrule a later patch.
        if object["kind"] == "Secret"
            && let Ok(secret) = Secret::from_object(&object)
        {
            object = secret.to_object();
        }
        self.objects.insert(key(&ObjectRef::of(&object)), object);
    }

    pub fn remove(&mut self, object: &Value) {
        self.objects.remove(&key(&ObjectRef::of(object)));
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.values()
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        let from = [kind.to_owned(), String::new(), String::new()];
        self.objects.range(from..).take_while(move |(key, _)| key[0] == kind).map(|(_, object)| object)
    }

    /// Finds an object in the subject's namespace.
    pub fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.get(&[kind, names(&self.subject).0, name].map(str::to_owned))
    }

    pub fn change(&mut self, change: &Change) -> Result<(), String> {
        let target = change.target.clone().unwrap_or_default();
        let impossible = |why| format!("cannot {change}: {why}");
        match (&change.action, self.objects.get(&key(&target)).cloned()) {
            (Some(Action::Patch(asked)), _) if target == ObjectRef::of(&self.subject) => {
                patch::apply(&mut self.subject, &asked.body())
            }
            (Some(Action::Patch(asked)), Some(before)) => {
                let mut object = before.clone();
                patch::apply(&mut object, &asked.body());
                if object["spec"] != before["spec"] {
                    object["metadata"]["generation"] =
                        json!(before["metadata"]["generation"].as_u64().unwrap_or(0).saturating_add(1));
                }
                self.settle(object);
            }
            (Some(Action::Create(asked)), None) => {
                let mut object = asked.object().ok_or_else(|| impossible("there is no object"))?;
                patch::apply(&mut object, &json!({"metadata": {"generation": 1}}));
                self.insert(object);
            }
            (Some(Action::Delete(_)), Some(mut object)) => {
                object["metadata"]["deletionTimestamp"] = json!(format!("{:.0}", jiff::Timestamp::now()));
                self.settle(object);
            }
            (Some(Action::Delete(_)), None) => {}
            (Some(Action::Patch(_)), None) => return Err(impossible("it is gone")),
            (Some(Action::Create(_)), Some(_)) => return Err(impossible("it exists already")),
            (None, _) => return Err(impossible("this version does not know how")),
        }
        Ok(())
    }

    /// Stores the object, or removes it if it is being deleted and nothing holds it.
    pub fn settle(&mut self, object: Value) {
        if is_deleting(&object) && finalizers(&object).is_empty() { self.remove(&object) } else { self.insert(object) }
    }
}

impl View for Memory {
    type Error = String;

    fn subject(&self) -> &Value {
        &self.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        let found = |query: &Query| -> Vec<_> {
            let matching = self.of_kind(&query.kind).filter(|object| query.matches(object));
            matching.map(|object| Found { query: query.clone(), object: query.trim(object) }).collect()
        };
        Ok(queries.iter().flat_map(found).collect())
    }
}

impl Objects for Memory {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), String> {
        for change in changes {
            self.change(change)?;
        }
        // No kubelet runs here, so a pod that is stopping has stopped.
        self.objects.retain(|[kind, ..], object| kind != "Pod" || !is_deleting(object));
        Ok(())
    }
}

fn key(target: &ObjectRef) -> [String; 3] {
    [&target.kind, &target.namespace, &target.name].map(String::clone)
}
