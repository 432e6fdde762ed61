//! A request, checked. What gardenlet or a shim gets wrong is `INVALID_ARGUMENT`; what a cluster's
//! owner gets wrong is left to the provider, which answers with a `Failure`.

use jiff::Timestamp;
use serde_json::Value;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use trowel_api::{
    Operation,
    json::{self, FieldError, text_at},
    text::printable,
    time,
    v1::{Continuation, InfrastructureRequest, Query},
};
use trowel_gardener::{API_VERSION, Extension};

use super::TYPES;
use crate::observed::Observed;

pub struct Call {
    pub operation: Operation,
    pub object: Value,
    pub infrastructure: Extension,
    /// `Null` if the call needs none.
    pub cluster: Value,
    pub observed: Observed,
    pub dry_run: bool,
    pub force: bool,
    pub now: Timestamp,
    pub continuation: Option<Continuation>,
}

impl Call {
    pub fn new(operation: Operation, request: InfrastructureRequest) -> Result<Self, Status> {
        Self::check(operation, request).map_err(|error| {
            let (field, cause) = (printable(&error.field, 200), printable(&error.cause, 300));
            let details = ErrorDetails::with_bad_request_violation(&field, &cause);
            Status::with_error_details(Code::InvalidArgument, format!("{field}: {cause}"), details)
        })
    }

    /// `None` if the call does not go to the cloud.
    pub fn credentials_query(&self) -> Option<Query> {
        let (namespace, name) = self.infrastructure.secret();
        self.uses_cloud().then(|| Query::core("Secret", namespace, name))
    }

    fn uses_cloud(&self) -> bool {
        self.operation != Operation::Migrate && !self.force
    }

    fn check(operation: Operation, request: InfrastructureRequest) -> Result<Self, FieldError> {
        require("force", !request.force || operation == Operation::Delete, "is for Delete only")?;
        require("infrastructure", request.infrastructure.is_some(), "is required")?;
        let object = request.infrastructure.as_ref().map(json::from_struct).unwrap_or_default();
        require("infrastructure.apiVersion", object["apiVersion"] == API_VERSION, format!("must be {API_VERSION}"))?;
        require("infrastructure.kind", object["kind"] == "Infrastructure", "must be Infrastructure")?;
        let infrastructure: Extension = json::decode("infrastructure", &object)?;
        let Extension { metadata, spec, .. } = &infrastructure;
        require("infrastructure.metadata.name", !metadata.name.is_empty(), "is required")?;
        // Cloud resources are found, and deleted, by this name.
        require("infrastructure.metadata.namespace", is_namespace(&metadata.namespace), "is not a namespace's name")?;
        let moved_away = operation == Operation::Delete && !request.force && infrastructure.is_migrated();
        require(
            "infrastructure.status.lastOperation",
            !moved_away,
            "says that the cluster now lives on another seed, so it must not be deleted here",
        )?;
        let served = format!("{:?} is not served; the types are: {}", spec.r#type, TYPES.join(", "));
        require("infrastructure.spec.type", TYPES.contains(&spec.r#type.as_str()), served)?;

        let now = request.now.map_or(Some(Timestamp::now()), time::from_wire);
        let call = Self {
            operation,
            observed: Observed::new(request.observed.unwrap_or_default(), &metadata.namespace)?,
            cluster: request.cluster.as_ref().map(json::from_struct).unwrap_or_default(),
            dry_run: request.dry_run,
            force: request.force,
            now: now.ok_or_else(|| FieldError::new("now", "is out of range"))?,
            continuation: request.continuation,
            object,
            infrastructure,
        };
        if call.uses_cloud() {
            let namespace = &call.infrastructure.metadata.namespace;
            require("infrastructure.spec.secretRef.name", !call.infrastructure.secret().1.is_empty(), "is required")?;
            require("cluster", !call.cluster.is_null(), format!("is required: the Cluster named {namespace}"))?;
            let named = text_at(&call.cluster, "/metadata/name") == namespace;
            require("cluster.metadata.name", named, format!("must be the Infrastructure's namespace, {namespace}"))?;
            for part in ["shoot", "cloudProfile"] {
                require(&format!("cluster.spec.{part}"), call.cluster["spec"][part].is_object(), "is required")?;
            }
        }
        Ok(call)
    }
}

fn require(field: &str, holds: bool, cause: impl ToString) -> Result<(), FieldError> {
    if holds { Ok(()) } else { Err(FieldError::new(field, cause)) }
}

fn is_namespace(name: &str) -> bool {
    (1..=63).contains(&name.len()) && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
}
