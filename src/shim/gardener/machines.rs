//! Hears when machine-controller-manager has done something, so that no Worker need be polled.

use futures::{Stream, StreamExt, stream};
use kube::{
    Api,
    api::{DynamicObject, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use trowel_api::v1::Wait;

use crate::seed::{Kind, MACHINE_DEPLOYMENT, MACHINE_SET, Seed};

/// Not Machines: there are far more, and whatever matters about them shows in these.
const WATCHED: [Kind; 2] = [MACHINE_DEPLOYMENT, MACHINE_SET];

/// The namespace of each change. Only metadata are read, and nothing is kept.
pub fn changes(seed: &Seed) -> impl Stream<Item = String> + Send + use<> {
    let watch = |kind: Kind| {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(seed.client.clone(), &kind.resource());
        let events = watcher(api, watcher::Config::default()).default_backoff().touched_objects();
        let namespace = move |event: watcher::Result<PartialObjectMeta<DynamicObject>>| {
            let object = event.inspect_err(|error| tracing::warn!("cannot watch {}s: {error}", kind.kind));
            std::future::ready(object.ok().and_then(|object| object.metadata.namespace))
        };
        events.filter_map(namespace).boxed()
    };
    stream::select_all(WATCHED.map(watch))
}

/// Whether one of these changes should end the wait.
pub fn end(wait: &Wait) -> bool {
    wait.wake_on.iter().any(|query| WATCHED.iter().any(|kind| kind.kind == query.kind))
}
