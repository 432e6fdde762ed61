//! The Cluster during one call. The service sees only what it reads of it, while the policy judges by the whole.

use serde_json::Value;
use trowel_api::{
    Found,
    call_loop::{Objects, View},
    finalizers, patch,
    v1::{Change, ChangeRecord, Query, change::Action},
};
use trowel_kubermatic::{Cluster, annotation::NOTES};

use crate::{
    guarded::{self, Guarded},
    policy::has_only,
    seed,
};

pub struct Excerpted<'a> {
    sent: Value,
    whole: Guarded<'a>,
    /// The Cluster that the service last worked from, with its changes. The reply to a patch may
    /// also hold what others have changed meanwhile, and the service has not seen that.
    pub acted_on: Value,
    pub refusal: Option<Refusal>,
}

/// The Cluster would not take a patch that a pass can succeed without. Kubermatic's webhook refuses
/// every write to a Cluster whose spec has become invalid, and Kubermatic itself would send none.
pub struct Refusal {
    pub error: seed::Error,
    /// The patch adds finalizers, which claim cloud resources. A service that waits after a claim needs it to go on.
    pub has_claims: bool,
}

impl<'a> Excerpted<'a> {
    pub fn new(whole: Guarded<'a>) -> Self {
        Self { sent: Cluster(whole.subject).excerpt(), acted_on: whole.subject.clone(), whole, refusal: None }
    }

    /// Whether the patch holds nothing but Trowel's own notes and new finalizers.
    fn is_bookkeeping(&self, merge: &Value) -> bool {
        let metadata = &merge["metadata"];
        let keeps_finalizers = metadata.get("finalizers").is_none()
            || finalizers(&self.sent).iter().all(|name| finalizers(merge).contains(name));
        has_only(merge, &["metadata"])
            && has_only(metadata, &["annotations", "finalizers"])
            && metadata.get("annotations").is_none_or(|annotations| has_only(annotations, &NOTES))
            && keeps_finalizers
    }
}

impl View for Excerpted<'_> {
    type Error = guarded::Error;

    fn subject(&self) -> &Value {
        &self.sent
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, Self::Error> {
        self.whole.fetch(queries).await
    }
}

impl Objects for Excerpted<'_> {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), Self::Error> {
        let merges: Vec<Value> = changes.iter().map(merge_of).collect();
        self.acted_on = self.whole.subject.clone();
        match self.whole.apply(changes).await {
            Ok(()) => {
                for merge in &merges {
                    patch::apply(&mut self.acted_on, merge);
                }
            }
            Err(guarded::Error::Kubernetes(error)) => {
                let has_claims = merges.iter().any(|merge| merge["metadata"].get("finalizers").is_some());
                // A claim is tried again after a passing fault, since a deletion removes only what is claimed.
                let is_final = if has_claims { error.is_refusal() } else { !error.is_conflict() };
                if !is_final || !merges.iter().all(|merge| self.is_bookkeeping(merge)) {
                    return Err(error.into());
                }
                self.refusal = Some(Refusal { error, has_claims });
            }
            Err(error) => return Err(error),
        }
        self.sent = Cluster(self.whole.subject).excerpt();
        Ok(())
    }

    fn record(&self, record: &ChangeRecord) {
        self.whole.record(record);
    }

    async fn until_paused(&self) {
        self.whole.until_paused().await;
    }
}

/// The policy allows nothing but patches of the Cluster.
fn merge_of(change: &Change) -> Value {
    match &change.action {
        Some(Action::Patch(patch)) => patch.body(),
        _ => Value::Null,
    }
}
