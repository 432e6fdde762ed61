//! Sending a write that may be carried out late. `pending.rs` explains the annotations that keep track of it.

use crate::{Kind, Pass, Result, label::Label};

impl Pass<'_> {
    /// Sends a create, once it has been announced and no earlier one is in doubt. Until then it fails
    /// with [`Kind::Waiting`]. [`Pass::ensure`] does this for every [`crate::resource::Spec`].
    pub async fn send_create<T>(&self, label: Label<'_>, create: impl Future<Output = Result<T>>) -> Result<T> {
        self.pending_creates().permit(label)?;
        self.send_unannounced(label, create).await
    }

    /// Sends a write without announcing it. An unknown outcome is recorded only afterwards, and so is lost if the
    /// process dies meanwhile.
    pub async fn send_unannounced<T>(&self, label: Label<'_>, write: impl Future<Output = Result<T>>) -> Result<T> {
        let pending = self.pending_creates();
        let result = write.await;
        pending.conclude(label, result.as_ref().err());
        match result {
            // The annotation keeps every later call from acting too early, so there is nothing to report but a wait.
            Err(error) if error.unsettled && pending.are_stored() => {
                Err(Kind::Waiting.because(format!("{}; waiting to see whether it is carried out", error.message)))
            }
            result => result,
        }
    }
}
