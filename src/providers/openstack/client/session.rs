//! The requests of one pass.

use std::{collections::HashSet, sync::Arc};

use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trowel_api::{UNKNOWN, json};
use trowel_cloud::{
    Error, Kind, Result, guard,
    http::{self, Intent, MAX_PAGES, Route},
    reads::Reads,
};
use url::Url;

use super::{
    Identity, LoadBalancer, Object, Router, Rule, Service, classify,
    login::{Login, Token},
    paging::{Filter, Page, Paging},
};

/// The path segments that name an operation in the metrics.
const NOUNS: [&str; 19] = [
    "networks",
    "subnets",
    "subnetpools",
    "routers",
    "add_router_interface",
    "remove_router_interface",
    "ports",
    "security-groups",
    "security-group-rules",
    "tags",
    "quotas",
    "limits",
    "servers",
    "os-keypairs",
    "os-server-groups",
    "loadbalancers",
    "share-networks",
    "shares",
    "floatingips",
];

pub struct Session<'a> {
    login: Login<'a>,
    /// Only its catalog and its project are used. Requests take the newest token.
    first_token: Arc<Token>,
    reads: Reads<Value>,
}

/// A request that is ready to go.
#[must_use]
pub struct Request<'a> {
    session: &'a Session<'a>,
    service: Service,
    method: Method,
    url: Url,
    body: Option<Value>,
    revision: Option<u64>,
    microversion: Option<&'static str>,
    intent: Intent,
}

impl<'a> Session<'a> {
    pub(super) async fn open(login: Login<'a>) -> Result<Self> {
        let token = login.token(None).await?;
        let first_token = if token.is_retired() { login.token(Some(&token)).await? } else { token };
        Ok(Self { first_token, reads: Reads::of(login.pass), login })
    }

    pub fn offers(&self, service: Service) -> Result<bool> {
        Ok(self.base(service)?.is_some())
    }

    /// The region whose endpoint is used. With [`Access::any_region`](super::Access), it may not be the one asked for.
    pub fn region_of(&self, service: Service) -> Option<&str> {
        let catalog = &self.first_token.catalog;
        let asked_for = self.login.access.region.as_str();
        match catalog.base(service, Some(asked_for)) {
            Ok(Some(_)) => Some(asked_for),
            _ => catalog.first_region(service),
        }
    }

    /// Makes the next pass log in again.
    pub fn forget_catalog(&self) {
        self.first_token.retire();
    }

    /// Lists can hold other projects' objects: all of them for an administrator, and shared networks for anybody.
    pub fn is_in_project(&self, identity: &Identity) -> bool {
        identity.project().is_none_or(|project| self.is_project(project))
    }

    pub fn is_project(&self, id: &str) -> bool {
        // Some Neutron plug-ins put dashes in the ID.
        id.replace('-', "") == self.project().replace('-', "")
    }

    pub fn project(&self) -> &str {
        &self.first_token.project_id
    }

    pub fn user_id(&self) -> &str {
        &self.first_token.user_id
    }

    pub fn roles(&self) -> &[String] {
        &self.first_token.roles
    }

    /// Tells this project and region from all others.
    pub fn scope(&self) -> String {
        let access = &self.login.access;
        format!("project {} in {} at {}", self.project(), access.region, access.keystone.origin().ascii_serialization())
    }

    /// Reads every page of a list. If one page fails, the whole list does.
    pub async fn list<T: Object>(&self, filter: &Filter) -> Result<Vec<T>> {
        // Nothing is inside what a dry run has only planned.
        if filter.iter().any(|(_, value)| value == UNKNOWN) {
            return Ok(Vec::new());
        }
        let detail: &[&str] = if T::SERVICE == Service::Manila { &["detail"] } else { &[] };
        let mut first = self.url(T::SERVICE, &[T::PATH, detail].concat())?;
        if !filter.is_empty() {
            first.query_pairs_mut().extend_pairs(filter);
        }
        let key = format!("{}s", T::KEY);
        let mut url = first.clone();
        let paging = Paging { service: T::SERVICE, first: &first, filter };
        let mut all = Vec::new();
        let mut seen = HashSet::new();
        for _ in 0..MAX_PAGES {
            let is_later_page = url != first;
            let body = self.read(T::SERVICE, url).await.map_err(|error| classify::of_page(error, is_later_page))?;
            // A server that is written in Go says `null` for an empty list.
            let is_null = body.get(&key).is_some_and(Value::is_null);
            let page: Vec<T> = if is_null { Vec::new() } else { unwrap(T::SERVICE, &body, &key)? };
            let before = all.len();
            all.extend(page.into_iter().filter(|object| seen.insert(object.id().to_owned())));
            let links = &body[format!("{key}_links")];
            let last = all[before..].last().map(T::id);
            match paging.after(&Page { links, last, count: all.len() }) {
                Some(next) => url = next,
                None => return Ok(all),
            }
        }
        Err(Kind::Unavailable.because(format!("{:?}'s list of {key} has over {MAX_PAGES} pages", T::SERVICE)))
    }

    /// Lists load balancers, and finds none if Octavia is absent or refuses.
    ///
    /// Octavia has roles of its own, and credentials without one cannot have made anything there. With access rules,
    /// a refusal is still an error, since Octavia may just have been unable to check the token.
    pub async fn load_balancers(&self, filter: &Filter) -> Result<Vec<LoadBalancer>> {
        if !self.offers(Service::Octavia)? {
            return Ok(Vec::new());
        }
        match self.list(filter).await {
            Err(error) if error.kind == Kind::Unauthorized && !self.first_token.has_access_rules => {
                self.login.pass.warn("the credentials may not list load balancers, so none are seen".to_owned());
                Ok(Vec::new())
            }
            listed => listed,
        }
    }

    /// The value under `key`, or `None` if the service says that there is no such resource.
    pub async fn get<T: DeserializeOwned>(&self, service: Service, path: &[&str], key: &str) -> Result<Option<T>> {
        match self.read(service, self.url(service, path)?).await {
            Ok(body) => unwrap(service, &body, key).map(Some),
            Err(error) if error.kind == Kind::Gone => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn get_object<T: Object>(&self, id: &str) -> Result<Option<T>> {
        self.get(T::SERVICE, &[T::PATH, &[id]].concat(), T::KEY).await
    }

    /// Looks first in a list that other steps read too. If the object is not there, this asks by ID, which lags less.
    pub async fn find_by_id<T: Object>(&self, filter: &Filter, id: &str) -> Result<Option<T>> {
        let listed = self.list::<T>(filter).await?.into_iter().find(|object| object.id().eq_ignore_ascii_case(id));
        if listed.is_some() || id == UNKNOWN {
            return Ok(listed);
        }
        match self.get_object(id).await {
            // Policy or a gateway may allow the list alone, which is all that the Go controllers need. Other gateways
            // put their own page in place of every 404. Only a list that succeeds tells either from a lost service.
            Err(error) if error.kind == Kind::Unauthorized || error.is_unknown_path => {
                let listed = self.list::<T>(&vec![("id", id.to_owned())]).await?;
                Ok(listed.into_iter().find(|object| object.id().eq_ignore_ascii_case(id)))
            }
            found => found,
        }
    }

    pub async fn create<T: Object>(&self, fields: Value) -> Result<T> {
        self.request(T::SERVICE, Method::POST, T::PATH)?.body(json!({T::KEY: fields})).reply(T::KEY).await
    }

    pub async fn update<T: Object>(&self, object: &T, fields: Value) -> Result<T> {
        self.about(object, Method::PUT, &[])?.body(json!({T::KEY: fields})).reply(T::KEY).await
    }

    pub async fn delete<T: Object>(&self, object: &T) -> Result<()> {
        self.about(object, Method::DELETE, &[])?.send().await.map(drop)
    }

    /// Deletes the object that was just made if another of its name has appeared, and returns whether it did.
    ///
    /// The call that sees a duplicate gives way. The other call may have looked earlier, seen none, and gone on to
    /// use its own object.
    pub async fn undo_if_duplicate<T: Object>(&self, made: &T, named: &[T]) -> Result<bool> {
        let has_duplicate = named.iter().any(|other| other.id() != made.id());
        if has_duplicate {
            self.about(made, Method::DELETE, &[])?.undoing().send().await?;
        }
        Ok(has_duplicate)
    }

    /// `action` is `add_router_interface` or `remove_router_interface`.
    pub async fn change_interface(&self, router: &Router, action: &str, subnet_id: &str) -> Result<Value> {
        self.about(router, Method::PUT, &[action])?.body(json!({"subnet_id": subnet_id})).send().await
    }

    /// Creates the rules in one request or, if the cloud refuses that, one by one as the Go controllers do.
    pub async fn create_rules(&self, rules: Vec<Value>) -> Result<Vec<Rule>> {
        match self.create_rules_at_once(&rules).await {
            Err(error) if error.kind == Kind::Configuration => {
                let mut created = Vec::new();
                for rule in rules {
                    created.push(self.create(rule).await?);
                }
                Ok(created)
            }
            result => result,
        }
    }

    pub async fn create_rules_at_once(&self, rules: &[Value]) -> Result<Vec<Rule>> {
        const KEY: &str = "security_group_rules";
        self.request(Rule::SERVICE, Method::POST, Rule::PATH)?.body(json!({KEY: rules})).reply(KEY).await
    }

    /// A request to an object's own URL, or to `action` below it.
    pub fn about<T: Object>(&self, object: &T, method: Method, action: &[&str]) -> Result<Request<'_>> {
        self.request(T::SERVICE, method, &[T::PATH, &[object.id()], action].concat())
    }

    pub fn request(&self, service: Service, method: Method, path: &[&str]) -> Result<Request<'_>> {
        Ok(self.request_to(service, method, self.url(service, path)?))
    }

    fn request_to(&self, service: Service, method: Method, url: Url) -> Request<'_> {
        let intent = Intent::of(&method);
        Request { session: self, service, method, url, body: None, revision: None, microversion: None, intent }
    }

    async fn read(&self, service: Service, url: Url) -> Result<Arc<Value>> {
        let request = self.request_to(service, Method::GET, url);
        self.reads.share(request.url.as_str(), Box::pin(request.exchange())).await
    }

    fn base(&self, service: Service) -> Result<Option<Url>> {
        let catalog = &self.first_token.catalog;
        let access = &self.login.access;
        match catalog.base(service, Some(&access.region))? {
            None if access.any_region => catalog.base(service, None),
            base => Ok(base),
        }
    }

    fn url(&self, service: Service, path: &[&str]) -> Result<Url> {
        let region = &self.login.access.region;
        let base = self.base(service)?.ok_or_else(|| {
            let r#type = service.types()[0];
            // The service may be back in the next token's catalog. Every cloud has all of them but Manila.
            self.forget_catalog();
            let kind = if service == Service::Manila { Kind::Configuration } else { Kind::Platform };
            kind.because(format!("the catalog has no public {type} service in the region {region:?}"))
        })?;
        guard::below(base, path).ok_or_else(|| Kind::Unavailable.because(format!("{service:?} gave an unusable ID")))
    }
}

impl Request<'_> {
    pub fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn query(mut self, query: &str) -> Self {
        self.url.set_query(Some(query));
        self
    }

    /// Writes only if the object is still at this revision.
    pub fn if_revision(self, revision: Option<u64>) -> Self {
        Self { revision, ..self }
    }

    /// Asks for a microversion of Nova's API. Without one, Nova uses its oldest.
    pub fn microversion(mut self, microversion: Option<&'static str>) -> Self {
        if microversion.is_some() {
            // An older catalog names `/v2`, which ignores the header.
            let path = self.url.path().replacen("/v2/", "/v2.1/", 1);
            self.url.set_path(&path);
        }
        Self { microversion, ..self }
    }

    pub fn undoing(self) -> Self {
        Self { intent: Intent::Undo, ..self }
    }

    pub async fn send(self) -> Result<Value> {
        let result = self.exchange().await;
        self.session.reads.forget();
        result
    }

    pub async fn reply<T: DeserializeOwned>(self, key: &str) -> Result<T> {
        let service = self.service;
        // A gateway may have accepted the write in the service's place.
        unwrap(service, &self.send().await?, key).map_err(Error::unsettled)
    }

    async fn exchange(&self) -> Result<Value> {
        let login = &self.session.login;
        let token = login.token(None).await?;
        let mut reply = self.attempt(&token).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            reply = self.attempt(&*login.token(Some(&token)).await?).await?;
        }
        if reply.status.is_success() {
            return Ok(reply.body);
        }
        if reply.status == StatusCode::UNAUTHORIZED && token.has_access_rules {
            return Err(classify::outside_access_rules(self.service));
        }
        Err(reply.doubt(self.intent, classify::is_from_openstack(&reply), classify::request(self.service, &reply)))
    }

    async fn attempt(&self, token: &Token) -> Result<http::Reply> {
        let Login { http, pass, account, .. } = &self.session.login;
        // The project was created again under its old name, so we could no longer tell which objects are in it.
        if token.project_id != self.session.first_token.project_id {
            return Err(Kind::Waiting.because("the credentials now lead to another project"));
        }
        let build = || {
            let mut request = http.request(self.method.clone(), self.url.clone());
            request = request.header("x-auth-token", &token.header).header("accept", "application/json");
            if let Some(revision) = self.revision {
                request = request.header("if-match", format!("revision_number={revision}"));
            }
            if let Some(microversion) = self.microversion {
                request = request.header("x-openstack-nova-api-version", microversion);
            }
            Ok(match &self.body {
                Some(body) => request.json(body),
                None => request,
            })
        };
        let route = Route::rest(self.service.name(), &self.method, &self.url, &NOUNS, account.fingerprint);
        let route = Route { id_headers: &["x-openstack-request-id", "x-compute-request-id"], ..route };
        http::send(pass, route, self.intent, build).await
    }
}

/// Decodes the value under `key`. The error does not quote it, since Nova's reply can hold a private key.
fn unwrap<T: DeserializeOwned>(service: Service, body: &Value, key: &str) -> Result<T> {
    json::decode(key, &body[key])
        .map_err(|error| Kind::Unavailable.because(format!("{service:?}'s reply has no usable {}", error.field)))
}
