//! One run for one Cluster: see whether anything is due, call the service, and report.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    Actuator, Operation, is_deleting,
    json::text_at,
    patch,
    step::{End, Report, Step},
    time,
    v1::{Failure, Progress, Query},
};
use trowel_kubermatic::{Cluster, Datacenter, Interval, Provider};

use super::{
    Shim,
    excerpted::Excerpted,
    rules,
    schedule::{self, INPUTS},
    status::{self, LAST_PASS, State},
};
use crate::{
    attempt::{Attempt, Trouble},
    drift,
    guarded::Guarded,
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED, SECRET},
};

/// Kubernetes forgets an event after an hour, so one that is still true is told again before that.
const REMINDER: Duration = Duration::from_secs(1800);

/// What is kept between the runs of one operation.
#[derive(Default)]
pub struct Memory {
    pub attempt: Attempt,
    /// What was asked when the last run ended.
    request: Value,
    /// While the request stays the same. Our own writes wake the Cluster, and must cut no pause short.
    not_before: Option<Instant>,
    /// The digest of the last pass, if the Cluster would not take it.
    unrecorded: Option<String>,
    /// The last failure that was told in an event.
    told: Option<(String, Instant)>,
}

/// Returns when to run again, if at all.
pub async fn run(shim: &Shim, name: &str, memory: &mut Memory) -> Option<Duration> {
    if let Some(rest) = memory.attempt.rest_of_hold() {
        return Some(rest);
    }
    try_run(shim, name, memory)
        .await
        .unwrap_or_else(|trouble| Some(memory.attempt.retry_quietly(&trouble, &shim.metrics)))
}

async fn try_run(shim: &Shim, name: &str, memory: &mut Memory) -> Result<Option<Duration>, Trouble> {
    let seeds_place = KUBERMATIC_SEED.at(&shim.options.namespace, &shim.options.seed_name);
    let (object, seed) = tokio::try_join!(shim.seed.get(KUBERMATIC_CLUSTER.at("", name)), shim.seed.get(seeds_place))?;
    let Some(object) = object.filter(|object| shim.handles(Cluster(object))) else { return Ok(None) };
    let cluster = Cluster(&object);
    let no_seed = || Trouble::Missing(format!("Seed {}/{}", seeds_place.namespace, seeds_place.name));
    let seed = seed.or(cluster.is_released().then_some(Value::Null)).ok_or_else(no_seed)?;

    let provider = match Datacenter::provider_of(cluster, &seed) {
        Some(provider) if shim.served.iter().any(|key| key == provider.key()) => provider,
        // It gets no further than the report of its datacenter.
        None if Datacenter::of(cluster, &seed).is_err() => Provider::Cloudless(""),
        other => {
            let key = other.map_or("of this Cluster", Provider::key);
            tracing::warn!("the provider {key} is not served; the Cluster is left untouched, for another controller");
            return Ok(None);
        }
    };
    if shim.options.side_by_side && !is_left_to_us(cluster, &seed, provider) {
        return Ok(None);
    }
    let excerpt = Datacenter::excerpt(cluster, &seed);
    let mut run = Run { shim, object, seed, excerpt, provider, credentials_digest: String::new(), memory };
    match run.perform().await {
        Ok(again_after) => Ok(again_after),
        Err(trouble) => {
            let failure = run.memory.attempt.troubled(trouble, shim.options.patience)?;
            run.fail(failure).await
        }
    }
}

/// A negative interval ends only Kubermatic's periodic passes. It still makes the first, and cleans up.
pub fn is_left_to_us(cluster: Cluster<'_>, seed: &Value, provider: Provider) -> bool {
    let interval = Datacenter::of(cluster, seed).and_then(Datacenter::interval);
    interval == Ok(Some(Interval::Never))
        && provider.cloud().is_some()
        && !text_at(cluster.0, LAST_PASS).is_empty()
        && !is_deleting(cluster.0)
}

struct Run<'a> {
    shim: &'a Shim,
    /// As the last write left it.
    object: Value,
    seed: Value,
    /// Of the Seed, for the service.
    excerpt: Value,
    provider: Provider,
    /// Read before the call, so that a change during it is not taken for done.
    credentials_digest: String,
    memory: &'a mut Memory,
}

impl Run<'_> {
    async fn perform(&mut self) -> Result<Option<Duration>, Trouble> {
        if let Some(query) = self.credentials() {
            let secret = self.shim.seed.get(SECRET.at(&query.namespace, &query.name)).await?.unwrap_or_default();
            self.credentials_digest = schedule::credentials_digest(&secret, &query.keys);
        }
        let next = self.next_pass()?;
        if next != Some(Duration::ZERO) && (self.shim.options.side_by_side || status::says_done(&self.object)) {
            // Kubermatic's version may have changed.
            return self.report(State::Done, None).await.map(|()| next);
        }
        if self.memory.request != self.request() {
            self.memory.attempt.start_over();
        } else if let Some(rest) = self.memory.not_before.and_then(|it| it.checked_duration_since(Instant::now())) {
            return Ok(Some(rest));
        }
        self.memory.request = self.request();
        self.memory.not_before = None;

        let report = self.call().await?;
        self.memory.attempt.answered(&self.shim.seed, &self.object, &report);
        match report.end {
            End::Done => self.succeed().await,
            End::Failure(failure) => self.fail(failure).await,
            End::Wait(wait) => {
                self.memory.attempt.continuation = wait.continuation;
                self.pause(State::Waiting(&wait.message), time::delay(wait.delay)).await
            }
        }
    }

    fn next_pass(&self) -> Result<Option<Duration>, Trouble> {
        let (cluster, options) = (Cluster(&self.object), &self.shim.options);
        if is_deleting(cluster.0) {
            return Ok((!cluster.is_released()).then_some(Duration::ZERO));
        }
        let stated = Datacenter::of(cluster, &self.seed)?.interval()?.filter(|_| !options.side_by_side);
        let every = stated.unwrap_or(options.interval);
        Ok(schedule::next_pass(cluster, self.provider, self.has_changed(), every, Timestamp::now()))
    }

    async fn call(&mut self) -> Result<Report, Trouble> {
        let step = Step {
            queries: self.credentials().into_iter().collect(),
            continuation: self.memory.attempt.continuation.clone(),
            periodic: !is_deleting(&self.object) && !self.has_changed(),
            ..Step::new(Actuator::Cluster, self.operation(), Some(&self.excerpt))
        };
        let policy = rules::policy(Cluster(&self.object), self.provider.cloud(), &self.shim.options.namespace);
        let mut objects = Excerpted::new(Guarded { seed: &self.shim.seed, policy, subject: &mut self.object });
        let show = |progress: Progress| tracing::debug!("{}: {}", progress.step, progress.message);
        Ok(step.run(&self.shim.service, &mut objects, show).await?)
    }

    async fn succeed(&mut self) -> Result<Option<Duration>, Trouble> {
        let is_pass = !is_deleting(&self.object) && self.provider.has_passes();
        let unrecorded = if is_pass && self.provider.cloud().is_some() { self.record_inputs().await? } else { None };
        self.shim.metrics.count(Actuator::Cluster, self.operation(), "succeeded");
        self.report(State::Done, is_pass.then(Timestamp::now)).await?;
        *self.memory = Memory { unrecorded, ..Memory::default() };
        Ok(self.next_pass()?.filter(|_| !is_deleting(&self.object)).map(|rest| rest.max(Duration::from_secs(1))))
    }

    /// Kubermatic's webhook refuses every write to a Cluster whose spec has become invalid. That is no
    /// fault of its cloud, so the digest then comes back to be remembered.
    async fn record_inputs(&mut self) -> Result<Option<String>, Trouble> {
        let digest = self.digest();
        match self.write("", json!({"metadata": {"annotations": {INPUTS: digest}}})).await {
            Err(Trouble::Seed(error)) if !error.is_conflict() => {
                self.shim.seed.event(&self.object, "Warning", "Notice", &error.to_string());
                Ok(Some(digest))
            }
            written => written.map(|()| None),
        }
    }

    async fn fail(&mut self, failure: Failure) -> Result<Option<Duration>, Trouble> {
        let delay = self.memory.attempt.failed(&failure, self.shim.options.patience);
        if self.memory.told.as_ref().is_none_or(|(told, at)| *told != failure.message || at.elapsed() >= REMINDER) {
            self.shim.seed.event(&self.object, "Warning", status::ERROR, &failure.message);
            self.memory.told = Some((failure.message.clone(), Instant::now()));
        }
        self.shim.metrics.count(Actuator::Cluster, self.operation(), "failed");
        self.pause(State::Failed { failure: &failure, is_drift: !self.has_changed() }, delay).await
    }

    async fn pause(&mut self, state: State<'_>, delay: Duration) -> Result<Option<Duration>, Trouble> {
        // Before the write, whose reply may show what others have changed since.
        (self.memory.request, self.memory.not_before) = (self.request(), Some(Instant::now() + delay));
        self.report(state, None).await.map(|()| Some(delay))
    }

    async fn report(&mut self, state: State<'_>, passed_at: Option<Timestamp>) -> Result<(), Trouble> {
        let version = self.shim.kubermatic_version(&self.object, &self.seed);
        let mut status = match self.shim.options.side_by_side {
            true => json!({}),
            false => status::saying(&self.object, state, version, Timestamp::now()),
        };
        passed_at.into_iter().for_each(|time| status["lastProviderReconciliation"] = json!(format!("{time:.0}")));
        let drifted = &self.object["status"]["conditions"][drift::CONDITION];
        if passed_at.is_some() && drifted.is_object() && drifted["status"] != "False" {
            status["conditions"][drift::CONDITION] = Value::Null;
            self.shim.metrics.forget_drift(Actuator::Cluster, |key| key.1 == Cluster(&self.object).name());
        }
        self.write("status", json!({"status": status})).await
    }

    async fn write(&mut self, subresource: &str, merge: Value) -> Result<(), Trouble> {
        if !patch::is_idle(&self.object, &merge) {
            self.object = self.shim.seed.patch_same(KUBERMATIC_CLUSTER, &self.object, subresource, &merge).await?;
        }
        Ok(())
    }

    fn operation(&self) -> Operation {
        if is_deleting(&self.object) { Operation::Delete } else { Operation::Reconcile }
    }

    fn credentials(&self) -> Option<Query> {
        let cluster = Cluster(&self.object);
        cluster.credentials_query(self.provider.cloud()?).filter(|_| !cluster.is_released())
    }

    fn digest(&self) -> String {
        schedule::digest(Cluster(&self.object), &self.excerpt, &self.credentials_digest)
    }

    /// Since the last pass that succeeded.
    fn has_changed(&self) -> bool {
        self.memory.unrecorded.as_deref().unwrap_or(Cluster(&self.object).annotation(INPUTS)) != self.digest()
    }

    /// All that is a reason to try again at once.
    fn request(&self) -> Value {
        let (cluster, metadata) = (Cluster(&self.object), &self.object["metadata"]);
        let marks =
            (is_deleting(cluster.0), cluster.occupants(), cluster.revision().ok(), text_at(cluster.0, LAST_PASS));
        let is_readable = Datacenter::of(cluster, &self.seed).and_then(Datacenter::interval).is_ok();
        json!([metadata["uid"], self.digest(), marks, is_readable])
    }
}
