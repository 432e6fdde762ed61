//! What `plan` and `inventory` have found out about one object.

use serde::Serialize;
use serde_json::Value;
use trowel_api::{
    plan::Plan,
    v1::{ObjectRef, Pool, pool::Effect},
};

use super::notice::Notice;

/// The plan for one object. This is also the JSON output.
#[derive(Default, Serialize)]
pub struct Answer {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub operation: Option<&'static str>,
    /// Why Trowel would leave it alone.
    pub skipped: Option<String>,
    /// The file and line of the manifest or, after a failure, of the field at fault.
    pub source: Option<String>,
    pub notices: Vec<Notice>,
    /// What else a Shoot is called in the cloud. The service says so too, but only if it takes the call.
    #[serde(skip)]
    pub aliases: Vec<String>,
    #[serde(flatten)]
    pub plan: Plan,
}

impl Answer {
    pub fn about(object: &Value) -> Self {
        let ObjectRef { kind, namespace, name, .. } = ObjectRef::of(object);
        Self { kind, namespace, name, ..Self::default() }
    }

    /// Whether there is more to say of it than that it is unchanged or skipped.
    pub fn is_news(&self) -> bool {
        let plan = &self.plan;
        let is_rolling_or_held =
            |pool: &Pool| pool.outdated > 0 || pool.effect() == Effect::Held || !pool.hold_notes.is_empty();
        plan.has_changes()
            || plan.failure.is_some()
            || plan.pools.iter().any(is_rolling_or_held)
            || !plan.warnings.is_empty()
            || !self.notices.is_empty()
    }
}
