//! The check that comes before a prune: a cluster that is not on this seed may be alive on another.

use std::collections::HashSet;

use trowel_api::v1::Blocker;

use crate::{Kind, Pass, Result, StepResult, label::Label};

impl Pass<'_> {
    /// Stops if `signs` finds anything, or cannot tell. A real run does not believe a single read that finds nothing.
    pub async fn require_no_life<Look>(&self, cluster: &str, signs: impl Fn() -> Look) -> StepResult<()>
    where
        Look: Future<Output = Result<Vec<Blocker>>>,
    {
        let label = Label { kind: "signs of life of", name: cluster };
        let look = || async { Ok(Some(signs().await?).filter(|signs| !signs.is_empty())) };
        let found = if self.is_dry_run() { look().await } else { Box::pin(self.look_until_sure(label, look)).await };
        let Some(mut signs) = self.about(label, found)? else { return Ok(()) };
        let mut seen = HashSet::new();
        signs.retain(|sign| seen.insert(sign.id.clone()));
        let error = Kind::Blocked.because(format!("{cluster} may be alive on another seed, since it still has"));
        Err(self.stop(error.with_blockers(signs)))
    }
}
