//! The seed cluster as the service gets to see it: through the policy.

use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use kube::api::DeleteParams;
use prost::Message;
use serde_json::Value;
use trowel_api::{
    FieldFilter, Found,
    budget::Share,
    call_loop::{Objects, View},
    json::text_at,
    patch,
    v1::{Change, ChangeRecord, ObjectRef, Query, change::Action},
};

use crate::{
    kinds::Place,
    pause::Pause,
    policy::{Denied, Policy, Write},
    seed::{self, SeedClient},
};

/// How many of one object's independent writes are in flight together.
const AT_ONCE: usize = 16;

/// The name under which a run reserves memory for the service's changes.
pub const CHANGES: &str = "the service's changes";
/// How much more memory a usual change takes than it has bytes on the wire.
const DECODED_SIZE_FACTOR: usize = 12;

const VERSION: FieldFilter =
    FieldFilter::Only(&[("metadata", FieldFilter::Only(&[("resourceVersion", FieldFilter::All)]))]);

pub struct Guarded<'a> {
    pub seed: &'a SeedClient,
    pub policy: Policy,
    pub subject: &'a mut Value,
    pub pause: Pause<'a>,
}

/// A change that the policy has allowed, and the request that makes it.
struct Allowed<'c> {
    change: &'c Change,
    place: Place<'c>,
    write: Write,
}

/// A patch that has been made, and the object that it left.
struct Patched<'c> {
    change: &'c Change,
    object: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Kubernetes(#[from] seed::Error),
    #[error("cannot {0}: it is gone")]
    Gone(String),
    #[error("the cluster has been paused")]
    Paused,
}

impl View for Guarded<'_> {
    type Error = Error;

    fn subject(&self) -> &Value {
        self.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, Error> {
        fetch(self.seed, &self.policy, queries).await
    }
}

impl Objects for Guarded<'_> {
    async fn apply(&mut self, changes: &[Change]) -> Result<(), Error> {
        // The changes are in memory already, so they are never refused. Counting them makes other runs wait for room.
        let encoded: usize = changes.iter().map(Message::encoded_len).sum();
        let share = Share::current();
        let _ = share.keep(CHANGES, share.kept(CHANGES).max(encoded * DECODED_SIZE_FACTOR)).await;
        // One denied change discredits the list, so all are judged before the first is made.
        let mut writes = Vec::new();
        for change in changes {
            writes.extend(self.judge(change).await?);
        }
        let mut patched = None;
        let is_same_batch = |earlier: &Allowed<'_>, next: &Allowed<'_>| {
            next.change.concurrent && !self.is_subject(earlier.change) && !self.is_subject(next.change)
        };
        let batches: Vec<_> = writes.chunk_by(is_same_batch).collect();
        let mut recorded = Vec::new();
        for batch in batches {
            match batch {
                // Even under a pause, what the call has learned is stored.
                [Allowed { change, place, write: Write::Patch { subresource, merge } }] if self.is_subject(change) => {
                    if !patch::is_idle(self.subject, merge) {
                        *self.subject = self.seed.patch_same(place.kind, self.subject, subresource, merge).await?;
                    }
                }
                _ if self.pause.is_on() => return Err(Error::Paused),
                [Allowed { change, place, write: Write::Patch { subresource, merge } }] => {
                    let object = self.seed.parsing_only(VERSION).patch(*place, subresource, merge).await;
                    patched = Some(Patched { change, object: self.note(change, object, &mut recorded)? });
                }
                [Allowed { change, place, write: Write::Delete(params) }] => {
                    let deleted = self.seed.delete(*place, &after_patch(params, change, patched.take())).await;
                    self.note(change, deleted, &mut recorded)?;
                }
                _ => self.write_together(batch, &mut recorded).await?,
            }
        }
        Ok(())
    }

    fn record(&self, record: &ChangeRecord) {
        self.seed.record_event(self.subject, record);
    }

    async fn until_paused(&self) {
        self.pause.until_on().await;
    }
}

pub async fn fetch(seed: &SeedClient, policy: &Policy, queries: &[Query]) -> Result<Vec<Found>, Error> {
    let kinds = queries.iter().map(|query| policy.read(query)).collect::<Result<Vec<_>, _>>()?;
    let reads: Vec<_> = kinds.into_iter().zip(queries).map(|(kind, query)| seed.query(kind, query)).collect();
    let results = try_join_all(reads).await?;
    let mut found = Vec::new();
    for (query, objects) in queries.iter().zip(results) {
        found.extend(objects.into_iter().map(|object| Found { query: query.clone(), object }));
    }
    Ok(found)
}

/// A patch changes the object's version. If the delete after it has the same target and the same condition, it is
/// meant for what the patch has left, and so gets the new version as its condition.
fn after_patch(params: &DeleteParams, delete: &Change, patched: Option<Patched<'_>>) -> DeleteParams {
    let mut params = params.clone();
    if let Some(Patched { change: patch, object }) = patched
        && let Some(conditions) = &mut params.preconditions
        && patch.target == delete.target
        && conditions.resource_version.as_ref() == Some(&patch.resource_version)
    {
        conditions.resource_version = Some(text_at(&object, "/metadata/resourceVersion").to_owned());
    }
    params
}

impl Guarded<'_> {
    /// Asks the policy about one change. Returns `None` for the deletion of an object that is already gone.
    async fn judge<'c>(&self, change: &'c Change) -> Result<Option<Allowed<'c>>, Error> {
        let (place, mut judged) = self.policy.target(change)?;
        if judged.is_none() {
            judged =
                if self.is_subject(change) { Some(self.subject.clone()) } else { self.seed.read(place, true).await? };
        }
        match (judged, &change.action) {
            (Some(object), _) => Ok(Some(Allowed { change, place, write: self.policy.write(change, &object)? })),
            (None, Some(Action::Delete(_))) => Ok(None),
            (None, Some(Action::Patch(_))) => Err(Error::Gone(change.to_string())),
            (None, _) => Err(crate::policy::denied(change).into()),
        }
    }

    /// Starts no further write after a failure or a pause. Those under way are awaited, so that each gets its record.
    async fn write_together<'c>(
        &self,
        batch: &[Allowed<'c>],
        recorded: &mut Vec<&'c ChangeRecord>,
    ) -> Result<(), Error> {
        let mut waiting = batch.iter().peekable();
        let mut running = FuturesUnordered::new();
        let mut result = Ok(());
        loop {
            if result.is_ok() && waiting.peek().is_some() && self.pause.is_on() {
                result = Err(Error::Paused);
            }
            while result.is_ok()
                && running.len() < AT_ONCE
                && let Some(allowed) = waiting.next()
            {
                running.push(async move { (allowed.change, self.write(allowed.place, &allowed.write).await) });
            }
            let Some((change, written)) = running.next().await else { return result };
            result = result.and(self.note(change, written, recorded).map_err(Error::from));
        }
    }

    /// Records a change that has landed, or may have. The changes for the zones of one pool share a record.
    fn note<'c, T>(
        &self,
        change: &'c Change,
        written: Result<T, seed::Error>,
        recorded: &mut Vec<&'c ChangeRecord>,
    ) -> Result<T, seed::Error> {
        if let Some(record) = change.record.as_deref()
            && !recorded.contains(&record)
            && !written.as_ref().is_err_and(|error| error.is_refusal() || error.is_conflict())
        {
            recorded.push(record);
            let record = ChangeRecord { unfinished: written.is_err(), ..record.clone() };
            record.log();
            self.record(&record);
        }
        written
    }

    async fn write(&self, place: Place<'_>, write: &Write) -> Result<(), seed::Error> {
        match write {
            Write::Create(object) => self.seed.create_from(place, object.clone()).await,
            Write::Patch { subresource, merge } => self.seed.patch_and_forget(place, subresource, merge).await,
            Write::Delete(params) => self.seed.delete(place, params).await,
        }
    }

    fn is_subject(&self, change: &Change) -> bool {
        change.target.as_ref() == Some(&ObjectRef::of(self.subject))
    }
}

#[cfg(test)]
mod tests {
    use kube::api::Preconditions;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_delete_rests_on_the_version_that_its_own_patch_returned_and_on_no_other() {
        let object =
            |name, version| json!({"metadata": {"name": name, "resourceVersion": version, "finalizers": ["f"]}});
        let version_after = |patched: Value| {
            let read = object("a", "1");
            let patch = Change::release(&patched, &["f"], "").unwrap();
            let preconditions = Some(Preconditions { uid: None, resource_version: Some("1".to_owned()) });
            let params = DeleteParams { preconditions, ..DeleteParams::default() };
            let params = after_patch(
                &params,
                &Change::orphan(&read, "").if_unchanged(&read),
                Some(Patched { change: &patch, object: object("a", "2") }),
            );
            params.preconditions.unwrap().resource_version.unwrap()
        };
        assert_eq!([object("a", "1"), object("b", "1"), object("a", "0")].map(version_after), ["2", "1", "1"]);
    }
}
