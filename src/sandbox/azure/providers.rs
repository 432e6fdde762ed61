//! A subscription must register a resource provider before it creates that provider's resources.

use serde_json::json;

use super::call::Call;
use super::errors::refusal;
use super::ids::{SUBSCRIPTION, same};
use super::kind::{COMPUTE, NETWORK};
use super::state::{Azure, Work};
use crate::reply::{Outcome, Reply};

impl Azure {
    pub(super) fn provider(&self, call: &Call, namespace: &str) -> Outcome {
        let namespace = known(namespace)?;
        let state = if self.is_registered(call, namespace) {
            "Registered"
        } else if self.running.iter().any(|operation| operation.work == Work::Register(namespace)) {
            "Registering"
        } else {
            "NotRegistered"
        };
        Ok(Reply::ok(json!({"id": id(namespace), "namespace": namespace, "registrationState": state})))
    }

    /// Registration takes time but has no operation URL, so the client reads the provider until it is registered.
    pub(super) fn register(&mut self, call: &Call, namespace: &str) -> Outcome {
        let namespace = known(namespace)?;
        self.start(Work::Register(namespace), &id(namespace));
        self.provider(call, namespace)
    }

    pub(super) fn unregister(&mut self, call: &Call, namespace: &str) -> Outcome {
        self.registrations.insert(known(namespace)?, false);
        self.provider(call, namespace)
    }

    pub(super) fn check_registered(&self, call: &Call, namespace: &str) -> Outcome<()> {
        if self.is_registered(call, namespace) {
            return Ok(());
        }
        let code = "MissingSubscriptionRegistration";
        let message = format!("The subscription is not registered to use namespace '{namespace}'.");
        let details = [json!({"code": code, "target": namespace, "message": message})];
        Err(Reply::new(409, json!({"error": {"code": code, "message": message, "details": details}})))
    }

    fn is_registered(&self, call: &Call, namespace: &str) -> bool {
        *self.registrations.get(namespace).unwrap_or(&call.options.registered)
    }
}

fn known(namespace: &str) -> Outcome<&'static str> {
    [NETWORK, COMPUTE].into_iter().find(|known| same(known, namespace)).ok_or_else(|| {
        refusal(404, "InvalidResourceNamespace", format!("The resource namespace '{namespace}' is invalid."))
    })
}

fn id(namespace: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/providers/{namespace}")
}
