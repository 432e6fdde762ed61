//! Carries Trowel's ownership of a Shoot to the next seed.
//!
//! No label survives a control plane migration, but gardenlet takes an object's `status.resources` along, and restores
//! it before it asks for any work. A Shoot's owner cannot write there. So an entry in that list marks the Shoot as
//! Trowel's. gardenlet insists that the entry names a real object, which is an empty Secret.

use kube::api::DeleteParams;
use serde_json::{Value, json};
use trowel_api::{json::text_at, names};

use crate::{
    SeedClient,
    kinds::{Kind, SECRET},
    seed::Error,
};

/// The entry's name. The admission policy knows it too.
const ENTRY: &str = "trowel-owned";

pub fn is_on(object: &Value) -> bool {
    resources(object).any(|entry| entry["name"] == ENTRY)
}

/// Whether the object has come from a seed where Trowel had it, and no controller has worked on it here.
pub fn has_arrived(object: &Value) -> bool {
    is_on(object) && object["status"]["lastOperation"].is_null()
}

pub fn other_resources(object: &Value) -> Vec<&Value> {
    resources(object).filter(|entry| entry["name"] != ENTRY).collect()
}

/// Creates the Secret if it is missing, and then adds the entry if that is.
pub async fn write(seed: &SeedClient, kind: Kind, object: &mut Value) -> Result<(), Error> {
    let name = secret_name(object);
    let secret = json!({"metadata": {"name": name}});
    if let Err(error) = seed.create(SECRET.at(names(object).0, &name), secret).await
        && !error.is_taken()
    {
        return Err(error);
    }
    if is_on(object) {
        return Ok(());
    }
    let entry = json!({"name": ENTRY, "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": name}});
    let all: Vec<_> = resources(object).chain([&entry]).collect();
    let merge =
        json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "status": {"resources": all}});
    *object = seed.patch(kind.of(object), "status", &merge).await?;
    Ok(())
}

/// Whether the Go extension has restored the object in spite of the marker. It must not decide the next migration.
pub fn is_left_over(object: &Value) -> bool {
    is_on(object) && object["status"]["lastOperation"]["state"] == "Succeeded"
}

pub async fn remove(seed: &SeedClient, object: &Value) -> Result<(), Error> {
    let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
    let merge = json!({"metadata": metadata, "status": {"resources": other_resources(object)}});
    seed.patch_and_forget(Kind::of_extension(object).of(object), "status", &merge).await?;
    delete_secret(seed, object).await
}

/// The entry must be gone by now, or gardenlet could no longer save the Shoot's state.
pub async fn delete_secret(seed: &SeedClient, object: &Value) -> Result<(), Error> {
    seed.delete(SECRET.at(names(object).0, &secret_name(object)), &DeleteParams::default()).await
}

fn secret_name(object: &Value) -> String {
    format!("{ENTRY}-{}", text_at(object, "/kind").to_lowercase())
}

fn resources(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["resources"].as_array().into_iter().flatten()
}
