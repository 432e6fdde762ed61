//! One "not there" is never enough. A cloud's reads may come from a replica that is behind, and
//! acting on such a read would duplicate a resource, or leave it behind at the end of a deletion.

use std::time::Instant;

use trowel_api::v1::progress::State;

use crate::{Pass, Result, pass::Label};

impl Pass<'_> {
    /// Looks for something that should exist. While it is missing, this looks again and again, for as
    /// long as the cloud's reads may be stale. What is there costs no more than the first look.
    pub async fn look_until_sure<T, Look>(&self, label: Label<'_>, look: impl Fn() -> Look) -> Result<Option<T>>
    where
        Look: Future<Output = Result<Option<T>>>,
    {
        if let Some(found) = look().await? {
            return Ok(Some(found));
        }
        // A create is announced only after the looks that follow here.
        if self.is_known_absent(label) || self.pending_creates().mentions(label) {
            return Ok(None);
        }
        self.keep_looking(label, look).await
    }

    /// The same for what this pass has just written.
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
