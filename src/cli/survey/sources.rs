//! Where the clusters come from: files, a live seed cluster, or the files laid over the seed.

use std::{cell::Cell, collections::BTreeSet, num::NonZeroUsize};

use anyhow::ensure;
use serde_json::{Value, json};
use trowel::registry;
use trowel_api::{
    Actuator, Found, Operation,
    call_loop::{self, CallLoop, View},
    client::Client,
    is_deleting,
    json::{self, FieldError, text_at},
    memory::Memory,
    names, patch,
    plan::Plan,
    v1::{ListProvidersResponse, ObjectRef, Query},
};
use trowel_gardener::{Extension, OperationType};
use trowel_kubermatic::{Cluster, Datacenter, DatacenterKind};
use trowel_shim::{ClusterRef, SeedClient, view::Live};

use super::{
    Args,
    answer::Answer,
    coverage::{Coverage, Reads, shared_namespaces},
    edit::edited,
    garden::{self, GardenEdit},
    notice,
};
use crate::cli::{
    kinds::Role,
    manifests::{Manifests, Target},
    selector::Selector,
    service,
};

pub struct Sources {
    pub files: Manifests,
    reads: Reads,
    /// Whether some plan may have read less than a reconcile does.
    has_partial_reads: Cell<bool>,
    selector: Selector,
    seed: Option<SeedClient>,
    kubermatic_namespace: String,
    service: Client,
    served: ListProvidersResponse,
    /// The clusters to look at. Only their names are kept. Each is read when its turn comes.
    pub clusters: BTreeSet<ClusterRef>,
}

#[derive(Clone)]
pub enum Question {
    /// What its next operation would do.
    Next,
    Deletion,
    /// What it owns. This holds the cloud projects that have been searched already.
    Inventory(Vec<String>),
}

impl Sources {
    pub async fn open(args: &Args) -> anyhow::Result<Self> {
        let namespace = args.namespace();
        let selector = args.selector.clone().unwrap_or_default();
        ensure!(
            args.is_live() || args.kubeconfig.context().is_none(),
            "--context needs -n or -A: with -f alone the files stand for a seed, and no live one is read"
        );
        let seeds_namespace = args.is_live().then_some(args.kubermatic_namespace.as_str());
        let files = Manifests::read_into(&args.filename, namespace, seeds_namespace)?;
        if let Some(namespace) = namespace
            && let Some(stray) = files.objects().filter_map(ClusterRef::of).find(|cluster| !cluster.is_in(namespace))
        {
            anyhow::bail!("the files are about {}, and -n names {namespace}", stray.name());
        }
        let mut clusters =
            BTreeSet::from_iter(files.objects().filter(|object| selector.matches(object)).filter_map(ClusterRef::of));
        let mut seed = None;
        if args.is_live() {
            let connected = seed.insert(args.kubeconfig.connect().await?);
            clusters.extend(connected.clusters(namespace, |object| selector.matches(object)).await?);
        }
        if clusters.is_empty() {
            files.warn_of_unread_kinds();
            ensure!(selector.is_empty(), selector.matches_nothing());
            let place = match namespace {
                _ if !args.is_live() => "the files hold".to_owned(),
                Some(namespace) => format!("{namespace} holds"),
                None => "the seed cluster holds".to_owned(),
            };
            anyhow::bail!("{place} no Infrastructure, Worker or Kubermatic Cluster");
        }
        for shoot in files.documents().iter().filter(|document| is_shoot(&document.value)) {
            // Two projects may each have a Shoot of one name.
            let is_distinct = clusters.len() == 1 || !names(&shoot.value).0.is_empty();
            ensure!(
                is_distinct,
                "{}: metadata.namespace is required, unless -n names the Shoot's cluster",
                shoot.source
            );
        }
        let standing_alone = if args.is_live() { None } else { Some(&files) };
        let (service, served) = connect(&args.service, standing_alone, args.concurrency).await?;
        Ok(Self {
            files,
            reads: Reads::default(),
            has_partial_reads: Cell::new(!selector.is_empty()),
            selector,
            seed,
            kubermatic_namespace: args.kubermatic_namespace.clone(),
            service,
            served,
            clusters,
        })
    }

    /// For a command that chooses the Shoots itself, and reads no files.
    pub async fn of_seed(
        seed: SeedClient,
        service: &service::Choice,
        concurrency: NonZeroUsize,
    ) -> anyhow::Result<Self> {
        let (service, served) = connect(service, None, concurrency).await?;
        Ok(Self {
            files: Manifests::new(Vec::new())?,
            reads: Reads::default(),
            has_partial_reads: Cell::new(false),
            selector: Selector::default(),
            seed: Some(seed),
            kubermatic_namespace: String::new(),
            service,
            served,
            clusters: BTreeSet::new(),
        })
    }

    /// Answers for each of the cluster's objects, in the order in which they would be worked on. There is at least one.
    pub async fn ask(&self, cluster: &ClusterRef, question: Question) -> Vec<Answer> {
        let about_cluster = Answer { name: cluster.name().to_owned(), ..Answer::default() };
        let mut answers = match &self.seed {
            None => self.answers_after_edits(&self.files, cluster, &question).await,
            Some(seed) => match seed.objects_of(cluster, &self.kubermatic_namespace).await {
                Ok(live) => {
                    let manifests = self.files.over(live.clone(), edited);
                    let mut answers = self.answers_after_edits(&manifests, cluster, &question).await;
                    if let Some(object) = live.iter().find(|object| Actuator::of(object) == Some(Actuator::Cluster))
                        && let Some(answer) = answers.first_mut()
                    {
                        answer.notices.extend(garden::about_seed(object, &live, &manifests));
                    }
                    answers
                }
                Err(error) => {
                    self.note_partial_read(cluster);
                    return vec![Answer { plan: Plan::failed(error), ..about_cluster }];
                }
            },
        };
        if answers.is_empty() {
            answers.push(Answer { skipped: Some("it has gone since it was listed".to_owned()), ..about_cluster });
        }
        for answer in &mut answers {
            // The subject is large, and an answer may have to wait for its turn to be printed.
            answer.plan.subject = Value::Null;
            if answer.plan.failure.is_some() || answer.operation != Some(Operation::Reconcile.as_str()) {
                self.note_partial_read(cluster);
            }
        }
        answers
    }

    /// What in the files had no part in the plans so far.
    pub fn gaps(&self) -> Vec<Answer> {
        // Those that `-l` has left out were left out on purpose.
        let mut clusters = self.clusters.clone();
        clusters.extend(self.files.objects().filter_map(ClusterRef::of));
        let coverage = Coverage {
            files: &self.files,
            clusters: &clusters,
            shared_namespaces: shared_namespaces(&self.files, &self.kubermatic_namespace),
            are_edits: self.seed.is_some(),
            reads: &self.reads,
            are_reads_partial: self.has_partial_reads.get(),
        };
        coverage.gaps()
    }

    /// On a whole seed some cluster is always skipped or being deleted, so only those of the files count.
    fn note_partial_read(&self, cluster: &ClusterRef) {
        let is_its_own = |object: &Value| {
            let (namespace, name) = names(object);
            matches!(cluster, ClusterRef::Cluster(_))
                || namespace.is_empty()
                || cluster.is_in(namespace)
                || cluster.is_in(name)
        };
        if self.files.objects().any(is_its_own) {
            self.has_partial_reads.set(true);
        }
    }

    /// Derives the cluster's objects first, if the files have its Shoot or its CloudProfile.
    async fn answers_after_edits(
        &self,
        manifests: &Manifests,
        cluster: &ClusterRef,
        question: &Question,
    ) -> Vec<Answer> {
        if matches!(question, Question::Inventory(_)) || !matches!(cluster, ClusterRef::Shoot(_)) {
            return self.answers(manifests, cluster, question).await;
        }
        let edit = GardenEdit::find(&self.files, manifests, cluster.name(), &self.reads);
        // A plan of the live cluster would read as if it were about the edit.
        if self.clusters.len() == 1
            && let Some(stray) = self
                .files
                .objects()
                .find(|object| is_shoot(object) && edit.as_ref().and_then(|edit| edit.shoot) != Some(*object))
        {
            self.reads.note("Shoot", stray);
            let error = FieldError::new("metadata", format!("this is not the Shoot of {}", cluster.name()));
            return vec![self.refusal(stray, &error)];
        }
        let Some(edit) = edit else { return self.answers(manifests, cluster, question).await };
        let is_derived = |object: &&Value| ClusterRef::of(object).as_ref() == Some(cluster);
        if self.seed.is_some()
            && let Some(derived) = self.files.objects().find(is_derived)
        {
            let cause = "gardenlet writes it from the Shoot and the CloudProfile, so plan either those or this";
            return vec![self.refusal(derived, &FieldError::new("spec", cause))];
        }
        match edit.derive() {
            Ok((objects, remarks)) => {
                let mut answers = self.answers(&manifests.with(objects), cluster, question).await;
                garden::amend(&mut answers, remarks);
                for skipped in answers.iter_mut().filter(|answer| answer.skipped.is_some()) {
                    skipped.source = edit.shoot.and_then(|shoot| self.files.locate(&ObjectRef::of(shoot), ""));
                }
                answers
            }
            Err(error) => vec![match edit.shoot {
                Some(shoot) => self.refusal(shoot, &error),
                None => Answer { name: cluster.name().to_owned(), plan: Plan::failed(error), ..Answer::default() },
            }],
        }
    }

    fn refusal(&self, manifest: &Value, error: &FieldError) -> Answer {
        let source = self.files.locate(&ObjectRef::of(manifest), &error.field);
        Answer { source, plan: Plan::failed(error), ..Answer::about(manifest) }
    }

    async fn answers(&self, manifests: &Manifests, cluster: &ClusterRef, question: &Question) -> Vec<Answer> {
        let mut targets = manifests.of(cluster);
        // With a part of a cluster left out, an inventory would call that part's resources unused.
        if !matches!(question, Question::Inventory(_)) {
            targets.retain(|(whole, _)| self.selector.matches(whole));
        }
        if matches!(question, Question::Deletion) {
            targets.reverse();
        }
        let mut answers: Vec<Answer> = Vec::new();
        for (whole, mut target) in targets {
            if let Some(infrastructure) =
                answers.iter().find(|answer| answer.kind == "Infrastructure" && !answer.plan.subject.is_null())
            {
                let Plan { subject, cloud_changes, failure, .. } = &infrastructure.plan;
                target.learn_from(subject, !cloud_changes.is_empty() && failure.is_none());
            }
            answers.push(self.answer(whole, target, question).await);
        }
        answers
    }

    /// `whole` is the object before it was cut down to what the service reads.
    async fn answer(&self, whole: &Value, mut target: Target, question: &Question) -> Answer {
        let mut answer = Answer::about(whole);
        if target.actuator == Actuator::Cluster
            && let Some(seed) = &target.context
        {
            self.reads.note("Seed", seed);
        }
        if target.actuator != Actuator::Cluster
            && let Some(cluster) = &target.context
        {
            let shoot = trowel_gardener::Cluster(cluster);
            answer.aliases = registry::providers().aliases(text_at(whole, "/spec/type"), shoot, &answer.namespace);
        }
        match self.operation(&target, question) {
            Ok(operation) => {
                let surveyed = if let Question::Inventory(surveyed) = question { Some(surveyed.clone()) } else { None };
                if surveyed.is_some() {
                    patch::apply(&mut target.objects.subject, &json!({"metadata": {"deletionTimestamp": null}}));
                }
                answer.operation = Some(operation.as_str());
                answer.plan = self.plan(&target, operation, surveyed).await;
                answer.notices = notice::about(whole, target.context.as_ref().unwrap_or(&Value::Null));
            }
            Err(reason) => answer.skipped = Some(reason),
        }
        if self.seed.is_some() && whole["metadata"]["uid"].is_null() {
            answer.plan.warnings.push("the seed cluster has no such object, so it is planned as a new one".to_owned());
        }
        let field = answer.plan.failure.as_ref().map_or("", |failure| &failure.field);
        Answer { source: self.files.locate(&ObjectRef::of(whole), field), ..answer }
    }

    async fn plan(&self, target: &Target, operation: Operation, surveyed: Option<Vec<String>>) -> Plan {
        let files = &target.objects;
        let context = target.context.as_ref();
        let force = operation == Operation::Delete
            && context.is_some_and(|cluster| trowel_gardener::Cluster(cluster).force_deletion());
        let call_loop = CallLoop { surveyed, force, ..CallLoop::new(target.actuator, operation, context) };
        let live = self
            .seed
            .as_ref()
            .map(|seed| Live::new(seed, files.subject.clone(), context.unwrap_or(&Value::Null), operation));
        match live.transpose() {
            Ok(live) => Plan::of(call_loop, &self.service, &Layers { files, live, reads: &self.reads }).await,
            Err(error) => Plan::failed(error),
        }
    }

    /// The operation that a shim would call, or why it would call none.
    fn operation(&self, target: &Target, question: &Question) -> Result<Operation, String> {
        let subject = &target.objects.subject;
        let context = target.context.as_ref().unwrap_or(&Value::Null);
        let (provider, served) = match target.actuator {
            Actuator::Cluster => (
                Datacenter::provider_of(Cluster(subject), context).map_or("", DatacenterKind::key),
                &self.served.cluster_types,
            ),
            Actuator::Worker => (text_at(subject, "/spec/type"), &self.served.worker_types),
            Actuator::Infrastructure => (text_at(subject, "/spec/type"), &self.served.infrastructure_types),
        };
        // In a file it is more likely a typing mistake, which the service will name.
        if !served.iter().any(|name| name == provider) && self.files.locate(&ObjectRef::of(subject), "").is_none() {
            return Err(format!("the provider {provider:?} is not served"));
        }
        let next = json::decode::<Extension>("", subject).map(|object| object.next_operation());
        match (question, next) {
            (Question::Inventory(_), _) => Ok(Operation::Reconcile),
            (_, Ok(None)) => Err("it has left this seed, or waits for its state".to_owned()),
            (_, Ok(Some(OperationType::Migrate))) => Err("it is leaving this seed".to_owned()),
            (Question::Deletion, _) => Ok(Operation::Delete),
            _ if is_deleting(subject) => Ok(Operation::Delete),
            (_, Ok(Some(OperationType::Restore))) => Ok(Operation::Restore),
            _ => Ok(Operation::Reconcile),
        }
    }
}

fn is_shoot(object: &Value) -> bool {
    Role::of(object) == Role::InTheGarden && object["kind"] == "Shoot"
}

/// Returns the service, and the types that it serves.
async fn connect(
    service: &service::Choice,
    standing_alone: Option<&Manifests>,
    concurrency: NonZeroUsize,
) -> anyhow::Result<(Client, ListProvidersResponse)> {
    // Each cluster comes up once, so only the tokens of the clusters being planned are worth keeping.
    let max_tokens = concurrency.saturating_add(concurrency.get());
    let service = service.client(standing_alone, |settings| {
        settings.service.max_tokens = settings.service.max_tokens.min(max_tokens);
    })?;
    let served = service.providers().await.map_err(|status| anyhow::Error::msg(call_loop::describe(&status)))?;
    Ok((service, served))
}

/// An object in the files hides the live one of its name.
struct Layers<'a> {
    files: &'a Memory,
    live: Option<Live<'a>>,
    reads: &'a Reads,
}

impl View for Layers<'_> {
    type Error = String;

    fn subject(&self) -> &Value {
        &self.files.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        let mut found = match &self.live {
            Some(live) => live.fetch(queries).await?,
            None => Vec::new(),
        };
        found.retain(|live| self.files.of_kind(&live.query.kind).all(|file| names(file) != names(&live.object)));
        for from_file in self.files.fetch(queries).await? {
            if Role::of(&from_file.object) == Role::Ordinary {
                self.reads.note(&from_file.query.kind, &from_file.object);
            }
            found.push(from_file);
        }
        Ok(found)
    }
}
