//! Following the operations that an earlier call has started. Their URLs are in the pass's state.

use trowel_actuator::kubermatic::{KNOWN_MISSING, location::ASKED_FOR_NOTE};
use trowel_cloud::{
    pass::{StepResult, all},
    resource::Resource,
};

use super::{blockers, context::Context, item::Item, part::Part};
use crate::client::OperationResult;

/// Stops while any of them is still running, or if one has failed.
pub async fn follow_all(cx: &Context<'_>) -> StepResult<()> {
    let state = cx.input.pass.recall_all();
    let operations = state.into_iter().filter(|(key, _)| key != KNOWN_MISSING && key != ASKED_FOR_NOTE);
    all(operations.map(|(key, operation)| follow(cx, key, operation)).collect()).await
}

async fn follow(cx: &Context<'_>, key: String, operation: String) -> StepResult<()> {
    let pass = cx.input.pass;
    let result = pass.check(cx.session.follow(&operation).await.map_err(|error| error.context(&key)))?;
    pass.forget(&key);
    let deleted = Part::ALL.into_iter().find(|part| Item::new(cx, *part).deletion_key() == key);
    let written = Part::ALL.into_iter().find(|part| Item::new(cx, *part).label().to_string() == key);
    if let (OperationResult::Failed(_), Some(part)) = (&result, deleted.or(written)) {
        let item = Item::new(cx, part);
        let action = if deleted.is_some() { "delete" } else { "update" };
        pass.record_late_failure(item.label(), action, &item.address().map(|address| address.id).unwrap_or_default());
    }
    match (result, deleted) {
        (OperationResult::Failed(error), Some(_)) => Err(pass.stop(blockers::add_to(cx, error).await.context(&key))),
        (OperationResult::Failed(error), None) => Err(pass.stop(error.context(&key))),
        // A finished deletion is better proof than any read, which may be stale.
        (OperationResult::Succeeded, Some(part)) => {
            Item::new(cx, part).release();
            Ok(())
        }
        _ => Ok(()),
    }
}
