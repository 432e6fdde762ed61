//! One run for one Cluster: see whether anything is due, call the service, and report.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    Actuator, Operation,
    call_loop::{self, CallLoop, End, Report},
    is_deleting,
    json::text_at,
    patch,
    record::cause,
    time,
    v1::{Failure, Progress, Query},
};
use trowel_kubermatic::{Cluster, Datacenter, DatacenterKind, annotation::NOTES};

use super::{
    Shim, drift,
    excerpted::{Excerpted, Refusal},
    pause, rules,
    schedule::{self, INPUTS},
    status::{self, LAST_PASS, State},
    subject,
};
use crate::{
    SeedClient,
    attempt::{Attempt, Trouble},
    drift::CONDITION as DRIFTED,
    fleet::FAILING,
    guarded::{self, Guarded},
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED, SECRET},
    pause::LOOK_AGAIN,
};

/// Kubernetes forgets an event after an hour, so one that is still true is told again before that.
const REMINDER: Duration = Duration::from_secs(1800);
/// How often the time of a pass is written again when others write the status at the same moment.
const STATUS_ATTEMPTS: usize = 5;
/// The least time between the end of one pass and the next.
const SHORTEST_REST: Duration = Duration::from_secs(1);

/// What is kept between the runs of one operation.
#[derive(Default)]
pub struct Memory {
    pub attempt: Attempt,
    /// What was asked when the last run ended.
    request: Value,
    /// No call is made before this time unless the request changes. Our own writes wake the Cluster, and must not cut
    /// a wait short.
    not_before: Option<Instant>,
    /// The operation whose last call has asked to be repeated at once. It goes on even if the request has changed.
    repeating: Option<Operation>,
    /// The digest of the last pass, if the Cluster would not take it.
    unrecorded: Option<String>,
    last_failure_event: Option<FailureEvent>,
    /// The version that the record of the last pass has left. Its watch event needs no run.
    pub own_version: Option<String>,
}

struct FailureEvent {
    message: String,
    written_at: Instant,
}

/// Returns when to run again, if at all.
pub async fn run(shim: &Shim, name: &str, has_our_drift_condition: bool, memory: &mut Memory) -> Option<Duration> {
    if let Some(rest) = memory.attempt.rest_of_hold() {
        return Some(rest);
    }
    try_run(shim, name, has_our_drift_condition, memory)
        .await
        .unwrap_or_else(|trouble| Some(memory.attempt.retry_quietly(&trouble, &shim.metrics)))
}

async fn try_run(
    shim: &Shim,
    name: &str,
    has_our_drift_condition: bool,
    memory: &mut Memory,
) -> Result<Option<Duration>, Trouble> {
    let seeds_place = KUBERMATIC_SEED.at(&shim.options.namespace, &shim.options.seed_name);
    let seemed_paused = shim.pauses.of(name).is_on();
    let (read, seed, paused_for) =
        tokio::try_join!(subject::read(&shim.seed, name), shim.seed.get(seeds_place), shim.pause_of(name))?;
    let Some((client, mut object)) = read else { return Ok(None) };
    let seed = seed.unwrap_or_default();
    if has_our_drift_condition && drift::has_condition(&object) && !drift::is_checked(shim, Cluster(&object), &seed) {
        object = drift::remove_condition(shim, &client, name).await?;
    }
    if Cluster(&object).worker_name() != shim.options.worker_name {
        return Ok(None);
    }
    let version = shim.kubermatic_version(&object, &seed).to_owned();
    pause::report(&client, &mut object, paused_for.as_deref(), &version).await?;
    if paused_for.is_some() {
        // The time of the pause must not count against a wait's limit.
        memory.attempt.start_over();
        memory.not_before = None;
        return Ok(Some(LOOK_AGAIN));
    }
    if seemed_paused {
        shim.pauses.correct(name);
    }
    let cluster = Cluster(&object);
    if !shim.handles(cluster) {
        return Ok(None);
    }

    let provider = match Datacenter::provider_of(cluster, &seed) {
        Some(provider) if shim.served.iter().any(|key| key == provider.key()) => provider,
        // The call for such a Cluster only reports what is wrong with its datacenter.
        None if Datacenter::of(cluster, &seed).is_err() => DatacenterKind::Cloudless(""),
        other => {
            let key = other.map_or("of this Cluster", DatacenterKind::key);
            tracing::warn!("the provider {key} is not served; the Cluster is left untouched, for another controller");
            return Ok(None);
        }
    };
    if shim.options.side_by_side && !schedule::is_left_to_us(cluster, &seed, provider) {
        if seed.is_null() {
            // The status is Kubermatic's to write.
            tracing::warn!("there is no Seed {}/{}", seeds_place.namespace, seeds_place.name);
        }
        // No pass of Trowel's will take an earlier failure back.
        if let Some(removal) = status::failing_patch(&object, State::Done, &version, Timestamp::now()) {
            client
                .patch_same(
                    KUBERMATIC_CLUSTER,
                    &object,
                    "status",
                    &json!({"status": {"conditions": {FAILING: removal}}}),
                )
                .await?;
        }
        return Ok(None);
    }
    let excerpt = Datacenter::excerpt(cluster, &seed);
    let acted_on = object.clone();
    let mut run =
        Run { shim, client, object, acted_on, seed, excerpt, provider, credentials_digest: String::new(), memory };
    match run.perform().await {
        Ok(again_after) => Ok(again_after),
        Err(trouble) => {
            let failure = run.memory.attempt.troubled(trouble, shim.options.timings)?;
            run.fail(failure).await
        }
    }
}

struct Run<'a> {
    shim: &'a Shim,
    /// For reading and writing this Cluster.
    client: SeedClient,
    /// The Cluster as the last write left it.
    object: Value,
    /// The same, less what others have changed since the service last saw it. That has yet to be dealt with.
    acted_on: Value,
    /// The Seed, or `Null` if there is none.
    seed: Value,
    /// The part of the Seed that the service gets.
    excerpt: Value,
    provider: DatacenterKind,
    /// Read before the call, so that a change during it is not taken for done.
    credentials_digest: String,
    memory: &'a mut Memory,
}

impl Run<'_> {
    async fn perform(&mut self) -> Result<Option<Duration>, Trouble> {
        if self.seed.is_null() && !Cluster(&self.object).is_released() {
            let options = &self.shim.options;
            let message = format!(
                "there is no Seed {}/{}; the operator must create it, or correct the shim's --seed-name and --namespace",
                options.namespace, options.seed_name
            );
            return self.fail(Failure { message, ..Failure::default() }).await;
        }
        if let Some(query) = self.credentials() {
            let secret = self.shim.seed.get(SECRET.at(&query.namespace, &query.name)).await?.unwrap_or_default();
            self.credentials_digest = schedule::credentials_digest(&secret, &query.keys);
        }
        let next = self.next_pass()?;
        if next != Some(Duration::ZERO) && (self.shim.options.side_by_side || status::says_done(&self.object)) {
            // Kubermatic's version may have changed.
            return self.report(State::Done).await.map(|()| next);
        }
        let operation = self.operation();
        let is_repeating = self.memory.repeating.take() == Some(operation);
        if self.memory.request != self.request() {
            let continuation = self.memory.attempt.continuation.take();
            self.memory.attempt.start_over();
            if is_repeating {
                self.memory.attempt.continuation = continuation;
            }
        } else if let Some(not_before) = self.memory.not_before
            && let Some(rest) = not_before.checked_duration_since(Instant::now())
        {
            return Ok(Some(rest));
        }
        self.memory.request = self.request();
        self.memory.not_before = None;

        let called = self.call().await;
        if let Ok(report) = &called {
            self.memory.attempt.answered(&self.shim.seed, &self.object, report);
        }
        if self.operation() != operation {
            // The deletion has come in during the call, whose end no longer matters.
            return Ok(Some(Duration::ZERO));
        }
        let report = called?;
        match report.end {
            End::Done => self.succeed().await,
            End::Failure(failure) => self.fail(failure).await,
            End::Wait(wait) => {
                self.memory.attempt.continuation = wait.continuation;
                let delay = time::delay(wait.delay);
                self.memory.repeating = if delay.is_zero() { Some(operation) } else { None };
                self.rest(State::Waiting(&wait.message), delay).await
            }
        }
    }

    fn next_pass(&self) -> Result<Option<Duration>, Trouble> {
        let cluster = Cluster(&self.object);
        let options = &self.shim.options;
        if is_deleting(cluster.0) {
            return Ok((!cluster.is_released()).then_some(Duration::ZERO));
        }
        let every = match Datacenter::of(cluster, &self.seed)?.interval()? {
            Some(stated) if !options.side_by_side => stated,
            _ => options.interval,
        };
        Ok(schedule::next_pass(cluster, self.provider, self.has_changed(), every, Timestamp::now()))
    }

    async fn call(&mut self) -> Result<Report, Trouble> {
        let call_loop = CallLoop {
            queries: self.credentials().into_iter().collect(),
            continuation: self.memory.attempt.continuation.clone(),
            periodic: !is_deleting(&self.object) && !self.has_changed(),
            cause: if self.is_taking_over() { cause::TAKEOVER } else { "" },
            ..CallLoop::new(Actuator::Cluster, self.operation(), Some(&self.excerpt))
        };
        let policy = rules::policy(Cluster(&self.object), self.provider.cloud(), &self.shim.options.namespace);
        let name = Cluster(&self.object).name().to_owned();
        let pause = self.shim.pauses.of(&name);
        let mut objects = Excerpted::new(Guarded { seed: &self.client, policy, subject: &mut self.object, pause });
        let show = |progress: Progress| tracing::debug!("{}: {}", progress.step, progress.message);
        let ran = call_loop.run(&self.shim.service, &mut objects, show).await;
        let Excerpted { acted_on, refusal, .. } = objects;
        self.acted_on = acted_on;
        let mut report = ran?;
        if let Some(Refusal { error, has_claims }) = refusal {
            if has_claims && matches!(report.end, End::Wait(_)) {
                return Err(call_loop::Error::Objects(guarded::Error::Kubernetes(error)).into());
            }
            report.warnings.push(error.to_string());
        }
        Ok(report)
    }

    async fn succeed(&mut self) -> Result<Option<Duration>, Trouble> {
        let is_pass = !is_deleting(&self.object) && self.provider.has_passes();
        let unrecorded = if is_pass && self.provider.cloud().is_some() { self.record_inputs().await? } else { None };
        self.shim.metrics.count(Actuator::Cluster, self.operation(), "succeeded");
        let mut own_version = None;
        if is_pass {
            own_version = self.report_pass().await?;
        } else {
            self.report(State::Done).await?;
        }
        *self.memory = Memory { unrecorded, own_version, ..Memory::default() };
        let next = self.next_pass()?;
        if is_deleting(&self.object) {
            return Ok(None);
        }
        // Only a Cluster that waits for another run keeps its memory.
        let next = next.or(self.memory.unrecorded.as_ref().map(|_| schedule::LONGEST_TIMER));
        Ok(next.map(|rest| rest.max(SHORTEST_REST)))
    }

    /// Kubermatic's webhook refuses every write to a Cluster whose spec has become invalid. That is no
    /// fault of its cloud, so the digest then comes back to be remembered.
    async fn record_inputs(&mut self) -> Result<Option<String>, Trouble> {
        let digest = self.digest();
        match self.write("", json!({"metadata": {"annotations": {INPUTS: digest}}})).await {
            Err(Trouble::Kubernetes(error)) if !error.is_conflict() => {
                self.shim.seed.event(&self.object, "Warning", "Notice", &error.to_string());
                Ok(Some(digest))
            }
            written => written.map(|()| None),
        }
    }

    async fn fail(&mut self, failure: Failure) -> Result<Option<Duration>, Trouble> {
        let delay = self.memory.attempt.failed(&failure, self.shim.options.timings);
        let is_outdated =
            |event: &FailureEvent| event.message != failure.message || event.written_at.elapsed() >= REMINDER;
        if self.memory.last_failure_event.as_ref().is_none_or(is_outdated) {
            self.shim.seed.event(&self.object, "Warning", status::ERROR, &failure.message);
            self.memory.last_failure_event =
                Some(FailureEvent { message: failure.message.clone(), written_at: Instant::now() });
        }
        self.shim.metrics.count(Actuator::Cluster, self.operation(), "failed");
        self.rest(State::Failed(&failure), delay).await
    }

    async fn rest(&mut self, state: State<'_>, delay: Duration) -> Result<Option<Duration>, Trouble> {
        self.memory.request = self.request();
        self.memory.not_before = Some(Instant::now() + delay);
        self.report(state).await.map(|()| Some(delay))
    }

    async fn report(&mut self, state: State<'_>) -> Result<(), Trouble> {
        self.write("status", json!({"status": self.status_patch(state)})).await
    }

    /// Records the time of the pass, unless somebody has removed the old one meanwhile to ask for another.
    /// Returns the new version if the write has changed anything.
    async fn report_pass(&mut self) -> Result<Option<String>, Trouble> {
        let name = Cluster(&self.object).name().to_owned();
        let place = KUBERMATIC_CLUSTER.at("", &name);
        let began_with_time = !text_at(&self.memory.request, "/lastPass").is_empty();
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut status = self.status_patch(State::Done);
            if !began_with_time || !text_at(&self.object, LAST_PASS).is_empty() {
                status["lastProviderReconciliation"] = json!(format!("{:.0}", Timestamp::now()));
            }
            if drift::has_condition(&self.object) && self.object["status"]["conditions"][DRIFTED]["status"] != "False" {
                status["conditions"][DRIFTED] = Value::Null;
                self.shim.metrics.forget_drift(Actuator::Cluster, |key| key.name == name);
            }
            let version = &self.object["metadata"]["resourceVersion"];
            let merge = json!({"metadata": {"resourceVersion": version}, "status": status});
            match self.client.patch(place, "status", &merge).await {
                Err(error) if error.is_taken() && attempt < STATUS_ATTEMPTS => {
                    let is_same = |live: &Value| live["metadata"]["uid"] == self.object["metadata"]["uid"];
                    self.object = self.client.get(place).await?.filter(is_same).ok_or(error)?;
                }
                written => {
                    self.object = written?;
                    let written = &self.object["metadata"]["resourceVersion"];
                    return Ok(written
                        .as_str()
                        .filter(|_| *written != merge["metadata"]["resourceVersion"])
                        .map(str::to_owned));
                }
            }
        }
    }

    /// A merge patch of the status.
    fn status_patch(&self, state: State<'_>) -> Value {
        let version = self.shim.kubermatic_version(&self.object, &self.seed);
        let now = Timestamp::now();
        let is_kubermatics = self.shim.options.side_by_side;
        let mut status = if is_kubermatics { json!({}) } else { status::patch_for(&self.object, state, version, now) };
        if let Some(failing) = status::failing_patch(&self.object, state, version, now) {
            status["conditions"][FAILING] = failing;
        }
        status
    }

    async fn write(&mut self, subresource: &str, merge: Value) -> Result<(), Trouble> {
        if !patch::is_idle(&self.object, &merge) {
            self.object = self.client.patch_same(KUBERMATIC_CLUSTER, &self.object, subresource, &merge).await?;
        }
        Ok(())
    }

    fn operation(&self) -> Operation {
        if is_deleting(&self.object) { Operation::Delete } else { Operation::Reconcile }
    }

    fn credentials(&self) -> Option<Query> {
        let cluster = Cluster(&self.object);
        if cluster.is_released() {
            return None;
        }
        cluster.credentials_query(self.provider.cloud()?)
    }

    fn digest(&self) -> String {
        schedule::digest(Cluster(&self.acted_on), &self.excerpt, &self.credentials_digest)
    }

    /// Kubermatic's controller has made a pass, and Trowel none yet.
    fn is_taking_over(&self) -> bool {
        let has_had_ours = self.memory.unrecorded.is_some() || !Cluster(&self.object).annotation(INPUTS).is_empty();
        !is_deleting(&self.object) && !has_had_ours && !text_at(&self.object, LAST_PASS).is_empty()
    }

    /// Whether the inputs have changed since the last pass that succeeded.
    fn has_changed(&self) -> bool {
        self.memory.unrecorded.as_deref().unwrap_or(Cluster(&self.object).annotation(INPUTS)) != self.digest()
    }

    /// The values whose change is a reason to try again at once.
    fn request(&self) -> Value {
        let cluster = Cluster(&self.acted_on);
        let metadata = &self.acted_on["metadata"];
        let is_readable = Datacenter::of(cluster, &self.seed).and_then(Datacenter::interval).is_ok();
        let notes = NOTES.map(|key| cluster.annotation(key));
        json!({
            "uid": metadata["uid"],
            "inputs": self.digest(),
            "isDeleting": is_deleting(cluster.0),
            "occupants": cluster.occupants(),
            "revision": cluster.revision().ok(),
            "lastPass": text_at(cluster.0, LAST_PASS),
            "intervalIsReadable": is_readable,
            "notes": notes,
        })
    }
}
