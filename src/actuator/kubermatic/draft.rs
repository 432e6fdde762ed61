//! A draft of the Cluster, in which a pass writes what it learns and what it owns.

use parking_lot::Mutex;
use serde_json::{Value, json};
use trowel_api::{finalizers, patch, v1::Change};
use trowel_kubermatic::{Cloud, Cluster};

pub struct ClusterDraft<'a> {
    stored: Cluster<'a>,
    cloud: Cloud,
    /// There is a caller who stores claims and calls again.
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

    /// `false` in a call by hand.
    pub fn is_kept(&self) -> bool {
        self.is_kept
    }

    /// Whether it has a claim that the caller has yet to store.
    pub fn is_ahead(&self) -> bool {
        let stored = self.stored.claims(self.cloud);
        self.is_kept && Cluster(&self.object.lock()).claims(self.cloud).iter().any(|claim| !stored.contains(claim))
    }

    /// Of `spec.cloud.<cloud>`, by today's name.
    pub fn field(&self, name: &str) -> String {
        Cluster(&self.object.lock()).field(self.cloud, name).as_str().unwrap_or_default().to_owned()
    }

    pub fn write(&self, name: &str, value: &str) {
        self.amend(&json!({"spec": {"cloud": {self.cloud.key(): {self.stored.spelling(self.cloud, name): value}}}}));
    }

    /// An empty value removes it.
    pub fn annotate(&self, key: &str, value: &str) {
        if Cluster(&self.object.lock()).annotation(key) != value {
            self.amend(&json!({"metadata": {"annotations": {key: Some(value).filter(|it| !it.is_empty())}}}));
        }
    }

    /// Whether it has the finalizer `cleanup-<cloud><suffix>`.
    pub fn owns(&self, suffix: &str) -> bool {
        Cluster(&self.object.lock()).claims(self.cloud).contains(&suffix)
    }

    pub fn claim(&self, suffix: &str) {
        if !self.owns(suffix) {
            self.refinalize(|names| names.push(self.stored.finalizer(self.cloud, suffix)));
        }
    }

    pub fn release(&self, suffix: &str) {
        if self.owns(suffix) {
            self.refinalize(|names| names.retain(|name| Cluster::finalizer_suffix(self.cloud, name) != Some(suffix)));
        }
    }

    pub fn release_all(&self) {
        Cluster(&self.to_value()).claims(self.cloud).into_iter().for_each(|suffix| self.release(suffix));
    }

    /// Takes back every release.
    pub fn restore_claims(&self) {
        self.stored.claims(self.cloud).into_iter().for_each(|suffix| self.claim(suffix));
    }

    pub fn raise(&self, revision: u64) {
        self.amend(&self.stored.raising(revision));
    }

    /// Sorted, as Kubermatic keeps them.
    fn refinalize(&self, change: impl FnOnce(&mut Vec<String>)) {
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
    let record = |merge| Change::patch(stored, "", &Value::Object(merge), "record what is in the cloud, and whose");
    let object = Some(merge).filter(|merge| !merge.is_empty()).map(|merge| record(merge).if_unchanged(stored));
    let status = status.map(|it| Change::patch(stored, "status", &json!({"status": it}), "record the migrations"));
    object.into_iter().chain(status).collect()
}
