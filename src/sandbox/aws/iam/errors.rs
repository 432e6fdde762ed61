//! The errors that several IAM actions share.

use crate::aws::wire::Refusal;

pub fn no_such(kind: &str, name: &str) -> Refusal {
    Refusal::new(404, "NoSuchEntity", format!("The {kind} with name {name} cannot be found."))
}

pub fn taken(kind: &str, name: &str) -> Refusal {
    Refusal::new(409, "EntityAlreadyExists", format!("{kind} with name {name} already exists."))
}

pub fn delete_conflict(first: &str) -> Refusal {
    Refusal::new(409, "DeleteConflict", format!("Cannot delete entity, must {first} first."))
}

pub fn over_quota(quota: &str) -> Refusal {
    Refusal::new(409, "LimitExceeded", format!("Cannot exceed quota for {quota}"))
}
