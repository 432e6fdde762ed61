//! Signed requests to AWS's query APIs. The keys come from the call alone: nothing here reads the
//! environment or an instance's metadata.

pub mod classify;
mod login;
mod objects;
mod partition;
mod service;

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
pub use login::{AssumedRole, Login};
pub use objects::*;
pub use partition::{Endpoints, Region};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
pub use service::Service;
use trowel_cloud::{
    Error, Kind, Pass, Result, Transport,
    account::{Accounts, fingerprint},
    http::{self, Intent, MAX_PAGES, Route, Trust},
    reads::Reads,
};
use url::{Url, form_urlencoded};

const FORM_TYPE: &str = "application/x-www-form-urlencoded; charset=utf-8";
/// The shortest session that STS grants, which every role allows.
const ROLE_SESSION: Duration = Duration::from_secs(900);

pub type Parameters = Vec<(String, String)>;

/// What calls share: connections, and the keys of assumed roles.
pub struct Aws {
    transport: Arc<Transport>,
    endpoints: Endpoints,
    roles: Accounts<Keys>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

/// The requests of one pass.
pub struct Session<'a> {
    aws: &'a Aws,
    pass: &'a Pass<'a>,
    pub region: Region,
    keys: Keys,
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

    /// Whether any of the services has no URL in the settings.
    pub fn uses_real_endpoint(&self) -> bool {
        let Endpoints { ec2, iam, sts } = &self.endpoints;
        ec2.is_none() || iam.is_none() || sts.is_none()
    }

    pub fn session<'a>(&'a self, login: Login<'_>, region: Region, pass: &'a Pass<'a>) -> Result<Session<'a>> {
        let Login { access_key_id, secret_access_key, role, advice } = login;
        if !access_key_id.bytes().all(|c| c.is_ascii_graphic()) {
            return Err(Kind::Configuration.because("the access key's ID is malformed").advice(advice));
        }
        let keys = Keys {
            access_key_id: access_key_id.to_owned(),
            secret_access_key: secret_access_key.to_owned(),
            session_token: None,
        };
        let role_source = role.as_ref().map_or("", |role| role.source);
        let assumption = role.map(|role| {
            let seconds = ROLE_SESSION.as_secs().to_string();
            let asked = [("RoleArn", role.arn), ("RoleSessionName", "trowel"), ("DurationSeconds", &seconds)];
            parameters(asked.into_iter().chain(role.external_id.map(|id| ("ExternalId", id))))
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
        let limit = if action == "DescribeRouteTables" { "100" } else { "1000" };
        asked.extend(parameters([("MaxResults", limit)]));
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

    /// `None` if IAM says that there is no such thing.
    pub async fn get<T: DeserializeOwned>(&self, action: &str, asked: Parameters) -> Result<Option<T>> {
        match self.read(Service::Iam, action, &asked).await {
            Err(error) if error.kind == Kind::Gone => Ok(None),
            reply => one(Service::Iam, action, &reply?).map(Some),
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, service: Service, action: &str, asked: Parameters) -> Result<T> {
        one(service, action, &self.write(service, action, asked).await?).map_err(Error::unsettled)
    }

    pub async fn write(&self, service: Service, action: &str, asked: Parameters) -> Result<String> {
        let result = self.authenticated(service, action, &asked, Intent::Write).await;
        self.reads.forget();
        result
    }

    /// The identity of the given keys, and not that of an assumed role.
    pub async fn identity(&self) -> Result<Identity> {
        const ACTION: &str = "GetCallerIdentity";
        let asked = Parameters::new();
        let read = self.exchange(&self.keys, Service::Sts, ACTION, &asked, Intent::Read);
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
        let read = Box::pin(self.authenticated(service, action, asked, Intent::Read));
        self.reads.share(&form(service, action, asked), read).await
    }

    /// Sends a request with the given keys, or with those of the assumed role, which are renewed once if refused.
    async fn authenticated(
        &self,
        service: Service,
        action: &str,
        asked: &Parameters,
        intent: Intent,
    ) -> Result<String> {
        let attempt = async {
            let Some(assumption) = &self.assumption else {
                return self.exchange(&self.keys, service, action, asked, intent).await;
            };
            let keys = self.assume(assumption, None).await?;
            match self.exchange(&keys, service, action, asked, intent).await {
                Err(error) if error.kind == Kind::Unauthenticated => {
                    let keys = self.assume(assumption, Some(&keys)).await?;
                    self.exchange(&keys, service, action, asked, intent).await
                }
                result => result,
            }
        };
        attempt.await.map_err(|error| error.on_refusal(&self.advice))
    }

    async fn assume(&self, asked: &Parameters, refused: Option<&Arc<Keys>>) -> Result<Arc<Keys>> {
        let log_in = Box::pin(async {
            let reply = self.exchange(&self.keys, Service::Sts, "AssumeRole", asked, Intent::Read).await?;
            Ok((one(Service::Sts, "AssumeRole", &reply)?, ROLE_SESSION))
        });
        let login = json!([self.region.name, self.keys.access_key_id, self.keys.secret_access_key, asked]);
        let keys = self.aws.roles.of(&login).token(refused, log_in).await;
        keys.map_err(|error| error.context(format_args!("cannot assume the role in {}", self.role_source)))
    }

    async fn exchange(
        &self,
        keys: &Keys,
        service: Service,
        action: &str,
        asked: &Parameters,
        intent: Intent,
    ) -> Result<String> {
        let url = self.region.url(service, &self.aws.endpoints)?;
        let body = form(service, action, asked);
        let client = self.aws.transport.client(&url, &Trust::SystemRoots)?;
        let build = || {
            let signed = keys.sign(service, self.region.of(service), &url, &body);
            let signed =
                signed.ok_or_else(|| Kind::Configuration.because("no request can be signed with these keys"))?;
            let mut request = client.post(url.clone()).header("content-type", FORM_TYPE).body(body.clone());
            for (name, value) in signed {
                request = request.header(name, value);
            }
            Ok(request)
        };
        let credential = fingerprint((&self.keys.secret_access_key, &self.assumption));
        let route = Route {
            says_throttled: classify::is_throttled,
            id_headers: &["x-amzn-requestid"],
            ..Route::new(service.name(), action, credential)
        };
        let reply = http::send(self.pass, route, intent, build).await?;
        if !reply.status.is_success() {
            return Err(reply.doubt(intent, classify::is_from_aws(&reply), classify::request(service, &reply)));
        }
        if reply.text.contains(&format!("<{action}Response")) {
            return Ok(reply.text);
        }
        // The reply comes from a gateway, which may still pass a write on.
        let error = unusable(service, action);
        Err(if intent == Intent::Read { error } else { error.unsettled() })
    }
}

impl Keys {
    /// The headers of Signature Version 4.
    fn sign(&self, service: Service, region: &str, url: &Url, body: &str) -> Option<Vec<(String, String)>> {
        let Self { access_key_id: id, secret_access_key: secret, session_token: token } = self;
        let identity = aws_credential_types::Credentials::new(id, secret, token.clone(), None, "call").into();
        let name = service.to_string().to_lowercase();
        let settings = SigningSettings::default();
        let params = SigningParams::builder().identity(&identity).region(region).name(&name);
        let params = params.time(SystemTime::now()).settings(settings).build().ok()?;
        let request = SignableRequest::new(
            "POST",
            url.as_str(),
            [("content-type", FORM_TYPE)].into_iter(),
            SignableBody::Bytes(body.as_bytes()),
        );
        Some(parameters(sign(request.ok()?, &params.into()).ok()?.output().headers()))
    }
}

fn form(service: Service, action: &str, asked: &Parameters) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("Action", action).append_pair("Version", service.api_version()).extend_pairs(asked).finish()
}

fn one<T: DeserializeOwned>(service: Service, action: &str, reply: &str) -> Result<T> {
    decode(service, action, reply).map(|one: One<T>| one.value)
}

/// The error does not quote the reply, which may hold keys.
fn decode<T: DeserializeOwned>(service: Service, action: &str, reply: &str) -> Result<T> {
    // IAM and STS put the answer one element further in.
    let answer = reply.find(&format!("<{action}Result")).map_or(reply, |start| &reply[start..]);
    quick_xml::de::from_str(answer).map_err(|_| unusable(service, action))
}

fn unusable(service: Service, action: &str) -> Error {
    Kind::Unavailable.because(format!("{service}'s reply to {action} is not what its API describes"))
}
