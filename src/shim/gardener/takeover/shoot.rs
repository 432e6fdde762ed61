//! One Shoot as `trowel take` and `trowel hand-back` see it, and their writes to it.

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{Actuator, json, v1::Query};
use trowel_gardener::machine::MachineDeployment;

use super::{
    labels::{WANTED, is_owned, is_undecided, is_wanted, requesting_a_reconcile},
    marker,
};
use crate::{
    SeedClient,
    kinds::{Kind, MACHINE_DEPLOYMENT, NAMESPACE},
    seed::Error,
};

/// On a namespace that `trowel take` has labelled, until it has seen the Shoot's first reconcile succeed.
const BEING_TAKEN: &str = "trowel/being-taken";
const HANDED_BACK: &str = "trowel/handed-back";
/// The state and the pools can be large, and are not needed.
const OBJECT_FIELDS: [&str; 5] =
    ["spec.type", "status.lastOperation", "status.lastError", "status.conditions", "status.resources"];

pub struct Shoot {
    pub name: String,
    /// Its metadata, or `Null` if it is gone.
    pub namespace: Value,
    /// Its Infrastructure and its Worker, with only a few of their fields.
    pub objects: Vec<Value>,
    pub deployments: Vec<MachineDeployment>,
}

impl Shoot {
    pub async fn read(seed: &SeedClient, name: &str) -> Result<Self, Error> {
        let list = async |kind: Kind, fields: &[&str]| {
            seed.query(kind, &Query::all(kind.api_version, kind.kind, name).only(fields)).await
        };
        let (namespace, infrastructures, workers, deployments) = tokio::try_join!(
            seed.read(NAMESPACE.at("", name), true),
            list(Actuator::Infrastructure.into(), &OBJECT_FIELDS),
            list(Actuator::Worker.into(), &OBJECT_FIELDS),
            list(MACHINE_DEPLOYMENT, &["spec.template.spec.class"]),
        )?;
        let decode = |deployment| {
            json::decode_skipping_nulls("", deployment)
                .map_err(|error| Error::new("read MachineDeployment", None, &error.to_string()))
        };
        Ok(Self {
            name: name.to_owned(),
            namespace: namespace.unwrap_or_default(),
            objects: [infrastructures, workers].concat(),
            deployments: deployments.iter().map(decode).collect::<Result<_, _>>()?,
        })
    }

    pub fn is_being_taken(&self) -> bool {
        self.namespace["metadata"]["annotations"].get(BEING_TAKEN).is_some()
    }

    pub async fn begin_taking(&self, seed: &SeedClient) -> Result<(), Error> {
        self.patch_namespace(seed, json!({"labels": {WANTED: "true"}, "annotations": {BEING_TAKEN: "true"}})).await
    }

    pub async fn finish_taking(&self, seed: &SeedClient) -> Result<(), Error> {
        self.patch_namespace(seed, json!({"annotations": {BEING_TAKEN: null}})).await
    }

    /// Whether Trowel has this Shoot, or is about to get it.
    pub fn is_trowels(&self) -> bool {
        let has_arrived = is_undecided(&self.namespace) && self.objects.iter().any(marker::has_arrived);
        is_wanted(&self.namespace) || has_arrived || self.objects.iter().any(is_owned)
    }

    /// It says `false`, since a marker that has yet to arrive would label a namespace that has no label.
    pub async fn begin_handing_back(&self, seed: &SeedClient) -> Result<(), Error> {
        self.patch_namespace(seed, json!({"labels": {WANTED: "false"}, "annotations": {BEING_TAKEN: null}})).await
    }

    /// For an object that the Go extension was locked out of, but that Trowel never took. Its next retry may be far off.
    pub async fn wake_the_go_extension(seed: &SeedClient, object: &Value) -> Result<(), Error> {
        let mut merge = requesting_a_reconcile(object);
        // It must not overwrite a request that gardenlet has made meanwhile.
        merge["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        // If a request is there already, the write must still change something to cause an event.
        merge["metadata"]["annotations"][HANDED_BACK] = json!(Timestamp::now());
        seed.patch_and_forget(Kind::of_extension(object).of(object), "", &merge).await
    }

    async fn patch_namespace(&self, seed: &SeedClient, metadata: Value) -> Result<(), Error> {
        seed.patch_and_forget(NAMESPACE.at("", &self.name), "", &json!({"metadata": metadata})).await
    }
}
