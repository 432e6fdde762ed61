//! The request of any actuator. They differ only in the object that they are about.

use std::fmt;

use serde_json::Value;

use crate::{
    FieldFilter::{All, Only},
    json::{Struct, fields_from_struct, text_at},
    v1::{
        ClusterRequest, Continuation, InfrastructureRequest, Observed, PruneRequest, TakeRequest, WorkerRequest,
        prune_request::Lender, take_request::Subject,
    },
};

/// Today's API version, and that of 2020. They tell Kubermatic's Cluster from Gardener's.
pub const KUBERMATIC_API_VERSIONS: [&str; 2] = ["kubermatic.k8c.io/v1", "kubermatic.k8s.io/v1"];

/// Named after the kind of object that it serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Actuator {
    Infrastructure,
    Worker,
    /// Kubermatic's Cluster, not Gardener's.
    Cluster,
}

/// A request to any of the actuators. The proto describes the fields.
pub struct Request {
    pub actuator: Actuator,
    pub subject: Option<Struct>,
    /// Gardener's Cluster, or Kubermatic's Seed.
    pub context: Option<Struct>,
    pub observed: Option<Observed>,
    pub dry_run: bool,
    pub force: bool,
    pub now: Option<pbjson_types::Timestamp>,
    pub continuation: Option<Continuation>,
    pub status_only: bool,
    pub periodic: bool,
    pub run_id: String,
    /// Makes a Reconcile a call to `Verify`.
    pub read_only: bool,
    /// Makes it a call to `Inventory`, with the projects that have been searched.
    pub surveyed: Option<Vec<String>>,
    /// Makes it a call to `Leftovers`, with the name of the cluster that is gone.
    pub pruned: Option<String>,
    pub cause: String,
}

/// A request as the message that goes over the wire.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum Wire {
    Infrastructure(InfrastructureRequest),
    Worker(WorkerRequest),
    Cluster(ClusterRequest),
}

impl Request {
    /// A Shoot's namespace, or the name of Kubermatic's Cluster.
    pub(crate) fn cluster(&self) -> String {
        let pointer = if self.actuator == Actuator::Cluster { "/metadata/name" } else { "/metadata/namespace" };
        let names = Only(&[("metadata", Only(&[("name", All), ("namespace", All)]))]);
        let subject = self.subject.as_ref().map(|subject| fields_from_struct(subject, names));
        text_at(&subject.unwrap_or_default(), pointer).to_owned()
    }
}

impl Actuator {
    pub const GARDENER: [Self; 2] = [Self::Infrastructure, Self::Worker];

    pub fn of(object: &Value) -> Option<Self> {
        let is_kubermatics = KUBERMATIC_API_VERSIONS.iter().any(|version| object["apiVersion"] == *version);
        if is_kubermatics && object["kind"] == Self::Cluster.kind() {
            return Some(Self::Cluster);
        }
        Self::GARDENER.into_iter().find(|actuator| object["kind"] == actuator.kind())
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Infrastructure => "Infrastructure",
            Self::Worker => "Worker",
            Self::Cluster => "Cluster",
        }
    }

    /// The request's field for the object. Gardener's Go controllers go by the same names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Infrastructure => "infrastructure",
            Self::Worker => "worker",
            Self::Cluster => "cluster",
        }
    }
}

/// Converts both ways, given what a message calls its subject and its context.
macro_rules! messages {
    ($($actuator:ident: $message:ident { $subject:ident, $context:ident $(, $extra:ident)? };)*) => {
        $(impl From<$message> for Request {
            fn from(message: $message) -> Self {
                let $message { $subject: subject, $context: context, observed, dry_run, force, now, continuation, .. } =
                    message;
                let periodic = message.periodic;
                let run_id = message.run_id;
                let cause = message.cause;
                let actuator = Actuator::$actuator;
                let status_only = false $(|| message.$extra)?;
                Self {
                    actuator, subject, context, observed, dry_run, force, now, continuation, status_only, periodic,
                    run_id, cause, read_only: false, surveyed: None, pruned: None,
                }
            }
        })*

        impl From<Request> for Wire {
            fn from(request: Request) -> Self {
                let Request { actuator, subject, context, observed, dry_run, force, now, continuation, .. } = request;
                match actuator {
                    $(Actuator::$actuator => Self::$actuator($message {
                        $subject: subject,
                        $context: context,
                        $($extra: request.$extra,)?
                        observed,
                        dry_run,
                        force,
                        now,
                        continuation,
                        periodic: request.periodic,
                        run_id: request.run_id,
                        cause: request.cause,
                    }),)*
                }
            }
        }
    };
}

messages! {
    Infrastructure: InfrastructureRequest { infrastructure, cluster };
    Worker: WorkerRequest { worker, cluster, status_only };
    Cluster: ClusterRequest { cluster, seed };
}

impl From<Wire> for Subject {
    fn from(wire: Wire) -> Self {
        match wire {
            Wire::Infrastructure(request) => Self::Infrastructure(request),
            Wire::Worker(request) => Self::Worker(request),
            Wire::Cluster(request) => Self::Cluster(request),
        }
    }
}

impl TakeRequest {
    /// Returns the dry run that takes the inventory, or `None` if there is no subject.
    pub fn open(self) -> Option<Request> {
        let request: Request = match self.subject? {
            Subject::Infrastructure(request) => request.into(),
            Subject::Worker(request) => request.into(),
            Subject::Cluster(request) => request.into(),
        };
        Some(Request { dry_run: true, surveyed: Some(self.surveyed), ..request })
    }
}

impl PruneRequest {
    /// A Worker cannot lend its credentials, and so leaves the request without a lender.
    pub(crate) fn new(lender: Wire, gone: String) -> Self {
        let lender = match lender {
            Wire::Infrastructure(request) => Some(Lender::Infrastructure(request)),
            Wire::Cluster(request) => Some(Lender::Cluster(request)),
            Wire::Worker(_) => None,
        };
        Self { lender, gone }
    }

    /// Returns the lender's request, or `None` if there is none.
    pub fn open(self) -> Option<Request> {
        let request: Request = match self.lender? {
            Lender::Infrastructure(request) => request.into(),
            Lender::Cluster(request) => request.into(),
        };
        Some(Request { pruned: Some(self.gone), force: false, ..request })
    }
}

/// Leaves out the Cluster, which may hold credentials.
impl fmt::Debug for ClusterRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterRequest").field("dry_run", &self.dry_run).finish_non_exhaustive()
    }
}
