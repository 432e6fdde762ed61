//! Manifests as a cluster in memory: they answer the service's needs and take its changes.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};
use trowel_api::{
    Found,
    json::{self, text_at},
    names, patch,
    step::Objects,
    v1::{Change, ObjectRef, Query, Secret, change::Action},
};

use super::documents::{self, Document};

/// What an operation reads. Anything else in the files is never sent anywhere.
const KINDS: [&str; 5] = ["Infrastructure", "Cluster", "Secret", "ConfigMap", "Pod"];

pub struct Manifests(Vec<Document>);

/// One Infrastructure, and what it can see.
#[derive(Clone)]
pub struct Namespace {
    pub infrastructure: Value,
    pub cluster: Option<Value>,
    others: Vec<Value>,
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
            if let Some(meant) = KINDS.iter().find(|known| known.eq_ignore_ascii_case(kind) && **known != kind) {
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

    /// With the place where each Infrastructure was written.
    pub fn namespaces(&self) -> anyhow::Result<Vec<(&str, Namespace)>> {
        let infrastructures = self.0.iter().filter(|document| document.value["kind"] == "Infrastructure");
        let namespaces: Vec<_> =
            infrastructures.map(|found| (found.source.as_str(), self.around(&found.value))).collect();
        ensure!(!namespaces.is_empty(), "the files hold no Infrastructure; see examples/openstack.yaml");
        Ok(namespaces)
    }

    fn around(&self, infrastructure: &Value) -> Namespace {
        let namespace = names(infrastructure).0;
        let objects = || self.0.iter().map(|document| &document.value);
        let cluster = objects().find(|object| object["kind"] == "Cluster" && names(object).1 == namespace);
        let homes = ["", namespace, text_at(infrastructure, "/spec/secretRef/namespace")];
        let others = objects()
            .filter(|object| KINDS[2..].contains(&text_at(object, "/kind")) && homes.contains(&names(object).0));
        // As if applied with `kubectl -n`.
        let placed = |object: &Value| {
            let mut object = object.clone();
            if names(&object).0.is_empty() {
                patch::apply(&mut object, &json!({"metadata": {"namespace": namespace}}));
            }
            object
        };
        Namespace {
            infrastructure: infrastructure.clone(),
            cluster: cluster.cloned(),
            others: others.map(placed).collect(),
        }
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
        let secret = text_at(&self.infrastructure, "/spec/secretRef/name");
        let query = |object: &Value| {
            let ObjectRef { kind, namespace, name, .. } = ObjectRef::of(object);
            Query { metadata_only: kind == "Secret" && name != secret, ..Query::core(&kind, &namespace, &name) }
        };
        self.others.iter().map(query).collect()
    }
}

impl Objects for Namespace {
    type Error = anyhow::Error;

    fn subject(&self) -> &Value {
        &self.infrastructure
    }

    async fn fetch(&self, queries: &[Query]) -> anyhow::Result<Vec<Found>> {
        let pairs = queries.iter().flat_map(|query| self.others.iter().map(move |object| (query, object)));
        let matching = pairs.filter(|(query, object)| query.matches(object));
        Ok(matching.map(|(query, object)| Found { query: query.clone(), object: object.clone() }).collect())
    }

    async fn apply(&mut self, changes: &[Change]) -> anyhow::Result<()> {
        for change in changes {
            let is_target = |object: &Value| change.target == Some(ObjectRef::of(object));
            match &change.action {
                Some(Action::Patch(asked)) => {
                    let mut objects = self.others.iter_mut().chain([&mut self.infrastructure]);
                    let object = objects
                        .find(|object| is_target(object))
                        .ok_or_else(|| anyhow!("cannot {change}: it is gone"))?;
                    patch::apply(object, &asked.merge.as_ref().map_or(json!({}), json::from_struct));
                }
                Some(Action::Delete(_)) => self.others.retain(|object| !is_target(object)),
                _ => bail!("cannot {change}: this version of the command line does not know how"),
            }
        }
        // Nothing here would ever finish deleting one, so a pod that is stopping has stopped.
        self.others.retain(|object| object["kind"] != "Pod" || object["metadata"]["deletionTimestamp"].is_null());
        Ok(())
    }
}
