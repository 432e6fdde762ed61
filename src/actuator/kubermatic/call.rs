//! A request about a Kubermatic Cluster, checked for the mistakes that its caller can make.

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;
use trowel_api::{
    Operation, Request, is_deleting,
    json::{self, FieldError, text_at},
    names,
    v1::{ChangeRecord, Continuation},
};
use trowel_kubermatic::{API_VERSIONS, Cluster, DEFAULT_NAMESPACE, Datacenter, DatacenterKind};

use crate::{
    check::{is_label, open, require},
    observed::Observed,
    origin,
};

pub struct KubermaticCall {
    pub operation: Operation,
    pub object: Value,
    /// Kubermatic's Seed, or `Null` if the call needs none.
    pub seed: Value,
    pub datacenter_kind: Option<DatacenterKind>,
    /// The namespace that Kubermatic runs in.
    pub namespace: String,
    pub observed: Observed,
    pub dry_run: bool,
    pub force: bool,
    pub now: Timestamp,
    pub continuation: Option<Continuation>,
    /// What all records of this call have in common.
    pub origin: ChangeRecord,
    /// `object` stands for a cluster that is gone, and has another one's credentials.
    pub is_prune: bool,
}

impl KubermaticCall {
    pub fn api_version(&self) -> &str {
        text_at(&self.object, "/apiVersion")
    }

    pub fn new(operation: Operation, request: Request) -> Result<Self, FieldError> {
        let (mut object, now) = open(operation, &request)?;
        let origin = origin::of(operation, &request, &object);
        let seed = request.context.as_ref().map(json::from_struct).unwrap_or_default();
        let is_prune = request.pruned.is_some();
        if let Some(gone) = &request.pruned {
            let cloud = Datacenter::provider_of(Cluster(&object), &seed).and_then(DatacenterKind::cloud);
            let cloud =
                cloud.ok_or_else(|| FieldError::new("cluster.spec.cloud", "must be on AWS, Azure or OpenStack"))?;
            object = Cluster(&object).lending_to(gone, cloud);
        }
        let cluster = Cluster(&object);
        let is_known = API_VERSIONS.contains(&text_at(&object, "/apiVersion"));
        require("cluster.apiVersion", is_known, format!("must be {}", API_VERSIONS[0]))?;
        // Cloud resources are found, and deleted, by this name.
        require("cluster.metadata.name", is_label(cluster.name()), "must be up to 63 of a-z, 0-9 and -")?;
        require("cluster.spec.cloud", object["spec"]["cloud"].is_object(), "is required")?;
        let is_reconcile = operation == Operation::Reconcile;
        require("cluster.metadata.deletionTimestamp", !(is_reconcile && is_deleting(&object)), "is set: call Delete")?;

        let datacenter_kind = Datacenter::provider_of(cluster, &seed);
        if let Some(DatacenterKind::Unserved(key)) = datacenter_kind {
            let served = DatacenterKind::served().map(DatacenterKind::key).join(", ");
            return Err(FieldError::new("cluster.spec.cloud", format!("{key} is not served; these are: {served}")));
        }
        let cause = format!("is required: the Seed with the datacenter {:?}", cluster.datacenter());
        require("seed", !seed.is_null() || request.force || cluster.is_released(), cause)?;

        let (seed_namespace, _) = names(&seed);
        let namespace = if seed_namespace.is_empty() { DEFAULT_NAMESPACE } else { seed_namespace }.to_owned();
        let observed = Observed::new(request.observed.unwrap_or_default(), &namespace)?;
        let Request { dry_run, force, continuation, .. } = request;
        Ok(Self {
            operation,
            object,
            seed,
            datacenter_kind,
            namespace,
            observed,
            dry_run,
            force,
            now,
            continuation,
            origin,
            is_prune,
        })
    }
}
