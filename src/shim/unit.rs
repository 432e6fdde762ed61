//! Finding the clusters on a seed, whichever platform they belong to.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::{Actuator, names, v1::Query};

use crate::{
    Seed,
    kinds::{CLUSTER, KUBERMATIC_CLUSTER, KUBERMATIC_SEED, Kind},
    seed::Error,
};

/// One cluster: a Shoot by its namespace, or Kubermatic's by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Shoot(String),
    Cluster(String),
}

impl Unit {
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

impl Seed {
    /// Of the platforms that are installed. In one namespace, they need no right to list any other.
    pub async fn units(&self, namespace: Option<&str>) -> Result<BTreeSet<Unit>, Error> {
        let mut units = BTreeSet::new();
        if self.serves(CLUSTER).await? {
            for actuator in Actuator::GARDENER {
                let keys = self.keys(actuator.into(), namespace.unwrap_or_default()).await?;
                units.extend(keys.into_iter().map(|(namespace, _)| Unit::Shoot(namespace)));
            }
        }
        if (namespace.is_none() || units.is_empty()) && self.serves(KUBERMATIC_CLUSTER).await? {
            let all = self.keys(KUBERMATIC_CLUSTER, "").await?.into_iter().map(|(_, name)| Unit::Cluster(name));
            units.extend(all.filter(|unit| namespace.is_none_or(|namespace| unit.is_in(namespace))));
        }
        Ok(units)
    }

    /// What to plan, with Gardener's Cluster or the Seeds in Kubermatic's `namespace`.
    pub async fn objects_of(&self, unit: &Unit, namespace: &str) -> Result<Vec<Value>, Error> {
        let all =
            async |kind: Kind, namespace| self.query(kind, &Query::all(kind.api_version, kind.kind, namespace)).await;
        let (one, more) = match unit {
            Unit::Cluster(name) => {
                tokio::try_join!(self.get(KUBERMATIC_CLUSTER.at("", name)), all(KUBERMATIC_SEED, namespace))?
            }
            Unit::Shoot(namespace) => {
                let [infrastructures, workers] = Actuator::GARDENER.map(|actuator| all(actuator.into(), namespace));
                let (cluster, infrastructures, workers) =
                    tokio::try_join!(self.get(CLUSTER.at("", namespace)), infrastructures, workers)?;
                (cluster, [infrastructures, workers].concat())
            }
        };
        Ok(one.into_iter().chain(more).collect())
    }
}
