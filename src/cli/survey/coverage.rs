//! Finds what was given with `-f` and had no part in any plan. "No changes" would be a wrong answer for it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Mutex, PoisonError},
};

use serde_json::Value;
use trowel_api::{json::text_at, names, plan::Plan, v1::ObjectRef};
use trowel_kubermatic::CA_BUNDLE;
use trowel_shim::ClusterRef;

use super::answer::Answer;
use crate::cli::{
    kinds::{self, Role},
    manifests::Manifests,
};

/// The kind, namespace and name of each of the files' objects that a plan has asked for.
#[derive(Default)]
pub struct Reads(Mutex<HashSet<[String; 3]>>);

pub struct Coverage<'a> {
    pub files: &'a Manifests,
    /// The clusters that the command is about.
    pub clusters: &'a BTreeSet<ClusterRef>,
    /// See [`shared_namespaces`].
    pub shared_namespaces: HashSet<&'a str>,
    /// The files are edits to a live seed. Otherwise they stand for one, and may hold all that a seed does.
    pub are_edits: bool,
    pub reads: &'a Reads,
    /// The plans may have read less than a reconcile of every object does.
    pub are_reads_partial: bool,
}

/// The namespaces that are no cluster's own, but hold a Seed or credentials.
pub fn shared_namespaces<'a>(files: &'a Manifests, kubermatic_namespace: &'a str) -> HashSet<&'a str> {
    let named = files.objects().filter_map(|object| match Role::of(object) {
        Role::KubermaticsSeed => Some(names(object).0),
        Role::Subject => Some(text_at(object, "/spec/secretRef/namespace")),
        _ => None,
    });
    named.chain([kubermatic_namespace]).collect()
}

impl Reads {
    pub fn note(&self, kind: &str, object: &Value) {
        let (namespace, name) = names(object);
        let mut reads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A manifest with no namespace is given one before it is read.
        reads.extend([namespace, ""].map(|namespace| [kind, namespace, name].map(str::to_owned)));
    }

    fn contains(&self, object: &Value) -> bool {
        let ObjectRef { kind, namespace, name, .. } = ObjectRef::of(object);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(&[kind, namespace, name])
    }
}

impl Coverage<'_> {
    /// A failed answer for each document that was left out, and for each argument of `-f` that was left out whole.
    pub fn gaps(&self) -> Vec<Answer> {
        let mut gaps = Vec::new();
        let mut accounted_for = HashSet::new();
        for document in self.files.documents() {
            let reason = self.why_left_out(&document.value);
            if reason.is_some() || self.has_a_part(&document.value) {
                accounted_for.insert(ObjectRef::of(&document.value));
            }
            if let Some(reason) = reason {
                let source = Some(document.source.clone());
                gaps.push(Answer { source, plan: Plan::failed(reason), ..Answer::about(&document.value) });
            }
        }
        for argument in self.files.arguments() {
            if !argument.objects.iter().any(|object| accounted_for.contains(object)) {
                let plan = Plan::failed("it holds nothing that a plan reads");
                let name = argument.name.clone();
                gaps.push(Answer { source: Some(name.clone()), name, plan, ..Answer::default() });
            }
        }
        gaps
    }

    fn why_left_out(&self, object: &Value) -> Option<String> {
        match Role::of(object) {
            Role::Unread => Some(kinds::why_unread(object)),
            Role::Scaffolding => None,
            _ if self.has_a_part(object) => None,
            Role::InTheGarden if object["kind"] == "Shoot" => {
                Some("none of the planned clusters is this Shoot's; check its name and its namespace".to_owned())
            }
            Role::InTheGarden => Some("none of the planned Shoots has this CloudProfile".to_owned()),
            _ if !self.is_in_planned_namespace(object) => {
                Some(format!("no cluster is planned in the namespace {}", Self::home(object)))
            }
            _ if self.are_edits => Some("no plan has read it; check its name and its namespace".to_owned()),
            _ => None,
        }
    }

    fn has_a_part(&self, object: &Value) -> bool {
        match Role::of(object) {
            Role::Subject => true,
            Role::Scaffolding | Role::Unread => false,
            Role::GardenersCluster | Role::Machinery => self.is_in_planned_namespace(object),
            Role::InTheGarden => self.reads.contains(object),
            Role::KubermaticsSeed if self.are_edits => self.reads.contains(object),
            Role::Ordinary | Role::KubermaticsSeed if self.are_reads_partial => self.is_in_planned_namespace(object),
            // Only OpenStack needs the bundle, but it belongs with any Seed.
            Role::Ordinary | Role::KubermaticsSeed => {
                self.reads.contains(object) || (names(object).1 == CA_BUNDLE && self.is_in_planned_namespace(object))
            }
        }
    }

    fn is_in_planned_namespace(&self, object: &Value) -> bool {
        let home = Self::home(object);
        home.is_empty()
            || self.shared_namespaces.contains(home)
            || self.clusters.iter().any(|cluster| cluster.is_in(home))
    }

    /// Gardener's Cluster has no namespace, and is named after the one that it describes.
    fn home(object: &Value) -> &str {
        let (namespace, name) = names(object);
        if Role::of(object) == Role::GardenersCluster { name } else { namespace }
    }
}
