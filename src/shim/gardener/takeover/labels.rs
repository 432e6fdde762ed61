//! The two labels, and the write that takes an object.

use serde_json::{Value, json};
use trowel_api::patch;
use trowel_gardener::OPERATION_ANNOTATION;

use super::mode::Mode;
use crate::{SeedClient, kinds::Kind, seed::Error};

/// On a Shoot's namespace, with the value `true`: the operator wants Trowel to serve this Shoot.
pub const WANTED: &str = "trowel/wanted";
/// On an Infrastructure or a Worker: Trowel has it. The value is the mode in which Trowel last worked on it.
pub const OWNED: &str = "trowel/owned";

pub fn is_wanted(namespace: &Value) -> bool {
    namespace["metadata"]["labels"][WANTED] == "true"
}

/// Whether the namespace has no such label. One with any value other than `true` is the operator's no.
pub fn is_undecided(namespace: &Value) -> bool {
    namespace["metadata"]["labels"].get(WANTED).is_none()
}

pub fn is_owned(object: &Value) -> bool {
    object["metadata"]["labels"].get(OWNED).is_some()
}

pub fn is_owned_in(object: &Value, mode: Mode) -> bool {
    object["metadata"]["labels"][OWNED] == mode.to_string()
}

/// Fails with a conflict if the object has changed in any way since it was read, since that change may be the Go
/// extension beginning a pass.
pub async fn take(seed: &SeedClient, kind: Kind, object: &Value, mode: Mode) -> Result<(), Error> {
    // The Go extension removes a request before it writes Processing, so it may have swallowed one as it was locked out.
    // In the mode `all`, an object is taken only when it has work already.
    let needs_request = mode == Mode::PerShoot && !is_owned(object);
    let mut merge = if needs_request { requesting_a_reconcile(object) } else { json!({}) };
    let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"], "labels": {OWNED: mode}});
    patch::apply(&mut merge, &json!({"metadata": metadata}));
    seed.patch_and_forget(kind.of(object), "", &merge).await
}

/// A merge patch that asks for a reconcile, unless something is asked for already or the Shoot has left this seed.
pub fn requesting_a_reconcile(object: &Value) -> Value {
    let last = &object["status"]["lastOperation"];
    let has_left = last["type"] == "Migrate" && last["state"] == "Succeeded";
    if has_left || object["metadata"]["annotations"].get(OPERATION_ANNOTATION).is_some() {
        return json!({"metadata": {}});
    }
    json!({"metadata": {"annotations": {OPERATION_ANNOTATION: "reconcile"}}})
}
