//! How the clusters of a seed are doing, judged from their objects alone.
//!
//! `trowel status` fills a [`Fleet`] from lists, and a shim fills one from the watches that it has anyway. So the
//! command and the gauges count alike. No object is decoded, and so none can fail to be.

mod detail;
mod finding;
mod gardener;
mod gauges;
mod kubermatic;
mod read;

use std::collections::{BTreeMap, HashSet};

pub use detail::{Change, Detail};
pub use finding::{Finding, State};
pub(crate) use gardener::DeploymentFields;
pub(crate) use gauges::WatchedFleet;
use jiff::Timestamp;
pub use read::{Overview, Scope, ShimStatus, with_labels_of_namespace};
use serde::Serialize;
use serde_json::Value;
use trowel_api::names;

use crate::{ClusterRef, pause::Reasons};

/// The type of the condition that says since when an object has been failing.
pub(crate) const FAILING: &str = "Failing";

/// Who works on a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Controller {
    Trowel,
    /// Gardener's Go extension, or Kubermatic's own cloud controller.
    Go,
    Both,
}

/// The kinds of object that say something about a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    Infrastructure,
    Worker,
    KubermaticCluster,
    MachineDeployment,
}

/// What the living shims say that they serve.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reports {
    pub gardener: Vec<crate::gardener::takeover::Report>,
    pub kubermatic: Vec<crate::kubermatic::Report>,
}

/// This is also the JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(skip)]
    pub cluster: ClusterRef,
    pub name: String,
    pub provider: String,
    pub controller: Controller,
    /// The gravest comes first. Empty if all is well.
    pub findings: Vec<Finding>,
    /// What the operator has asked for.
    #[serde(skip)]
    pub pause: Option<String>,
    /// Whether the status of each of Trowel's objects says the same.
    #[serde(skip)]
    pub is_pause_confirmed: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Fleet {
    clusters: BTreeMap<ClusterRef, Parts>,
    /// The objects that a list, which is being read again, has not shown yet.
    unlisted: HashSet<(Source, ClusterRef, String)>,
}

#[derive(Debug, Default)]
struct Parts {
    subjects: Vec<Subject>,
    deployments: Vec<gardener::Deployment>,
}

/// What an Infrastructure, a Worker or Kubermatic's Cluster says of itself.
#[derive(Debug)]
struct Subject {
    source: Source,
    name: String,
    provider: String,
    controller: Controller,
    findings: Vec<Finding>,
    /// The finding that holds from this time on, unless the object moves on before.
    stuck: Option<(Timestamp, Finding)>,
    /// The pause as the shim has confirmed it.
    paused: Option<Finding>,
    /// When a Worker last wrote its deployments.
    deployments_written: Option<Timestamp>,
}

impl Controller {
    pub const ALL: [Self; 3] = [Self::Trowel, Self::Go, Self::Both];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Trowel => "trowel",
            Self::Go => "go",
            Self::Both => "both",
        }
    }
}

impl Source {
    fn kind(self) -> &'static str {
        match self {
            Self::Infrastructure => "Infrastructure",
            Self::Worker => "Worker",
            Self::KubermaticCluster => "Cluster",
            Self::MachineDeployment => "MachineDeployment",
        }
    }

    fn cluster_of(self, object: &Value) -> ClusterRef {
        let (namespace, name) = names(object);
        match self {
            Self::KubermaticCluster => ClusterRef::Cluster(name.to_owned()),
            _ => ClusterRef::Shoot(namespace.to_owned()),
        }
    }
}

impl Fleet {
    /// Takes in an object, in place of what was known of it.
    pub fn note(&mut self, source: Source, object: &Value, reports: &Reports) {
        self.forget(source, source.cluster_of(object), names(object).1);
        let parts = self.clusters.entry(source.cluster_of(object)).or_default();
        match source {
            Source::MachineDeployment => parts.deployments.push(gardener::Deployment::of(object)),
            Source::KubermaticCluster => parts.subjects.push(kubermatic::subject(object, &reports.kubermatic)),
            _ => parts.subjects.push(gardener::subject(source, object, &reports.gardener)),
        }
        parts.subjects.sort_by(|a, b| (a.source, &a.name).cmp(&(b.source, &b.name)));
    }

    fn forget(&mut self, source: Source, cluster: ClusterRef, name: &str) {
        if let Some(parts) = self.clusters.get_mut(&cluster) {
            parts.subjects.retain(|subject| subject.source != source || subject.name != name);
            parts.deployments.retain(|deployment| source != Source::MachineDeployment || deployment.name != name);
            if parts.subjects.is_empty() && parts.deployments.is_empty() {
                self.clusters.remove(&cluster);
            }
        }
        self.unlisted.remove(&(source, cluster, name.to_owned()));
    }

    fn begin_list(&mut self, source: Source) {
        for (cluster, parts) in &self.clusters {
            let subjects = parts.subjects.iter().map(|subject| (subject.source, &subject.name));
            let deployments = parts.deployments.iter().map(|deployment| (Source::MachineDeployment, &deployment.name));
            let known = subjects.chain(deployments).filter(|(its_source, _)| *its_source == source);
            self.unlisted.extend(known.map(|(_, name)| (source, cluster.clone(), name.clone())));
        }
    }

    fn end_list(&mut self, source: Source) {
        let gone: Vec<_> = self.unlisted.extract_if(|(its_source, ..)| *its_source == source).collect();
        for (_, cluster, name) in gone {
            self.forget(source, cluster, &name);
        }
    }

    /// In the order of their names.
    pub fn statuses<'a>(&'a self, pauses: &'a Reasons, now: Timestamp) -> impl Iterator<Item = ClusterStatus> + 'a {
        self.clusters.iter().filter_map(move |(cluster, parts)| parts.status(cluster, pauses.get(cluster.name()), now))
    }
}

impl Parts {
    /// `None` if there are only machine objects.
    fn status(&self, cluster: &ClusterRef, pause: Option<&String>, now: Timestamp) -> Option<ClusterStatus> {
        let first = self.subjects.first()?;
        let is_shared = self.subjects.iter().any(|subject| subject.controller != first.controller);
        let controller = if is_shared { Controller::Both } else { first.controller };
        let mut trowels = self.subjects.iter().filter(|subject| subject.controller != Controller::Go);
        let is_pause_confirmed = trowels.all(|subject| subject.paused.as_ref().map(|paused| &paused.message) == pause);

        let mut findings = Vec::new();
        for subject in &self.subjects {
            findings.extend_from_slice(&subject.findings);
            // Under a pause, a request is meant to wait.
            if let Some((from, stuck)) = &subject.stuck
                && *from <= now
                && (pause.is_none() || subject.controller == Controller::Go)
            {
                findings.push(stuck.clone());
            }
        }
        findings.extend(pause.map(|reason| self.paused(reason, controller, is_pause_confirmed)));
        let written = self.subjects.iter().find_map(|subject| subject.deployments_written);
        findings.extend(gardener::rolls(&self.deployments, written));
        findings.sort_by_key(|finding| finding.state);
        Some(ClusterStatus {
            cluster: cluster.clone(),
            name: cluster.name().to_owned(),
            provider: first.provider.clone(),
            controller,
            findings,
            pause: pause.cloned(),
            is_pause_confirmed,
        })
    }

    fn paused(&self, reason: &str, controller: Controller, is_confirmed: bool) -> Finding {
        let remark = match controller {
            _ if !is_confirmed => " (no shim has confirmed it)",
            Controller::Go | Controller::Both => " (the Go controller takes no notice of it)",
            Controller::Trowel => "",
        };
        let since = self.subjects.iter().filter_map(|subject| subject.paused.as_ref()?.since).min();
        Finding::new(State::Paused, "", since, &format!("{reason}{remark}"))
    }
}

impl ClusterStatus {
    pub fn is(&self, state: State) -> bool {
        self.findings.iter().any(|finding| finding.state == state)
    }
}

#[cfg(test)]
mod tests;
