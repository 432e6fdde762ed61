//! The start of each run: whether the object is Trowel's to work on, and changing that if the operator has asked.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;
use trowel_api::Actuator;
use trowel_gardener::{Cluster, OperationType, State};

use super::{
    Shim, rules,
    subject::Subject,
    takeover::{self, Mode, WANTED, go_pass, is_owned, is_owned_in, is_undecided, is_wanted, marker},
};
use crate::{attempt::Trouble, kinds::NAMESPACE, queue::Key};

const POLICY_RETRY: Duration = Duration::from_secs(5);
/// The end of a Go pass wakes the object by itself. This is in case the watch is down.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub enum Verdict {
    Work,
    /// The run ends here. It holds when to run again, if at all.
    Stop(Option<Duration>),
}

/// What is kept between the runs of one object.
#[derive(Default)]
pub struct Memory {
    /// An earlier run has found the object to be Trowel's, so a pass that is under way is this process's own.
    has_worked: bool,
    /// When a run first found the namespace's label gone.
    leaving_since: Option<Instant>,
    /// The last event's message, so that a wait is announced only once.
    announced: String,
    /// The object has just been taken from the Go extension, which had reconciled it.
    pub has_been_taken: bool,
}

struct Check<'a> {
    shim: &'a Shim,
    actuator: Actuator,
    subject: &'a mut Subject,
    memory: &'a mut Memory,
}

/// `has_work` says whether the run would do anything with an object that is Trowel's.
pub async fn settle(
    shim: &Shim,
    actuator: Actuator,
    subject: &mut Subject,
    has_work: bool,
    memory: &mut Memory,
) -> Result<Verdict, Trouble> {
    let mut check = Check { shim, actuator, subject, memory };
    let verdict = match shim.options.takeover {
        Mode::All if has_work => check.own().await?,
        Mode::All => Verdict::Stop(None),
        Mode::PerShoot => check.follow_the_label().await?,
    };
    if matches!(verdict, Verdict::Work) {
        check.mark_for_the_next_seed().await?;
    }
    memory.has_worked = matches!(verdict, Verdict::Work);
    Ok(verdict)
}

/// Whether [`settle`] would let a run work on an object that has succeeded, and would write nothing.
pub async fn is_settled(shim: &Shim, actuator: Actuator, object: &Value, r#type: &str) -> bool {
    if !is_owned_in(object, shim.options.takeover) {
        return false;
    }
    let key = Key::of(object);
    !shim.is_per_shoot()
        || (shim.wanted_namespaces.contains(&key.namespace)
            && marker::is_on(object)
            && matches!(shim.admission.check(&shim.seed, actuator, r#type, &key).await, Ok(None)))
}

impl Check<'_> {
    async fn follow_the_label(&mut self) -> Result<Verdict, Trouble> {
        if !self.is_wanted().await? {
            if is_owned(&self.subject.object) {
                // The Go extension knows no pause, and would begin to write at once.
                let cluster = self.shim.cluster_of(&self.subject.decoded).await?.unwrap_or_default();
                if Cluster(&cluster).pause().is_none() {
                    return self.hand_back().await;
                }
                self.announce(
                    "Normal",
                    "HandBackWaits",
                    "The Shoot is paused, and Trowel hands it back once it is resumed".to_owned(),
                );
                return Ok(Verdict::Work);
            }
            if marker::is_left_over(&self.subject.object) {
                marker::remove(&self.shim.seed, &self.subject.object).await?;
            }
            return Ok(Verdict::Stop(None));
        }
        self.memory.leaving_since = None;
        if let Some(fault) = self.policy_fault().await? {
            self.announce("Warning", "PolicyMissing", format!("Trowel does not work on this object, because {fault}"));
            return Ok(Verdict::Stop(Some(POLICY_RETRY)));
        }
        self.own().await
    }

    async fn is_wanted(&self) -> Result<bool, Trouble> {
        let object = &self.subject.object;
        let name = &self.subject.decoded.metadata.namespace;
        if is_owned(object) && self.shim.wanted_namespaces.contains(name) {
            return Ok(true);
        }
        let seed = &self.shim.seed;
        let place = NAMESPACE.at("", name);
        let namespace = seed.read(place, true).await?.ok_or_else(|| Trouble::Missing(format!("namespace {name}")))?;
        if is_undecided(&namespace)
            && let Some(when) = when_trowel_had(object)
        {
            let metadata =
                json!({"resourceVersion": namespace["metadata"]["resourceVersion"], "labels": {WANTED: "true"}});
            seed.patch_and_forget(place, "", &json!({"metadata": metadata})).await?;
            let message = format!("Trowel had this Shoot {when}, and has labelled its namespace {WANTED}");
            seed.event(object, "Normal", "TakeoverCarried", &message);
            return Ok(true);
        }
        Ok(is_wanted(&namespace))
    }

    /// Takes the object if need be, once the Go extension can no longer be working on it.
    async fn own(&mut self) -> Result<Verdict, Trouble> {
        let is_owned = is_owned(&self.subject.object);
        // The Go extension may have begun a pass over an object of Trowel's while the policy was missing.
        let is_unknown_pass = !self.memory.has_worked && self.subject.decoded.last_state() == Some(State::Processing);
        if (!is_owned || is_unknown_pass)
            && let Some(time_left) = self.go_may_still_work().await?
        {
            let message = if self.subject.decoded.last_state() == Some(State::Processing) {
                "Trowel waits for the Go extension to end its pass"
            } else {
                "Trowel waits, since the Go extension has only just ended a pass, and may still be at work"
            };
            self.announce("Normal", "TakeoverWaits", message.to_owned());
            return Ok(Verdict::Stop(Some(time_left.min(LONGEST_PAUSE))));
        }
        let mode = self.shim.options.takeover;
        if is_owned_in(&self.subject.object, mode) {
            return Ok(Verdict::Work);
        }

        takeover::take(&self.shim.seed, self.actuator.into(), &self.subject.object, mode).await?;
        self.memory.has_been_taken = !is_owned && self.subject.decoded.last_state().is_some();
        if mode == Mode::PerShoot && !is_owned {
            self.announce("Normal", "Taken", "Trowel has taken this object from the Go extension".to_owned());
            self.shim.metrics.count_handover(self.actuator, "trowel");
        }
        // The next run reads the object with its label.
        Ok(Verdict::Stop(Some(Duration::ZERO)))
    }

    /// For how much longer. `None` if the Go extension is surely done with the object.
    async fn go_may_still_work(&self) -> Result<Option<Duration>, Trouble> {
        let object = &self.subject.object;
        let options = &self.shim.options;
        let may_hide_a_pass = rules::admits_empty_patches(self.actuator, &self.subject.decoded.spec.r#type)
            && !self.shim.go_passes.rules_out_a_hidden_pass(self.actuator, object);
        let limits = go_pass::Limits { pass: options.go_pass_limit, settle: options.timings.settle_time };
        let time_left = go_pass::time_left(object, may_hide_a_pass, limits, Timestamp::now());
        if time_left.is_zero() || go_pass::is_trowels(&self.shim.seed, self.actuator.into(), object).await? {
            return Ok(None);
        }
        // With no policy in the mode `all`, it is the operator who has stopped the Go controllers.
        if options.takeover == Mode::All && self.policy_fault().await?.is_some() {
            return Ok(None);
        }
        Ok(Some(time_left))
    }

    async fn hand_back(&mut self) -> Result<Verdict, Trouble> {
        let leaving_since = *self.memory.leaving_since.get_or_insert_with(Instant::now);
        let mut time_left = takeover::creates_in_doubt_for(&self.subject.object, Timestamp::now());
        // A call that did not succeed may have left a write on its way to the cloud.
        if self.subject.decoded.last_state().is_some_and(|state| state != State::Succeeded) {
            time_left = time_left.max(self.shim.options.timings.settle_time.saturating_sub(leaving_since.elapsed()));
        }
        if !time_left.is_zero() {
            let message =
                "Trowel has stopped, and waits for its last requests to the cloud to land before it hands back";
            self.announce("Normal", "HandBackWaits", message.to_owned());
            return Ok(Verdict::Stop(Some(time_left.min(LONGEST_PAUSE))));
        }

        takeover::release(&self.shim.seed, &self.subject.object).await?;
        self.announce("Normal", "HandedBack", "Trowel has handed this object back to the Go extension".to_owned());
        self.shim.metrics.count_handover(self.actuator, "go");
        let key = Key::of(&self.subject.object);
        self.shim.metrics.forget_drift(self.actuator, |other| *other == key);
        Ok(Verdict::Stop(None))
    }

    /// In the mode `per-shoot` every object is marked, so that gardenlet's periodic backup of the Shoot's state has the
    /// marker too. In the mode `all` only a Worker that leaves is, in case the next seed goes Shoot by Shoot.
    async fn mark_for_the_next_seed(&mut self) -> Result<(), Trouble> {
        let subject = &self.subject.decoded;
        let is_leaving = self.actuator == Actuator::Worker && subject.next_operation() == Some(OperationType::Migrate);
        let lacks_marker = self.shim.options.takeover == Mode::PerShoot && !marker::is_on(&self.subject.object);
        // A namespace that is being deleted takes no new Secret.
        if (is_leaving || lacks_marker) && !subject.is_deleting() {
            marker::write(&self.subject.seed, self.actuator.into(), &mut self.subject.object).await?;
        }
        Ok(())
    }

    async fn policy_fault(&self) -> Result<Option<String>, Trouble> {
        let key = Key::of(&self.subject.object);
        Ok(self.shim.admission.check(&self.shim.seed, self.actuator, &self.subject.decoded.spec.r#type, &key).await?)
    }

    fn announce(&mut self, r#type: &str, reason: &str, message: String) {
        if self.memory.announced != message {
            self.shim.seed.event(&self.subject.object, r#type, reason, &message);
            self.memory.announced = message;
        }
    }
}

/// A Shoot does not fall to the Go extension merely because it has moved, or because the mode has changed.
fn when_trowel_had(object: &Value) -> Option<&'static str> {
    if is_owned_in(object, Mode::All) {
        Some("in the mode all")
    } else if !is_owned(object) && marker::has_arrived(object) {
        Some("on its former seed")
    } else {
        None
    }
}

/// What the watch can tell of an object without a request.
#[derive(PartialEq)]
pub enum Standing {
    Trowels,
    Gos,
    /// It has a label that no longer fits, or lacks one. A run must look into that.
    ChangingHands,
}

pub fn standing(shim: &Shim, object: &Value) -> Standing {
    if shim.options.takeover == Mode::All {
        return Standing::Trowels;
    }
    let is_wanted = shim.wanted_namespaces.contains(&Key::of(object).namespace);
    match (is_owned(object), is_wanted) {
        (true, true) if is_owned_in(object, Mode::PerShoot) => Standing::Trowels,
        (false, false) if !marker::has_arrived(object) && !marker::is_left_over(object) => Standing::Gos,
        _ => Standing::ChangingHands,
    }
}
