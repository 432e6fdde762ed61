//! A request about one of Gardener's objects, checked.
//!
//! What gardenlet or a shim gets wrong is `INVALID_ARGUMENT`; what a cluster's
//! owner gets wrong is left to the provider, which answers with a `Failure`.

use jiff::Timestamp;
use serde_json::Value;
use tonic::Status;
use trowel_api::{
    Actuator, Operation, Request,
    json::{self, FieldError, text_at},
    v1::{Continuation, Query, Secret},
};
use trowel_cloud::{Kind, openstack::worker::server_group};
use trowel_gardener::{API_VERSION, Cluster, Extension, excerpt};

use crate::{
    admission::Ticket,
    check::{invalid, is_label, open, require},
    observed::Observed,
};

/// The providers that are served, for Infrastructure and Worker alike.
#[derive(Clone, Copy)]
pub enum Provider {
    OpenStack,
    Metal,
}

impl Provider {
    pub const ALL: [Self; 2] = [Self::OpenStack, Self::Metal];

    /// Its `spec.type`.
    pub fn r#type(self) -> &'static str {
        match self {
            Self::OpenStack => "openstack",
            Self::Metal => trowel_gardener::firewall::PROVIDER,
        }
    }
}

pub struct Call {
    pub provider: Provider,
    pub actuator: Actuator,
    pub operation: Operation,
    pub object: Value,
    pub subject: Extension,
    /// `Null` if the call needs none.
    pub cluster: Value,
    pub observed: Observed,
    pub dry_run: bool,
    pub force: bool,
    pub status_only: bool,
    pub now: Timestamp,
    pub continuation: Option<Continuation>,
    pub periodic: bool,
    /// A shim that sends none is older than some of the rules in the policy, and would refuse what they allow.
    pub has_run_id: bool,
    surveyed: Option<Vec<String>>,
}

impl Call {
    pub fn new(operation: Operation, request: Request) -> Result<Self, Status> {
        Self::check(operation, request).map_err(invalid)
    }

    pub fn ticket(&self) -> Ticket {
        let Self { actuator, operation, dry_run, periodic, .. } = *self;
        let (shoot, cluster) = (Cluster(&self.cluster), self.subject.metadata.namespace.clone());
        let prefix = server_group::prefix(shoot, shoot.technical_id().unwrap_or(&cluster));
        let aliases =
            [shoot.technical_id(), shoot.shoot_uid(), Some(&prefix)].into_iter().flatten().map(str::to_owned).collect();
        Ticket { actuator, operation, dry_run, periodic, cluster, aliases, surveyed: self.surveyed.clone() }
    }

    /// `None` if the call does not go to the cloud.
    pub fn credentials_query(&self) -> Option<Query> {
        let (namespace, name) = self.subject.secret();
        self.uses_cloud().then(|| Query::core("Secret", namespace, name))
    }

    pub fn credentials(&self) -> trowel_cloud::Result<&Secret> {
        let (namespace, name) = self.subject.secret();
        // gardenlet writes this Secret, so its absence is nothing that the cluster's owner could mend.
        let missing = || Kind::Platform.because(format!("spec.secretRef: there is no Secret {namespace}/{name}"));
        self.observed.secret(&Query::core("Secret", namespace, name)).ok_or_else(missing)
    }

    fn uses_cloud(&self) -> bool {
        self.operation != Operation::Migrate && !self.force
    }

    fn check(operation: Operation, request: Request) -> Result<Self, FieldError> {
        let (root, kind) = (request.actuator.name(), request.actuator.kind());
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
        let provider =
            Provider::ALL.into_iter().find(|provider| provider.r#type() == spec.r#type).ok_or_else(|| {
                let types = Provider::ALL.map(Provider::r#type).join(", ");
                FieldError::new(
                    format!("{root}.spec.type"),
                    format!("{:?} is not served; the types are: {types}", spec.r#type),
                )
            })?;

        let call = Self {
            provider,
            actuator: request.actuator,
            operation,
            observed: Observed::new(request.observed.unwrap_or_default(), &metadata.namespace)?,
            cluster: excerpt(request.context.as_ref().map(json::from_struct).unwrap_or_default(), &subject),
            dry_run: request.dry_run,
            force: request.force,
            status_only: request.status_only,
            now,
            continuation: request.continuation,
            periodic: request.periodic,
            has_run_id: !request.run_id.is_empty(),
            surveyed: request.surveyed,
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
