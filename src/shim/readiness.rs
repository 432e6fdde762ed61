//! Whether a shim is able to work, be it the leader or a standby.
//!
//! Kubernetes stops the old shims of a rolling update as soon as the new ones are ready. So a new shim must have shown
//! that it reaches the API server and the service, and that it has its rights.

use std::time::Duration;

use futures::future::try_join_all;
use kube::api::ListParams;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use trowel_api::{call_loop, client::Client};

use crate::{
    Election, Heartbeat, SeedClient,
    kinds::{Kind, LEASE, Place},
};

const INTERVAL_WHEN_READY: Duration = Duration::from_secs(10);
const INTERVAL_WHEN_UNREADY: Duration = Duration::from_secs(1);
/// Long enough for a call to give up on a frozen replica of the service.
const CHECK_LIMIT: Duration = Duration::from_secs(30);

/// The result of the latest check.
#[derive(Clone)]
pub struct Readiness(watch::Sender<Result<(), String>>);

/// A right without which a shim can do no work. A `verb` may name a subresource, as in `patch status`.
pub(crate) struct Right<'a> {
    pub verb: &'static str,
    pub place: Place<'a>,
}

impl Default for Readiness {
    fn default() -> Self {
        Self(watch::Sender::new(Err("it is still starting".to_owned())))
    }
}

impl Readiness {
    /// The error says why the shim cannot work.
    pub fn get(&self) -> Result<(), String> {
        self.0.borrow().clone()
    }

    pub(crate) async fn until_ready(&self) {
        let _ = self.0.subscribe().wait_for(Result::is_ok).await;
    }

    /// Repeats `once` until it passes, and `always` for ever. Never returns.
    pub(crate) async fn follow(
        &self,
        once: impl AsyncFn() -> Result<(), String>,
        always: impl AsyncFn() -> Result<(), String>,
    ) {
        let mut has_been_ready = false;
        loop {
            let check = async {
                always().await?;
                if has_been_ready { Ok(()) } else { once().await }
            };
            let result = timeout(CHECK_LIMIT, check).await;
            let result = result.unwrap_or_else(|_| Err("the API server or the service does not answer".to_owned()));
            let is_ready = result.is_ok();
            has_been_ready |= is_ready;
            self.set(result);
            sleep(if is_ready { INTERVAL_WHEN_READY } else { INTERVAL_WHEN_UNREADY }).await;
        }
    }

    fn set(&self, result: Result<(), String>) {
        if self.0.send_replace(result.clone()) != result {
            match &result {
                Ok(()) => tracing::info!("ready to work"),
                Err(cause) => tracing::warn!("not ready: {cause}"),
            }
        }
    }
}

pub(crate) fn rights<'a>(verbs: &[&'static str], place: Place<'a>) -> Vec<Right<'a>> {
    verbs.iter().map(|verb| Right { verb, place }).collect()
}

pub(crate) fn lease_rights<'a>(election: Option<&'a Election>, heartbeat: Option<&'a Heartbeat>) -> Vec<Right<'a>> {
    let election = election.map(|it| rights(&["get", "patch"], LEASE.at(&it.namespace, &it.name)));
    let heartbeat = heartbeat.map(|it| rights(&["patch"], LEASE.at(&it.namespace, &it.name)));
    election.into_iter().chain(heartbeat).flatten().collect()
}

/// Names every right that the shim lacks.
pub(crate) async fn has_rights(seed: &SeedClient, rights: &[Right<'_>]) -> Result<(), String> {
    let allowed = try_join_all(rights.iter().map(|right| seed.may(right.verb, right.place))).await;
    let allowed = allowed.map_err(|error| error.to_string())?;
    let lacking = rights.iter().zip(allowed).filter(|(_, is_allowed)| !is_allowed);
    let lacking = Vec::from_iter(lacking.map(|(right, _)| right.to_string()));
    if lacking.is_empty() { Ok(()) } else { Err(format!("it lacks these rights: {}", lacking.join(", "))) }
}

/// Fails if the API server cannot be reached, does not have the kind, or does not let the shim list it.
pub(crate) async fn can_list(seed: &SeedClient, kind: Kind) -> Result<(), String> {
    let page = seed.metadata_page(kind.at("", ""), &ListParams::default().limit(1)).await;
    page.map(drop).map_err(|error| error.to_string())
}

pub(crate) async fn can_call(service: &Client) -> Result<(), String> {
    service.providers().await.map(drop).map_err(|status| call_loop::describe(&status))
}

impl std::fmt::Display for Right<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Place { kind, namespace, .. } = self.place;
        write!(f, "{} on {}", self.verb, kind.resource().plural)?;
        if namespace.is_empty() { Ok(()) } else { write!(f, " in {namespace}") }
    }
}
