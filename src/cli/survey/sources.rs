//! Where the clusters come from: files, a live seed cluster, or the files laid over the seed.

use std::{cell::Cell, collections::BTreeSet};

use anyhow::ensure;
use serde::Serialize;
use serde_json::{Value, json};
use trowel::registry;
use trowel_api::{
    Actuator, Found, Operation,
    call_loop::{self, CallLoop, View},
    client::Client,
    is_deleting,
    json::{self, text_at},
    memory::Memory,
    names, patch,
    plan::Plan,
    v1::{ListProvidersResponse, ObjectRef, Pool, Query, pool::Effect},
};
use trowel_gardener::{Extension, OperationType};
use trowel_kubermatic::{Cluster, Datacenter, DatacenterKind};
use trowel_shim::{ClusterRef, SeedClient, view::Live};

use super::{
    Args,
    coverage::{Coverage, Reads, shared_namespaces},
    edit::edited,
    notice::{self, Notice},
};
use crate::cli::{
    kinds::Role,
    manifests::{Manifests, Namespace},
    selector::Selector,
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
    /// Only their names are kept. Each is read when its turn comes.
    pub units: BTreeSet<ClusterRef>,
}

#[derive(Clone)]
pub enum Question {
    /// What its next operation would do.
    Next,
    Deletion,
    /// With the projects that are searched already.
    Inventory(Vec<String>),
}

/// The plan for one object. This is also the JSON output.
#[derive(Default, Serialize)]
pub struct Answer {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub operation: Option<&'static str>,
    /// Why Trowel would leave it alone.
    pub skipped: Option<String>,
    /// The file and line of the manifest or, after a failure, of the field at fault.
    pub source: Option<String>,
    pub notices: Vec<Notice>,
    /// What else a Shoot is called in the cloud. The service says so too, but only if it takes the call.
    #[serde(skip)]
    pub aliases: Vec<String>,
    #[serde(flatten)]
    pub plan: Plan,
}

impl Answer {
    pub fn about(object: &Value) -> Self {
        let ObjectRef { kind, namespace, name, .. } = ObjectRef::of(object);
        Self { kind, namespace, name, ..Self::default() }
    }

    /// Whether there is more to say of it than that it is unchanged or skipped.
    pub fn is_news(&self) -> bool {
        let plan = &self.plan;
        let is_stirring =
            |pool: &Pool| pool.outdated > 0 || pool.effect() == Effect::Held || !pool.hold_notes.is_empty();
        plan.has_changes()
            || plan.failure.is_some()
            || plan.pools.iter().any(is_stirring)
            || !plan.warnings.is_empty()
            || !self.notices.is_empty()
    }
}

impl Sources {
    pub async fn open(args: &Args) -> anyhow::Result<Self> {
        let namespace = args.namespace();
        let selector = args.selector.clone().unwrap_or_default();
        ensure!(
            args.is_live() || args.kubeconfig.context().is_none(),
            "--context needs -n or -A: with -f alone the files stand for a seed, and no live one is read"
        );
        let files = Manifests::read_into(&args.filename, namespace)?;
        if let Some(namespace) = namespace
            && let Some(stray) = files.objects().filter_map(ClusterRef::of).find(|unit| !unit.is_in(namespace))
        {
            anyhow::bail!("the files are about {}, and -n names {namespace}", stray.name());
        }
        let mut units =
            BTreeSet::from_iter(files.objects().filter(|it| selector.matches(it)).filter_map(ClusterRef::of));
        let mut seed = None;
        if args.is_live() {
            let connected = seed.insert(args.kubeconfig.connect().await?);
            units.extend(connected.units(namespace, |object| selector.matches(object)).await?);
        }
        if units.is_empty() {
            files.warn_of_unread_kinds();
            ensure!(selector.is_empty(), selector.matches_nothing());
            let place = match namespace {
                _ if !args.is_live() => "the files hold".to_owned(),
                Some(namespace) => format!("{namespace} holds"),
                None => "the seed cluster holds".to_owned(),
            };
            anyhow::bail!("{place} no Infrastructure, Worker or Kubermatic Cluster");
        }
        // Each cluster comes up once, so only the tokens of those in hand are worth keeping.
        let in_hand = args.concurrency.saturating_add(args.concurrency.get());
        let standing_alone = Some(&files).filter(|_| !args.is_live());
        let service = args.service.client(standing_alone, |settings| {
            settings.service.max_tokens = settings.service.max_tokens.min(in_hand)
        })?;
        let served = service.providers().await.map_err(|status| anyhow::Error::msg(call_loop::describe(&status)))?;
        Ok(Self {
            files,
            reads: Reads::default(),
            has_partial_reads: Cell::new(!selector.is_empty()),
            selector,
            seed,
            kubermatic_namespace: args.kubermatic_namespace.clone(),
            service,
            served,
            units,
        })
    }

    /// For each of the cluster's objects, in the order in which they would be worked on. Never empty.
    pub async fn ask(&self, unit: &ClusterRef, question: Question) -> Vec<Answer> {
        let about_unit = Answer { name: unit.name().to_owned(), ..Answer::default() };
        let mut answers = match &self.seed {
            None => self.answers(&self.files, unit, &question).await,
            Some(seed) => match seed.objects_of(unit, &self.kubermatic_namespace).await {
                Ok(live) => self.answers(&self.files.over(live, edited), unit, &question).await,
                Err(error) => {
                    self.note_partial_read(unit);
                    return vec![Answer { plan: Plan::failed(error), ..about_unit }];
                }
            },
        };
        if answers.is_empty() {
            answers.push(Answer { skipped: Some("it has gone since it was listed".to_owned()), ..about_unit });
        }
        for answer in &mut answers {
            // It is large, and an answer may have to wait for its turn to be printed.
            answer.plan.subject = Value::Null;
            if answer.plan.failure.is_some() || answer.operation != Some(Operation::Reconcile.as_str()) {
                self.note_partial_read(unit);
            }
        }
        answers
    }

    /// What in the files had no part in the plans so far.
    pub fn gaps(&self) -> Vec<Answer> {
        // Those that `-l` has left out were left out on purpose.
        let mut units = self.units.clone();
        units.extend(self.files.objects().filter_map(ClusterRef::of));
        let coverage = Coverage {
            files: &self.files,
            units: &units,
            shared_namespaces: shared_namespaces(&self.files, &self.kubermatic_namespace),
            are_edits: self.seed.is_some(),
            reads: Some(&self.reads).filter(|_| !self.has_partial_reads.get()),
        };
        coverage.gaps()
    }

    /// On a whole seed some cluster is always skipped or being deleted, so only those of the files count.
    fn note_partial_read(&self, unit: &ClusterRef) {
        let is_its_own = |object: &Value| {
            let (namespace, name) = names(object);
            matches!(unit, ClusterRef::Cluster(_)) || namespace.is_empty() || unit.is_in(namespace) || unit.is_in(name)
        };
        if self.files.objects().any(is_its_own) {
            self.has_partial_reads.set(true);
        }
    }

    async fn answers(&self, manifests: &Manifests, unit: &ClusterRef, question: &Question) -> Vec<Answer> {
        let mut namespaces = manifests.of(unit);
        // With a part of a cluster left out, an inventory would call that part's resources unused.
        if !matches!(question, Question::Inventory(_)) {
            namespaces.retain(|(whole, _)| self.selector.matches(whole));
        }
        if matches!(question, Question::Deletion) {
            namespaces.reverse();
        }
        let mut answers: Vec<Answer> = Vec::new();
        for (whole, mut namespace) in namespaces {
            if let Some(infrastructure) =
                answers.iter().find(|it| it.kind == "Infrastructure" && !it.plan.subject.is_null())
            {
                let Plan { subject, cloud_changes, failure, .. } = &infrastructure.plan;
                namespace.learn_from(subject, !cloud_changes.is_empty() && failure.is_none());
            }
            answers.push(self.answer(whole, namespace, question).await);
        }
        answers
    }

    /// `whole` is the object before it was cut down to what the service reads.
    async fn answer(&self, whole: &Value, mut namespace: Namespace, question: &Question) -> Answer {
        let mut answer = Answer::about(whole);
        if let Some(seed) = namespace.context.as_ref().filter(|_| namespace.actuator == Actuator::Cluster) {
            self.reads.note("Seed", seed);
        }
        if namespace.actuator != Actuator::Cluster
            && let Some(cluster) = &namespace.context
        {
            let shoot = trowel_gardener::Cluster(cluster);
            answer.aliases = registry::providers().aliases(text_at(whole, "/spec/type"), shoot, &answer.namespace);
        }
        match self.operation(&namespace, question) {
            Ok(operation) => {
                let surveyed = if let Question::Inventory(surveyed) = question { Some(surveyed.clone()) } else { None };
                if surveyed.is_some() {
                    patch::apply(&mut namespace.objects.subject, &json!({"metadata": {"deletionTimestamp": null}}));
                }
                answer.operation = Some(operation.as_str());
                answer.plan = self.plan(&namespace, operation, surveyed).await;
                answer.notices = notice::about(whole, namespace.context.as_ref().unwrap_or(&Value::Null));
            }
            Err(reason) => answer.skipped = Some(reason),
        }
        if self.seed.is_some() && whole["metadata"]["uid"].is_null() {
            answer.plan.warnings.push("the seed cluster has no such object, so it is planned as a new one".to_owned());
        }
        let field = answer.plan.failure.as_ref().map_or("", |failure| &failure.field);
        Answer { source: self.files.locate(&ObjectRef::of(whole), field), ..answer }
    }

    async fn plan(&self, namespace: &Namespace, operation: Operation, surveyed: Option<Vec<String>>) -> Plan {
        let files = &namespace.objects;
        let context = namespace.context.as_ref();
        let force =
            operation == Operation::Delete && context.is_some_and(|it| trowel_gardener::Cluster(it).force_deletion());
        let step = CallLoop { surveyed, force, ..CallLoop::new(namespace.actuator, operation, context) };
        let live = self
            .seed
            .as_ref()
            .map(|seed| Live::new(seed, files.subject.clone(), context.unwrap_or(&Value::Null), operation));
        match live.transpose() {
            Ok(live) => Plan::of(step, &self.service, &Layers { files, live, reads: &self.reads }).await,
            Err(error) => Plan::failed(error),
        }
    }

    /// The one that a shim would call, or why it would call none.
    fn operation(&self, namespace: &Namespace, question: &Question) -> Result<Operation, String> {
        let subject = &namespace.objects.subject;
        let context = namespace.context.as_ref().unwrap_or(&Value::Null);
        let (provider, served) = match namespace.actuator {
            Actuator::Cluster => (
                Datacenter::provider_of(Cluster(subject), context).map_or("", DatacenterKind::key),
                &self.served.cluster_types,
            ),
            Actuator::Worker => (text_at(subject, "/spec/type"), &self.served.worker_types),
            Actuator::Infrastructure => (text_at(subject, "/spec/type"), &self.served.infrastructure_types),
        };
        // In a file it is more likely a slip, which the service will name.
        if !served.iter().any(|it| it == provider) && self.files.locate(&ObjectRef::of(subject), "").is_none() {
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
        found.retain(|it| self.files.of_kind(&it.query.kind).all(|file| names(file) != names(&it.object)));
        for from_file in self.files.fetch(queries).await? {
            if Role::of(&from_file.object) == Role::Ordinary {
                self.reads.note(&from_file.query.kind, &from_file.object);
            }
            found.push(from_file);
        }
        Ok(found)
    }
}
