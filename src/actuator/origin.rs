//! What all the records of one call have in common.

use serde_json::Value;
use trowel_api::{Actuator, Operation, Request, names, record::cause, text::printable, v1::ChangeRecord};

const MAX_CAUSE: usize = 40;

/// The cluster, the cause and the version. `object` is the request's.
pub fn of(operation: Operation, request: &Request, object: &Value) -> ChangeRecord {
    let origin = ChangeRecord { version: trowel_api::VERSION.to_owned(), ..ChangeRecord::default() };
    if let Some(gone) = &request.pruned {
        return ChangeRecord { cluster: gone.clone(), cause: cause::PRUNE.to_owned(), ..origin };
    }
    let cause = match operation {
        _ if !request.cause.is_empty() => &request.cause,
        Operation::Delete => cause::DELETION,
        Operation::Migrate | Operation::Restore => cause::MIGRATION,
        Operation::Reconcile if request.periodic => cause::DRIFT,
        Operation::Reconcile => cause::SPEC,
    };
    let (namespace, name) = names(object);
    ChangeRecord {
        cluster: if request.actuator == Actuator::Cluster { name } else { namespace }.to_owned(),
        cause: printable(cause, MAX_CAUSE),
        generation: object["metadata"]["generation"].as_u64().and_then(|number| number.try_into().ok()).unwrap_or(0),
        ..origin
    }
}
