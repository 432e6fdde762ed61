//! Finding the clusters on a seed, whichever platform they belong to.

use std::collections::{BTreeSet, HashMap};

use kube::api::ListParams;
use serde_json::Value;
use trowel_api::{
    Actuator,
    FieldFilter::{self, All, AllBut, Only},
    names,
    v1::Query,
};

use crate::{
    SeedClient,
    kinds::{CLUSTER, INFRASTRUCTURE, KUBERMATIC_CLUSTER, KUBERMATIC_SEED, Kind, NAMESPACE, WORKER},
    seed::{Error, SMALL_PAGE},
    watch::{Interest, Whole},
};

/// A page of Gardener's Clusters, with only what the Shoots' names in a cloud are made from.
const SHOOT_NAMES: FieldFilter = AllBut(&[("items", Only(&[("metadata", NAME), ("spec", Only(&[("shoot", SHOOT)]))]))]);
const SHOOT: FieldFilter = Only(&[
    ("metadata", NAME),
    ("spec", Only(&[("provider", Only(&[("type", All)]))])),
    ("status", Only(&[("technicalID", All), ("uid", All)])),
]);
const NAME: FieldFilter = Only(&[("namespace", All), ("name", All), ("uid", All)]);
/// A page of Workers, with only what may name a resource in a cloud.
const WORKER_CONFIGS: FieldFilter =
    AllBut(&[("items", Only(&[("metadata", NAME), ("spec", POOLS), ("status", PROVIDER_STATUS)]))]);
const POOLS: FieldFilter = Only(&[("pools", Only(&[("providerConfig", All)]))]);
const PROVIDER_STATUS: FieldFilter = Only(&[("providerStatus", All)]);

/// One cluster: a Shoot by its namespace, or Kubermatic's by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClusterRef {
    Shoot(String),
    Cluster(String),
}

impl ClusterRef {
    pub fn of(object: &Value) -> Option<Self> {
        let (namespace, name) = names(object);
        Some(match Actuator::of(object)? {
            Actuator::Cluster => Self::Cluster(name.to_owned()),
            _ => Self::Shoot(namespace.to_owned()),
        })
    }

    pub fn name(&self) -> &str {
        let (Self::Shoot(name) | Self::Cluster(name)) = self;
        name
    }

    /// Kubermatic's Cluster has no namespace, and goes by that of its control plane or by its name.
    pub fn is_in(&self, namespace: &str) -> bool {
        self.name() == namespace
            || (matches!(self, Self::Cluster(_)) && namespace.strip_prefix("cluster-") == Some(self.name()))
    }
}

impl SeedClient {
    /// Lists the clusters that have an object whose metadata is `selected`, for each platform that is installed.
    /// With a Shoot's `namespace`, it needs no right to list any other namespace.
    pub async fn clusters(
        &self,
        namespace: Option<&str>,
        selected: impl Fn(&Value) -> bool,
    ) -> Result<BTreeSet<ClusterRef>, Error> {
        let mut clusters = BTreeSet::new();
        let pages = || ListParams::default().limit(SMALL_PAGE);
        let mut has_shoots = false;
        if self.serves(CLUSTER).await? {
            for actuator in Actuator::GARDENER {
                let add = |object: &Value| {
                    has_shoots = true;
                    if selected(object) {
                        clusters.insert(ClusterRef::Shoot(names(object).0.to_owned()));
                    }
                };
                self.list(Kind::from(actuator).at(namespace.unwrap_or_default(), ""), pages(), true, add).await?;
            }
        }
        if (namespace.is_none() || !has_shoots) && self.serves(KUBERMATIC_CLUSTER).await? {
            let add = |object: &Value| {
                let cluster = ClusterRef::Cluster(names(object).1.to_owned());
                if selected(object) && namespace.is_none_or(|namespace| cluster.is_in(namespace)) {
                    clusters.insert(cluster);
                }
            };
            self.list(KUBERMATIC_CLUSTER.at("", ""), pages(), true, add).await?;
        }
        Ok(clusters)
    }

    /// The labels of every namespace, by its name.
    pub async fn namespace_labels(&self) -> Result<HashMap<String, Value>, Error> {
        let mut labels = HashMap::new();
        let add = |namespace: &Value| {
            labels.insert(names(namespace).1.to_owned(), namespace["metadata"]["labels"].clone());
        };
        self.list(NAMESPACE.at("", ""), ListParams::default(), true, add).await?;
        Ok(labels)
    }

    /// Hands over all that says what the clusters on this seed are called, and which cloud resources they use.
    pub async fn for_each_on_the_seed(&self, mut take: impl FnMut(&Value)) -> Result<(), Error> {
        if self.serves(CLUSTER).await? {
            for (kind, fields) in [(CLUSTER, SHOOT_NAMES), (INFRASTRUCTURE, Whole::PAGE), (WORKER, WORKER_CONFIGS)] {
                let pages = ListParams::default().limit(SMALL_PAGE);
                self.list_through(fields, kind.at("", ""), pages, false, |object| {
                    take(&kind.with_type(object.clone()))
                })
                .await?;
            }
        }
        if self.serves(KUBERMATIC_CLUSTER).await? {
            let pages = ListParams::default().limit(SMALL_PAGE);
            self.list(KUBERMATIC_CLUSTER.at("", ""), pages, false, take).await?;
        }
        Ok(())
    }

    /// Reads a cluster's objects to plan, together with Gardener's Cluster or the Seeds in Kubermatic's `namespace`.
    pub async fn objects_of(&self, cluster: &ClusterRef, namespace: &str) -> Result<Vec<Value>, Error> {
        let all =
            async |kind: Kind, namespace| self.query(kind, &Query::all(kind.api_version, kind.kind, namespace)).await;
        let (cluster_object, others) = match cluster {
            ClusterRef::Cluster(name) => {
                tokio::try_join!(self.get(KUBERMATIC_CLUSTER.at("", name)), all(KUBERMATIC_SEED, namespace))?
            }
            ClusterRef::Shoot(namespace) => {
                let [infrastructures, workers] = Actuator::GARDENER.map(|actuator| all(actuator.into(), namespace));
                let (cluster, infrastructures, workers) =
                    tokio::try_join!(self.get(CLUSTER.at("", namespace)), infrastructures, workers)?;
                (cluster, [infrastructures, workers].concat())
            }
        };
        Ok(cluster_object.into_iter().chain(others).collect())
    }
}
