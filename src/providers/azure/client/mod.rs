//! Requests to Azure Resource Manager. Most writes only start an operation, which later calls follow.

pub mod classify;
mod login;
mod state;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use login::Login;
pub use login::{Endpoints, ServicePrincipal};
use reqwest::{Method, StatusCode, header::HeaderValue};
use serde_json::{Value, json};
pub use state::State;
use trowel_api::json::text_at;
use trowel_api::v1::cloud_change::Action;
use trowel_cloud::{
    Error, Kind, Pass, Result, Transport,
    account::{Account, Accounts, fingerprint},
    guard,
    http::{self, Intent, MAX_PAGES, Reply, Route, Trust},
    pass::Label,
    reads::Reads,
};
use url::Url;

/// What names an operation in the metrics.
const NOUNS: [&str; 11] = [
    "resourceGroups",
    "resources",
    "virtualNetworks",
    "subnets",
    "routeTables",
    "networkSecurityGroups",
    "availabilitySets",
    "operations",
    "register",
    "permissions",
    "usages",
];

/// What calls share: connections, tokens, and the memory of refused logins.
pub struct Azure {
    transport: Arc<Transport>,
    endpoints: Endpoints,
    accounts: Accounts<HeaderValue>,
}

/// The requests of one pass.
pub struct Session<'a> {
    transport: &'a Transport,
    pass: &'a Pass<'a>,
    login: Login,
    account: Arc<Account<HeaderValue>>,
    subscription: &'a str,
    /// What to check if Azure refuses the credentials.
    advice: String,
    reads: Reads<Value>,
}

/// Where a resource is, or would be.
pub struct Address {
    url: Url,
    pub id: String,
    /// Such as `Microsoft.Network`.
    provider: String,
}

/// The reply to a write.
pub struct Accepted {
    pub body: Value,
    /// The URL at which to follow the operation. `None` if the write has already finished.
    pub operation: Option<String>,
    pub retry_after: Option<Duration>,
}

/// How an operation has ended.
pub enum OperationResult {
    Succeeded,
    Failed(Error),
    /// It was canceled, or cannot be read. The resource's own state says the rest.
    Unknown,
}

impl Azure {
    pub fn new(transport: Arc<Transport>, endpoints: Endpoints, max_tokens: NonZeroUsize) -> Self {
        Self { transport, endpoints, accounts: Accounts::new(max_tokens) }
    }

    /// Whether the login or Resource Manager has no URL in the settings.
    pub fn uses_real_endpoint(&self) -> bool {
        self.endpoints.login.is_none() || self.endpoints.resource_manager.is_none()
    }

    /// Logs in, unless these very credentials have a token already.
    pub async fn session<'a>(
        &'a self,
        principal: ServicePrincipal<'a>,
        location: &str,
        pass: &'a Pass<'a>,
    ) -> Result<Session<'a>> {
        let login = Login::new(&self.endpoints, location, &principal)?;
        let session = Session {
            account: self.accounts.of(&json!([login.url.as_str(), login.form])),
            subscription: principal.subscription,
            advice: principal.advice,
            transport: &self.transport,
            reads: Reads::of(pass),
            login,
            pass,
        };
        session.token(None).await?;
        Ok(session)
    }
}

impl Session<'_> {
    /// `path` begins below the subscription.
    pub fn address(&self, path: &[&str], api_version: &str) -> Result<Address> {
        // A path alternates between a type and a name.
        let provider = path.chunks_exact(2).find(|pair| pair[0] == "providers").map(|pair| pair[1]);
        let path = [&["subscriptions", self.subscription], path].concat();
        // Azure decodes an escaped slash before it routes.
        let has_slash = path.concat().contains(['/', '\\']);
        let mut url = match guard::below(self.login.resource_manager.clone(), &path) {
            Some(url) if !has_slash => url,
            _ => return Err(Kind::Configuration.because("that is not a name which Azure allows")),
        };
        url.query_pairs_mut().append_pair("api-version", api_version);
        let provider = provider.unwrap_or("Microsoft.Resources").to_owned();
        Ok(Address { url, id: format!("/{}", path.join("/")), provider })
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Value>> {
        let read = async {
            let reply = self.exchange(Method::GET, &address.url, None).await?;
            if classify::is_unregistered(&reply.body["error"]) {
                // A dry run may not register, and a provider that is not registered holds nothing.
                if self.pass.is_dry_run() {
                    return Err(Kind::Gone.because("its provider is not registered"));
                }
                self.register(address).await?;
            }
            resource(success(reply, Intent::Read)?.body)
        };
        match self.reads.share(address.url.as_str(), Box::pin(read)).await {
            Err(error) if error.kind == Kind::Gone => Ok(None),
            found => Ok(Some(Value::clone(&*found?))),
        }
    }

    /// Every page. `path` begins below the subscription.
    pub async fn list(&self, path: &[&str], api_version: &str) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let mut url = self.address(path, api_version)?.url;
        for _ in 0..MAX_PAGES {
            let mut page = success(self.exchange(Method::GET, &url, None).await?, Intent::Read)?.body;
            let items = page.get_mut("value").and_then(Value::as_array_mut);
            all.append(items.ok_or_else(|| Kind::Unavailable.because("Azure's reply is not a list"))?);
            // Only the link's query is used, so that the token goes to no other host.
            let Some((_, query)) = text_at(&page, "/nextLink").split_once('?') else { return Ok(all) };
            url.set_query(Some(query));
        }
        Err(Kind::Unavailable.because(format!("Azure's list has over {MAX_PAGES} pages")))
    }

    pub fn subscription(&self) -> &str {
        self.subscription
    }

    /// Tells this subscription from all others.
    pub fn scope(&self) -> String {
        format!("subscription {} at {}", self.subscription, self.login.resource_manager.origin().ascii_serialization())
    }

    /// Replaces the whole resource, and so only if it still has the body's `etag`.
    pub async fn put(&self, address: &Address, body: &Value) -> Result<Accepted> {
        let accepted = self.write(Method::PUT, address, Some(body)).await?;
        // Azure need not repeat a resource that it has only begun to write, but it then says where to follow the write.
        if accepted.body.is_null() && accepted.operation.as_ref().is_some_and(|url| !url.is_empty()) {
            return Ok(Accepted { body: resource(with_id(body, &address.id))?, ..accepted });
        }
        // Any other reply is a gateway's, which may yet pass the write on.
        Ok(Accepted { body: resource(accepted.body).map_err(Error::unsettled)?, ..accepted })
    }

    pub async fn delete(&self, address: &Address) -> Result<Accepted> {
        self.write(Method::DELETE, address, None).await
    }

    /// Fails while the operation may still run.
    pub async fn follow(&self, operation: &str) -> Result<OperationResult> {
        // The token goes to no other host, whatever a header or a caller has said.
        let own = Url::parse(operation).ok().filter(|url| url.origin() == self.login.resource_manager.origin());
        let Some(url) = own else { return Ok(OperationResult::Unknown) };
        let reply = self.exchange(Method::GET, &url, None).await?;
        let status = text_at(&reply.body, "/status");
        match (reply.status.as_u16(), State::parse(status)) {
            (200..=202, State::Failed) => Ok(OperationResult::Failed(classify::operation(&reply.body["error"]))),
            (200..=202, State::Canceled) => Ok(OperationResult::Unknown),
            (202, _) if status.is_empty() => Err(Error { retry_after: reply.retry_after(), ..under_way() }),
            (200..=202, State::Running) => Err(Error { retry_after: reply.retry_after(), ..under_way() }),
            // A page that is not JSON comes from a proxy.
            (200..=204, _) if reply.text.trim().is_empty() => Ok(OperationResult::Succeeded),
            (429, _) => Err(classify::request(&reply)),
            (400 | 409, _) => Ok(OperationResult::Failed(classify::request(&reply))),
            _ => Ok(OperationResult::Unknown),
        }
    }

    /// A new subscription has yet to ask for each provider of resources. Steps that notice it together ask once.
    async fn register(&self, address: &Address) -> Result<()> {
        let url = self.address(&["providers", &address.provider, "register"], "2021-04-01")?.url;
        let request = async { Ok(success(self.exchange(Method::POST, &url, None).await?, Intent::Write)?.body) };
        let label = Label { kind: "registration of", name: &address.provider };
        let request = self.pass.recording(label, Action::Create, "", &[], request);
        let registered = self.reads.share(url.as_str(), Box::pin(request)).await;
        registered.map(drop).map_err(|error| error.context(format_args!("cannot register {}", address.provider)))
    }

    async fn write(&self, method: Method, address: &Address, body: Option<&Value>) -> Result<Accepted> {
        self.pass.record_id(&address.id);
        let reply = self.exchange(method, &address.url, body).await;
        self.reads.forget();
        let reply = reply?;
        if classify::is_unregistered(&reply.body["error"]) {
            self.register(address).await?;
        }
        let reply = success(reply, Intent::Write)?;
        let header = |name: &str| Some(reply.headers.get(name)?.to_str().ok()?.to_owned());
        let mut operation = header("azure-asyncoperation").or(header("operation-location"));
        if operation.is_none() && reply.status == StatusCode::ACCEPTED {
            operation = Some(header("location").unwrap_or_default());
        }
        Ok(Accepted { operation, retry_after: reply.retry_after(), body: reply.body })
    }

    async fn exchange(&self, method: Method, url: &Url, body: Option<&Value>) -> Result<Reply> {
        let client = self.transport.client(url, &Trust::SystemRoots)?;
        let intent = Intent::of(&method);
        let build = |token: &HeaderValue| {
            let request = client.request(method.clone(), url.clone()).header("authorization", token);
            Ok(match body {
                Some(body) => match body["etag"].as_str() {
                    Some(etag) => request.header("if-match", etag).json(body),
                    None => request.json(body),
                },
                None if method == Method::POST => request.header("content-length", 0),
                None => request,
            })
        };
        // Azure throttles a principal in each subscription by itself.
        let credential = fingerprint((self.account.fingerprint, self.subscription));
        let route = || Route {
            is_lock: classify::is_lock,
            id_headers: &["x-ms-request-id"],
            ..Route::rest("Azure", &method, url, &NOUNS, credential)
        };
        let token = self.token(None).await?;
        let reply = http::send(self.pass, route(), intent, || build(&token)).await?;
        if reply.status != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        let token = self.token(Some(&token)).await?;
        http::send(self.pass, route(), intent, || build(&token)).await
    }

    async fn token(&self, refused: Option<&Arc<HeaderValue>>) -> Result<Arc<HeaderValue>> {
        let token = self.account.token(refused, Box::pin(self.login.token(self.transport, self.pass))).await;
        token.map_err(|error| error.on_refusal(&self.advice))
    }
}

pub fn under_way() -> Error {
    Kind::Waiting.because("waiting for Azure to finish")
}

fn success(reply: Reply, intent: Intent) -> Result<Reply> {
    if reply.status.is_success() {
        return Ok(reply);
    }
    Err(reply.doubt(intent, classify::is_from_azure(&reply), classify::request(&reply)))
}

fn with_id(body: &Value, id: &str) -> Value {
    let mut body = body.clone();
    trowel_api::patch::apply(&mut body, &json!({"id": id}));
    body
}

/// Checks that a body has the outline of a resource, since the steps edit what they find.
fn resource(body: Value) -> Result<Value> {
    let is_sound = body["id"].is_string() && (body["properties"].is_object() || body["properties"].is_null());
    if is_sound { Ok(body) } else { Err(Kind::Unavailable.because("Azure's reply is not a resource")) }
}
