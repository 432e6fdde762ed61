//! Watches machine objects, and the further kinds that a Worker follows, so that no Worker need be polled.

use std::{
    collections::HashMap,
    future::ready,
    hash::{BuildHasher, RandomState},
};

use futures::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use kube::runtime::watcher::Event;
use serde_json::Value;
use trowel_api::{json::text_at, names, v1::Wait};

use crate::{
    fleet::{DeploymentFields, Reports, Source, WatchedFleet},
    kinds::{Kind, MACHINE_DEPLOYMENT, MACHINE_SET},
    seed::SeedClient,
    watch,
};

/// Machines are not watched: there are far more of them, and whatever matters about them shows in these.
const WATCHED: [Kind; 2] = [MACHINE_DEPLOYMENT, MACHINE_SET];

/// The namespace of each change. Of a deployment, the fleet keeps how far it has rolled.
pub fn changes(seed: &SeedClient, fleet: &WatchedFleet) -> SelectAll<BoxStream<'static, String>> {
    let fleet = fleet.clone();
    let deployments =
        watch::objects::<DeploymentFields>(seed, MACHINE_DEPLOYMENT.at("", "")).filter_map(move |event| {
            fleet.observe(Source::MachineDeployment, &event, &Reports::default());
            ready(match event {
                Event::Apply(object) | Event::InitApply(object) | Event::Delete(object) => {
                    Some(names(&object).0.to_owned())
                }
                Event::Init | Event::InitDone => None,
            })
        });
    let sets = watch::metadata(seed, MACHINE_SET.at("", "")).map(|(object, _)| names(&object).0.to_owned());
    stream::select_all([deployments.boxed(), sets.boxed()])
}

/// The namespace of each change to an object of a followed kind. A change of its status does not count, since that may
/// come every few seconds.
pub fn followed_changes(seed: &SeedClient, kind: Kind) -> BoxStream<'static, String> {
    let hasher = RandomState::new();
    let mut hash_by_uid = HashMap::new();
    let if_changed = move |(object, is_gone): (Value, bool)| {
        let hash = hasher.hash_one(["generation", "labels", "annotations"].map(|field| &object["metadata"][field]));
        let uid = text_at(&object, "/metadata/uid");
        let before = if is_gone { hash_by_uid.remove(uid) } else { hash_by_uid.insert(uid.to_owned(), hash) };
        ready((is_gone || before != Some(hash)).then(|| names(&object).0.to_owned()))
    };
    watch::metadata(seed, kind.at("", "")).filter_map(if_changed).boxed()
}

/// Whether one of these changes should end the wait.
pub fn can_end(wait: &Wait) -> bool {
    wait.wake_on.iter().any(|query| WATCHED.iter().any(|kind| kind.kind == query.kind))
}
