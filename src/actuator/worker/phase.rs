//! Where an operation stands between two calls.

use trowel_api::Operation;

use crate::call::GardenerCall;

/// What the last call was doing when it asked for another. It travels as text in the continuation.
///
/// Only Reconcile and Restore go by it. Delete and Migrate work out from the objects how far they have come, so that
/// a caller which dies at any point repeats nothing harmful.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase<'a> {
    /// There was no earlier call.
    Start,
    Restore,
    Apply,
    Await,
    Cleanup,
    Delete,
    Migrate,
    /// It was waiting for the cloud.
    Cloud,
    /// A provider's own phase, or one that this release does not know.
    Provider(&'a str),
}

/// Where a call of Reconcile or Restore begins. It goes on through the later stages for as long as it need not wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    RestoreMachines,
    WriteObjects,
    AwaitMachines,
    CleanUp,
    /// The call only brings the Worker's status up to date.
    StatusOnly,
}

impl<'a> Phase<'a> {
    pub fn of(call: &'a GardenerCall) -> Self {
        Self::from_wire(call.continuation.as_ref().map_or("", |continuation| &continuation.phase))
    }

    pub fn to_wire(self) -> &'a str {
        match self {
            Self::Start => "",
            Self::Restore => "restore",
            Self::Apply => "apply",
            Self::Await => "await",
            Self::Cleanup => "cleanup",
            Self::Delete => "delete",
            Self::Migrate => "migrate",
            Self::Cloud => "cloud",
            Self::Provider(name) => name,
        }
    }

    fn from_wire(name: &'a str) -> Self {
        let known = [
            Self::Start,
            Self::Restore,
            Self::Apply,
            Self::Await,
            Self::Cleanup,
            Self::Delete,
            Self::Migrate,
            Self::Cloud,
        ];
        known.into_iter().find(|phase| phase.to_wire() == name).unwrap_or(Self::Provider(name))
    }
}

impl Stage {
    pub fn of(call: &GardenerCall) -> Self {
        if call.status_only {
            return Self::StatusOnly;
        }
        match Phase::of(call) {
            Phase::Await => Self::AwaitMachines,
            Phase::Cleanup => Self::CleanUp,
            Phase::Apply => Self::WriteObjects,
            _ if call.operation == Operation::Restore => Self::RestoreMachines,
            _ => Self::WriteObjects,
        }
    }

    /// Whether the call will write the classes and the deployments.
    pub fn writes_objects(self) -> bool {
        matches!(self, Self::RestoreMachines | Self::WriteObjects)
    }
}
