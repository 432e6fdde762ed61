//! Plans a Shoot or a CloudProfile from the files: finds its cluster, derives that cluster's objects, and adds to
//! their plans what the objects cannot show.

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::{
    json::{FieldError, text_at},
    names,
    v1::{Difference, Pool, pool::Effect},
};
use trowel_gardener::{
    Cluster,
    garden::{self, Edit, Remarks, SeedObjects, items, named, profile_name},
};

use super::{
    answer::Answer,
    coverage::Reads,
    notice::{Notice, Topic},
    readings::{self, Readings},
};
use crate::cli::{kinds::Role, manifests::Manifests};

/// The fields of a Worker's pool that decide whether it rolls, or is updated in place.
const ROLLING_FIELDS: [&str; 6] =
    ["nodeAgentSecretName", "machineImage", "kubernetesVersion", "volume", "providerConfig", "zones"];

/// What the files hold for one Shoot.
pub struct GardenEdit<'a> {
    live: SeedObjects,
    pub shoot: Option<&'a Value>,
    cloud_profile: Option<Value>,
    /// Why the CloudProfile that will count is not known.
    unknown_profile: Option<String>,
}

/// Whether this manifest is of the Shoot in that Cluster.
fn is_shoot_of(manifest: &Value, cluster: &Value) -> bool {
    let live = &Cluster(cluster).shoot()["metadata"];
    let agrees = |field: &str| {
        manifest["metadata"].get(field).is_none_or(|stated| live.get(field).is_none_or(|live| live == stated))
    };
    manifest["metadata"]["name"] == live["name"] && agrees("namespace") && agrees("uid")
}

impl<'a> GardenEdit<'a> {
    /// `None` if the files have nothing for the Shoot in this namespace.
    pub fn find(files: &'a Manifests, seed: &Manifests, namespace: &str, reads: &Reads) -> Option<Self> {
        let of_kind = |kind| {
            files.objects().filter(move |object| Role::of(object) == Role::InTheGarden && object["kind"] == kind)
        };
        of_kind("Shoot").chain(of_kind("CloudProfile")).next()?;
        let cluster =
            seed.objects().find(|object| Role::of(object) == Role::GardenersCluster && names(object).1 == namespace)?;
        let shoot = of_kind("Shoot").find(|manifest| is_shoot_of(manifest, cluster));

        let live_profile = &cluster["spec"]["cloudProfile"];
        let (profiles_namespace, live_name) = names(live_profile);
        let stated =
            shoot.map(profile_name).filter(|name| !name.is_empty() && *name != profile_name(Cluster(cluster).shoot()));
        let mut unknown_profile = None;
        let mut manifest = of_kind("CloudProfile").find(|profile| names(profile).1 == stated.unwrap_or(live_name));
        let cloud_profile = match stated {
            Some(name) if manifest.is_none() && name != live_name => {
                unknown_profile = Some(format!("the Shoot moves to the CloudProfile {name}, which -f does not give"));
                None
            }
            Some(name) if name != live_name => manifest.cloned(),
            _ if profiles_namespace.is_empty() => manifest.map(|manifest| readings::of_profile(live_profile, manifest)),
            _ => {
                manifest = of_kind("CloudProfile").find(|profile| {
                    profile["spec"].get("type").is_none_or(|stated| *stated == live_profile["spec"]["type"])
                });
                unknown_profile = manifest.map(|_| {
                    format!("the Shoot has the NamespacedCloudProfile {live_name}, and the seed does not show whether the edited CloudProfile is its parent")
                });
                None
            }
        };
        for read in shoot.iter().chain(&manifest) {
            reads.note(text_at(read, "/kind"), read);
        }
        shoot.or(manifest)?;

        let own = |kind| {
            seed.objects()
                .find(|object| object["kind"] == kind && names(object).0 == namespace)
                .cloned()
                .unwrap_or_default()
        };
        let live =
            SeedObjects { cluster: cluster.clone(), infrastructure: own("Infrastructure"), worker: own("Worker") };
        Some(Self { live, shoot, cloud_profile, unknown_profile })
    }

    /// The objects that gardenlet would write.
    pub fn derive(&self) -> Result<(Vec<Value>, Remarks), FieldError> {
        let now = Timestamp::now();
        let derive = |shoot: Option<&Value>| {
            garden::derive(&self.live, Edit { shoot, cloud_profile: self.cloud_profile.as_ref(), now })
        };
        let readings = self.shoot.map(|manifest| Readings::of(Cluster(&self.live.cluster).shoot(), manifest));
        let (derived, mut remarks) = derive(readings.as_ref().map(|readings| &readings.likely))?;
        if let Some(readings) = &readings
            && let Some(other) = &readings.other
            && let Ok((otherwise, _)) = derive(Some(other))
        {
            self.compare(&derived, &otherwise, readings, &mut remarks);
        }
        let is_confined =
            Cluster(&self.live.cluster).shoot()["spec"]["maintenance"]["confineSpecUpdateRollout"] == true;
        if is_confined && readings.is_some_and(|readings| !readings.is_replacement) {
            remarks.doubt_all(
                "with confineSpecUpdateRollout, the garden may hold earlier edits that the seed has yet to see",
            );
        }
        if let Some(reason) = &self.unknown_profile {
            remarks.doubt_all(reason);
        }
        let objects = [derived.cluster, derived.infrastructure, derived.worker];
        Ok((objects.into_iter().filter(Value::is_object).collect(), remarks))
    }

    /// Says where the answer depends on how the file is applied.
    fn compare(&self, derived: &SeedObjects, otherwise: &SeedObjects, readings: &Readings, remarks: &mut Remarks) {
        let in_effect = |objects: &SeedObjects, name: &Value| {
            let pool = named(items(&objects.worker["spec"]["pools"]), name)?;
            let is_in_place = text_at(pool, "/updateStrategy").contains("InPlace");
            Some((ROLLING_FIELDS.map(|field| pool[field].clone()), is_in_place.then(|| pool["kubeletConfig"].clone())))
        };
        let how = readings.difference();
        for pool in items(&self.live.worker["spec"]["pools"]) {
            let name = text_at(pool, "/name");
            let other = in_effect(otherwise, &pool["name"]);
            if other == in_effect(derived, &pool["name"]) {
                continue;
            }
            if other == in_effect(&self.live, &pool["name"]) {
                remarks.notes.push(format!("pool {name} changes only through what the file leaves out; {how}"));
            } else {
                remarks.doubt(name, format!("the file leaves out some of what the pool now has; {how}"));
            }
        }
        if derived.infrastructure["spec"] != otherwise.infrastructure["spec"] {
            remarks.notes.push(format!("the file leaves out some of the live infrastructureConfig; {how}"));
        }
    }
}

/// Adds the remarks to the Worker's answer or, if there is none, to the last.
pub fn amend(answers: &mut [Answer], remarks: Remarks) {
    let Some(answer) = answers.last_mut().filter(|answer| answer.skipped.is_none()) else { return };
    let Remarks { mut causes, rollouts, doubts, notes } = remarks;
    for pool in &mut answer.plan.pools {
        name_causes(pool, causes.remove(&pool.name).unwrap_or_default());
        if rollouts.contains(&pool.name) && pool.effect() <= Effect::Held {
            pool.set_effect(Effect::Roll);
            pool.affected = pool.machines.min(pool.machines_after);
            pool.causes.extend(Difference::between("the operation", "", "rollout-workers"));
            let message =
                format!("gardenlet itself rolls pool {}, so the quota for its surge is not checked", pool.name);
            answer.notices.push(Notice::new(Topic::AboutTheEdit, &message));
        }
    }
    for doubt in doubts {
        let is_open = |pool: &&mut Pool| {
            let would_stay = matches!(pool.effect(), Effect::None | Effect::Scale | Effect::Unknown);
            // A pool that has no machines yet has none to lose.
            would_stay && pool.machines > 0 && doubt.pool.as_ref().is_none_or(|name| *name == pool.name)
        };
        let mut is_relevant = answer.plan.pools.is_empty() && doubt.pool.is_none();
        for pool in answer.plan.pools.iter_mut().filter(is_open) {
            pool.set_effect(Effect::Unknown);
            is_relevant = true;
        }
        if is_relevant {
            let what = doubt.pool.map_or("any pool".to_owned(), |name| format!("pool {name}"));
            answer.notices.push(Notice::new(Topic::CannotTell, &format!("{what} may roll: {}", doubt.reason)));
        }
    }
    answer.notices.extend(notes.iter().map(|note| Notice::new(Topic::AboutTheEdit, note)));
}

/// The service sees only machine objects, and so misses such causes as the kubelet's settings.
fn name_causes(pool: &mut Pool, of_the_shoot: Vec<Difference>) {
    if pool.effect() > Effect::Scale && !of_the_shoot.is_empty() {
        pool.causes.retain(|cause| cause.field.starts_with("providerConfig") || cause.field == "zones");
        pool.causes.splice(0..0, of_the_shoot);
    }
}

/// What an edit of Kubermatic's Seed may do that a plan of the cloud does not show.
pub fn about_seed(cluster: &Value, live: &[Value], edited: &Manifests) -> Option<Notice> {
    let name = trowel_kubermatic::Cluster(cluster).datacenter();
    let datacenter_in =
        |seeds: Vec<&Value>| seeds.into_iter().find_map(|seed| seed["spec"]["datacenters"].get(name)).cloned();
    let is_seed = |object: &&Value| Role::of(object) == Role::KubermaticsSeed;
    let before = datacenter_in(live.iter().filter(is_seed).collect())?;
    let after = datacenter_in(edited.objects().filter(is_seed).collect())?;
    let fields = trowel_kubermatic::unread_changes(&before, &after);
    let message = format!(
        "the edit changes {} of the datacenter {name}. Kubermatic's other controllers read that, and Trowel cannot tell what it does to the nodes",
        fields.join(", ")
    );
    (!fields.is_empty()).then(|| Notice::new(Topic::CannotTell, &message))
}
