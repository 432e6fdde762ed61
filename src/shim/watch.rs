//! Watches, which only wake objects up. Nothing that they deliver is kept.

use std::{fmt::Debug, future::ready};

use futures::{Stream, StreamExt};
use k8s_openapi::serde::de::DeserializeOwned;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};

use crate::{kinds::Place, seed::Seed};

/// Untyped, because one object that does not decode would end a typed watch for all.
/// An empty namespace or name stands for all.
pub fn objects(seed: &Seed, place: Place<'_>) -> impl Stream<Item = Event<DynamicObject>> + Send + use<> {
    events(seed, place, Config::default().page_size(100))
}

/// Of each object that is listed or changes, with whether it is gone.
pub fn metadata(seed: &Seed, place: Place<'_>) -> impl Stream<Item = (ObjectMeta, bool)> + Send + use<> {
    events::<PartialObjectMeta<DynamicObject>>(seed, place, Config::default()).filter_map(|event| {
        ready(match event {
            Event::Apply(object) | Event::InitApply(object) => Some((object.metadata, false)),
            Event::Delete(object) => Some((object.metadata, true)),
            Event::Init | Event::InitDone => None,
        })
    })
}

fn events<K>(seed: &Seed, place: Place<'_>, config: Config) -> impl Stream<Item = Event<K>> + Send + use<K>
where
    K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    K: Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (Place { kind, namespace, name }, client) = (place, seed.client.clone());
    let api = match namespace {
        "" => Api::<K>::all_with(client, &kind.resource()),
        _ => Api::namespaced_with(client, namespace, &kind.resource()),
    };
    let config = if name.is_empty() { config } else { config.fields(&format!("metadata.name={name}")) };
    watcher(api, config).default_backoff().filter_map(move |event| {
        ready(event.inspect_err(|error| tracing::warn!("cannot watch {}s: {error}", kind.kind)).ok())
    })
}
