//! The request of any actuator. They differ only in the object that they are about.

use serde_json::Value;

use crate::{
    json::Struct,
    v1::{Continuation, InfrastructureRequest, Observed, WorkerRequest},
};

/// Named after the kind of object that it serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Actuator {
    Infrastructure,
    Worker,
}

/// See the proto for the fields.
pub struct Request {
    pub actuator: Actuator,
    pub subject: Option<Struct>,
    pub cluster: Option<Struct>,
    pub observed: Option<Observed>,
    pub dry_run: bool,
    pub force: bool,
    pub now: Option<pbjson_types::Timestamp>,
    pub continuation: Option<Continuation>,
    pub status_only: bool,
}

/// As it goes over the wire.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum Wire {
    Infrastructure(InfrastructureRequest),
    Worker(WorkerRequest),
}

impl Actuator {
    pub const ALL: [Self; 2] = [Self::Infrastructure, Self::Worker];

    pub fn of(object: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|actuator| object["kind"] == actuator.kind())
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Infrastructure => "Infrastructure",
            Self::Worker => "Worker",
        }
    }

    /// The request's field for the object. Gardener's Go controllers go by the same names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Infrastructure => "infrastructure",
            Self::Worker => "worker",
        }
    }
}

impl From<InfrastructureRequest> for Request {
    fn from(request: InfrastructureRequest) -> Self {
        let InfrastructureRequest { infrastructure: subject, cluster, observed, dry_run, force, now, continuation } =
            request;
        Self {
            actuator: Actuator::Infrastructure,
            subject,
            cluster,
            observed,
            dry_run,
            force,
            now,
            continuation,
            status_only: false,
        }
    }
}

impl From<WorkerRequest> for Request {
    fn from(request: WorkerRequest) -> Self {
        let WorkerRequest { worker: subject, cluster, observed, dry_run, force, now, continuation, status_only } =
            request;
        Self { actuator: Actuator::Worker, subject, cluster, observed, dry_run, force, now, continuation, status_only }
    }
}

impl From<Request> for Wire {
    fn from(request: Request) -> Self {
        let Request { actuator, subject, cluster, observed, dry_run, force, now, continuation, status_only } = request;
        match actuator {
            Actuator::Infrastructure => Self::Infrastructure(InfrastructureRequest {
                infrastructure: subject,
                cluster,
                observed,
                dry_run,
                force,
                now,
                continuation,
            }),
            Actuator::Worker => Self::Worker(WorkerRequest {
                worker: subject,
                cluster,
                observed,
                dry_run,
                force,
                now,
                continuation,
                status_only,
            }),
        }
    }
}
