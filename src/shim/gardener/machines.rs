//! Hears when the controllers of machines and firewalls have done something, so that no Worker need be polled.

use std::{
    collections::HashMap,
    future::ready,
    hash::{BuildHasher, RandomState},
};

use futures::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use kube::api::ObjectMeta;
use trowel_api::v1::Wait;

use crate::{
    kinds::{FIREWALL, Kind, MACHINE_DEPLOYMENT, MACHINE_SET},
    seed::Seed,
    watch,
};

/// Not Machines: there are far more, and whatever matters about them shows in these.
const WATCHED: [Kind; 2] = [MACHINE_DEPLOYMENT, MACHINE_SET];

/// The namespace of each change. Only metadata are read, and nothing is kept.
pub fn changes(seed: &Seed) -> SelectAll<BoxStream<'static, String>> {
    let namespaces =
        |kind: Kind| watch::metadata(seed, kind.at("", "")).filter_map(|(object, _)| ready(object.namespace)).boxed();
    stream::select_all(WATCHED.map(namespaces))
}

/// The namespace of each change to a Firewall. Not of one to its status, which comes every few seconds.
pub fn firewall_changes(seed: &Seed) -> BoxStream<'static, String> {
    let (mut known, hasher) = (HashMap::new(), RandomState::new());
    let news = move |(object, is_gone): (ObjectMeta, bool)| {
        let print = hasher.hash_one((object.generation, &object.labels, &object.annotations));
        let before = if is_gone { known.remove(&object.uid) } else { known.insert(object.uid, print) };
        ready(object.namespace.filter(|_| is_gone || before != Some(print)))
    };
    watch::metadata(seed, FIREWALL.at("", "")).filter_map(news).boxed()
}

/// Whether one of these changes should end the wait.
pub fn end(wait: &Wait) -> bool {
    wait.wake_on.iter().any(|query| WATCHED.iter().any(|kind| kind.kind == query.kind))
}
