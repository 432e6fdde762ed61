//! metal-stack's firewall-controller-manager (FCM) and its objects: how to ask for them, and how to
//! read them. The Go extension's ControlPlane controller deploys it.

use serde_json::Value;
use trowel_actuator::{GardenerCall, Observed};
use trowel_api::{
    WEBHOOK_API_VERSION, WEBHOOK_KINDS, is_deleting, names,
    v1::{Change, Query},
};

use super::firewall::{self, API_VERSION, CONTROLLER, DEPLOYMENT, DEPLOYMENT_KIND, FIREWALL_KIND, SET_KIND};

#[derive(Clone, Copy)]
pub struct Fcm<'a> {
    observed: &'a Observed,
    namespace: &'a str,
}

impl<'a> Fcm<'a> {
    pub fn of(call: &'a GardenerCall) -> Self {
        Self { observed: &call.observed, namespace: &call.subject.metadata.namespace }
    }

    pub fn deployments_query(self) -> Query {
        Query::all(API_VERSION, DEPLOYMENT_KIND, self.namespace)
    }

    pub fn sets_query(self) -> Query {
        Query::all(API_VERSION, SET_KIND, self.namespace).metadata()
    }

    pub fn firewalls_query(self) -> Query {
        Query::all(API_VERSION, FIREWALL_KIND, self.namespace).only(&["distance", "spec"])
    }

    pub fn controller_query(self) -> Query {
        Query::all("apps/v1", "Deployment", self.namespace).named(CONTROLLER).only(&["status.readyReplicas"])
    }

    /// The mutating configuration, and the validating one.
    pub fn webhook_queries(self) -> [Query; 2] {
        WEBHOOK_KINDS
            .map(|kind| Query::all(WEBHOOK_API_VERSION, kind, "").named(&firewall::webhooks(self.namespace)).metadata())
    }

    pub fn deployment(self) -> Option<&'a Value> {
        self.observed.find(&self.deployments_query()).into_iter().find(|live| names(live).1 == DEPLOYMENT)
    }

    pub fn firewalls(self) -> Vec<&'a Value> {
        self.observed.find(&self.firewalls_query())
    }

    /// All objects of each kind, the owners first.
    pub fn objects(self) -> [Vec<&'a Value>; 3] {
        [self.deployments_query(), self.sets_query(), self.firewalls_query()].map(|query| self.observed.find(&query))
    }

    pub fn is_ready(self) -> bool {
        self.observed
            .find(&self.controller_query())
            .iter()
            .any(|controller| controller["status"]["readyReplicas"].as_u64() > Some(0))
    }

    /// Deployed, but with no pod to answer its webhooks, which then refuse every write.
    pub fn is_down(self) -> bool {
        !self.is_ready() && !self.observed.find(&self.controller_query()).is_empty()
    }

    /// Whether a new FirewallDeployment will be given its user data.
    pub fn has_mutating_webhook(self) -> bool {
        !self.observed.find(&self.webhook_queries()[0]).is_empty()
    }

    pub fn remove_webhooks(self, reason: &str) -> Vec<Change> {
        let live = self.webhook_queries().into_iter().flat_map(|query| self.observed.find(&query));
        live.filter(|object| !is_deleting(object)).map(|object| Change::delete(object, reason)).collect()
    }
}
