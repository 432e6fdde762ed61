//! Live reads and writes in the seed cluster. Nothing is cached.

use std::{sync::Arc, time::Duration};

use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, ValidationDirective};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use trowel_api::{
    FieldFilter,
    budget::{MemoryBudget, Reservation, Share},
    footprint,
    json::text_at,
    patch,
    text::with_causes,
    v1::Query,
};
use trowel_kubermatic::Cluster;

pub use crate::seed_error::Error;
use crate::{
    kinds::{ACCESS_REVIEW, Kind, Place},
    policy::has_only,
    queue::Key,
    reply::{self, Measured, Received, Reply, Wanted},
};

const PAGE: u32 = 500;
/// Even bare metadata can be large, with their managed fields.
pub(crate) const SMALL_PAGE: u32 = 50;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How many requests may be under way. More would only queue in the API server, and the Lease behind them.
const AT_ONCE: usize = 32;
const MAX_LABEL_LENGTH: usize = 63;
/// How often a patch is sent if others keep writing the object at the same moment.
const PATCH_ATTEMPTS: usize = 5;
pub(crate) const MANAGER: &str = "trowel";
const LIST: FieldFilter = FieldFilter::AllBut(&[("items", FieldFilter::OBJECT)]);

#[derive(Clone)]
pub struct SeedClient {
    pub(crate) client: kube::Client,
    request_permits: Arc<Semaphore>,
    pub(crate) event_writes: TaskTracker,
    /// `None` for a command, which serves nobody else.
    memory: Option<MemoryBudget>,
    /// What is parsed of an object that is read or patched.
    filter: FieldFilter,
}

impl SeedClient {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            request_permits: Arc::new(Semaphore::new(AT_ONCE)),
            event_writes: TaskTracker::new(),
            memory: None,
            filter: FieldFilter::OBJECT,
        }
    }

    /// Makes a shim's runs share this budget.
    pub fn within(self, budget: MemoryBudget) -> Self {
        Self { memory: Some(budget), ..self }
    }

    pub(crate) fn waiting_for_memory(&self) -> usize {
        self.memory.as_ref().map_or(0, MemoryBudget::waiting)
    }

    /// A share of the budget for one run. What the run reads within its [scope](Share::scope) is counted.
    pub(crate) fn memory_share(&self) -> Share {
        self.memory.as_ref().map(MemoryBudget::share).unwrap_or_default()
    }

    /// The same seed, but of each object that it gets or patches, it parses only this much.
    pub(crate) fn parsing_only(&self, filter: FieldFilter) -> Self {
        Self { filter, ..self.clone() }
    }

    /// A client with its own limit on requests and no memory budget, because the Leases must not wait behind the work.
    pub(crate) fn with_own_limit(&self) -> Self {
        Self::new(self.client.clone())
    }

    /// The namespace of the kubeconfig's context, or the pod's own.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) async fn get(&self, place: Place<'_>) -> Result<Option<Value>, Error> {
        self.read(place, false).await
    }

    pub(crate) async fn read(&self, place: Place<'_>, metadata_only: bool) -> Result<Option<Value>, Error> {
        self.read_through(self.filter, place, metadata_only).await
    }

    pub(crate) async fn read_through(
        &self,
        filter: FieldFilter,
        place: Place<'_>,
        metadata_only: bool,
    ) -> Result<Option<Value>, Error> {
        if !place.can_exist() {
            return Ok(None);
        }
        let request = place.request();
        let params = GetParams::default();
        let request =
            if metadata_only { request.get_metadata(place.name, &params) } else { request.get(place.name, &params) };
        match self.send("read", place, request, Wanted::Object(filter)).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(|reply| Some(place.kind.with_type(reply.value))),
        }
    }

    pub(crate) async fn query(&self, kind: Kind, query: &Query) -> Result<Vec<Value>, Error> {
        let place = kind.at(&query.namespace, &query.name);
        if !query.name.is_empty() {
            return Ok(self.read(place, query.metadata_only).await?.into_iter().collect());
        }
        // No label is that long, and the API server would refuse the selector.
        if query.labels.values().any(|value| value.len() > MAX_LABEL_LENGTH) {
            return Ok(Vec::new());
        }
        let selector: Vec<_> = query.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut params = ListParams::default().labels(&selector.join(",")).limit(PAGE);
        let purpose = format!("{query:?}");
        let mut objects = Vec::new();
        let mut bytes = 0;
        loop {
            let page = self.page(LIST, place, &params, query.metadata_only).await?;
            for item in page.value["items"].as_array().into_iter().flatten() {
                let object = kind.with_type(query.trim(item));
                bytes += footprint::of_value(&object);
                objects.push(object);
            }
            let kept = Share::current().keep(&purpose, reply::COPIES * bytes).await;
            kept.map_err(|error| Error::too_large(&format!("list {}", kind.kind), &error))?;
            match text_at(&page.value, "/metadata/continue") {
                "" => return Ok(objects),
                token => params = params.continue_token(token),
            }
        }
    }

    /// The namespace and name of each object, sorted. An empty namespace stands for all.
    pub(crate) async fn keys(&self, kind: Kind, namespace: &str) -> Result<Vec<Key>, Error> {
        let mut keys = Vec::new();
        let add = |item: &Value| keys.push(Key::of(item));
        self.list(kind.at(namespace, ""), ListParams::default().limit(SMALL_PAGE), true, add).await?;
        keys.sort();
        Ok(keys)
    }

    /// Whether the kind's API group is installed. Anybody may ask that.
    pub(crate) async fn serves(&self, kind: Kind) -> Result<bool, Error> {
        let request = http::Request::get(format!("/apis/{}", kind.api_version)).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest);
        match self.send("look for the kind", kind.at("", ""), request, Wanted::Nothing).await {
            Err(error) if error.is_not_found() => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Whether this client has a right, such as `get` or `patch status`. Anybody may ask that.
    pub(crate) async fn may(&self, verb: &str, place: Place<'_>) -> Result<bool, Error> {
        let (verb, subresource) = verb.split_once(' ').unwrap_or((verb, ""));
        let resource = place.kind.resource();
        let attributes = json!({
            "verb": verb,
            "group": resource.group,
            "resource": resource.plural,
            "subresource": subresource,
            "namespace": place.namespace,
            "name": place.name,
        });
        let review = ACCESS_REVIEW.with_type(json!({"spec": {"resourceAttributes": attributes}}));
        let reviews = ACCESS_REVIEW.at("", "");
        let request = reviews.request().create(&PostParams::default(), review.to_string().into());
        let reply = self.send("create", reviews, request, Wanted::Object(FieldFilter::OBJECT)).await?;
        Ok(reply.value["status"]["allowed"] == true)
    }

    /// Hands each object to `take`, a page at a time, because thousands of whole Machines would not fit in memory.
    pub(crate) async fn list(
        &self,
        place: Place<'_>,
        params: ListParams,
        metadata_only: bool,
        take: impl FnMut(&Value),
    ) -> Result<(), Error> {
        self.list_through(LIST, place, params, metadata_only, take).await
    }

    /// All the objects at `place`, with as much of them as `filter` keeps of a page.
    pub(crate) async fn collect(&self, place: Place<'_>, filter: FieldFilter) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        self.list_through(filter, place, ListParams::default(), false, |object| objects.push(object.clone())).await?;
        Ok(objects)
    }

    /// The metadata of one page, for a list that `params` keep from having more.
    pub(crate) async fn metadata_page(&self, place: Place<'_>, params: &ListParams) -> Result<Value, Error> {
        Ok(self.page(LIST, place, params, true).await?.value)
    }

    /// Like [`Self::list`], but only what `filter` keeps of each page is parsed.
    pub(crate) async fn list_through(
        &self,
        filter: FieldFilter,
        place: Place<'_>,
        mut params: ListParams,
        metadata_only: bool,
        mut take: impl FnMut(&Value),
    ) -> Result<(), Error> {
        params.limit.get_or_insert(PAGE);
        loop {
            let page = self.page(filter, place, &params, metadata_only).await?;
            for item in page.value["items"].as_array().into_iter().flatten() {
                take(item);
            }
            match text_at(&page.value, "/metadata/continue") {
                "" => return Ok(()),
                token => params = params.continue_token(token),
            }
        }
    }

    async fn page(
        &self,
        filter: FieldFilter,
        place: Place<'_>,
        params: &ListParams,
        metadata_only: bool,
    ) -> Result<Reply, Error> {
        let request = if metadata_only { place.request().list_metadata(params) } else { place.request().list(params) };
        self.send("list", place, request, Wanted::Page(filter)).await
    }

    pub(crate) async fn create(&self, place: Place<'_>, object: Value) -> Result<(), Error> {
        self.create_from(place, place.kind.with_type(object).to_string()).await
    }

    /// The text must name its kind.
    pub(crate) async fn create_from(&self, place: Place<'_>, text: String) -> Result<(), Error> {
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        let request = place.request().create(&params, text.into());
        self.send("create", place, request, Wanted::Nothing).await.map(drop)
    }

    /// A merge patch. A `uid` or `resourceVersion` in its metadata is a condition.
    pub(crate) async fn patch(&self, place: Place<'_>, subresource: &str, merge: &Value) -> Result<Value, Error> {
        let reply = self.send_patch(place, subresource, merge, Wanted::Object(self.filter)).await?;
        Ok(place.kind.with_type(reply.value))
    }

    /// The same, for a caller who has no use for the patched object.
    pub(crate) async fn patch_and_forget(
        &self,
        place: Place<'_>,
        subresource: &str,
        merge: &Value,
    ) -> Result<(), Error> {
        self.send_patch(place, subresource, merge, Wanted::Nothing).await.map(drop)
    }

    /// A dry run of a merge patch. It shows whether admission would refuse the patch, and changes nothing.
    pub(crate) async fn try_patch(&self, place: Place<'_>, merge: &Value) -> Result<(), Error> {
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), dry_run: true, ..PatchParams::default() };
        let request = place.request().patch(place.name, &params, &Patch::Merge(merge));
        self.send("try a patch of", place, request, Wanted::Nothing).await.map(drop)
    }

    async fn send_patch(
        &self,
        place: Place<'_>,
        subresource: &str,
        merge: &Value,
        wanted: Wanted,
    ) -> Result<Reply, Error> {
        // By default the API server parses more slowly, to give warnings that nobody here reads.
        let field_manager = Some(MANAGER.to_owned());
        let field_validation = Some(ValidationDirective::Ignore);
        let params = PatchParams { field_manager, field_validation, ..PatchParams::default() };
        let request = match subresource {
            "" => place.request().patch(place.name, &params, &Patch::Merge(merge)),
            _ => place.request().patch_subresource(subresource, place.name, &params, &Patch::Merge(merge)),
        };
        self.send("patch", place, request, wanted).await
    }

    /// Patches this very object, and not a successor with its name. The API server ignores a `uid`
    /// in a patch of a custom resource's status, so the `resourceVersion` has to vouch for it.
    ///
    /// A condition on a patch of the object itself is about its metadata and its spec. It still holds
    /// if others have only written the status, as a dozen of Kubermatic's controllers do.
    pub(crate) async fn patch_same(
        &self,
        kind: Kind,
        object: &Value,
        subresource: &str,
        merge: &Value,
    ) -> Result<Value, Error> {
        let place = kind.of(object);
        let mut merge = merge.clone();
        let mut version = object["metadata"]["resourceVersion"].clone();
        let mut attempts = 0;
        let condition = merge["metadata"]["resourceVersion"].clone();
        if !condition.is_null() && (!subresource.is_empty() || condition != version) {
            return self.patch(place, subresource, &merge).await;
        }
        let is_same = |live: &Value| {
            let changed = patch::between(&object["metadata"], &live["metadata"]).unwrap_or(json!({}));
            if condition.is_null() { changed.get("uid").is_none() } else { has_only(&changed, &["resourceVersion"]) }
        };
        loop {
            merge["metadata"]["resourceVersion"] = version;
            attempts += 1;
            match self.patch(place, subresource, &merge).await {
                Err(error) if error.is_taken() && attempts < PATCH_ATTEMPTS => match self.read(place, true).await? {
                    Some(live) if is_same(&live) => {
                        version = live["metadata"]["resourceVersion"].clone();
                    }
                    _ => return Err(error),
                },
                // A webhook may quote the object that it refuses, and a Cluster may hold credentials.
                result => {
                    return result.map_err(|error| error.redacted(Cluster(object)));
                }
            }
        }
    }

    pub(crate) async fn delete(&self, place: Place<'_>, params: &DeleteParams) -> Result<(), Error> {
        match self.send("delete", place, place.request().delete(place.name, params), Wanted::Nothing).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits until the run's share of the memory has room for the reply, and only then parses it.
    async fn send(
        &self,
        verb: &str,
        place: Place<'_>,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        wanted: Wanted,
    ) -> Result<Reply, Error> {
        let attempt = format!("{verb} {} {}", place.kind.kind, place.name).trim_end().to_owned();
        let span =
            tracing::trace_span!("seed", otel.name = format!("{verb} {}", place.kind.kind), otel.kind = "client");
        let request = request.map_err(|error| Error::new(&attempt, None, &error.to_string()))?;
        let not_json = |_| Error::new(&attempt, None, "the reply is not JSON");
        let too_large = |error| Error::too_large(&attempt, &error);

        if request.method() != http::Method::GET {
            // A write cannot be repeated for its reply, which is one object at most.
            let Received::Text(text) = self.exchange(&attempt, request, None).instrument(span).await? else {
                return Err(Error::new(&attempt, None, "the reply was not read"));
            };
            return parse(&attempt, text, wanted, place).await;
        }
        let mut reservation = Share::current().reservation();
        loop {
            let exchange = self.exchange(&attempt, request.clone(), Some(&mut reservation));
            let needed = match exchange.instrument(span.clone()).await? {
                Received::Text(text) => {
                    let measured = Measured::new(text, wanted, place).map_err(not_json)?;
                    if reservation.try_resize(measured.needed_bytes()).map_err(too_large)? {
                        return measured.parse(reservation).map_err(not_json);
                    }
                    measured.needed_bytes()
                }
                Received::NoRoom(needed) => needed,
            };
            // The wait holds neither the text nor a permit for a request, so it delays no other run.
            reservation.resize(needed).await.map_err(too_large)?;
        }
    }

    /// Receives the reply as text, because kube logs a body that it cannot decode, and this one may be a Secret.
    async fn exchange(
        &self,
        attempt: &str,
        request: http::Request<Vec<u8>>,
        reservation: Option<&mut Reservation>,
    ) -> Result<Received, Error> {
        tracing::debug!("seed request: {attempt}");
        let _permit = self.request_permits.acquire().await;
        match tokio::time::timeout(TIMEOUT, reply::receive(&self.client, request, reservation)).await {
            Ok(Ok(received)) => Ok(received),
            Ok(Err(kube::Error::Api(status))) => Err(Error::new(attempt, Some(status.code), &status.message)),
            Ok(Err(kube::Error::ReadEvents(error))) => Err(Error::new(attempt, None, &with_causes(&error))),
            Ok(Err(error)) => Err(Error::new(attempt, None, &with_causes(&error))),
            Err(_) => Err(Error::new(attempt, None, "the API server did not answer in time")),
        }
    }
}

/// Parses a text that is in memory already, once the run's share of the memory has room.
pub(crate) async fn parse(attempt: &str, text: Vec<u8>, wanted: Wanted, place: Place<'_>) -> Result<Reply, Error> {
    let not_json = |_| Error::new(attempt, None, "the reply is not JSON");
    let measured = Measured::new(text, wanted, place).map_err(not_json)?;
    let mut reservation = Share::current().reservation();
    reservation.resize(measured.needed_bytes()).await.map_err(|error| Error::too_large(attempt, &error))?;
    measured.parse(reservation).map_err(not_json)
}
