//! Takes the `Drifted` condition off when nothing keeps it true any more: because the check is switched off,
//! or because this shim stops, perhaps to hand its clusters back.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, task::JoinSet};
use trowel_api::FieldFilter::{self, All, Only};

use super::conditions;
use crate::{SeedClient, drift::CONDITION, kinds::Kind, queue::Key, retry::BackOff, seed::Error};

const CONDITIONS: FieldFilter = Only(&[("metadata", FieldFilter::METADATA), ("status", Only(&[("conditions", All)]))]);
/// Few removals run at once, so that the runs find room at the API server.
const AT_ONCE: usize = 16;
/// How long the removals get at shutdown. It is no longer than the runs get.
const GRACE: Duration = Duration::from_secs(20);

pub struct StaleDrift {
    seed: SeedClient,
    kind: Kind,
    is_checking: bool,
    /// This shim's objects that have the condition.
    marked: HashSet<Key>,
    removals: JoinSet<()>,
    permits: Arc<Semaphore>,
}

impl StaleDrift {
    pub fn new(seed: &SeedClient, kind: Kind, is_checking: bool) -> Self {
        Self {
            seed: seed.parsing_only(CONDITIONS),
            kind,
            is_checking,
            marked: HashSet::new(),
            removals: JoinSet::new(),
            permits: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }

    /// Takes in what the watch shows of an object.
    pub fn note(&mut self, key: &Key, has_condition: bool) {
        while self.removals.try_join_next().is_some() {}
        if !has_condition {
            self.marked.remove(key);
        } else if self.marked.insert(key.clone()) && !self.is_checking {
            self.start_removal(key.clone());
        }
    }

    /// For a shim that stops. If another takes over, its next check sets the condition again.
    pub async fn remove_all(mut self) {
        if self.is_checking {
            for key in std::mem::take(&mut self.marked) {
                self.start_removal(key);
            }
            if tokio::time::timeout(GRACE, self.removals.join_all()).await.is_err() {
                tracing::warn!("there was no time to take the condition {CONDITION} off every {}", self.kind.kind);
            }
        }
    }

    fn start_removal(&mut self, key: Key) {
        let seed = self.seed.clone();
        let kind = self.kind;
        let permits = self.permits.clone();
        self.removals.spawn(async move {
            let mut back_off = BackOff::default();
            loop {
                let permit = permits.acquire().await;
                let Err(error) = remove(&seed, kind, &key).await else { return };
                drop(permit);
                if !error.is_conflict() {
                    let Key { namespace, name } = &key;
                    tracing::warn!(%namespace, %name, "the condition {CONDITION} stays for now: {error}");
                }
                tokio::time::sleep(back_off.next(Duration::ZERO)).await;
            }
        });
    }
}

async fn remove(seed: &SeedClient, kind: Kind, key: &Key) -> Result<(), Error> {
    let Some(mut object) = seed.get(kind.at(&key.namespace, &key.name)).await? else { return Ok(()) };
    conditions::write(seed, kind, &mut object, |all| conditions::set(all, CONDITION, None)).await
}
