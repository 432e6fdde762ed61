//! The seed cluster as the service gets to see it: through the policy.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use kube::api::DeleteParams;
use prost::Message;
use serde_json::Value;
use trowel_api::{
    FieldFilter, Found,
    budget::Share,
    call_loop::{Objects, View},
    json::text_at,
    patch,
    v1::{Change, ObjectRef, Query, change::Action},
};

use crate::{
    kinds::Place,
    policy::{Denied, Policy, Write},
    seed::{self, SeedClient},
};

/// How many of one object's independent writes are in flight together.
const AT_ONCE: usize = 16;

/// What the memory for the service's changes is kept as.
pub const CHANGES: &str = "the service's changes";
/// How much more memory a usual change takes than it has bytes on the wire.
const SWELLING: usize = 12;

const VERSION: FieldFilter =
    FieldFilter::Only(&[("metadata", FieldFilter::Only(&[("resourceVersion", FieldFilter::All)]))]);

pub struct Guarded<'a> {
    pub seed: &'a SeedClient,
    pub policy: Policy,
    pub subject: &'a mut Value,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Kubernetes(#[from] seed::Error),
    #[error("cannot {0}: it is gone")]
    Gone(String),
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
        // They are in memory already, so they are never refused. Counting them keeps other runs from adding to it.
        let encoded: usize = changes.iter().map(Message::encoded_len).sum();
        let share = Share::current();
        let _ = share.keep(CHANGES, share.kept(CHANGES).max(encoded * SWELLING)).await;
        // One denied change discredits the list, so all are judged before the first is made.
        let mut writes = Vec::new();
        for change in changes {
            writes.extend(self.judge(change).await?);
        }
        let mut patched = None;
        for together in
            writes.chunk_by(|a, b| b.0.concurrent && !self.is_subject(a.0) && !self.is_subject(b.0)).collect::<Vec<_>>()
        {
            match together {
                [(change, place, Write::Patch { subresource, merge })] if self.is_subject(change) => {
                    if !patch::is_idle(self.subject, merge) {
                        *self.subject = self.seed.patch_same(place.kind, self.subject, subresource, merge).await?;
                    }
                }
                [(change, place, Write::Patch { subresource, merge })] => {
                    patched = Some((*change, self.seed.parsing_only(VERSION).patch(*place, subresource, merge).await?));
                }
                [(change, place, Write::Delete(params))] => {
                    self.seed.delete(*place, &following(params, change, patched.take())).await?;
                }
                _ => {
                    let writes: Vec<_> = together.iter().map(|(_, place, write)| self.write(*place, write)).collect();
                    stream::iter(writes).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
                }
            }
        }
        Ok(())
    }
}

pub async fn fetch(seed: &SeedClient, policy: &Policy, queries: &[Query]) -> Result<Vec<Found>, Error> {
    let kinds = queries.iter().map(|query| policy.read(query)).collect::<Result<Vec<_>, _>>()?;
    let reads: Vec<_> = kinds.into_iter().zip(queries).map(|(kind, query)| seed.query(kind, query)).collect();
    let results = queries.iter().zip(try_join_all(reads).await?);
    let found =
        results.flat_map(|(query, objects)| objects.into_iter().map(|object| Found { query: query.clone(), object }));
    Ok(found.collect())
}

/// A delete under the same condition as the patch before it is meant for what that patch has left.
fn following(params: &DeleteParams, delete: &Change, patched: Option<(&Change, Value)>) -> DeleteParams {
    let mut params = params.clone();
    if let Some(((patch, object), conditions)) = patched.zip(params.preconditions.as_mut())
        && (&patch.target, Some(&patch.resource_version)) == (&delete.target, conditions.resource_version.as_ref())
    {
        conditions.resource_version = Some(text_at(&object, "/metadata/resourceVersion").to_owned());
    }
    params
}

impl Guarded<'_> {
    /// `None` if there is nothing left to do.
    async fn judge<'c>(&self, change: &'c Change) -> Result<Option<(&'c Change, Place<'c>, Write)>, Error> {
        let (place, mut judged) = self.policy.target(change)?;
        if judged.is_none() {
            judged =
                if self.is_subject(change) { Some(self.subject.clone()) } else { self.seed.read(place, true).await? };
        }
        match (judged, &change.action) {
            (Some(object), _) => Ok(Some((change, place, self.policy.write(change, &object)?))),
            (None, Some(Action::Delete(_))) => Ok(None),
            (None, Some(Action::Patch(_))) => Err(Error::Gone(change.to_string())),
            (None, _) => Err(crate::policy::denied(change).into()),
        }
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
            let params =
                following(&params, &Change::orphan(&read, "").if_unchanged(&read), Some((&patch, object("a", "2"))));
            params.preconditions.unwrap().resource_version.unwrap()
        };
        assert_eq!([object("a", "1"), object("b", "1"), object("a", "0")].map(version_after), ["2", "1", "1"]);
    }
}
