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
use serde_json::Value;
use trowel_api::{json::text_at, names, v1::Wait};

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
        |kind: Kind| watch::metadata(seed, kind.at("", "")).map(|(object, _)| names(&object).0.to_owned()).boxed();
    stream::select_all(WATCHED.map(namespaces))
}

/// The namespace of each change to a Firewall. Not of one to its status, which comes every few seconds.
pub fn firewall_changes(seed: &Seed) -> BoxStream<'static, String> {
    let (mut known, hasher) = (HashMap::new(), RandomState::new());
    let news = move |(object, is_gone): (Value, bool)| {
        let print = hasher.hash_one(["generation", "labels", "annotations"].map(|field| &object["metadata"][field]));
        let uid = text_at(&object, "/metadata/uid");
        let before = if is_gone { known.remove(uid) } else { known.insert(uid.to_owned(), print) };
        ready((is_gone || before != Some(print)).then(|| names(&object).0.to_owned()))
    };
    watch::metadata(seed, FIREWALL.at("", "")).filter_map(news).boxed()
}

/// Whether one of these changes should end the wait.
pub fn end(wait: &Wait) -> bool {
    wait.wake_on.iter().any(|query| WATCHED.iter().any(|kind| kind.kind == query.kind))
}
