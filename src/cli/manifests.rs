//! Manifests, sorted into the objects to work on and what each can see.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use trowel::registry;
use trowel_actuator::ManifestRules;
use trowel_api::{
    Actuator,
    json::text_at,
    memory::Memory,
    names, place_in,
    v1::{ObjectRef, Query, Secret},
};
use trowel_gardener::machine::CLASS_LABEL;
use trowel_kubermatic::{CA_BUNDLE, Cluster, DEFAULT_NAMESPACE, Datacenter, DatacenterKind};
use trowel_shim::ClusterRef;

use super::{
    documents::{self, Document},
    fields,
    kinds::{self, Role},
    shim,
    terminal::warn,
};

pub struct Manifests {
    documents: Vec<Document>,
    arguments: Vec<Argument>,
}

/// A file or a directory that `-f` names.
pub struct Argument {
    pub name: String,
    pub objects: Vec<ObjectRef>,
}

/// One Infrastructure, Worker or Kubermatic Cluster to work on, and what it can see.
#[derive(Clone)]
pub struct Target {
    pub actuator: Actuator,
    pub objects: Memory,
    /// Gardener's Cluster, or Kubermatic's Seed.
    pub context: Option<Value>,
}

impl Manifests {
    /// A directory stands for its `.yaml`, `.yml` and `.json` files, as with kubectl.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        Self::read_into(paths, None, None)
    }

    /// An Infrastructure or a Worker with no namespace gets this one, as with `kubectl -n`. Kubermatic's Seed gets
    /// `seeds_namespace`.
    pub fn read_into(
        paths: &[PathBuf],
        namespace: Option<&str>,
        seeds_namespace: Option<&str>,
    ) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        let mut arguments = Vec::new();
        for path in paths {
            let mut documents = read_path(path)?;
            for Document { value, .. } in &mut documents {
                let is_namespaced = Actuator::of(value).is_some_and(|actuator| actuator != Actuator::Cluster);
                let home = if Role::of(value) == Role::KubermaticsSeed {
                    seeds_namespace
                } else {
                    namespace.filter(|_| is_namespaced)
                };
                if let Some(namespace) = home {
                    place_in(value, namespace);
                }
            }
            let objects = documents.iter().map(|document| ObjectRef::of(&document.value)).collect();
            arguments.push(Argument { name: documents::name_of(path), objects });
            all.extend(documents);
        }
        fields::check(&all)?;
        Ok(Self { arguments, ..Self::new(all)? })
    }

    /// Of two versions of one object, the later counts.
    pub fn new(documents: Vec<Document>) -> anyhow::Result<Self> {
        let mut objects = BTreeMap::new();
        for Document { source, mut value, text } in documents.into_iter().flat_map(items) {
            ensure!(value.is_object(), "{source}: expected a Kubernetes object, with apiVersion and kind");
            for (field, pointer) in
                [("apiVersion", "/apiVersion"), ("kind", "/kind"), ("metadata.name", "/metadata/name")]
            {
                ensure!(!text_at(&value, pointer).is_empty(), "{source}: {field} is required, as text");
            }
            if let Some(meant) = kinds::meant(text_at(&value, "/kind")) {
                bail!("{source}: kind must be spelled {meant}");
            }
            // No API server would take it, so a plan for it would be of a cluster that cannot exist.
            if Role::of(&value) == Role::Subject {
                shim::name(names(&value).1).map_err(|cause| anyhow!("{source}: metadata.name: {cause}"))?;
            }
            if value["kind"] == "Secret" {
                Secret::from_object(&value).with_context(|| source.clone())?;
            }
            let ObjectRef { api_version, kind, namespace, name } = ObjectRef::of(&value);
            for provider in registry::providers().iter() {
                (provider.manifests.hide_secrets)(&mut value);
            }
            objects.insert((namespace, name, kind, api_version), Document { source, value, text });
        }
        Ok(Self { documents: objects.into_values().collect(), arguments: Vec::new() })
    }

    /// All the objects to work on, each with the place where it was written. An Infrastructure comes before its Worker.
    pub fn targets(&self) -> anyhow::Result<Vec<(&str, Target)>> {
        let subjects = self.documents.iter().filter_map(|document| Some((document, Actuator::of(&document.value)?)));
        let mut targets: Vec<_> = subjects
            .map(|(found, actuator)| (found.source.as_str(), self.target_for(actuator, &found.value)))
            .collect();
        ensure!(
            !targets.is_empty(),
            "the files hold no Infrastructure, Worker or Kubermatic Cluster; see examples/openstack.yaml"
        );
        targets.sort_by_key(|(_, target)| target.actuator);
        Ok(targets)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.documents.iter().map(|document| &document.value)
    }

    /// One cluster's targets, each with its object as it was written. An Infrastructure comes before its Worker.
    pub fn of(&self, cluster: &ClusterRef) -> Vec<(&Value, Target)> {
        let mut targets = Vec::new();
        for object in self.objects() {
            if ClusterRef::of(object).as_ref() == Some(cluster)
                && let Some(actuator) = Actuator::of(object)
            {
                targets.push((object, self.target_for(actuator, object)));
            }
        }
        targets.sort_by_key(|(_, target)| target.actuator);
        targets
    }

    /// Lays these manifests over the live objects. `edited` merges the two versions of an object that is in both.
    pub fn over(&self, live: Vec<Value>, edited: fn(Value, &Value) -> Value) -> Self {
        let mut documents = self.documents.clone();
        for value in live {
            match documents.iter_mut().find(|document| ObjectRef::of(&document.value) == ObjectRef::of(&value)) {
                Some(manifest) => manifest.value = edited(value, &manifest.value),
                None => documents.push(Document { source: String::new(), value, text: "".into() }),
            }
        }
        Self { documents, arguments: Vec::new() }
    }

    /// These manifests, with each of the objects in the place of the one of its name.
    pub fn with(&self, objects: Vec<Value>) -> Self {
        self.over(objects, |object, _| object)
    }

    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// An operation leaves these alone, which whoever gave them may not expect.
    pub fn warn_of_unread_kinds(&self) {
        for document in self
            .documents
            .iter()
            .filter(|document| matches!(Role::of(&document.value), Role::Unread | Role::InTheGarden))
        {
            warn(&format!("{}: {}", document.source, kinds::why_unread(&document.value)));
        }
    }

    /// Where the object is written, if it is: at this field, unless that is empty.
    pub fn locate(&self, object: &ObjectRef, field: &str) -> Option<String> {
        Some(self.documents.iter().find(|document| ObjectRef::of(&document.value) == *object)?.locate(field))
    }

    fn target_for(&self, actuator: Actuator, subject: &Value) -> Target {
        if actuator == Actuator::Cluster {
            return self.target_for_cluster(Cluster(subject));
        }
        let namespace = names(subject).0;
        let cluster = self.objects().find(|object| object["kind"] == "Cluster" && names(object).1 == namespace);
        let visible_in = ["", namespace, text_at(subject, "/spec/secretRef/namespace")];
        let is_observed = |object: &&Value| {
            Role::of(object).is_observed() || (object["kind"] == "Infrastructure" && reads_its_infrastructure(subject))
        };
        let others = self.objects().filter(is_observed).filter(|object| visible_in.contains(&names(object).0));
        Target { actuator, objects: Memory::new(subject.clone(), others.cloned()), context: cluster.cloned() }
    }

    /// Of several Seeds, the one with its datacenter counts.
    fn target_for_cluster(&self, cluster: Cluster<'_>) -> Target {
        let of_kind = |kind| self.objects().filter(move |object| object["kind"] == kind);
        let seed = of_kind("Seed").max_by_key(|seed| Datacenter::of(cluster, seed).is_ok());
        let home =
            seed.map(|seed| names(seed).0).filter(|namespace| !namespace.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        let cloud = Datacenter::provider_of(cluster, seed.unwrap_or(&Value::Null)).and_then(DatacenterKind::cloud);
        let secret = cloud.and_then(|cloud| cluster.credentials_query(cloud));
        let read = Vec::from_iter(secret.into_iter().chain([Query::core("ConfigMap", home, CA_BUNDLE)]));

        let mut others: Vec<_> = of_kind("Secret").chain(of_kind("ConfigMap")).cloned().collect();
        for object in &mut others {
            place_in(object, home);
        }
        others.retain(|object| read.iter().any(|query| query.matches(object)));
        let context = seed.map(|seed| Datacenter::excerpt(cluster, seed));
        Target { actuator: Actuator::Cluster, objects: Memory::new(cluster.excerpt(), others), context }
    }
}

fn read_path(path: &Path) -> anyhow::Result<Vec<Document>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = entries.with_context(|| path.display().to_string())?;
        files.retain(|file| file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json"));
        files.sort();
    }
    let mut documents = Vec::new();
    for file in files {
        documents.extend(documents::read(&file)?.into_iter().flat_map(items));
    }
    Ok(documents)
}

/// The rules of a Worker's provider. `None` for any other object.
fn worker_rules(subject: &Value) -> Option<&'static ManifestRules> {
    if subject["kind"] != "Worker" {
        return None;
    }
    registry::providers().get(text_at(subject, "/spec/type")).map(|provider| &provider.manifests)
}

fn reads_its_infrastructure(subject: &Value) -> bool {
    worker_rules(subject).is_some_and(|rules| rules.worker_reads_infrastructure)
}

/// Unpacks what `kubectl get` prints for several objects, and a bare JSON array.
fn items(Document { source, mut value, text }: Document) -> Vec<Document> {
    if text_at(&value, "/kind").ends_with("List") && value["items"].is_array() {
        value = value["items"].take();
    }
    match value {
        Value::Array(items) => {
            let item = |(index, value)| Document {
                source: format!("{source} (item {})", index + 1),
                value,
                text: text.clone(),
            };
            items.into_iter().enumerate().map(item).collect()
        }
        value => vec![Document { source, value, text }],
    }
}

impl Target {
    /// Queries for all that the service could ask about.
    pub fn everything(&self) -> Vec<Query> {
        self.objects.objects().map(|object| self.query_for(object)).collect()
    }

    /// Of a Secret, it asks only for the values that an operation reads.
    fn query_for(&self, object: &Value) -> Query {
        let ObjectRef { api_version, kind, namespace, name } = ObjectRef::of(object);
        let whole = Query { api_version, ..Query::core(&kind, &namespace, &name) };
        if kind != "Secret" || self.actuator == Actuator::Cluster {
            return whole;
        }
        let has_label = |(key, value): &(&str, &str)| object["metadata"]["labels"][key] == *value;
        let rules = worker_rules(&self.objects.subject).map_or(&[][..], |rules| rules.secrets);
        if let Some(rule) = rules.iter().find(|rule| rule.labels.iter().all(has_label)) {
            return Query { keys: Vec::from_iter(rule.key.map(str::to_owned)), ..whole };
        }
        let spec = &self.objects.subject["spec"];
        let mut pools = spec["pools"].as_array().into_iter().flatten();
        let is_named = spec["secretRef"]["name"] == name || pools.any(|pool| pool["userDataSecretRef"]["name"] == name);
        let is_class_secret = self.actuator == Actuator::Worker && has_label(&CLASS_LABEL);
        if is_named || is_class_secret { whole } else { whole.metadata() }
    }

    /// Copies the Infrastructure's status into this Worker, as gardenlet does. The Worker's own
    /// `infrastructureProviderStatus` stays unless the cloud `has_changed`.
    pub fn learn_from(&mut self, infrastructure: &Value, has_changed: bool) {
        if reads_its_infrastructure(&self.objects.subject) {
            self.objects.insert(infrastructure.clone());
        }
        let worker = &mut self.objects.subject;
        if worker["spec"].is_object() && (has_changed || worker["spec"]["infrastructureProviderStatus"].is_null()) {
            worker["spec"]["infrastructureProviderStatus"] = infrastructure["status"]["providerStatus"].clone();
        }
    }
}
