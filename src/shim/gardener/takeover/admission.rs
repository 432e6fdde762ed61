//! Checks that the admission policy is really at work.
//!
//! Reading the policy would not show whether it is bound, or whether it knows this shim's account. So the shim makes a
//! dry run of a write that the policy must refuse.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use kube::api::ListParams;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::Instant};
use trowel_api::{Actuator, names};

use super::mode::Mode;
use crate::{
    SeedClient,
    kinds::{ADMISSION_POLICY, Kind},
    queue::Key,
    seed::Error,
};

/// The policy refuses this annotation from the shim, with a message that holds [`token`].
const CHECK_ANNOTATION: &str = "trowel/policy-check";
/// The chart puts this label on the policy of the mode `all`, while a shim is meant to run.
const LOCKS_EVERY_SHOOT: &str = "trowel/locks-every-shoot";
/// Runs within this time share one check. The API server itself takes about as long to notice a changed policy.
const SHARED_FOR: Duration = Duration::from_secs(1);

/// A policy names its kinds and types, so each pair is checked by itself.
type Scope = (Actuator, String);

pub struct Admission {
    mode: Mode,
    checks: Mutex<HashMap<Scope, Check>>,
    /// The number of kinds and types for which the policy is not in force.
    missing: Gauge,
    /// It is notified when [`Self::fault`] has changed.
    pub changed: Notify,
}

#[derive(Default)]
struct Check {
    /// The objects on which the check can be made.
    objects: BTreeSet<Key>,
    made_at: Option<Instant>,
    fault: Option<String>,
}

impl Admission {
    pub fn new(mode: Mode, missing: Gauge) -> Self {
        Self { mode, checks: Mutex::default(), missing, changed: Notify::new() }
    }

    /// Notes an object for [`Self::watch`] to make its checks on.
    pub fn note(&self, actuator: Actuator, r#type: &str, key: &Key) {
        self.checks.lock().entry((actuator, r#type.to_owned())).or_default().objects.insert(key.clone());
    }

    pub fn forget(&self, actuator: Actuator, key: &Key) {
        for (_, check) in self.checks.lock().iter_mut().filter(|((kind, _), _)| *kind == actuator) {
            check.objects.remove(key);
        }
    }

    /// Returns why the policy is not in force for this object, if it is not.
    pub async fn check(
        &self,
        seed: &SeedClient,
        actuator: Actuator,
        r#type: &str,
        key: &Key,
    ) -> Result<Option<String>, Error> {
        let scope = (actuator, r#type.to_owned());
        if let Some(check) = self.checks.lock().get(&scope)
            && check.made_at.is_some_and(|time| time.elapsed() < SHARED_FOR)
        {
            return Ok(check.fault.clone());
        }
        let began = Instant::now();
        let fault = self.try_policy(seed, actuator, r#type, key).await?;
        self.record(scope, began, fault.clone());
        Ok(fault)
    }

    /// The same, but it always asks the API server, and remembers nothing.
    pub async fn try_policy(
        &self,
        seed: &SeedClient,
        actuator: Actuator,
        r#type: &str,
        key: &Key,
    ) -> Result<Option<String>, Error> {
        let place = Kind::from(actuator).at(&key.namespace, &key.name);
        let cause = match seed.try_patch(place, &json!({"metadata": {"annotations": {CHECK_ANNOTATION: "true"}}})).await
        {
            Err(error) if error.mentions(&token(self.mode)) => None,
            Err(error) if error.mentions(&token(Mode::All)) => Some("it is written for the mode all"),
            Err(error) if error.mentions(&token(Mode::PerShoot)) => Some("it is written for the mode per-shoot"),
            Err(error) if !error.is_refusal() => return Err(error),
            // A policy that does not know the shim's account either admits the write, or takes the shim for the Go extension.
            Ok(()) | Err(_) => Some("it is missing, is not bound, or is written for another type or service account"),
        };
        let kind = actuator.kind();
        Ok(cause.map(|cause| format!("the admission policy is not in force for {kind}s of the type {type}: {cause}")))
    }

    /// What the latest checks have found. `None` if all is well.
    pub fn fault(&self) -> Option<String> {
        self.checks.lock().values().filter_map(|check| check.fault.clone()).min()
    }

    /// Repeats each check once in `interval`, so that an idle shim notices a lost policy too. Never returns.
    pub async fn watch(&self, seed: &SeedClient, interval: Duration) {
        loop {
            for ((actuator, r#type), key) in self.due(interval) {
                match self.check(seed, actuator, &r#type, &key).await {
                    Err(error) if error.is_not_found() => self.forget(actuator, &key),
                    Err(error) => tracing::warn!("the admission policy cannot be checked: {error}"),
                    Ok(_) => {}
                }
            }
            tokio::time::sleep(SHARED_FOR).await;
        }
    }

    fn due(&self, interval: Duration) -> Vec<(Scope, Key)> {
        let checks = self.checks.lock();
        let due = checks.iter().filter(|(_, check)| check.made_at.is_none_or(|time| time.elapsed() >= interval));
        due.filter_map(|(scope, check)| Some((scope.clone(), check.objects.first()?.clone()))).collect()
    }

    fn record(&self, scope: Scope, made_at: Instant, fault: Option<String>) {
        let mut checks = self.checks.lock();
        let kind = scope.0.kind();
        let r#type = scope.1.clone();
        let check = checks.entry(scope).or_default();
        let is_news = check.made_at.is_none() || check.fault != fault;
        check.made_at = Some(made_at);
        check.fault.clone_from(&fault);
        // In the mode `all` the policy is optional, and the shim works without it.
        if !is_news || self.mode == Mode::All {
            return;
        }
        match fault {
            Some(fault) => tracing::error!("Trowel has stopped, because {fault}"),
            None => tracing::info!("the admission policy is in force for {kind}s of the type {type}"),
        }
        self.missing.set(checks.values().filter(|check| check.fault.is_some()).count() as i64);
        self.changed.notify_one();
    }
}

/// The name of an admission policy that locks the Go extension out of every Shoot, whatever its labels.
pub async fn policy_locking_every_shoot(seed: &SeedClient) -> Result<Option<String>, Error> {
    let mut name = None;
    let labelled = ListParams::default().labels(LOCKS_EVERY_SHOOT);
    let note = |policy: &Value| name = Some(names(policy).1.to_owned());
    match seed.list(ADMISSION_POLICY.at("", ""), labelled, true, note).await {
        // Kubernetes before 1.30 has no such kind.
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(|_| name),
    }
}

fn token(mode: Mode) -> String {
    format!("trowel-takeover={mode}")
}
