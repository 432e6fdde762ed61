//! The life of a cloud resource, sequenced once for all of them: find, create, repair, delete.
//!
//! A write that fails may have happened all the same, so it is never repeated blindly. The
//! resource is looked up again, and what is found decides. `pending.rs` deals with creates that land
//! later still, and `absence.rs` with reads that are stale.

use std::time::Duration;

use trowel_api::{
    UNKNOWN,
    v1::{CloudChange, Difference, cloud_change::Action, progress::State, resource::Standing},
};

use crate::{
    Error, Kind, Pass, Result,
    pass::{Label, StepResult},
};

/// How long a call waits in all for a throttled cloud before it gives up deleting its own duplicate.
const MAX_UNDO_WAIT: Duration = Duration::from_secs(10);
const MIN_UNDO_PAUSE: Duration = Duration::from_secs(1);

/// How to find and delete one resource. That needs fewer inputs than creating it, so that a broken
/// configuration does not block a deletion.
pub trait Resource: Sync {
    /// The resource as the cloud describes it.
    type Found: Send + Sync;

    /// Names it in progress reports and errors. Pending creates are stored under this name too.
    fn label(&self) -> Label<'_>;

    /// The cloud's ID, or an empty string if it has none worth showing.
    fn id(found: &Self::Found) -> &str;

    /// Looks for it once. The pass repeats the look where a stale read could mislead.
    fn find(&self) -> impl Future<Output = Result<Option<Self::Found>>> + Send;

    /// Deletes it. After an error, the pass looks again to see whether it has gone all the same.
    fn delete(&self, found: &Self::Found) -> impl Future<Output = Result<()>> + Send;

    /// Stores its ID in the pass's state, or with `None` removes it.
    fn record(&self, _found: Option<&Self::Found>) {}

    /// Its ID in the pass's state.
    fn recorded(&self) -> Option<String> {
        None
    }

    /// Whether there is reason to think that it exists, so that one "not there" is not believed.
    fn is_expected(&self) -> bool {
        self.recorded().is_some()
    }

    /// Other resources of its name that are provably the cluster's own, and so were made by mistake. They are deleted,
    /// so the cloud must refuse to delete one that is in use. Finding them should cost no further request.
    fn duplicates(&self, _kept: &Self::Found) -> impl Future<Output = Result<Vec<Self::Found>>> + Send {
        async { Ok(Vec::new()) }
    }

    /// For a cloud whose names are not unique: deletes what was just made if somebody else made one too, and returns
    /// whether it did.
    fn undo_if_duplicate(&self, _made: &Self::Found) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }

    /// For a cloud that deletes in the background: fails with [`Kind::Waiting`] until the deletion has finished.
    fn confirm_gone(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// What a resource should look like.
pub trait Spec<R: Resource>: Sync {
    /// Lists what must change, or for a missing resource what it will be given. An empty list means that no update is
    /// sent.
    fn diff(&self, found: Option<&R::Found>) -> Vec<Difference>;

    /// Whether its parent has just been created, so that the look before the create can be skipped. Return `true` only
    /// where the cloud refuses a second one.
    fn is_surely_missing(&self) -> bool {
        false
    }

    /// Whether a create that lands late does no harm: the cloud refuses a second one, and the resource
    /// cannot outlast what it belongs in. Any other create is announced first, which takes another call.
    fn is_safe_to_repeat(&self) -> bool {
        false
    }

    /// Makes the resource with one write. Whatever that cannot set is left to `update`.
    fn create(&self) -> impl Future<Output = Result<R::Found>> + Send;

    /// Whether an update that lands after the cluster's deletion would leave something behind on a resource that stays.
    /// Such an update is announced like a create.
    fn can_update_outlast_the_cluster(&self) -> bool {
        false
    }

    /// Applies what `diff` has listed. It is not needed if `diff` never finds anything in an existing resource.
    fn update(&self, _found: &R::Found) -> impl Future<Output = Result<R::Found>> + Send {
        async { Err(Kind::Platform.because("it cannot be changed")) }
    }

    /// What `create` or `update` would return, for a dry run.
    fn planned(&self, found: Option<R::Found>) -> R::Found;

    /// Fails unless the resource is fit for use.
    fn check(&self, _found: &R::Found) -> Result<()> {
        Ok(())
    }
}

/// What exists after a create.
struct Created<T> {
    found: T,
    /// `false` if the request failed, and the resource was then found. Another call may have made it.
    is_by_this_request: bool,
}

impl Pass<'_> {
    /// Reads a resource that the cluster uses but does not own.
    pub async fn read<T>(
        &self,
        label: Label<'_>,
        lookup: impl Future<Output = Result<T>>,
        id: fn(&T) -> &str,
    ) -> StepResult<T> {
        self.show(label, State::Running, "reading", "");
        let found = self.about(label, lookup.await)?;
        self.show(label, State::Unchanged, "found", id(&found));
        self.list(label, Standing::Used, id(&found));
        Ok(found)
    }

    /// Reports that what [`Self::find`] found belongs to somebody else, and is left as it is.
    pub fn leave<R: Resource>(&self, resource: &R, found: R::Found) -> R::Found {
        self.keep(resource, found, false)
    }

    /// Like [`Self::leave`], for a resource that is never changed but may be the cluster's own.
    pub fn keep<R: Resource>(&self, resource: &R, found: R::Found, is_own: bool) -> R::Found {
        self.show(resource.label(), State::Unchanged, "found", R::id(&found));
        self.list(resource.label(), if is_own { Standing::Owned } else { Standing::Used }, R::id(&found));
        found
    }

    /// Brings a resource in line with its spec.
    pub async fn ensure<R: Resource>(&self, resource: &R, spec: &impl Spec<R>) -> StepResult<R::Found> {
        let label = resource.label();
        self.show(label, State::Running, "reading", "");
        // Boxed, because a pass nests many of these, and an unoptimised build copies each on the stack.
        let (found, action) = self.about(label, Box::pin(self.converge(resource, spec)).await)?;
        resource.record(Some(&found));
        match spec.check(&found) {
            Ok(()) => {}
            Err(error) if self.is_dry_run() && error.kind == Kind::Waiting => self.warn(error.context(label).message),
            Err(error) => return Err(self.stop_step(label, error)),
        }
        match action {
            Some(action) => self.show_done(label, action, R::id(&found)),
            None => self.show(label, State::Unchanged, "unchanged", R::id(&found)),
        }
        Ok(found)
    }

    /// Looks for the resource. If it is expected to exist, the look is repeated until no read can be stale.
    pub async fn find<R: Resource>(&self, resource: &R) -> StepResult<Option<R::Found>> {
        self.about(resource.label(), self.look(resource).await)
    }

    /// Deletes what [`Self::find`] found, if anything.
    pub async fn remove<R: Resource>(&self, resource: &R, found: Option<&R::Found>) -> StepResult<()> {
        let label = resource.label();
        let Some(found) = found else {
            if !self.is_dry_run() {
                self.about(label, self.pending_creates().rule_out(label))?;
            }
            resource.record(None);
            return Ok(());
        };
        self.pending_creates().resolve(label);
        // The duplicates go first, while the state still says which one is the original.
        for duplicate in self.about(label, resource.duplicates(found).await)? {
            self.about(label, Box::pin(self.delete_duplicate(resource, &duplicate)).await)?;
        }
        self.about(label, Box::pin(self.delete(resource, found)).await)?;
        // No checkpoint is needed, since a stored ID of a deleted resource does no harm.
        resource.record(None);
        self.show_done(label, Action::Delete, R::id(found));
        Ok(())
    }

    pub async fn find_and_remove<R: Resource>(&self, resource: &R) -> StepResult<()> {
        self.remove(resource, self.find(resource).await?.as_ref()).await
    }

    async fn look<R: Resource>(&self, resource: &R) -> Result<Option<R::Found>> {
        let label = resource.label();
        let found = if resource.is_expected() {
            Box::pin(self.look_until_sure(label, || resource.find())).await?
        } else {
            resource.find().await?
        };
        if found.is_some() {
            self.pending_creates().resolve(label);
        }
        Ok(found)
    }

    async fn converge<R: Resource>(&self, resource: &R, spec: &impl Spec<R>) -> Result<(R::Found, Option<Action>)> {
        let label = resource.label();
        let found = if spec.is_surely_missing() { None } else { self.look(resource).await? };
        let Some(found) = found else {
            self.list(label, Standing::Missing, &resource.recorded().unwrap_or_default());
            let differences = spec.diff(None);
            let make = async {
                let made = if self.is_dry_run() { spec.planned(None) } else { self.create(resource, spec).await? };
                self.note_created(R::id(&made));
                self.note(label, Action::Create, R::id(&made), differences.clone());
                let finished = self.is_dry_run() || spec.diff(Some(&made)).is_empty();
                if finished { Ok(made) } else { self.update(resource, spec, &made).await }
            };
            let made = self.recording(label, Action::Create, "", &differences, make).await?;
            return Ok((made, Some(Action::Create)));
        };
        resource.record(Some(&found));
        self.list(label, Standing::Owned, R::id(&found));
        Box::pin(self.remove_unused_duplicates(resource, &found)).await?;
        let differences = spec.diff(Some(&found));
        let name = label.to_string();
        let change = Label { kind: "change to", name: &name };
        if differences.is_empty() {
            self.pending_creates().resolve(change);
            return Ok((found, None));
        }
        let updated = if self.is_dry_run() {
            spec.planned(Some(found))
        } else {
            let update = self.update(resource, spec, &found);
            let update = Box::pin(self.recording(label, Action::Update, R::id(&found), &differences, update));
            if spec.can_update_outlast_the_cluster() { self.send_create(change, update).await? } else { update.await? }
        };
        self.note(label, Action::Update, R::id(&updated), differences);
        Ok((updated, Some(Action::Update)))
    }

    async fn create<R: Resource>(&self, resource: &R, spec: &impl Spec<R>) -> Result<R::Found> {
        let create = self.create_or_find(resource, spec);
        let created =
            if spec.is_safe_to_repeat() { create.await? } else { self.send_create(resource.label(), create).await? };
        let id = R::id(&created.found);
        self.record_id(id);
        resource.record(Some(&created.found));
        self.checkpoint();
        let undo =
            || self.recording(resource.label(), Action::Delete, id, &[], undo_if_duplicate(resource, &created.found));
        if created.is_by_this_request && undo().await? {
            resource.record(None);
            self.checkpoint();
            return Err(Kind::Waiting.because("another call created one at the same time, so ours was deleted"));
        }
        Ok(created.found)
    }

    async fn create_or_find<R: Resource>(&self, resource: &R, spec: &impl Spec<R>) -> Result<Created<R::Found>> {
        let label = resource.label();
        self.show(label, State::Running, "creating", "");
        let error = match spec.create().await {
            Ok(found) => return Ok(Created { found, is_by_this_request: true }),
            Err(error) => error,
        };
        // The cloud may be refusing a second one while its reads do not show the first yet.
        let found = if spec.is_safe_to_repeat() && matches!(error.kind, Kind::Exists | Kind::Configuration) {
            self.doubt_absence(label);
            self.look_until_sure(label, || resource.find()).await?
        } else {
            look_again(resource, &error).await
        };
        match found {
            Some(found) => Ok(Created { found, is_by_this_request: false }),
            None => Err(failed(Action::Create, error)),
        }
    }

    async fn remove_unused_duplicates<R: Resource>(&self, resource: &R, kept: &R::Found) -> Result<()> {
        for duplicate in resource.duplicates(kept).await? {
            // The cluster works without this, so it is no reason to fail.
            if let Err(error) = self.delete_duplicate(resource, &duplicate).await {
                self.warn(error.context(resource.label()).to_string());
            }
        }
        Ok(())
    }

    async fn delete_duplicate<R: Resource>(&self, resource: &R, duplicate: &R::Found) -> Result<()> {
        let id = R::id(duplicate);
        if !self.is_dry_run()
            && let Err(error) =
                self.recording(resource.label(), Action::Delete, id, &[], resource.delete(duplicate)).await
            && error.kind != Kind::Gone
        {
            return Err(error.context(format_args!("cannot delete its duplicate {id}")));
        }
        self.note(resource.label(), Action::Delete, id, Vec::new());
        Ok(())
    }

    async fn update<R: Resource>(&self, resource: &R, spec: &impl Spec<R>, found: &R::Found) -> Result<R::Found> {
        self.show(resource.label(), State::Running, "updating", R::id(found));
        match spec.update(found).await {
            Ok(updated) => Ok(updated),
            Err(error) => match look_again(resource, &error).await {
                Some(found) if spec.diff(Some(&found)).is_empty() => Ok(found),
                _ => Err(failed(Action::Update, error)),
            },
        }
    }

    async fn delete<R: Resource>(&self, resource: &R, found: &R::Found) -> Result<()> {
        let label = resource.label();
        let id = R::id(found);
        if self.is_dry_run() {
            self.note(label, Action::Delete, id, Vec::new());
            return Ok(());
        }
        self.show(label, State::Running, "deleting", id);
        self.recording(label, Action::Delete, id, &[], self.delete_or_miss(resource, found)).await?;
        self.note(label, Action::Delete, id, Vec::new());
        resource.confirm_gone().await
    }

    /// Succeeds if the resource has gone, even though the request has failed.
    async fn delete_or_miss<R: Resource>(&self, resource: &R, found: &R::Found) -> Result<()> {
        let Err(error) = resource.delete(found).await else { return Ok(()) };
        if matches!(error.kind, Kind::Waiting | Kind::Unauthenticated) {
            return Err(failed(Action::Delete, error));
        }
        // It was there a moment ago, so not even the cloud's own "not found" is believed at once.
        let label = resource.label();
        self.doubt_absence(label);
        let is_still_there = || async { Ok(resource.find().await?.filter(|other| R::id(other) == R::id(found))) };
        match self.look_until_sure(label, is_still_there).await {
            Ok(None) => Ok(()),
            Ok(Some(_)) if error.kind == Kind::Gone => {
                Err(Kind::Waiting.because("the cloud lists it, but says that there is none to delete"))
            }
            _ => Err(failed(Action::Delete, error)),
        }
    }

    /// Lists a change to the resource in the outcome, whether made or planned.
    pub fn note(&self, label: Label<'_>, action: Action, id: &str, differences: Vec<Difference>) {
        let kind = label.kind.to_owned();
        let name = label.name.to_owned();
        let id = id.to_owned();
        self.changed(CloudChange { action: action.into(), kind, name, id, differences });
    }

    fn show_done(&self, label: Label<'_>, action: Action, id: &str) {
        let (verb, _, past) = action.words();
        let message = if self.is_dry_run() { format!("would {verb}") } else { past.to_owned() };
        self.show(label, State::Changed, &message, if id == UNKNOWN { "" } else { id });
    }
}

/// If two calls each created the resource, only this call knows which copy is its own. It therefore waits for a
/// throttled cloud, instead of leaving the duplicate to a later pass.
async fn undo_if_duplicate<R: Resource>(resource: &R, made: &R::Found) -> Result<bool> {
    let mut time_left = MAX_UNDO_WAIT;
    loop {
        let result = resource.undo_if_duplicate(made).await;
        let Some(asked) = result.as_ref().err().and_then(Error::pause) else { return result };
        let pause = asked.max(MIN_UNDO_PAUSE);
        if pause > time_left {
            return result;
        }
        time_left -= pause;
        tokio::time::sleep(pause).await;
    }
}

/// Looks for the resource after a failed write. `None` if it is missing, or if that cannot be told.
///
/// This follows a refusal as well as a lost reply, because a cloud refuses what another call has just done.
async fn look_again<R: Resource>(resource: &R, error: &Error) -> Option<R::Found> {
    match error.kind {
        Kind::Waiting | Kind::Unauthenticated => None,
        _ => resource.find().await.ok().flatten(),
    }
}

fn failed(action: Action, error: Error) -> Error {
    match error.kind {
        Kind::Waiting => error,
        _ => error.context(format_args!("cannot {} it", action.words().0)),
    }
}
