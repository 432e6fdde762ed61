//! The seed cluster as the service gets to see it: through the policy.

use futures::future::try_join_all;
use serde_json::Value;
use trowel_api::{
    Found, patch,
    step::Objects,
    v1::{Change, ObjectRef, Query, change::Action},
};

use crate::{
    policy::{Denied, Policy, Write},
    seed::{self, Place, Seed},
};

pub struct Guarded<'a> {
    pub seed: &'a Seed,
    pub policy: Policy,
    pub subject: &'a mut Value,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Seed(#[from] seed::Error),
    #[error("cannot {0}: it is gone")]
    Gone(String),
}

impl Objects for Guarded<'_> {
    type Error = Error;

    fn subject(&self) -> &Value {
        self.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, Error> {
        let kinds = queries.iter().map(|query| self.policy.read(query)).collect::<Result<Vec<_>, _>>()?;
        let reads: Vec<_> = kinds.into_iter().zip(queries).map(|(kind, query)| self.seed.query(kind, query)).collect();
        let results = queries.iter().zip(try_join_all(reads).await?);
        let found = results
            .flat_map(|(query, objects)| objects.into_iter().map(|object| Found { query: query.clone(), object }));
        Ok(found.collect())
    }

    async fn apply(&mut self, changes: &[Change]) -> Result<(), Error> {
        // One denied change discredits the list, so all are judged before the first is made.
        let mut writes = Vec::new();
        for change in changes {
            writes.extend(self.judge(change).await?);
        }
        for (change, place, write) in writes {
            match write {
                Write::Patch { subresource, merge } if self.is_subject(change) => {
                    if !patch::is_idle(self.subject, &merge) {
                        *self.subject = self.seed.patch_same(place.kind, self.subject, subresource, &merge).await?;
                    }
                }
                Write::Patch { subresource, merge } => drop(self.seed.patch(place, subresource, &merge).await?),
                Write::Delete(params) => self.seed.delete(place, &params).await?,
            }
        }
        Ok(())
    }
}

impl Guarded<'_> {
    /// `None` if there is nothing left to do.
    async fn judge<'c>(&self, change: &'c Change) -> Result<Option<(&'c Change, Place<'c>, Write)>, Error> {
        let place = self.policy.target(change)?;
        if self.is_subject(change) {
            return Ok(Some((change, place, self.policy.write(change, self.subject)?)));
        }
        match (self.seed.read(place, true).await?, &change.action) {
            (Some(live), _) => Ok(Some((change, place, self.policy.write(change, &live)?))),
            (None, Some(Action::Delete(_))) => Ok(None),
            (None, Some(Action::Patch(_))) => Err(Error::Gone(change.to_string())),
            (None, _) => Err(crate::policy::denied(change).into()),
        }
    }

    fn is_subject(&self, change: &Change) -> bool {
        change.target.as_ref() == Some(&ObjectRef::of(self.subject))
    }
}
