//! What there is to say about one cluster beyond its findings: its objects, its pools and its recent changes.

use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::Value;
use trowel_api::{Actuator, json::text_at, names, v1::ChangeRecord};

use super::{
    finding::time_at,
    gardener::{Deployment, DeploymentFields, by_pool, last_roll},
};
use crate::{
    ClusterRef, SeedClient,
    event::{COMPONENT, RECORD_ANNOTATION},
    gardener::Triggers,
    kinds::{EVENT, KUBERMATIC_CLUSTER, Kind, MACHINE_DEPLOYMENT},
    kubermatic::{self, status},
    seed::Error,
    watch::Interest,
};

/// This is also the JSON output.
#[derive(Default, Serialize)]
pub struct Detail {
    pub objects: Vec<Object>,
    pub pools: Vec<Pool>,
    /// From the oldest on.
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Object {
    pub kind: &'static str,
    pub name: String,
    /// Its last operation, and how that stands.
    pub state: String,
    pub time: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Pool {
    pub name: String,
    pub machines: u64,
    pub available: u64,
    /// How many have an older class.
    pub outdated: u64,
}

#[derive(Serialize)]
pub struct Change {
    pub time: Option<Timestamp>,
    #[serde(flatten)]
    pub record: ChangeRecord,
}

impl SeedClient {
    pub async fn detail(&self, cluster: &ClusterRef) -> Result<Detail, Error> {
        let mut detail = match cluster {
            ClusterRef::Shoot(namespace) => self.shoot_detail(namespace).await?,
            ClusterRef::Cluster(name) => self.cluster_detail(name).await?,
        };
        detail.changes.sort_by_key(|change| change.time);
        Ok(detail)
    }

    async fn shoot_detail(&self, namespace: &str) -> Result<Detail, Error> {
        let mut detail = Detail { changes: self.recorded_changes(namespace, "").await?, ..Detail::default() };
        for actuator in Actuator::GARDENER {
            for object in self.collect(Kind::from(actuator).at(namespace, ""), Triggers::PAGE).await? {
                let last = &object["status"]["lastOperation"];
                let state = format!("{} {}", text_at(last, "/type"), text_at(last, "/state"));
                detail.objects.push(Object {
                    kind: actuator.kind(),
                    name: names(&object).1.to_owned(),
                    state: if last.is_null() { "new".to_owned() } else { state },
                    time: time_at(last, "/lastUpdateTime"),
                });
            }
        }
        if !self.serves(MACHINE_DEPLOYMENT).await? {
            return Ok(detail);
        }
        let objects = self.collect(MACHINE_DEPLOYMENT.at(namespace, ""), DeploymentFields::PAGE).await?;
        for (name, zones) in by_pool(&Vec::from_iter(objects.iter().map(Deployment::of))) {
            let sum = |count: fn(&Deployment) -> u64| zones.iter().copied().map(count).sum();
            detail.pools.push(Pool {
                name: name.to_owned(),
                machines: sum(|zone| zone.wanted),
                available: sum(|zone| zone.available),
                outdated: sum(|zone| zone.outdated),
            });
        }
        // The last roll of each pool outlasts its event.
        for note in objects.iter().map(last_roll) {
            if let Ok(record @ ChangeRecord { .. }) = serde_json::from_value(note["record"].clone())
                && detail.changes.iter().all(|change| change.record != record)
            {
                detail.changes.push(Change { time: time_at(&note, "/time"), record });
            }
        }
        Ok(detail)
    }

    async fn cluster_detail(&self, name: &str) -> Result<Detail, Error> {
        let outline = self.parsing_only(kubermatic::Triggers::FIELDS);
        let (object, changes) =
            tokio::try_join!(outline.get(KUBERMATIC_CLUSTER.at("", name)), self.recorded_changes("default", name))?;
        let object = object.unwrap_or_default();
        let condition = status::condition(&object);
        let (state, time) = match condition["status"].as_str() {
            None => ("new", None),
            Some("True") => ("Reconciled", time_at(&object, status::LAST_PASS)),
            Some(_) => (condition["reason"].as_str().unwrap_or("Failed"), time_at(condition, "/lastHeartbeatTime")),
        };
        let object = Object { kind: KUBERMATIC_CLUSTER.kind, name: name.to_owned(), state: state.to_owned(), time };
        Ok(Detail { objects: vec![object], pools: Vec::new(), changes })
    }

    /// From Trowel's events in a namespace, about the object of this name or, with none, about any.
    async fn recorded_changes(&self, namespace: &str, name: &str) -> Result<Vec<Change>, Error> {
        let about = if name.is_empty() { String::new() } else { format!(",involvedObject.name={name}") };
        let params = ListParams::default().fields(&format!("source={COMPONENT}{about}"));
        let mut changes = Vec::new();
        let add = |event: &Value| {
            let record = event["metadata"]["annotations"][RECORD_ANNOTATION].as_str();
            if let Some(Ok(record)) = record.map(serde_json::from_str) {
                changes.push(Change { time: time_at(event, "/lastTimestamp"), record });
            }
        };
        self.list(EVENT.at(namespace, ""), params, false, add).await?;
        Ok(changes)
    }
}
