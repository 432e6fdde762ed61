//! Live reads and writes in the seed cluster. Nothing is cached.

use std::{sync::Arc, time::Duration};

use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, ValidationDirective};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use trowel_api::{
    FieldFilter,
    budget::{MemoryBudget, Reservation, Share, TooLarge},
    footprint,
    json::text_at,
    names, patch,
    text::{printable, with_causes},
    v1::Query,
};
use trowel_kubermatic::Cluster;

use crate::{
    kinds::{Kind, Place},
    policy::has_only,
    queue::Key,
    reply::{self, Measured, Received, Reply, Wanted},
};

const PAGE: u32 = 500;
/// Even bare metadata can be large, with their managed fields.
pub(crate) const SMALL_PAGE: u32 = 50;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Requests under way. More would only queue in the API server, and there the Lease would queue behind them.
const AT_ONCE: usize = 32;
const MANAGER: &str = "trowel";
const LIST: FieldFilter = FieldFilter::AllBut(&[("items", FieldFilter::OBJECT)]);

#[derive(Debug, thiserror::Error)]
#[error("cannot {attempt}: {cause}")]
pub struct Error {
    attempt: String,
    cause: String,
    status: Option<u16>,
    is_too_large: bool,
}

#[derive(Clone)]
pub struct SeedClient {
    pub(crate) client: kube::Client,
    turns: Arc<Semaphore>,
    pub(crate) event_writes: TaskTracker,
    /// `None` for a command, which serves nobody else.
    memory: Option<MemoryBudget>,
    /// What is parsed of an object that is read or patched.
    filter: FieldFilter,
}

impl Error {
    fn new(attempt: &str, status: Option<u16>, cause: &str) -> Self {
        Self { attempt: attempt.to_owned(), cause: printable(cause, 500), status, is_too_large: false }
    }

    fn too_large(attempt: &str, error: &TooLarge) -> Self {
        Self { is_too_large: true, ..Self::new(attempt, None, &reply::too_large(error)) }
    }

    /// The reply does not fit into the memory budget, even alone.
    pub fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    /// Somebody else wrote first.
    pub fn is_taken(&self) -> bool {
        self.status == Some(409)
    }

    /// Trying again will not help: the schema or an admission webhook refuses the write, or the reply is too large.
    pub fn is_invalid(&self) -> bool {
        self.is_too_large || (matches!(self.status, Some(400 | 422)) && !self.is_conflict())
    }

    /// The same, or the write is forbidden, which is how most admission webhooks refuse.
    pub fn is_refusal(&self) -> bool {
        self.is_invalid() || self.status == Some(403)
    }

    /// The object has changed or gone since it was read.
    pub fn is_conflict(&self) -> bool {
        // A patch for another UID is refused as an attempt to change the UID.
        matches!(self.status, Some(404 | 409)) || (self.status == Some(422) && self.cause.contains("metadata.uid"))
    }
}

impl SeedClient {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            turns: Arc::new(Semaphore::new(AT_ONCE)),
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

    /// For one run. What it reads within the share's [scope](Share::scope) is counted.
    pub(crate) fn memory_share(&self) -> Share {
        self.memory.as_ref().map(MemoryBudget::share).unwrap_or_default()
    }

    /// The same seed, but of each object that it gets or patches, it parses only this much.
    pub(crate) fn parsing_only(&self, filter: FieldFilter) -> Self {
        Self { filter, ..self.clone() }
    }

    /// For the Leases, which must not wait behind the work.
    pub(crate) fn express(&self) -> Self {
        Self::new(self.client.clone())
    }

    /// That of the kubeconfig's context, or the pod's own.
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
            Err(error) if error.status == Some(404) => Ok(None),
            result => result.map(|reply| Some(place.kind.tidy(reply.value))),
        }
    }

    pub(crate) async fn query(&self, kind: Kind, query: &Query) -> Result<Vec<Value>, Error> {
        let place = kind.at(&query.namespace, &query.name);
        if !query.name.is_empty() {
            return Ok(self.read(place, query.metadata_only).await?.into_iter().collect());
        }
        // No label is that long, and the API server would refuse the selector.
        if query.labels.values().any(|value| value.len() > 63) {
            return Ok(Vec::new());
        }
        let selector: Vec<_> = query.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut params = ListParams::default().labels(&selector.join(",")).limit(PAGE);
        let purpose = format!("{query:?}");
        let mut objects = Vec::new();
        let mut bytes = 0;
        loop {
            let page = self.page(place, &params, query.metadata_only).await?;
            for item in page.value["items"].as_array().into_iter().flatten() {
                let object = kind.tidy(query.trim(item));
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
        let add = |item: &Value| keys.push((names(item).0.to_owned(), names(item).1.to_owned()));
        self.list(kind.at(namespace, ""), ListParams::default().limit(SMALL_PAGE), true, add).await?;
        keys.sort();
        Ok(keys)
    }

    /// Whether the kind's API group is installed. Anybody may ask that.
    pub(crate) async fn serves(&self, kind: Kind) -> Result<bool, Error> {
        let request = http::Request::get(format!("/apis/{}", kind.api_version)).body(Vec::new());
        match self
            .send(
                "look for the kind",
                kind.at("", ""),
                request.map_err(kube::core::request::Error::BuildRequest),
                Wanted::Nothing,
            )
            .await
        {
            Err(error) if error.status == Some(404) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// In pages, each cut down at once: thousands of whole Machines would not fit in memory.
    pub(crate) async fn list(
        &self,
        place: Place<'_>,
        mut params: ListParams,
        metadata_only: bool,
        mut take: impl FnMut(&Value),
    ) -> Result<(), Error> {
        params.limit.get_or_insert(PAGE);
        loop {
            let page = self.page(place, &params, metadata_only).await?;
            page.value["items"].as_array().into_iter().flatten().for_each(&mut take);
            match text_at(&page.value, "/metadata/continue") {
                "" => return Ok(()),
                token => params = params.continue_token(token),
            }
        }
    }

    async fn page(&self, place: Place<'_>, params: &ListParams, metadata_only: bool) -> Result<Reply, Error> {
        let request = if metadata_only { place.request().list_metadata(params) } else { place.request().list(params) };
        self.send("list", place, request, Wanted::Page(LIST)).await
    }

    pub(crate) async fn create(&self, place: Place<'_>, object: Value) -> Result<(), Error> {
        self.create_from(place, place.kind.tidy(object).to_string()).await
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
        Ok(place.kind.tidy(reply.value))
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
                Err(error) if error.is_taken() && attempts < 5 => match self.read(place, true).await? {
                    Some(live) if is_same(&live) => {
                        version = live["metadata"]["resourceVersion"].clone();
                    }
                    _ => return Err(error),
                },
                // A webhook may quote the object that it refuses, and a Cluster may hold credentials.
                result => {
                    return result.map_err(|error| Error { cause: Cluster(object).redact(&error.cause), ..error });
                }
            }
        }
    }

    pub(crate) async fn delete(&self, place: Place<'_>, params: &DeleteParams) -> Result<(), Error> {
        match self.send("delete", place, place.request().delete(place.name, params), Wanted::Nothing).await {
            Err(error) if error.status != Some(404) => Err(error),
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
        let mut reservation = Share::current().reservation();

        if request.method() != http::Method::GET {
            // A write cannot be repeated for its reply, which is one object at most.
            let Received::Text(text) = self.exchange(&attempt, request, None).instrument(span).await? else {
                return Err(Error::new(&attempt, None, "the reply was not read"));
            };
            let measured = Measured::new(text, wanted, place).map_err(not_json)?;
            reservation.resize(measured.needed_bytes()).await.map_err(too_large)?;
            return measured.parse(reservation).map_err(not_json);
        }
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
            // The wait holds neither the text nor a turn at the API server, so it delays no other run.
            reservation.resize(needed).await.map_err(too_large)?;
        }
    }

    /// As text, because kube logs a body that it cannot decode, and this one may be a Secret.
    async fn exchange(
        &self,
        attempt: &str,
        request: http::Request<Vec<u8>>,
        reservation: Option<&mut Reservation>,
    ) -> Result<Received, Error> {
        tracing::debug!("seed request: {attempt}");
        let _turn = self.turns.acquire().await;
        match tokio::time::timeout(TIMEOUT, reply::receive(&self.client, request, reservation)).await {
            Ok(Ok(received)) => Ok(received),
            Ok(Err(kube::Error::Api(status))) => Err(Error::new(attempt, Some(status.code), &status.message)),
            Ok(Err(kube::Error::ReadEvents(error))) => Err(Error::new(attempt, None, &with_causes(&error))),
            Ok(Err(error)) => Err(Error::new(attempt, None, &with_causes(&error))),
            Err(_) => Err(Error::new(attempt, None, "the API server did not answer in time")),
        }
    }
}
