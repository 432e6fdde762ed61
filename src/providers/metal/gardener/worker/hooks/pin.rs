//! The Shoot's annotations that keep a pool on its class, whatever changes.

use trowel_actuator::worker::{Naming, WorkerContext};
use trowel_api::json::FieldError;
use trowel_gardener::worker::Blueprint;

const KEEP: &str = "cluster.metal-stack.io/keep-worker-hash";
/// With the pool's name at its end. It counts only beside [`KEEP`].
const USE: &str = "cluster.metal-stack.io/use-worker-hash-";
/// The length of the hash in a MachineClass name that Gardener has computed.
const CLASS_HASH_LENGTH: usize = 5;
const MAX_HASH_LENGTH: usize = 16;

/// The hash that the pool has, or else the one that is stated for it.
pub fn hash(
    cx: &WorkerContext<'_>,
    blueprint: &Blueprint<'_>,
    naming: Naming<'_>,
) -> Result<Option<String>, FieldError> {
    if cx.cluster().annotation(KEEP).is_none() {
        return Ok(None);
    }
    let key = format!("{USE}{}", blueprint.pool.name);
    let prefix = format!("{}-", blueprint.name);
    let wrong = |cause: String| Err(FieldError::new(format!("Shoot metadata.annotations[{key}]"), cause));
    let is_hash = |text: &&str| {
        (1..=MAX_HASH_LENGTH).contains(&text.len())
            && text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    // In mid-roll there are two classes, and the deployment's is the one to stay on.
    let running = naming.running(&blueprint.name).and_then(|running| running.class_name.strip_prefix(&prefix));
    let classes = cx.objects.classes.iter().filter_map(|class| class.metadata.name.strip_prefix(&prefix));
    let existing = running.or(classes.filter(|hash| hash.len() == CLASS_HASH_LENGTH).rfind(is_hash));
    match (existing, cx.cluster().annotation(&key)) {
        (Some(existing), Some(stated)) if existing != stated => {
            wrong(format!("is {stated:?}, but the pool has the hash {existing}"))
        }
        (None, Some(stated)) if !is_hash(&stated) => wrong(format!("{stated:?} is not a hash such as bf1c6")),
        (existing, stated) => Ok(existing.or(stated).map(str::to_owned)),
    }
}
