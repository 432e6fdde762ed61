//! One run over a cluster's cloud resources: whom it reports to, and what it has gathered.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use trowel_api::v1::{Blocker, CloudChange, Progress, cloud_change::Action, progress, resource::Standing};

use crate::{Allowance, Error, InventoryCollector, Kind, PendingCreates, Result};

/// What is stored between passes. It is a hint: every resource can be found without it.
pub type State = BTreeMap<String, String>;

/// The call that a pass runs for.
pub trait Caller: Sync {
    fn progress(&self, progress: Progress);

    fn checkpoint(&self, state: &State);

    /// Why no further write may start, if that is so.
    fn interruption(&self) -> Option<&'static str>;

    fn allowance(&self) -> &Allowance;

    fn pending_creates(&self) -> &PendingCreates;

    /// `None` unless the call takes an inventory.
    fn inventory(&self) -> Option<&InventoryCollector>;
}

pub struct Pass<'a> {
    caller: &'a dyn Caller,
    dry_run: bool,
    record: Mutex<Record>,
    /// The labels of the resources that every look has missed.
    absent: Mutex<HashSet<String>>,
    /// Reads are shared only within one generation.
    read_generation: Arc<AtomicU64>,
}

/// What a pass came to. It succeeded if there are no errors.
#[derive(Default)]
pub struct Record {
    pub state: State,
    pub changes: Vec<CloudChange>,
    pub warnings: Vec<String>,
    pub errors: Vec<Error>,
}

/// A step did not finish, and the pass has the reason. Only what depends on the step stops with it.
#[derive(Clone, Copy, Debug)]
pub struct Stopped(());

pub type StepResult<T> = Result<T, Stopped>;

/// Runs steps side by side. Each runs to its end, so that no write is abandoned half-way.
pub async fn all(steps: Vec<impl Future<Output = StepResult<()>>>) -> StepResult<()> {
    futures::future::join_all(steps).await.into_iter().collect()
}

/// Names a step after its resource.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub kind: &'static str,
    pub name: &'a str,
}

impl<'a> Pass<'a> {
    pub fn new(caller: &'a dyn Caller, dry_run: bool, state: State) -> Self {
        caller.pending_creates().expire();
        let record = Mutex::new(Record { state, ..Record::default() });
        Self { caller, dry_run, record, absent: Mutex::default(), read_generation: Arc::default() }
    }

    pub fn finish(self) -> Record {
        self.record.into_inner()
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn allowance(&self) -> &Allowance {
        self.caller.allowance()
    }

    pub fn inventory(&self) -> Option<&InventoryCollector> {
        self.caller.inventory()
    }

    pub fn pending_creates(&self) -> &PendingCreates {
        self.caller.pending_creates()
    }

    pub fn is_known_absent(&self, label: Label<'_>) -> bool {
        self.absent.lock().contains(&label.to_string())
    }

    pub fn note_absent(&self, label: Label<'_>) {
        self.absent.lock().insert(label.to_string());
    }

    /// For when the cloud has since given a sign that it may exist after all.
    pub fn doubt_absence(&self, label: Label<'_>) {
        self.absent.lock().remove(&label.to_string());
    }

    pub fn read_generation(&self) -> Arc<AtomicU64> {
        self.read_generation.clone()
    }

    /// Makes the next reads go to the cloud again.
    pub fn forget_reads(&self) {
        self.read_generation.fetch_add(1, Ordering::Relaxed);
    }

    /// The changes that a dry run has come to so far. A real run has no plan.
    pub fn plan(&self) -> Vec<CloudChange> {
        if self.dry_run { self.record.lock().changes.clone() } else { Vec::new() }
    }

    pub fn has_created(&self, id: &str) -> bool {
        self.record.lock().changes.iter().any(|change| change.action() == Action::Create && change.id == id)
    }

    /// The blockers that the errors of this kind have named so far.
    pub fn blockers_of(&self, kind: Kind) -> Vec<Blocker> {
        let record = self.record.lock();
        record.errors.iter().filter(|error| error.kind == kind).flat_map(|error| error.blockers.clone()).collect()
    }

    pub fn may_go_on(&self) -> Result<()> {
        self.caller.interruption().map_or(Ok(()), |reason| Err(Kind::Waiting.because(reason)))
    }

    pub fn recall(&self, key: &str) -> Option<String> {
        self.record.lock().state.get(key).cloned()
    }

    pub fn recall_all(&self) -> State {
        self.record.lock().state.clone()
    }

    pub fn remember(&self, key: &str, value: &str) {
        self.record.lock().state.insert(key.to_owned(), value.to_owned());
    }

    pub fn forget(&self, key: &str) {
        self.record.lock().state.remove(key);
    }

    pub fn remember_or_forget(&self, key: &str, value: Option<&str>) {
        match value {
            Some(value) => self.remember(key, value),
            None => self.forget(key),
        }
    }

    pub fn forget_all_but(&self, kept: &str) {
        self.record.lock().state.retain(|key, _| key == kept);
    }

    pub fn checkpoint(&self) {
        if !self.dry_run {
            self.caller.checkpoint(&self.record.lock().state);
        }
    }

    pub fn warn(&self, warning: String) {
        self.record.lock().warnings.push(warning);
    }

    pub fn changed(&self, change: CloudChange) {
        self.record.lock().changes.push(change);
    }

    pub fn show(&self, label: Label<'_>, state: progress::State, message: &str, id: &str) {
        let step = label.to_string();
        let message = message.to_owned();
        let id = id.to_owned();
        self.caller.progress(Progress { step, state: state.into(), message, id });
    }

    /// Ends the pass, or a branch of it, for a reason that belongs to no one resource.
    pub fn stop(&self, error: Error) -> Stopped {
        self.record.lock().errors.push(error);
        Stopped(())
    }

    /// Stops if the result is an error.
    pub fn check<T>(&self, result: Result<T, impl Into<Error>>) -> StepResult<T> {
        result.map_err(|error| self.stop(error.into()))
    }

    /// Stops the step with this label if the result is an error.
    pub fn about<T>(&self, label: Label<'_>, result: Result<T>) -> StepResult<T> {
        result.map_err(|error| self.stop_step(label, error))
    }

    pub fn stop_step(&self, label: Label<'_>, error: Error) -> Stopped {
        let state = if error.kind == Kind::Waiting { progress::State::Waiting } else { progress::State::Failed };
        self.show(label, state, &error.to_string(), "");
        if error.is_absence {
            self.list(label, Standing::Missing, "");
        }
        self.stop(error.context(label))
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
