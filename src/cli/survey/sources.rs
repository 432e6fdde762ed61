//! Where the clusters come from: files, a live seed cluster, or the files laid over the seed.

use std::collections::BTreeSet;

use anyhow::ensure;
use serde::Serialize;
use serde_json::{Value, json};
use trowel_api::{
    Actuator, Found, Operation,
    client::Client,
    is_deleting,
    json::{self, text_at},
    memory::Memory,
    names, patch,
    plan::Plan,
    step::{self, Step, View},
    text::printable,
    v1::{ListProvidersResponse, ObjectRef, Query},
};
use trowel_gardener::{Extension, OperationType};
use trowel_kubermatic::{Cluster, Datacenter, Provider};
use trowel_shim::{Seed, Unit, view::Live};

use super::{Args, edit::edited};
use crate::cli::manifests::{Manifests, Namespace};

pub struct Sources {
    files: Manifests,
    seed: Option<Seed>,
    kubermatic_namespace: String,
    service: Client,
    served: ListProvidersResponse,
    /// Only their names are kept. Each is read when its turn comes.
    pub units: BTreeSet<Unit>,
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
    #[serde(flatten)]
    pub plan: Plan,
}

impl Answer {
    pub fn about(object: &Value) -> Self {
        let ObjectRef { kind, namespace, name, .. } = ObjectRef::of(object);
        Self { kind, namespace, name, ..Self::default() }
    }
}

impl Sources {
    pub async fn open(args: &Args) -> anyhow::Result<Self> {
        let (files, namespace) =
            (Manifests::read_into(&args.filename, args.namespace.as_deref())?, args.namespace.as_deref());
        let mut units = BTreeSet::from_iter(files.objects().filter_map(Unit::of));
        if let Some((namespace, stray)) =
            namespace.and_then(|it| Some((it, units.iter().find(|unit| !unit.is_in(it))?)))
        {
            anyhow::bail!("the files are about {}, and -n names {namespace}", stray.name());
        }
        let mut seed = None;
        if args.all_namespaces || namespace.is_some() {
            units.extend(seed.insert(args.kubeconfig.connect().await?).units(namespace).await?);
        }
        let place = if seed.is_none() {
            "the files hold".to_owned()
        } else {
            format!("{} holds", namespace.unwrap_or("the seed cluster"))
        };
        ensure!(!units.is_empty(), "{place} no Infrastructure, Worker or Kubermatic Cluster");
        for remark in files.unread(&units, &args.kubermatic_namespace).filter(|_| seed.is_some()) {
            eprintln!("{} {}", console::style("warning:").for_stderr().yellow(), printable(&remark, 500));
        }
        let service = args.service()?;
        let served = service.providers().await.map_err(|status| anyhow::Error::msg(step::describe(&status)))?;
        Ok(Self { files, seed, kubermatic_namespace: args.kubermatic_namespace.clone(), service, served, units })
    }

    /// For each of the cluster's objects, in the order in which they would be worked on.
    pub async fn ask(&self, unit: &Unit, question: Question) -> Vec<Answer> {
        let mut namespaces = match self.namespaces(unit).await {
            Ok(namespaces) => namespaces,
            Err(error) => {
                return vec![Answer { name: unit.name().to_owned(), plan: Plan::failed(error), ..Answer::default() }];
            }
        };
        if matches!(question, Question::Deletion) {
            namespaces.reverse();
        }
        let mut answers: Vec<Answer> = Vec::new();
        for mut namespace in namespaces {
            if let Some(infrastructure) =
                answers.iter().find(|it| it.kind == "Infrastructure" && !it.plan.subject.is_null())
            {
                let Plan { subject, cloud_changes, failure, .. } = &infrastructure.plan;
                namespace.learn_from(subject, !cloud_changes.is_empty() && failure.is_none());
            }
            answers.push(self.answer(namespace, &question).await);
        }
        answers
    }

    async fn namespaces(&self, unit: &Unit) -> anyhow::Result<Vec<Namespace>> {
        let Some(seed) = &self.seed else { return Ok(self.files.of(unit)) };
        Ok(self.files.over(seed.objects_of(unit, &self.kubermatic_namespace).await?, edited).of(unit))
    }

    async fn answer(&self, mut namespace: Namespace, question: &Question) -> Answer {
        let target = ObjectRef::of(&namespace.objects.subject);
        let mut answer = Answer::about(&namespace.objects.subject);
        match self.operation(&namespace, question) {
            Ok(operation) => {
                let surveyed = if let Question::Inventory(surveyed) = question { Some(surveyed.clone()) } else { None };
                if surveyed.is_some() {
                    patch::apply(&mut namespace.objects.subject, &json!({"metadata": {"deletionTimestamp": null}}));
                }
                (answer.operation, answer.plan) =
                    (Some(operation.as_str()), self.plan(&namespace, operation, surveyed).await);
            }
            Err(reason) => answer.skipped = Some(reason),
        }
        if answer.plan.has_changes() {
            answer.plan.warnings.extend(self.caveat(&namespace).map(str::to_owned));
        }
        let fault = answer.plan.failure.as_ref().map_or("", |failure| &failure.message);
        Answer { source: self.files.locate(&target, fault), ..answer }
    }

    /// Why the plan may not be carried out.
    fn caveat(&self, Namespace { actuator, objects, context }: &Namespace) -> Option<&'static str> {
        let (subject, context) = (&objects.subject, context.as_ref().unwrap_or(&Value::Null));
        if self.seed.is_some() && subject["metadata"]["uid"].is_null() {
            Some("the seed cluster has no such object, so it is planned as a new one")
        } else if *actuator == Actuator::Cluster {
            Cluster(subject).is_paused().then_some("nothing is done while the Cluster is paused")
        } else {
            trowel_gardener::Cluster(context)
                .shoot_failed()
                .then_some("nothing is done until the failed Shoot is retried")
        }
    }

    async fn plan(&self, namespace: &Namespace, operation: Operation, surveyed: Option<Vec<String>>) -> Plan {
        let (files, context) = (&namespace.objects, namespace.context.as_ref());
        let force =
            operation == Operation::Delete && context.is_some_and(|it| trowel_gardener::Cluster(it).force_deletion());
        let step = Step { surveyed, force, ..Step::new(namespace.actuator, operation, context) };
        let live = self
            .seed
            .as_ref()
            .map(|seed| Live::new(seed, files.subject.clone(), context.unwrap_or(&Value::Null), operation));
        match live.transpose() {
            Ok(live) => Plan::of(step, &self.service, &Layers { files, live }).await,
            Err(error) => Plan::failed(error),
        }
    }

    /// The one that a shim would call, or why it would call none.
    fn operation(&self, namespace: &Namespace, question: &Question) -> Result<Operation, String> {
        let (subject, context) = (&namespace.objects.subject, namespace.context.as_ref().unwrap_or(&Value::Null));
        let (provider, served) = match namespace.actuator {
            Actuator::Cluster => (
                Datacenter::provider_of(Cluster(subject), context).map_or("", Provider::key),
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
        found.extend(self.files.fetch(queries).await?);
        Ok(found)
    }
}
