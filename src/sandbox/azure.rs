//! Azure Resource Manager (ARM) and its login in memory: resource groups, and the network and
//! compute resources around a cluster.
//!
//! | It starts with | |
//! |---|---|
//! | tenant | `00000000-0000-0000-0000-00000000000a` |
//! | subscription | `00000000-0000-0000-0000-00000000000b`, which is empty |
//! | client | `00000000-0000-0000-0000-00000000000c`, with the secret `sandbox-secret` |
//!
//! It follows the published API and traffic recorded by Azure's SDKs. The specification lists no
//! error codes, so those come from Azure's documentation and its users' reports, and the rarer ones
//! are guesses. A client should not depend on the code of a 400 for a malformed body.

mod body;
mod compute;
mod errors;
mod groups;
mod kind;
mod links;
mod login;
mod networks;
mod operations;
mod providers;
mod resources;
mod rules;

use std::collections::HashMap;
use std::time::Duration;

use jiff::civil::Date;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::Request;
use crate::json::new_uuid;
use crate::reply::{Outcome, Reply};
use crate::server::Door;
use errors::{bad_request, refusal};

const SUBSCRIPTION: &str = "00000000-0000-0000-0000-00000000000b";

#[derive(Clone)]
pub struct Options {
    /// How long an operation runs, those under way included. At zero the first reply is still
    /// asynchronous, and the next request finds the work done. A poll through the back door ends
    /// its operation at once.
    pub operation_time: Duration,
    /// The seconds in `Retry-After`, on replies that ask the client to come back.
    pub retry_after: Option<u64>,
    /// Operations end `Failed` if their resource's ID contains this, in any case. Writing a
    /// resource group or a compute resource is no operation.
    pub failing: Option<String>,
    /// Whether the subscription may use a provider that no request has registered or unregistered.
    pub registered: bool,
    /// The service principal's actions, and the limit on each kind of resource. Both are reported, and not enforced.
    pub actions: Vec<String>,
    pub quota: usize,
    /// Of the tokens issued from now on.
    pub token_lifetime: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let token_lifetime = Duration::from_secs(3599);
        Options {
            operation_time: Duration::ZERO,
            retry_after: None,
            failing: None,
            registered: true,
            actions: vec!["*".into()],
            quota: 1000,
            token_lifetime,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Azure {
    tokens: HashMap<String, login::Token>,
    groups: Vec<Value>,
    /// Each holds its children. What refers to a resource is worked out when it is shown.
    resources: Vec<Value>,
    running: Vec<operations::Operation>,
    /// By operation, with the error if it failed.
    ended: HashMap<String, Option<Value>>,
    registrations: HashMap<&'static str, bool>,
    /// Requests so far, by the name of their limit.
    spent: HashMap<&'static str, u64>,
}

struct Call<'a> {
    request: &'a Request,
    options: &'a Options,
    /// What every URL in a reply begins with.
    base: String,
    door: Door,
}

impl Azure {
    pub fn with_logins_of(&self, present: &Azure) -> Azure {
        Azure { tokens: present.tokens.clone(), ..self.clone() }
    }

    pub fn answer(&mut self, request: &Request, options: &Options, origin: &str, door: Door) -> Reply {
        self.advance(options);
        let call = Call { request, options, base: format!("{origin}{}", request.service.prefix()), door };
        let segments = request.segments();
        let outcome = match (request.method.as_str(), borrowed(&segments).as_slice()) {
            ("POST", [tenant, "oauth2", "v2.0", "token"]) => self.log_in(&call, tenant),
            ("GET", [tenant, "v2.0", ".well-known", "openid-configuration"]) => login::discovery(&call, tenant),
            _ => self.authenticate(&call).map(|()| {
                let reply = self.route(&call, &segments).unwrap_or_else(|refusal| refusal);
                self.count(&call, reply)
            }),
        };
        outcome.unwrap_or_else(|refusal| refusal)
    }

    /// Matches the path in lower case, and hands on names as they were written.
    fn route(&mut self, call: &Call, written: &[String]) -> Outcome {
        call.check_version()?;
        let lower: Vec<_> = written.iter().map(|segment| segment.to_lowercase()).collect();
        let lower = borrowed(&lower);
        let written = borrowed(written);
        let (["subscriptions", subscription, path @ ..], [_, _, written @ ..]) = (&lower[..], &written[..]) else {
            return Err(refusal(404, "MissingSubscription", "The request did not have a subscription."));
        };
        if *subscription != SUBSCRIPTION {
            let message = format!("The subscription '{subscription}' could not be found.");
            return Err(refusal(404, "SubscriptionNotFound", message));
        }
        match (call.request.method.as_str(), path, written) {
            ("GET", ["resourcegroups"], _) => Ok(resources::list(self.groups.iter().cloned())),
            ("GET", ["resourcegroups", _], [_, name]) => self.group(name).cloned().map(Reply::ok),
            ("HEAD", ["resourcegroups", _], [_, name]) => self.group(name).map(|_| Reply::empty(204)),
            ("PUT", ["resourcegroups", _], [_, name]) => self.put_group(call, name),
            ("DELETE", ["resourcegroups", _], [_, name]) => self.delete_group(call, name),
            ("GET", ["resources"], _) => Ok(self.list_within("/subscriptions")),
            ("GET", [.., "providers", "microsoft.authorization", "permissions"], _) => {
                Ok(resources::list([json!({"actions": call.options.actions, "notActions": []})].into_iter()))
            }
            ("GET", ["providers", namespace, "locations", _, "usages"], _) => Ok(self.usages(call, namespace)),
            ("GET", ["resourcegroups", _, "resources"], [_, name, _]) => self.list_group(name),
            (_, ["resourcegroups", _, "providers", ..], [_, group, _, below @ ..]) => self.resource(call, group, below),
            ("GET", ["providers", namespace], _) => self.provider(call, namespace),
            ("POST", ["providers", namespace, "register"], _) => self.register(call, namespace),
            ("POST", ["providers", namespace, "unregister"], _) => self.unregister(call, namespace),
            ("GET", ["providers", _, "locations", _, "operations", id], _) => self.status(call, id),
            ("GET", ["providers", _, "locations", _, "operationresults", id], _) => self.result(call, id, 204),
            ("GET", ["operationresults", id], _) => self.result(call, id, 200),
            _ => Err(errors::unsupported(call.request)),
        }
    }

    /// The hourly limits are reported but never enforced: a test injects its own 429.
    fn count(&mut self, call: &Call, reply: Reply) -> Reply {
        let (name, limit) = match call.request.method.as_str() {
            "GET" | "HEAD" => ("reads", 12000),
            "DELETE" => ("deletes", 15000),
            _ => ("writes", 1200),
        };
        let spent = self.spent.entry(name).or_default();
        *spent += u64::from(call.door == Door::Front);
        reply
            .header(&format!("x-ms-ratelimit-remaining-subscription-{name}"), (limit - *spent % limit).to_string())
            .header("x-ms-request-id", new_uuid())
            .header("x-ms-correlation-request-id", new_uuid())
    }
}

impl Call<'_> {
    fn header(&self, name: &str) -> Option<&str> {
        self.request.headers.get(name).map(String::as_str)
    }

    fn version(&self) -> String {
        let mut query = form_urlencoded::parse(self.request.query.as_bytes());
        query.find(|(name, _)| name == "api-version").map(|(_, version)| version.into()).unwrap_or_default()
    }

    /// Every date is taken, and behaves as the versions of early 2022 do.
    fn check_version(&self) -> Outcome<()> {
        let version = self.version();
        if version.is_empty() {
            let message = "The api-version query parameter (?api-version=) is required for all requests.";
            return Err(bad_request("MissingApiVersionParameter", message));
        }
        let date = version.strip_suffix("-preview").unwrap_or(&version);
        if !date.parse::<Date>().is_ok_and(|parsed| parsed.to_string() == date) {
            return Err(bad_request("InvalidApiVersionParameter", format!("The api-version '{version}' is invalid.")));
        }
        Ok(())
    }

    fn come_back(&self, reply: Reply) -> Reply {
        match self.options.retry_after {
            Some(seconds) => reply.header("retry-after", seconds.to_string()),
            None => reply,
        }
    }
}

fn borrowed(segments: &[String]) -> Vec<&str> {
    segments.iter().map(String::as_str).collect()
}

/// Names and IDs keep their case, but it never tells two apart.
fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

/// Whether `id` is `outer` or something in it.
fn is_within(id: &str, outer: &str) -> bool {
    id.split_at_checked(outer.len())
        .is_some_and(|(start, rest)| same(start, outer) && (rest.is_empty() || rest.starts_with('/')))
}
