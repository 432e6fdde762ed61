//! What the garden's API server makes of a Shoot that is updated: its defaults, and what its admission fills in.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::{
    json::{self, FieldError, text_at},
    patch,
};

use super::{
    Remarks, items, named,
    offers::{self, Offers},
    workers, workers_mut,
};
use crate::Version;

/// What the API server reserves for the kubelet where a Shoot does not say.
pub const RESERVED: [(&str, &str); 3] = [("cpu", "80m"), ("memory", "1Gi"), ("pid", "20k")];

/// The shape that the steps below rely on. It is decoded only to be checked.
#[derive(Deserialize)]
#[expect(dead_code)]
struct Spec {
    kubernetes: Option<Kubernetes>,
    provider: Provider,
}

#[derive(Deserialize)]
#[expect(dead_code)]
struct Kubernetes {
    version: Option<String>,
    kubelet: Option<crate::worker::Kubelet>,
}

#[derive(Deserialize)]
#[expect(dead_code)]
struct Provider {
    workers: Vec<Worker>,
}

#[derive(Deserialize)]
#[expect(dead_code)]
struct Worker {
    name: String,
    machine: Machine,
    minimum: u32,
    maximum: u32,
    kubernetes: Option<Kubernetes>,
}

#[derive(Deserialize)]
#[expect(dead_code)]
struct Machine {
    r#type: String,
    image: Option<Image>,
}

#[derive(Deserialize)]
#[expect(dead_code)]
struct Image {
    name: Option<String>,
    version: Option<String>,
}

/// `profile` is the CloudProfile's `spec`.
pub fn admit(
    submitted: &Value,
    old: &Value,
    profile: &Value,
    now: Timestamp,
    remarks: &mut Remarks,
) -> Result<Value, FieldError> {
    let mut shoot = patch::without_nulls(submitted);
    json::decode::<Spec>("spec", &shoot["spec"])?;
    shoot["status"] = old["status"].clone();
    for (field, pointer) in [("spec.region", "/spec/region"), ("spec.provider.type", "/spec/provider/type")] {
        let before = text_at(old, pointer);
        if !before.is_empty() && text_at(&shoot, pointer) != before {
            return Err(FieldError::new(field, format!("is {before}, and cannot be changed")));
        }
    }
    let defaults = json!({"spec": {
        "kubernetes": {"kubeProxy": {"mode": "IPTables", "enabled": true}},
        "maintenance": {"autoUpdate": {"machineImageVersion": true}},
        // These either cannot change, or are taken from the old Shoot.
        "networking": old["spec"]["networking"],
    }});
    if shoot["spec"]["maintenance"]["autoUpdate"].is_null() {
        patch::apply(&mut shoot, &json!({"spec": {"maintenance": {"autoUpdate": {"kubernetesVersion": true}}}}));
    }
    fill_in(&mut shoot, &defaults);

    let offers = Offers { profile, now };
    let version = kubernetes_version("spec", text_at(&shoot, "/spec/kubernetes/version"), offers)?;
    if version.parse::<Version>().ok() < text_at(old, "/spec/kubernetes/version").parse().ok() {
        return Err(FieldError::new("spec.kubernetes.version", "cannot be lowered"));
    }
    shoot["spec"]["kubernetes"]["version"] = json!(version);
    let names = Vec::from_iter(workers(&shoot).iter().map(|worker| worker["name"].clone()));
    for (index, worker) in workers_mut(&mut shoot).iter_mut().enumerate() {
        let field = format!("spec.provider.workers[{index}]");
        if names[..index].contains(&worker["name"]) {
            return Err(FieldError::new(format!("{field}.name"), "is that of another pool too"));
        }
        admit_worker(&field, worker, named(workers(old), &names[index]), offers)?;
    }
    reserve_resources(&mut shoot, old, remarks);
    Ok(shoot)
}

/// Adds each of the `defaults` that the object lacks.
fn fill_in(object: &mut Value, defaults: &Value) {
    let mut filled = patch::pruned(defaults);
    patch::apply(&mut filled, object);
    *object = filled;
}

fn admit_worker(field: &str, worker: &mut Value, old: Option<&Value>, offers: Offers<'_>) -> Result<(), FieldError> {
    let machine_type = named(items(&offers.profile["machineTypes"]), &worker["machine"]["type"]);
    if machine_type.is_none() && old.is_none_or(|old| old["machine"]["type"] != worker["machine"]["type"]) {
        return Err(FieldError::new(format!("{field}.machine.type"), "is not in the CloudProfile"));
    }
    let by_strategy = match text_at(worker, "/updateStrategy") {
        "ManualInPlaceUpdate" => json!({"machineControllerManager": {"disableHealthTimeout": true}}),
        "AutoInPlaceUpdate" => {
            json!({"maxSurge": 0, "maxUnavailable": 1, "machineControllerManager": {"disableHealthTimeout": true}})
        }
        _ => json!({"updateStrategy": "AutoRollingUpdate", "maxSurge": 1, "maxUnavailable": 0}),
    };
    fill_in(worker, &by_strategy);
    let architecture = offers::architecture_of(machine_type.unwrap_or(&Value::Null));
    fill_in(worker, &json!({"cri": {"name": "containerd"}, "machine": {"architecture": architecture}}));

    if let Some(asked) = worker["kubernetes"]["version"].as_str() {
        worker["kubernetes"]["version"] = json!(kubernetes_version(field, asked, offers)?);
    }
    let old_image = old.map_or(&Value::Null, |old| &old["machine"]["image"]);
    worker["machine"]["image"] =
        image(worker, old_image, offers).map_err(|cause| FieldError::new(format!("{field}.machine.image"), cause))?;
    Ok(())
}

/// A version without its patch level stands for the highest that is supported, whatever the Shoot has had.
fn kubernetes_version(parent: &str, asked: &str, offers: Offers<'_>) -> Result<String, FieldError> {
    if asked.split('.').count() >= 3 {
        return Ok(asked.to_owned());
    }
    let none =
        || FieldError::new(format!("{parent}.kubernetes.version"), "matches no supported version in the CloudProfile");
    Ok(offers.latest_kubernetes(asked).ok_or_else(none)?.to_owned())
}

/// A pool keeps its image, and that image's version, unless it names another.
fn image(worker: &Value, old: &Value, offers: Offers<'_>) -> Result<Value, &'static str> {
    let asked = &worker["machine"]["image"];
    let version = text_at(asked, "/version");
    if old.is_object()
        && (asked.is_null() || (asked["name"] == old["name"] && (version.is_empty() || old["version"] == version)))
    {
        return Ok(json!({"name": old["name"], "version": old["version"]}));
    }
    let images = items(&offers.profile["machineImages"]);
    let offered = match asked.get("name") {
        Some(name) => named(images, name),
        None => images.first(),
    };
    let is_listed =
        offered.is_some_and(|image| items(&image["versions"]).iter().any(|offer| offer["version"] == version));
    if asked["name"].is_string() && (is_listed || version.split('.').count() >= 3) {
        return Ok(asked.clone());
    }
    let offered = offered.ok_or("is not in the CloudProfile")?;
    let latest = offers
        .latest_image(offered, worker, version)
        .ok_or("has no version in the CloudProfile that fits this pool")?;
    Ok(json!({"name": offered["name"], "version": latest}))
}

/// The API server fills in `kubeReserved` either for the whole Shoot, with fixed amounts, or for each pool, by its
/// machine type. As long as the Shoot keeps what it has, the old Shoot shows which.
fn reserve_resources(shoot: &mut Value, old: &Value, remarks: &mut Remarks) {
    let before = &old["spec"]["kubernetes"]["kubelet"]["kubeReserved"];
    if before.is_object() {
        if shoot["spec"]["kubernetes"]["kubelet"]["kubeReserved"].is_null() {
            remarks
                .doubt_all("the Shoot's kubeReserved is taken out, and the API server may then choose other amounts");
        }
        let amounts = Value::from_iter(RESERVED.into_iter().filter(|(resource, _)| before.get(resource).is_some()));
        return fill_in(shoot, &json!({"spec": {"kubernetes": {"kubelet": {"kubeReserved": amounts}}}}));
    }
    if shoot["spec"]["kubernetes"]["kubelet"]["kubeReserved"].is_object() {
        return;
    }
    for worker in workers_mut(shoot) {
        let Some(old) = named(workers(old), &worker["name"]) else { continue };
        let before = &old["kubernetes"]["kubelet"]["kubeReserved"];
        let stated = &worker["kubernetes"]["kubelet"]["kubeReserved"];
        if RESERVED.iter().any(|(resource, _)| before.get(resource).is_some() && stated.get(resource).is_none()) {
            fill_in(worker, &json!({"kubernetes": {"kubelet": {"kubeReserved": before}}}));
            remarks.doubt(
                text_at(worker, "/name"),
                "its kubeReserved is left out, and the API server may fill in other amounts than it has now",
            );
        }
    }
}
