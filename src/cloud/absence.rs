//! Making sure that a resource is really absent.
//!
//! A cloud's reads may come from a replica that is behind. Acting on a single "not found" could therefore duplicate a
//! resource, or leave it behind at the end of a deletion.

use std::time::Instant;

use trowel_api::v1::progress::State;

use crate::{Pass, Result, label::Label};

impl Pass<'_> {
    /// Looks for something that should exist. While it is missing, the look is repeated for as long as the cloud's
    /// reads may be stale. A resource that is found at once costs only one look.
    pub async fn look_until_sure<T, Look>(&self, label: Label<'_>, look: impl Fn() -> Look) -> Result<Option<T>>
    where
        Look: Future<Output = Result<Option<T>>>,
    {
        if let Some(found) = look().await? {
            return Ok(Some(found));
        }
        // A create is announced only after the repeated looks below, so an announcement shows that they were made.
        if self.is_known_absent(label) || self.pending_creates().mentions(label) {
            return Ok(None);
        }
        self.keep_looking(label, look).await
    }

    /// Waits until the cloud's reads show what this pass has just written, or can no longer be stale.
    pub async fn look_for_own_write<T, Look>(&self, label: Label<'_>, look: impl Fn() -> Look) -> Result<()>
    where
        Look: Future<Output = Result<Option<T>>>,
    {
        if look().await?.is_none() {
            self.keep_looking(label, look).await?;
        }
        Ok(())
    }

    async fn keep_looking<T, Look>(&self, label: Label<'_>, look: impl Fn() -> Look) -> Result<Option<T>>
    where
        Look: Future<Output = Result<Option<T>>>,
    {
        self.show(label, State::Running, "not found; looking again, in case the cloud is behind", "");
        let stale_time = self.pending_creates().stale_read_time();
        let sure_at = Instant::now() + stale_time;
        let mut pause = stale_time / 16;
        loop {
            tokio::time::sleep(pause.min(sure_at.saturating_duration_since(Instant::now()))).await;
            self.may_go_on()?;
            let is_last_look = Instant::now() >= sure_at;
            self.forget_reads();
            if let Some(found) = look().await? {
                return Ok(Some(found));
            }
            if is_last_look {
                self.note_absent(label);
                return Ok(None);
            }
            pause = (pause * 2).min(stale_time / 4);
        }
    }
}
