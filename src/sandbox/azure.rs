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
mod call;
mod compute;
mod errors;
mod groups;
mod ids;
mod kind;
mod links;
mod listing;
mod login;
mod networks;
mod operations;
mod options;
mod providers;
mod resources;
mod rules;
mod state;

use serde_json::json;

use crate::Request;
use crate::endpoint::Endpoint;
use crate::json::new_uuid;
use crate::reply::{Outcome, Reply};
use call::Call;
use errors::refusal;
use ids::SUBSCRIPTION;
pub use options::Options;
pub(crate) use state::Azure;

impl Azure {
    /// A copy of this state that accepts the tokens of `present`, because logins are never stale.
    pub fn with_logins_of(&self, present: &Azure) -> Azure {
        Azure { tokens: present.tokens.clone(), ..self.clone() }
    }

    pub fn answer(&mut self, request: &Request, options: &Options, origin: &str, endpoint: Endpoint) -> Reply {
        self.advance(options);
        let call = Call { request, options, base: format!("{origin}{}", request.service.prefix()), endpoint };
        let segments = request.segments();
        let outcome = match (request.method.as_str(), borrowed(&segments).as_slice()) {
            ("POST", [tenant, "oauth2", "v2.0", "token"]) => self.log_in(&call, tenant),
            ("GET", [tenant, "v2.0", ".well-known", "openid-configuration"]) => login::discovery(&call, tenant),
            _ => self.authenticate(&call).map(|()| {
                let reply = self.route(&call, &segments).unwrap_or_else(|refusal| refusal);
                self.add_arm_headers(&call, reply)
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
            ("GET", ["resourcegroups"], _) => Ok(listing::list(self.groups.iter().cloned())),
            ("GET", ["resourcegroups", _], [_, name]) => self.group(name).cloned().map(Reply::ok),
            ("HEAD", ["resourcegroups", _], [_, name]) => self.group(name).map(|_| Reply::empty(204)),
            ("PUT", ["resourcegroups", _], [_, name]) => self.put_group(call, name),
            ("DELETE", ["resourcegroups", _], [_, name]) => self.delete_group(call, name),
            ("GET", ["resources"], _) => Ok(self.list_within("/subscriptions")),
            ("GET", [.., "providers", "microsoft.authorization", "permissions"], _) => {
                Ok(listing::list([json!({"actions": call.options.actions, "notActions": []})].into_iter()))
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

    /// Adds request IDs and the remaining hourly limit. The limit is never enforced: a test injects its own 429.
    fn add_arm_headers(&mut self, call: &Call, reply: Reply) -> Reply {
        let (name, limit) = match call.request.method.as_str() {
            "GET" | "HEAD" => ("reads", 12000),
            "DELETE" => ("deletes", 15000),
            _ => ("writes", 1200),
        };
        let spent = self.request_counts.entry(name).or_default();
        if call.endpoint == Endpoint::Main {
            *spent += 1;
        }
        reply
            .header(&format!("x-ms-ratelimit-remaining-subscription-{name}"), (limit - *spent % limit).to_string())
            .header("x-ms-request-id", new_uuid())
            .header("x-ms-correlation-request-id", new_uuid())
    }
}

fn borrowed(segments: &[String]) -> Vec<&str> {
    segments.iter().map(String::as_str).collect()
}
