//! Reading a fleet from the API server, with a few lists and no Secret.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::{Value, json};
use trowel_api::{names, patch, text::printable};
use trowel_gardener::Cluster;

use super::{ClusterStatus, DeploymentFields, Fleet, Reports, Source};
use crate::{
    ClusterRef, SeedClient, gardener,
    heartbeat::{KnownShim, Report},
    kinds::{CLUSTER, INFRASTRUCTURE, KUBERMATIC_CLUSTER, MACHINE_DEPLOYMENT, WORKER},
    kubermatic,
    pause::Reasons,
    seed::Error,
    watch::Interest,
};

const MAX_VERSION: usize = 50;

/// Which clusters to read.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// A Shoot's namespace, or the namespace or name of Kubermatic's Cluster. `None` for the whole seed.
    pub namespace: Option<&'a str>,
    /// Judges an object by its labels, to which a Shoot's has those of its namespace added. `None` selects all.
    pub selector: Option<&'a dyn Fn(&Value) -> bool>,
    /// Where the pauses of Kubermatic's Clusters are, unless a shim says so itself.
    pub kubermatic_namespace: &'a str,
}

pub struct Overview {
    pub shims: Vec<ShimStatus>,
    pub clusters: Vec<ClusterStatus>,
    /// Where the pauses of Kubermatic's Clusters are.
    pub kubermatic_namespace: String,
    /// The Kubermatic Clusters that have a pause and are not among `clusters`, such as those that have been deleted.
    pub other_pauses: Vec<ClusterRef>,
}

/// This is also the JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShimStatus {
    pub platform: &'static str,
    pub namespace: String,
    pub version: String,
    pub last_heartbeat: Timestamp,
    /// Why it does no work, if so.
    pub fault: Option<String>,
}

impl SeedClient {
    pub async fn overview(&self, scope: Scope<'_>) -> Result<Overview, Error> {
        let (has_gardener, has_machines, has_kubermatic, gardeners, kubermatics) = tokio::try_join!(
            self.serves(CLUSTER),
            self.serves(MACHINE_DEPLOYMENT),
            self.serves(KUBERMATIC_CLUSTER),
            KnownShim::<gardener::takeover::Report>::find_all(self),
            KnownShim::<kubermatic::Report>::find_all(self),
        )?;
        // A shim that has died still has its clusters, since no other controller works on them.
        let reports = Reports {
            gardener: gardeners.iter().map(|shim| shim.report.clone()).collect(),
            kubermatic: kubermatics.iter().map(|shim| shim.report.clone()).collect(),
        };
        let kubermatic_namespace =
            reports.kubermatic.first().map_or(scope.kubermatic_namespace, |report| &report.namespace);
        let gardeners = gardeners.iter().map(|shim| ShimStatus::of(shim, shim.report.policy_fault.as_deref()));
        let shims = gardeners.chain(kubermatics.iter().map(|shim| ShimStatus::of(shim, None))).collect();

        let mut clusters = Vec::new();
        let mut other_pauses = Vec::new();
        if has_gardener {
            clusters = self.shoots(scope, has_machines, &reports).await?;
        }
        if has_kubermatic && (scope.namespace.is_none() || clusters.is_empty()) {
            let (fleet, mut pauses) =
                tokio::try_join!(self.kubermatic_fleet(scope, &reports), self.kubermatic_pauses(kubermatic_namespace))?;
            let statuses = Vec::from_iter(fleet.statuses(&pauses, Timestamp::now()));
            for status in &statuses {
                pauses.remove(&status.name);
            }
            other_pauses.extend(pauses.into_keys().map(ClusterRef::Cluster));
            clusters.extend(statuses);
        }
        Ok(Overview { shims, clusters, kubermatic_namespace: kubermatic_namespace.to_owned(), other_pauses })
    }

    async fn shoots(
        &self,
        scope: Scope<'_>,
        has_machines: bool,
        reports: &Reports,
    ) -> Result<Vec<ClusterStatus>, Error> {
        let namespace = scope.namespace.unwrap_or_default();
        let deployments = async {
            if has_machines {
                self.collect(MACHINE_DEPLOYMENT.at(namespace, ""), DeploymentFields::PAGE).await
            } else {
                Ok(Vec::new())
            }
        };
        let namespace_labels =
            async { if scope.selector.is_some() { self.namespace_labels().await } else { Ok(HashMap::new()) } };
        let (infrastructures, workers, deployments, pauses, namespace_labels) = tokio::try_join!(
            self.collect(INFRASTRUCTURE.at(namespace, ""), gardener::Triggers::PAGE),
            self.collect(WORKER.at(namespace, ""), gardener::Triggers::PAGE),
            deployments,
            self.shoot_pauses(namespace),
            namespace_labels,
        )?;

        let is_selected = |object: &&Value| {
            scope.selector.is_none_or(|selector| selector(&with_labels_of_namespace(object, &namespace_labels)))
        };
        let selected: BTreeSet<&str> =
            infrastructures.iter().chain(&workers).filter(is_selected).map(|object| names(object).0).collect();
        let mut fleet = Fleet::default();
        for (source, objects) in [
            (Source::Infrastructure, &infrastructures),
            (Source::Worker, &workers),
            (Source::MachineDeployment, &deployments),
        ] {
            for object in objects.iter().filter(|object| selected.contains(names(object).0)) {
                fleet.note(source, object, reports);
            }
        }
        Ok(fleet.statuses(&pauses, Timestamp::now()).collect())
    }

    /// Clusters are large, so they are listed from the API server's cache, which spares it decoding each.
    async fn shoot_pauses(&self, namespace: &str) -> Result<Reasons, Error> {
        let params = ListParams::default().match_any();
        let params = if namespace.is_empty() { params } else { params.fields(&format!("metadata.name={namespace}")) };
        let list = self.metadata_page(CLUSTER.at("", ""), &params).await?;
        let clusters = list["items"].as_array().into_iter().flatten();
        Ok(clusters.filter_map(|cluster| Some((names(cluster).1.to_owned(), Cluster(cluster).pause()?))).collect())
    }

    async fn kubermatic_fleet(&self, scope: Scope<'_>, reports: &Reports) -> Result<Fleet, Error> {
        let mut fleet = Fleet::default();
        for object in self.collect(KUBERMATIC_CLUSTER.at("", ""), kubermatic::Triggers::PAGE).await? {
            let cluster = Source::KubermaticCluster.cluster_of(&object);
            if scope.namespace.is_none_or(|namespace| cluster.is_in(namespace))
                && scope.selector.is_none_or(|selector| selector(&object))
            {
                fleet.note(Source::KubermaticCluster, &object, reports);
            }
        }
        Ok(fleet)
    }
}

impl ShimStatus {
    fn of<R: Report>(shim: &KnownShim<R>, policy_fault: Option<&str>) -> Self {
        let fault = match policy_fault {
            _ if !shim.is_alive() => Some("its heartbeat has stopped".to_owned()),
            Some(fault) => Some(format!("it has stopped, because {fault}")),
            None => None,
        };
        Self {
            platform: R::PLATFORM,
            namespace: shim.namespace.clone(),
            version: printable(&shim.version, MAX_VERSION),
            last_heartbeat: shim.renewed,
            fault,
        }
    }
}

/// An object with nothing but labels: those of this object's namespace, overruled by its own.
pub fn with_labels_of_namespace(object: &Value, namespace_labels: &HashMap<String, Value>) -> Value {
    let mut labels = json!({});
    let of_namespace = namespace_labels.get(names(object).0);
    for own in of_namespace.into_iter().chain(object["metadata"].get("labels")).filter(|own| own.is_object()) {
        patch::apply(&mut labels, own);
    }
    json!({"metadata": {"labels": labels}})
}
