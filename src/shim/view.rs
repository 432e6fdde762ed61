//! Reading a seed cluster in order to plan. Nothing here can write, and the service sees no more
//! through it than it would through a shim.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::{
    Actuator, Found, Operation,
    json::{self, FieldError},
    names,
    step::View,
    v1::Query,
};
use trowel_gardener::Extension;
use trowel_kubermatic::{Cluster, Datacenter, Provider};

use crate::{
    Seed, gardener, guarded,
    kinds::{CLUSTER, KUBERMATIC_CLUSTER, KUBERMATIC_SEED, Kind},
    kubermatic,
    policy::Policy,
    seed::Error,
};

/// One cluster: a Shoot by its namespace, or Kubermatic's by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Shoot(String),
    Cluster(String),
}

/// The objects around one subject, read live.
pub struct Live<'a> {
    seed: &'a Seed,
    policy: Policy,
    subject: Value,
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

impl<'a> Live<'a> {
    /// `context` is Gardener's Cluster, or Kubermatic's Seed.
    pub fn new(seed: &'a Seed, subject: Value, context: &Value, operation: Operation) -> Result<Self, FieldError> {
        let policy = match Actuator::of(&subject) {
            Some(actuator @ (Actuator::Infrastructure | Actuator::Worker)) => {
                let object: Extension = json::decode("", &subject)?;
                gardener::policy(actuator, &object, trowel_gardener::Cluster(context), operation)
            }
            _ => {
                let cloud = Datacenter::provider_of(Cluster(&subject), context).and_then(Provider::cloud);
                kubermatic::policy(Cluster(&subject), cloud, names(context).0)
            }
        };
        Ok(Self { seed, policy, subject })
    }
}

impl View for Live<'_> {
    type Error = String;

    fn subject(&self) -> &Value {
        &self.subject
    }

    async fn fetch(&self, queries: &[Query]) -> Result<Vec<Found>, String> {
        guarded::fetch(self.seed, &self.policy, queries).await.map_err(|error| error.to_string())
    }
}
