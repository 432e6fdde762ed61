//! The checks that the requests of all actuators have in common.

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::{
    Operation, Request,
    json::{self, FieldError},
    names, time,
};

/// Checks what every request must have, and returns the call's object and its time.
pub fn open(operation: Operation, request: &Request) -> Result<(Value, Timestamp), FieldError> {
    let root = request.actuator.name();
    let kind = request.actuator.kind();
    require("force", !request.force || operation == Operation::Delete, "is for Delete only")?;
    require("status_only", !request.status_only || operation == Operation::Reconcile, "is for Reconcile only")?;
    let object = json::from_struct(request.subject.as_ref().ok_or_else(|| FieldError::new(root, "is required"))?);
    require(&format!("{root}.kind"), object["kind"] == kind, format!("must be {kind}"))?;
    if let Some(gone) = &request.pruned {
        // Cloud resources are found, and deleted, by this name.
        require("gone", is_label(gone), "must be up to 63 of a-z, 0-9 and -")?;
        let (namespace, name) = names(&object);
        require("gone", gone != namespace && gone != name, "is the cluster that lends its credentials")?;
    }
    let now = request.now.map_or(Some(Timestamp::now()), time::from_wire);
    Ok((object, now.ok_or_else(|| FieldError::new("now", "is out of range"))?))
}

pub fn require(field: &str, holds: bool, cause: impl ToString) -> Result<(), FieldError> {
    if holds { Ok(()) } else { Err(FieldError::new(field, cause)) }
}

/// Whether the name is a label as DNS and Kubernetes mean the word.
pub fn is_label(name: &str) -> bool {
    (1..=63).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
}
