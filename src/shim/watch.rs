//! Watches, which wake objects up. Little of what they deliver is parsed, and nothing is written on their word alone.

use std::{borrow::Cow, fmt::Debug, future::ready, marker::PhantomData};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::DynamicResourceScope,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error},
};
use serde_json::{Value, value::RawValue};
use trowel_api::FieldFilter;

use crate::{kinds::Place, seed::SeedClient};

const METADATA_PAGE: u32 = 100;
const OBJECT_PAGE: u32 = 20;
/// [`objects_with_text`] gives no longer text.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// What a watch reads of each object.
pub trait Interest: Clone + Debug + Send + 'static {
    const FIELDS: FieldFilter = FieldFilter::OBJECT;
    /// The same, for a page of a list.
    const PAGE: FieldFilter = FieldFilter::AllBut(&[("items", Self::FIELDS)]);
    const METADATA_ONLY: bool = false;
    const WITH_TEXT: bool = false;
}

#[derive(Clone, Debug)]
pub struct Whole;

#[derive(Clone, Debug)]
pub struct Metadata;

#[derive(Clone, Debug)]
struct WithText<I>(PhantomData<I>);

impl Interest for Whole {}

impl<I: Interest> Interest for WithText<I> {
    const FIELDS: FieldFilter = I::FIELDS;
    const WITH_TEXT: bool = true;
}

impl Interest for Metadata {
    const METADATA_ONLY: bool = true;
}

/// Watches the objects at `place`. An empty namespace or name stands for all.
pub fn objects<I: Interest>(seed: &SeedClient, place: Place<'_>) -> impl Stream<Item = Event<Value>> + Send + use<I> {
    with_config::<I>(seed, place, Config::default()).map(|event| unwrapped(event).0)
}

/// The same, with the whole JSON text of each object that is not too long.
pub fn objects_with_text<I: Interest>(
    seed: &SeedClient,
    place: Place<'_>,
) -> impl Stream<Item = (Event<Value>, Option<Vec<u8>>)> + Send + use<I> {
    with_config::<WithText<I>>(seed, place, Config::default()).map(unwrapped)
}

/// The metadata of the objects that match a label selector.
pub fn labelled(
    seed: &SeedClient,
    place: Place<'_>,
    selector: &str,
) -> impl Stream<Item = Event<Value>> + Send + use<> {
    with_config::<Metadata>(seed, place, Config::default().labels(selector)).map(|event| unwrapped(event).0)
}

fn with_config<I: Interest>(
    seed: &SeedClient,
    place: Place<'_>,
    config: Config,
) -> impl Stream<Item = Event<Watched<I>>> + Send + use<I> {
    let Place { kind, namespace, name } = place;
    let client = seed.client.clone();
    let api = match namespace {
        "" => Api::<Watched<I>>::all_with(client, &kind.resource()),
        _ => Api::namespaced_with(client, namespace, &kind.resource()),
    };
    // A page is held as text, outside the memory budget, and an object may be over a megabyte.
    let config = config.page_size(if I::METADATA_ONLY { METADATA_PAGE } else { OBJECT_PAGE });
    let config = if name.is_empty() { config } else { config.fields(&format!("metadata.name={name}")) };
    watcher(api, config).default_backoff().filter_map(move |event| {
        ready(match event {
            Ok(event) => Some(event),
            Err(error) => {
                tracing::warn!("cannot watch {}s: {error}", kind.kind);
                None
            }
        })
    })
}

/// Yields the metadata of each object that is listed or changes, and whether the object is gone.
pub fn metadata(seed: &SeedClient, place: Place<'_>) -> impl Stream<Item = (Value, bool)> + Send + use<> {
    objects::<Metadata>(seed, place).filter_map(|event| {
        ready(match event {
            Event::Apply(object) | Event::InitApply(object) => Some((object, false)),
            Event::Delete(object) => Some((object, true)),
            Event::Init | Event::InitDone => None,
        })
    })
}

/// Untyped, because one object that does not decode would end a typed watch for all.
#[derive(Clone, Debug)]
struct Watched<I> {
    object: Value,
    text: Option<Vec<u8>>,
    /// Only the version, from which kube resumes the watch.
    meta: ObjectMeta,
    interest: PhantomData<I>,
}

fn unwrapped<I>(event: Event<Watched<I>>) -> (Event<Value>, Option<Vec<u8>>) {
    match event {
        Event::Apply(watched) => (Event::Apply(watched.object), watched.text),
        Event::Delete(watched) => (Event::Delete(watched.object), None),
        Event::Init => (Event::Init, None),
        Event::InitApply(watched) => (Event::InitApply(watched.object), watched.text),
        Event::InitDone => (Event::InitDone, None),
    }
}

impl<'de, I: Interest> Deserialize<'de> for Watched<I> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (object, text) = if I::WITH_TEXT {
            // Like a field that is filtered out, raw text has no limit on its depth, so one odd object ends no watch.
            let raw = Box::<RawValue>::deserialize(deserializer)?;
            let text = raw.get().as_bytes();
            (I::FIELDS.parse_bytes(text).map_err(Error::custom)?, (text.len() <= MAX_TEXT_BYTES).then(|| text.to_vec()))
        } else {
            (I::FIELDS.deserialize(deserializer)?, None)
        };
        let resource_version = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        let meta = ObjectMeta { resource_version, ..ObjectMeta::default() };
        Ok(Self { object, text, meta, interest: PhantomData })
    }
}

macro_rules! named_as_dynamic_objects {
    ($($part:ident),*) => {$(
        fn $part(resource: &ApiResource) -> Cow<'_, str> {
            DynamicObject::$part(resource)
        }
    )*};
}

impl<I: Interest> Resource for Watched<I> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    named_as_dynamic_objects!(kind, group, version, plural);

    fn metadata_api() -> bool {
        I::METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
