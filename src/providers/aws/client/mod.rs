//! Signed requests to AWS. The keys come from the call alone: nothing here reads the
//! environment or an instance's metadata.

pub mod classify;
mod ec2;
mod efs;
mod endpoints;
mod login;
mod objects;
mod partition;
mod request;
mod rights;
mod service;

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

pub use ec2::*;
pub use efs::{FileSystem, MountTarget};
pub use endpoints::Endpoints;
pub use login::{AssumedRole, Login, Proof};
pub use objects::*;
pub use partition::Region;
use request::{Keys, Request};
pub use rights::account_of;
use serde::de::DeserializeOwned;
use serde_json::json;
pub use service::Service;
use trowel_cloud::{
    Error, Kind, Pass, Result, Transport,
    account::{Accounts, fingerprint},
    http::{self, Intent, MAX_PAGES, Trust},
    reads::Reads,
};

/// The sandbox's access key and its secret. AWS gives out neither.
pub const SANDBOX_KEYS: [(&str, &str); 2] = [("accessKeyID", "AKIASANDBOX"), ("secretAccessKey", "sandbox-secret")];
/// The shortest session that STS grants, which every role allows.
const ROLE_SESSION: Duration = Duration::from_secs(900);

pub type Parameters = Vec<(String, String)>;

/// What calls share: connections, and the keys of assumed roles.
pub struct Aws {
    transport: Arc<Transport>,
    endpoints: Endpoints,
    roles: Accounts<Keys>,
}

/// The requests of one pass.
pub struct Session<'a> {
    aws: &'a Aws,
    pass: &'a Pass<'a>,
    pub region: Region,
    /// `None` with a web identity, whose login is not signed.
    keys: Option<Keys>,
    /// What to check if AWS refuses the keys.
    advice: String,
    /// What to ask STS, if a role is to be assumed.
    assumption: Option<Parameters>,
    role_source: &'static str,
    reads: Reads<String>,
}

impl Aws {
    pub fn new(transport: Arc<Transport>, endpoints: Endpoints, max_tokens: NonZeroUsize) -> Self {
        Self { transport, endpoints, roles: Accounts::new(max_tokens) }
    }

    /// Whether any of the services that Kubermatic needs has no URL in the settings.
    pub fn uses_real_endpoint(&self) -> bool {
        let Endpoints { ec2, iam, sts, .. } = &self.endpoints;
        ec2.is_none() || iam.is_none() || sts.is_none()
    }

    pub fn session<'a>(&'a self, login: Login<'_>, region: Region, pass: &'a Pass<'a>) -> Result<Session<'a>> {
        let Login { proof, role, advice } = login;
        let (keys, token) = match proof {
            Proof::WebIdentity(token) => (None, Some(("WebIdentityToken", token))),
            Proof::Keys { access_key_id: id, .. } if !id.bytes().all(|c| c.is_ascii_graphic()) => {
                return Err(Kind::Configuration.because("the access key's ID is malformed").advice(advice));
            }
            Proof::Keys { access_key_id: id, secret_access_key: secret } => {
                let keys =
                    Keys { access_key_id: id.to_owned(), secret_access_key: secret.to_owned(), session_token: None };
                (Some(keys), None)
            }
        };
        let role_source = role.as_ref().map_or("", |role| role.source);
        let assumption = role.map(|role| {
            let seconds = ROLE_SESSION.as_secs().to_string();
            let asked = [("RoleArn", role.arn), ("RoleSessionName", "trowel"), ("DurationSeconds", &seconds)];
            parameters(asked.into_iter().chain(role.external_id.map(|id| ("ExternalId", id))).chain(token))
        });
        Ok(Session { aws: self, pass, region, keys, advice, assumption, role_source, reads: Reads::of(pass) })
    }
}

pub fn parameters<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Parameters {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl Session<'_> {
    /// Every page of an EC2 list. A filter may hold wildcards, so check what comes back.
    pub async fn describe<T: DeserializeOwned>(&self, action: &str, filters: &[(&str, &str)]) -> Result<Vec<T>> {
        let mut asked = Parameters::new();
        for (n, (name, value)) in (1..).zip(filters) {
            asked.push((format!("Filter.{n}.Name"), (*name).to_owned()));
            asked.push((format!("Filter.{n}.Value.1"), (*value).to_owned()));
        }
        // The most that each list allows. Without a limit, a whole region comes in one reply.
        let limit = match action {
            "DescribeAddresses" => None,
            "DescribeRouteTables" | "DescribeEgressOnlyInternetGateways" => Some("100"),
            _ => Some("1000"),
        };
        asked.extend(parameters(limit.map(|limit| ("MaxResults", limit))));
        self.list(Service::Ec2, action, asked).await
    }

    pub async fn list<T: DeserializeOwned>(&self, service: Service, action: &str, first: Parameters) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut asked = first.clone();
        for _ in 0..MAX_PAGES {
            let page: Page<T> = decode(service, action, &self.read(service, action, &asked).await?)?;
            all.extend(page.list.items);
            if page.next.is_empty() {
                return Ok(all);
            }
            let token = if service == Service::Ec2 { "NextToken" } else { "Marker" };
            asked = [first.clone(), vec![(token.to_owned(), page.next)]].concat();
        }
        Err(Kind::Unavailable.because(format!("{service}'s reply to {action} has over {MAX_PAGES} pages")))
    }

    /// One page that no other step has read or will read.
    pub async fn list_afresh<T: DeserializeOwned>(
        &self,
        service: Service,
        action: &str,
        asked: Parameters,
    ) -> Result<Vec<T>> {
        let reply = Box::pin(self.authenticated(&Request::form(service, action, &asked), Intent::Read)).await?;
        decode(service, action, &reply).map(|page: Page<T>| page.list.items)
    }

    /// `None` if IAM says that there is no such thing.
    pub async fn get<T: DeserializeOwned>(&self, action: &str, asked: Parameters) -> Result<Option<T>> {
        match self.read_one(Service::Iam, action, asked).await {
            Err(error) if error.kind == Kind::Gone => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn read_one<T: DeserializeOwned>(&self, service: Service, action: &str, asked: Parameters) -> Result<T> {
        one(service, action, &self.read(service, action, &asked).await?)
    }

    pub async fn create<T: DeserializeOwned>(&self, service: Service, action: &str, asked: Parameters) -> Result<T> {
        one(service, action, &self.write(service, action, asked).await?).map_err(Error::unsettled)
    }

    /// Every later read goes to AWS again.
    pub async fn write(&self, service: Service, action: &str, asked: Parameters) -> Result<String> {
        let result = self.change(service, action, asked).await;
        self.reads.forget();
        result
    }

    /// A write for a caller who keeps track of what it has changed. Unless it fails, earlier reads are still shared,
    /// since new ones would cost a round trip and might not show the change either.
    pub async fn change(&self, service: Service, action: &str, asked: Parameters) -> Result<String> {
        self.send_change(&Request::form(service, action, &asked)).await
    }

    async fn send_change(&self, request: &Request<'_>) -> Result<String> {
        Box::pin(self.authenticated(request, Intent::Write)).await.inspect_err(|_| self.reads.forget())
    }

    /// The identity of the given keys, and not that of an assumed role.
    pub async fn identity(&self) -> Result<Identity> {
        const ACTION: &str = "GetCallerIdentity";
        let request = Request::form(Service::Sts, ACTION, &Parameters::new());
        let read = self.exchange(self.keys.as_ref(), &request, Intent::Read);
        let reply = self.reads.share(ACTION, read).await.map_err(|error| error.on_refusal(&self.advice))?;
        decode(Service::Sts, ACTION, &reply)
    }

    /// The ARN of the user or the role that does the work.
    pub async fn actor(&self) -> Result<String> {
        match self.assumption.iter().flatten().find(|(name, _)| name == "RoleArn") {
            Some((_, arn)) => Ok(arn.clone()),
            None => Ok(self.identity().await?.arn),
        }
    }

    async fn read(&self, service: Service, action: &str, asked: &Parameters) -> Result<Arc<String>> {
        let request = Request::form(service, action, asked);
        self.reads.share(&request.key(), Box::pin(self.authenticated(&request, Intent::Read))).await
    }

    /// Sends a request with the given keys, or with those of the assumed role, which are renewed once if refused.
    async fn authenticated(&self, request: &Request<'_>, intent: Intent) -> Result<String> {
        let attempt = async {
            let Some(assumption) = &self.assumption else {
                return self.exchange(self.keys.as_ref(), request, intent).await;
            };
            let keys = self.assume(assumption, None).await?;
            match self.exchange(Some(&keys), request, intent).await {
                Err(error) if error.kind == Kind::Unauthenticated => {
                    let keys = self.assume(assumption, Some(&keys)).await?;
                    self.exchange(Some(&keys), request, intent).await
                }
                result => result,
            }
        };
        attempt.await.map_err(|error| error.on_refusal(&self.advice))
    }

    async fn assume(&self, asked: &Parameters, refused: Option<&Arc<Keys>>) -> Result<Arc<Keys>> {
        let action = if self.keys.is_some() { "AssumeRole" } else { "AssumeRoleWithWebIdentity" };
        let log_in = Box::pin(async {
            let request = Request::form(Service::Sts, action, asked);
            let reply = self.exchange(self.keys.as_ref(), &request, Intent::Read).await?;
            Ok((one(Service::Sts, action, &reply)?, ROLE_SESSION))
        });
        let login = json!([self.region.name, self.given_keys(), asked]);
        let keys = self.aws.roles.of(&login).token(refused, log_in).await;
        keys.map_err(|error| error.context(format_args!("cannot assume the role in {}", self.role_source)))
    }

    fn given_keys(&self) -> Option<[&str; 2]> {
        self.keys.as_ref().map(|keys| [keys.access_key_id.as_str(), &keys.secret_access_key])
    }

    async fn exchange(&self, keys: Option<&Keys>, request: &Request<'_>, intent: Intent) -> Result<String> {
        let Request { service, action, .. } = *request;
        if self.aws.endpoints.of(service).is_none() && self.given_keys().is_some_and(|[id, _]| id == SANDBOX_KEYS[0].1)
        {
            let error = Kind::Configuration.because("these are the sandbox's credentials, which no real cloud is sent");
            return Err(error.advice("give the cluster real ones, or start the service with --sandbox"));
        }
        let url =
            request.url(self.region.url(service, &self.aws.endpoints)?).ok_or_else(|| unusable(service, action))?;
        let client = self.aws.transport.client(&url, &Trust::SystemRoots)?;
        let build = || {
            let signed = keys.map_or(Some(Vec::new()), |keys| request.signature(keys, self.region.of(service), &url));
            let signed =
                signed.ok_or_else(|| Kind::Configuration.because("no request can be signed with these keys"))?;
            let mut built =
                client.request(request.method.clone(), url.clone()).header("content-type", request.content_type);
            for (name, value) in signed {
                built = built.header(name, value);
            }
            Ok(built.body(request.body.clone()))
        };
        let credential = fingerprint((self.given_keys(), &self.assumption));
        let route = http::Route {
            says_throttled: classify::is_throttled,
            id_headers: &["x-amzn-requestid"],
            ..http::Route::new(service.name(), action, credential)
        };
        let reply = http::send(self.pass, route, intent, build).await?;
        if !reply.status.is_success() {
            return Err(reply.doubt(intent, classify::is_from_aws(&reply), classify::request(service, &reply)));
        }
        let text = if reply.body.is_null() { reply.text } else { reply.body.to_string() };
        if request.is_answered_by(&text) {
            return Ok(text);
        }
        // The reply comes from a gateway, which may still pass a write on.
        let error = unusable(service, action);
        Err(if intent == Intent::Read { error } else { error.unsettled() })
    }
}

/// Decodes a reply that holds one thing.
pub fn one<T: DeserializeOwned>(service: Service, action: &str, reply: &str) -> Result<T> {
    decode(service, action, reply).map(|one: One<T>| one.value)
}

/// The error does not quote the reply, which may hold keys.
pub fn decode<T: DeserializeOwned>(service: Service, action: &str, reply: &str) -> Result<T> {
    // All but EC2 put the answer one element further in.
    let answer = reply.find(&format!("<{action}Result")).map_or(reply, |start| &reply[start..]);
    quick_xml::de::from_str(answer).map_err(|_| unusable(service, action))
}

fn unusable(service: Service, action: &str) -> Error {
    Kind::Unavailable.because(format!("{service}'s reply to {action} is not what its API describes"))
}
