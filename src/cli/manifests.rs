//! Manifests, sorted into the objects to work on and what each can see.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use trowel_api::{
    Actuator,
    json::text_at,
    memory::Memory,
    names,
    v1::{ObjectRef, Query, Secret},
};
use trowel_gardener::machine::CLASS_LABEL;

use super::documents::{self, Document};

/// What an operation reads beside its own object. Anything else in the files is never sent anywhere.
const OBSERVED: [&str; 8] =
    ["Secret", "ConfigMap", "Pod", "Deployment", "MachineClass", "MachineDeployment", "MachineSet", "Machine"];

pub struct Manifests(Vec<Document>);

/// One Infrastructure or Worker, and what it can see.
#[derive(Clone)]
pub struct Namespace {
    pub actuator: Actuator,
    pub objects: Memory,
    pub cluster: Option<Value>,
}

impl Manifests {
    /// A directory stands for its `.yaml`, `.yml` and `.json` files, as with kubectl.
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut documents = Vec::new();
        for path in paths {
            let mut files = vec![path.clone()];
            if path.is_dir() {
                let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
                files = entries.with_context(|| path.display().to_string())?;
                files.retain(|file| file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json"));
                files.sort();
            }
            for file in files {
                documents.extend(documents::read(&file)?);
            }
        }
        Self::new(documents)
    }

    /// Of two versions of one object, the later counts.
    pub fn new(documents: Vec<Document>) -> anyhow::Result<Self> {
        let mut objects = BTreeMap::new();
        for Document { source, value } in documents.into_iter().flat_map(items) {
            ensure!(value.is_object(), "{source}: expected a Kubernetes object, with apiVersion and kind");
            for (field, pointer) in
                [("apiVersion", "/apiVersion"), ("kind", "/kind"), ("metadata.name", "/metadata/name")]
            {
                ensure!(!text_at(&value, pointer).is_empty(), "{source}: {field} is required, as text");
            }
            let kind = text_at(&value, "/kind");
            let mut known = OBSERVED.into_iter().chain(Actuator::ALL.map(Actuator::kind)).chain(["Cluster"]);
            if let Some(meant) = known.find(|known| known.eq_ignore_ascii_case(kind) && *known != kind) {
                bail!("{source}: kind must be spelled {meant}");
            }
            if value["kind"] == "Secret" {
                Secret::from_object(&value).with_context(|| source.clone())?;
            }
            let ObjectRef { api_version, kind, namespace, name } = ObjectRef::of(&value);
            objects.insert((namespace, name, kind, api_version), Document { source, value });
        }
        Ok(Self(objects.into_values().collect()))
    }

    /// With the place where each object was written. An Infrastructure comes before its Worker.
    pub fn namespaces(&self) -> anyhow::Result<Vec<(&str, Namespace)>> {
        let subjects = self.0.iter().filter_map(|document| Some((document, Actuator::of(&document.value)?)));
        let mut namespaces: Vec<_> =
            subjects.map(|(found, actuator)| (found.source.as_str(), self.around(actuator, &found.value))).collect();
        ensure!(!namespaces.is_empty(), "the files hold no Infrastructure and no Worker; see examples/openstack.yaml");
        namespaces.sort_by_key(|(_, namespace)| namespace.actuator);
        Ok(namespaces)
    }

    fn around(&self, actuator: Actuator, subject: &Value) -> Namespace {
        let namespace = names(subject).0;
        let objects = || self.0.iter().map(|document| &document.value);
        let cluster = objects().find(|object| object["kind"] == "Cluster" && names(object).1 == namespace);
        let homes = ["", namespace, text_at(subject, "/spec/secretRef/namespace")];
        let others =
            objects().filter(|object| OBSERVED.contains(&text_at(object, "/kind")) && homes.contains(&names(object).0));
        Namespace { actuator, objects: Memory::new(subject.clone(), others.cloned()), cluster: cluster.cloned() }
    }
}

/// Unpacks what `kubectl get` prints for several objects, and a bare JSON array.
fn items(Document { source, mut value }: Document) -> Vec<Document> {
    if text_at(&value, "/kind").ends_with("List") && value["items"].is_array() {
        value = value["items"].take();
    }
    match value {
        Value::Array(items) => {
            let item = |(index, value)| Document { source: format!("{source} (item {})", index + 1), value };
            items.into_iter().enumerate().map(item).collect()
        }
        value => vec![Document { source, value }],
    }
}

impl Namespace {
    /// Queries for all that the service could ask about.
    pub fn everything(&self) -> Vec<Query> {
        let spec = &self.objects.subject["spec"];
        let pools = spec["pools"].as_array().into_iter().flatten();
        let named: Vec<_> =
            pools.map(|pool| &pool["userDataSecretRef"]["name"]).chain([&spec["secretRef"]["name"]]).collect();
        let query = |object: &Value| {
            let ObjectRef { api_version, kind, namespace, name } = ObjectRef::of(object);
            let of_a_class =
                self.actuator == Actuator::Worker && object["metadata"]["labels"][CLASS_LABEL.0] == CLASS_LABEL.1;
            let metadata_only = kind == "Secret" && !of_a_class && named.iter().all(|secret| **secret != name);
            Query { api_version, metadata_only, ..Query::core(&kind, &namespace, &name) }
        };
        self.objects.objects().map(query).collect()
    }

    /// As gardenlet does, unless the Worker has an `infrastructureProviderStatus` already.
    pub fn learn_from(&mut self, infrastructure: &Value) {
        let worker = &mut self.objects.subject;
        if worker["spec"].is_object() && worker["spec"]["infrastructureProviderStatus"].is_null() {
            worker["spec"]["infrastructureProviderStatus"] = infrastructure["status"]["providerStatus"].clone();
        }
    }
}
