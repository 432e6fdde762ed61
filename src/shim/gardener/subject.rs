//! Reading the Infrastructure or Worker of a run. Of one that cannot be read whole, enough is read to say so
//! in its status.

use serde_json::Value;
use trowel_api::{
    Actuator,
    FieldFilter::{self, All, AllBut, Only, ShortLists},
    budget::Share,
    footprint, is_deleting,
    json::{self, FieldError},
};
use trowel_gardener::{Extension, OperationType, footprint::of_zones};

use super::trigger::Triggers;
use crate::{SeedClient, attempt::Trouble, guarded::CHANGES, kinds::Kind, queue::Key, reply, watch::Interest};

/// All that a deletion needs of a large object.
const FOR_DELETION: FieldFilter = AllBut(&[
    ("metadata", FieldFilter::METADATA),
    ("spec", AllBut(&[("pools", Only(&[("name", All)])), ("providerConfig", ShortLists)])),
]);
/// An object is large if it takes more than this part of what a run may hold. The service holds several copies of it,
/// and might refuse one that the shim can read.
const LARGE_PART: usize = 8;

pub struct Subject {
    /// A client that parses the replies to writes as the object was parsed.
    pub seed: SeedClient,
    pub object: Value,
    pub decoded: Extension,
    /// Why this is only an outline of the object, on which no work may be done.
    pub fault: Option<String>,
}

/// The service's reply takes its memory before it can be measured, so the room for a Worker's is found beforehand.
pub async fn reserve_for_zones(subject: &Extension) -> Result<(), FieldError> {
    let reserved = Share::current().keep(CHANGES, of_zones(subject)).await;
    reserved.map_err(|error| FieldError::new("spec.pools", reply::too_large(&error)))
}

/// `None` if the object is gone.
pub async fn read(seed: &SeedClient, actuator: Actuator, key: &Key) -> Result<Option<Subject>, Trouble> {
    let place = Kind::from(actuator).at(&key.namespace, &key.name);
    let fault = match seed.get(place).await {
        Ok(None) => return Ok(None),
        Ok(Some(object)) if is_large_deletion(&object) => "it is too large to be deleted whole".to_owned(),
        Ok(Some(object)) => match json::decode("", &object) {
            Ok(decoded) => return Ok(Some(Subject { seed: seed.clone(), object, decoded, fault: None })),
            Err(error) => error.to_string(),
        },
        Err(error) if error.is_too_large() => error.to_string(),
        Err(error) => return Err(error.into()),
    };

    let for_outline = seed.parsing_only(Triggers::FIELDS);
    let Some(outline) = for_outline.get(place).await? else { return Ok(None) };
    let decoded = Triggers::decode(&outline)?;
    // Gardener allows no edit to the spec of an object that is being deleted, so nobody could mend it.
    if decoded.next_operation() == Some(OperationType::Delete) {
        let seed = seed.parsing_only(FOR_DELETION);
        if let Ok(Some(object)) = seed.get(place).await
            && let Ok(decoded) = json::decode("", &object)
        {
            return Ok(Some(Subject { seed, object, decoded, fault: None }));
        }
    }
    Ok(Some(Subject { seed: for_outline, object: outline, decoded, fault: Some(fault) }))
}

fn is_large_deletion(object: &Value) -> bool {
    let is_deletion = || {
        json::decode::<Extension>("", object)
            .is_ok_and(|decoded| decoded.next_operation() == Some(OperationType::Delete))
    };
    is_deleting(object) && footprint::of_value(object) > Share::current().limit() / LARGE_PART && is_deletion()
}
