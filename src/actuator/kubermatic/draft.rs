//! A draft of the Cluster, in which a pass writes what it learns and what it owns.

use parking_lot::Mutex;
use serde_json::{Value, json};
use trowel_api::{finalizers, patch, v1::Change};
use trowel_kubermatic::{Cloud, Cluster};

pub struct ClusterDraft<'a> {
    stored: Cluster<'a>,
    cloud: Cloud,
    /// Whether the caller stores the claims and then calls again.
    is_kept: bool,
    object: Mutex<Value>,
}

impl<'a> ClusterDraft<'a> {
    pub fn new(stored: Cluster<'a>, cloud: Cloud, is_kept: bool) -> Self {
        Self { stored, cloud, is_kept, object: Mutex::new(stored.0.clone()) }
    }

    pub fn to_value(&self) -> Value {
        self.object.lock().clone()
    }

    /// Whether the caller stores the draft and calls again. A call from the command line does not.
    pub fn is_kept(&self) -> bool {
        self.is_kept
    }

    /// Whether it has a claim that the caller has yet to store.
    pub fn is_ahead(&self) -> bool {
        let stored = self.stored.claims(self.cloud);
        self.is_kept && Cluster(&self.object.lock()).claims(self.cloud).iter().any(|claim| !stored.contains(claim))
    }

    /// A field of `spec.cloud.<cloud>`, by today's name.
    pub fn field(&self, name: &str) -> String {
        Cluster(&self.object.lock()).field(self.cloud, name).as_str().unwrap_or_default().to_owned()
    }

    pub fn write(&self, name: &str, value: &str) {
        self.amend(&json!({"spec": {"cloud": {self.cloud.key(): {self.stored.spelling(self.cloud, name): value}}}}));
    }

    /// Sets an annotation. An empty value removes it.
    pub fn annotate(&self, key: &str, value: &str) {
        if Cluster(&self.object.lock()).annotation(key) != value {
            let value = if value.is_empty() { None } else { Some(value) };
            self.amend(&json!({"metadata": {"annotations": {key: value}}}));
        }
    }

    /// Whether it has the finalizer `cleanup-<cloud><suffix>`.
    pub fn owns(&self, suffix: &str) -> bool {
        Cluster(&self.object.lock()).claims(self.cloud).contains(&suffix)
    }

    pub fn claim(&self, suffix: &str) {
        if !self.owns(suffix) {
            self.edit_finalizers(|names| names.push(self.stored.finalizer(self.cloud, suffix)));
        }
    }

    pub fn release(&self, suffix: &str) {
        if self.owns(suffix) {
            self.edit_finalizers(|names| {
                names.retain(|name| Cluster::finalizer_suffix(self.cloud, name) != Some(suffix))
            });
        }
    }

    pub fn release_all(&self) {
        let object = self.to_value();
        for suffix in Cluster(&object).claims(self.cloud) {
            self.release(suffix);
        }
    }

    /// Takes back every release.
    pub fn restore_claims(&self) {
        for suffix in self.stored.claims(self.cloud) {
            self.claim(suffix);
        }
    }

    /// Records that the numbered migrations up to this revision have run.
    pub fn raise(&self, revision: u64) {
        self.amend(&self.stored.raising(revision));
    }

    /// Changes the finalizers and sorts them, as Kubermatic keeps them.
    fn edit_finalizers(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut names: Vec<_> = finalizers(&self.object.lock()).into_iter().map(str::to_owned).collect();
        change(&mut names);
        names.sort();
        self.amend(&json!({"metadata": {"finalizers": names}}));
    }

    fn amend(&self, merge: &Value) {
        patch::apply(&mut self.object.lock(), merge);
    }
}

/// Names, IDs and finalizers go in one patch, so that none is ever stored without the others.
pub(super) fn changes(stored: &Value, updated: &Value) -> Vec<Change> {
    let Some(Value::Object(mut merge)) = patch::replacing(&[stored], updated) else { return Vec::new() };
    let status = merge.remove("status");
    let mut changes = Vec::new();
    if !merge.is_empty() {
        let change = Change::patch(stored, "", &Value::Object(merge), "record what is in the cloud, and whose");
        changes.push(change.if_unchanged(stored));
    }
    if let Some(status) = status {
        changes.push(Change::patch(stored, "status", &json!({"status": status}), "record the migrations"));
    }
    changes
}
