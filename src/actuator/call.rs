//! A request about one of Gardener's objects, checked.
//!
//! What gardenlet or a shim gets wrong is `INVALID_ARGUMENT`; what a cluster's
//! owner gets wrong is left to the provider, which answers with a `Failure`.

use jiff::Timestamp;
use serde_json::Value;
use trowel_api::{
    Actuator, Operation, Request,
    json::{self, FieldError, text_at},
    v1::{ChangeRecord, Continuation, Query, Secret},
};
use trowel_cloud::Kind;
use trowel_gardener::{API_VERSION, Cluster, Extension, cluster_fields, excerpt};

use crate::{
    check::{is_label, open, require},
    observed::Observed,
    origin,
};

pub struct GardenerCall {
    pub actuator: Actuator,
    pub operation: Operation,
    pub object: Value,
    pub subject: Extension,
    /// Gardener's Cluster, or `Null` if the call needs none.
    pub cluster: Value,
    pub observed: Observed,
    pub dry_run: bool,
    pub read_only: bool,
    pub force: bool,
    pub status_only: bool,
    pub now: Timestamp,
    pub continuation: Option<Continuation>,
    pub periodic: bool,
    /// A shim that sends no run ID is older than some of the rules in the policy, and would refuse what they allow.
    pub has_run_id: bool,
    /// What all records of this call have in common.
    pub origin: ChangeRecord,
    /// In a prune, the cluster that is gone. The rest of the call is then about the one that lends its credentials.
    pub pruned: Option<String>,
}

impl GardenerCall {
    /// The query for the credentials Secret, or `None` if the call does not go to the cloud.
    pub fn credentials_query(&self) -> Option<Query> {
        let (namespace, name) = self.subject.secret();
        self.uses_cloud().then(|| Query::core("Secret", namespace, name))
    }

    pub fn credentials(&self) -> trowel_cloud::Result<&Secret> {
        let (namespace, name) = self.subject.secret();
        // gardenlet writes this Secret, so its absence is nothing that the cluster's owner could mend.
        let missing = || Kind::Platform.in_field("spec.secretRef", format!("there is no Secret {namespace}/{name}"));
        self.observed.secret(&Query::core("Secret", namespace, name)).ok_or_else(missing)
    }

    fn uses_cloud(&self) -> bool {
        self.operation != Operation::Migrate && !self.force
    }

    pub(crate) fn new(operation: Operation, request: Request, served_types: &[&str]) -> Result<Self, FieldError> {
        let root = request.actuator.name();
        let kind = request.actuator.kind();
        let require_own = |field: &str, holds, cause: &str| require(&format!("{root}.{field}"), holds, cause);
        let (object, now) = open(operation, &request)?;
        require_own("apiVersion", object["apiVersion"] == API_VERSION, &format!("must be {API_VERSION}"))?;
        let subject: Extension = json::decode(root, &object)?;
        let Extension { metadata, spec, .. } = &subject;
        require_own("metadata.name", !metadata.name.is_empty(), "is required")?;
        // Cloud resources are found, and deleted, by this name.
        require_own("metadata.namespace", is_label(&metadata.namespace), "is not a namespace's name")?;
        let moved_away = operation == Operation::Delete && !request.force && subject.is_migrated();
        require_own(
            "status.lastOperation",
            !moved_away,
            "says that the cluster now lives on another seed, so it must not be deleted here",
        )?;
        let unserved = format!("{:?} is not served; the types are: {}", spec.r#type, served_types.join(", "));
        require_own("spec.type", served_types.contains(&spec.r#type.as_str()), &unserved)?;

        let cluster =
            request.context.as_ref().map(|cluster| json::fields_from_struct(cluster, cluster_fields(&subject)));
        let call = Self {
            actuator: request.actuator,
            operation,
            origin: origin::of(operation, &request, &object),
            pruned: request.pruned,
            observed: Observed::new(request.observed.unwrap_or_default(), &metadata.namespace)?,
            cluster: excerpt(cluster.unwrap_or_default(), &subject),
            dry_run: request.dry_run,
            read_only: request.read_only,
            force: request.force,
            status_only: request.status_only,
            now,
            continuation: request.continuation,
            periodic: request.periodic,
            has_run_id: !request.run_id.is_empty(),
            object,
            subject,
        };
        if call.uses_cloud() {
            let namespace = &call.subject.metadata.namespace;
            require_own("spec.secretRef.name", !call.subject.secret().1.is_empty(), "is required")?;
            require("cluster", !call.cluster.is_null(), format!("is required: the Cluster named {namespace}"))?;
            let named = text_at(&call.cluster, "/metadata/name") == namespace;
            require("cluster.metadata.name", named, format!("must be the {kind}'s namespace, {namespace}"))?;
            for part in ["shoot", "cloudProfile"] {
                require(&format!("cluster.spec.{part}"), call.cluster["spec"][part].is_object(), "is required")?;
            }
            if operation != Operation::Delete {
                Cluster(&call.cluster).check()?;
            }
        }
        Ok(call)
    }
}
