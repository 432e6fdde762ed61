//! One run over a cluster's cloud resources: whom it reports to, and what it has gathered.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use trowel_api::v1::{Blocker, ChangeRecord, CloudChange, Progress, Quota, Resource, progress, resource::Standing};

pub use crate::label::Label;
use crate::{Allowance, Error, InventoryCollector, Kind, PendingCreates, Result};

/// What is stored between passes. It is a hint: every resource can be found without it.
pub type State = BTreeMap<String, String>;

/// The call that a pass runs for.
pub trait Caller: Sync {
    /// Reports the state of one step.
    fn progress(&self, progress: Progress);

    /// Logs and reports a write to the cloud.
    fn record(&self, record: ChangeRecord);

    /// Hands over the state so far, so that it survives a call that is cut off.
    fn checkpoint(&self, state: &State);

    /// Why no further write may start, if that is so.
    fn interruption(&self) -> Option<&'static str>;

    /// The call's access to the request budget.
    fn allowance(&self) -> &Allowance;

    /// The creates of the call's object whose outcome is not known.
    fn pending_creates(&self) -> &PendingCreates;

    /// `None` unless the call takes an inventory.
    fn inventory(&self) -> Option<&InventoryCollector>;
}

/// One run, real or dry, over a cluster's resources. Steps that run side by side share it.
///
/// Most providers need only [`Pass::ensure`], [`Pass::read`] and [`Pass::find_and_remove`].
pub struct Pass<'a> {
    caller: &'a dyn Caller,
    dry_run: bool,
    record: Mutex<Record>,
    /// The labels of the resources that every look has missed.
    absent: Mutex<HashSet<String>>,
    /// The IDs of the resources that this pass has created.
    created: Mutex<HashSet<String>>,
    /// Reads are shared only within one generation.
    read_generation: Arc<AtomicU64>,
}

/// The result of a pass. It succeeded if there are no errors.
#[derive(Default)]
pub struct Record {
    pub state: State,
    pub changes: Vec<CloudChange>,
    pub warnings: Vec<String>,
    pub quotas: Vec<Quota>,
    pub errors: Vec<Error>,
}

/// Shows that a step did not finish, and that the pass has recorded why. Only what depends on the step stops with it.
#[derive(Clone, Copy, Debug)]
pub struct Stopped(());

/// A result whose error is already recorded in the pass. [`Pass::check`] and [`Pass::about`] make one.
pub type StepResult<T> = Result<T, Stopped>;

/// Runs steps side by side. Each runs to its end, so that no write is abandoned half-way.
pub async fn all(steps: Vec<impl Future<Output = StepResult<()>>>) -> StepResult<()> {
    futures::future::join_all(steps).await.into_iter().collect()
}

impl<'a> Pass<'a> {
    /// `state` is what the previous pass has stored.
    pub fn new(caller: &'a dyn Caller, dry_run: bool, state: State) -> Self {
        caller.pending_creates().expire();
        let record = Mutex::new(Record { state, ..Record::default() });
        Self {
            caller,
            dry_run,
            record,
            absent: Mutex::default(),
            created: Mutex::default(),
            read_generation: Arc::default(),
        }
    }

    pub fn finish(self) -> Record {
        self.record.into_inner()
    }

    pub(crate) fn caller(&self) -> &dyn Caller {
        self.caller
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

    /// Whether this pass has already made sure that the resource does not exist.
    pub fn is_known_absent(&self, label: Label<'_>) -> bool {
        self.absent.lock().contains(&label.to_string())
    }

    /// Spares later steps of this pass the repeated looks for the resource.
    pub fn note_absent(&self, label: Label<'_>) {
        self.absent.lock().insert(label.to_string());
    }

    /// Takes back [`Self::note_absent`], because the cloud has since given a sign that the resource may exist.
    pub fn doubt_absence(&self, label: Label<'_>) {
        self.absent.lock().remove(&label.to_string());
    }

    /// The counter that [`Self::forget_reads`] raises, for [`crate::reads::Reads`].
    pub fn read_generation(&self) -> Arc<AtomicU64> {
        self.read_generation.clone()
    }

    /// Makes the next reads go to the cloud again.
    pub fn forget_reads(&self) {
        self.read_generation.fetch_add(1, Ordering::Relaxed);
    }

    /// The changes that a dry run has planned so far. A real run has no plan.
    pub fn plan(&self) -> Vec<CloudChange> {
        if self.dry_run { self.record.lock().changes.clone() } else { Vec::new() }
    }

    /// Whether this pass has created the resource with this ID, or in a dry run would have.
    pub fn has_created(&self, id: &str) -> bool {
        self.created.lock().contains(id)
    }

    pub(crate) fn note_created(&self, id: &str) {
        self.created.lock().insert(id.to_owned());
    }

    /// The blockers that the errors of this kind have named so far.
    pub fn blockers_of(&self, kind: Kind) -> Vec<Blocker> {
        let record = self.record.lock();
        record.errors.iter().filter(|error| error.kind == kind).flat_map(|error| error.blockers.clone()).collect()
    }

    /// Fails with [`Kind::Waiting`] once the call has been interrupted.
    pub fn may_go_on(&self) -> Result<()> {
        match self.caller.interruption() {
            Some(reason) => Err(Kind::Waiting.because(reason)),
            None => Ok(()),
        }
    }

    /// Reads a value of the [`State`].
    pub fn recall(&self, key: &str) -> Option<String> {
        self.record.lock().state.get(key).cloned()
    }

    pub fn recall_all(&self) -> State {
        self.record.lock().state.clone()
    }

    /// Sets a value of the [`State`].
    pub fn remember(&self, key: &str, value: &str) {
        self.record.lock().state.insert(key.to_owned(), value.to_owned());
    }

    /// Removes a value from the [`State`].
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

    /// Sends the state to the caller now, in case the call is cut off. A dry run sends nothing.
    pub fn checkpoint(&self) {
        if !self.dry_run {
            self.caller.checkpoint(&self.record.lock().state);
        }
    }

    pub fn warn(&self, warning: String) {
        self.record.lock().warnings.push(warning);
    }

    pub(crate) fn add_quota(&self, quota: Quota) {
        self.record.lock().quotas.push(quota);
    }

    /// Lists a change to the cloud in the outcome, whether made or planned.
    pub fn changed(&self, change: CloudChange) {
        self.record.lock().changes.push(change);
    }

    /// Reports a step's progress. `id` is empty if the resource's ID is not known.
    pub fn show(&self, label: Label<'_>, state: progress::State, message: &str, id: &str) {
        let step = label.to_string();
        let message = message.to_owned();
        let id = id.to_owned();
        self.caller.progress(Progress { step, state: state.into(), message, id });
    }

    /// Adds a resource to the inventory, if the call takes one. It replaces any earlier entry for the same resource.
    pub fn list(&self, label: Label<'_>, standing: Standing, id: &str) {
        if let Some(inventory) = self.inventory() {
            inventory.add(label, standing, id);
        }
    }

    /// Searches the whole project for any cluster's resources, if the call takes an inventory.
    ///
    /// `scope` names the project, and `search` runs only if no earlier call has searched it. Outside an inventory,
    /// neither future runs.
    pub async fn survey(
        &self,
        scope: impl Future<Output = Result<String>>,
        search: impl Future<Output = Result<Vec<Resource>>>,
    ) {
        let Some(inventory) = self.inventory() else { return };
        let attempt = async {
            let scope = scope.await?;
            if !inventory.has_surveyed(&scope) {
                let marked = search.await?;
                inventory.set_survey(scope, marked);
            }
            Ok(())
        };
        let searched: Result<()> = attempt.await;
        if let Err(error) = searched {
            self.stop(error.context("cannot search the project"));
        }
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

    /// Records the error with the label in front, and shows the step as waiting or failed.
    pub fn stop_step(&self, label: Label<'_>, error: Error) -> Stopped {
        let state = if error.kind == Kind::Waiting { progress::State::Waiting } else { progress::State::Failed };
        self.show(label, state, &error.to_string(), "");
        if error.is_absence {
            self.list(label, Standing::Missing, "");
        }
        self.stop(error.context(label))
    }
}
