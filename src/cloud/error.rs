//! Why a step stopped, and who can fix it.

use std::{fmt, time::Duration};

use trowel_api::{
    json::FieldError,
    v1::{Blocker, blocker::Party},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How many blockers the message of a [`Kind::Blocked`] error names.
const MAX_BLOCKERS_NAMED: usize = 100;
/// The shortest wait after a write whose outcome is unknown.
const SETTLE_TIME: Duration = Duration::from_secs(30);

/// The reason why a step stopped. Make one with [`Kind::because`] or [`Kind::in_field`].
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The field that the message is about, if it is about one.
    pub field: Option<Box<str>>,
    /// The resources that stand in the way. Set them with [`Error::with_blockers`].
    pub blockers: Vec<Blocker>,
    /// How long to wait before the next attempt, if that is known.
    pub retry_after: Option<Duration>,
    /// A write may yet land, so nobody may search for its resource before `retry_after`.
    pub unsettled: bool,
    /// The step's own resource is missing. See [`Error::absent`].
    pub is_absence: bool,
    /// An IP address is in use. Whether that is anybody's fault depends on who chose it.
    pub is_address_taken: bool,
    /// The cloud has no such operation, as when it lacks an extension. A proxy that is failing may say the same.
    pub is_unknown_path: bool,
    /// The cloud, or its gateway, has answered with a status of 500 or more.
    pub is_server_error: bool,
}

/// Says whether trying again can help, and otherwise who must act.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No fault: the cloud is busy with something, or this call may not go on. Look again.
    Waiting,
    /// A temporary fault. If the request was a write, it may or may not have happened.
    Unavailable,
    /// The cloud says that the resource does not exist.
    Gone,
    /// The cloud says that the resource exists already.
    Exists,
    /// The cloud's owner must remove or provide something.
    Blocked,
    /// The cluster's owner must correct the Shoot or the credentials Secret.
    Configuration,
    /// The cluster's owner must correct something inside the cluster, such as a disruption budget that allows no
    /// eviction. That does not touch the Shoot, so Gardener has to keep retrying.
    RetryableConfiguration,
    /// The platform's operator must correct something, and the cluster's owner cannot.
    Platform,
    /// The cloud refuses the credentials.
    Unauthenticated,
    /// The credentials are valid, but lack a right.
    Unauthorized,
    /// The request would exceed one of the project's quotas.
    Quota,
    /// The cloud has run out of addresses.
    Depleted,
}

impl Kind {
    /// An error of this kind with the given message.
    pub fn because(self, message: impl ToString) -> Error {
        Error {
            kind: self,
            message: message.to_string(),
            field: None,
            blockers: Vec::new(),
            retry_after: None,
            unsettled: false,
            is_absence: false,
            is_address_taken: false,
            is_unknown_path: false,
            is_server_error: false,
        }
    }

    /// An error that reads `<field>: <cause>`.
    pub fn in_field(self, field: &str, cause: impl fmt::Display) -> Error {
        self.because(format!("{field}: {cause}")).about(field)
    }
}

impl Error {
    /// A fault in what the platform's operator or gardenlet writes: the CloudProfile, the Cluster, a status or the
    /// settings. Write `.map_err(Error::platform)?`.
    pub fn platform(fault: FieldError) -> Self {
        Kind::Platform.in_field(&fault.field, fault.cause)
    }

    /// Says which field the message is about.
    pub fn about(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// Adds the advice to check a field.
    pub fn check(self, field: &str) -> Self {
        self.advice(format_args!("check {field}")).about(field)
    }

    /// Puts what was being attempted in front of the message.
    pub fn context(self, attempt: impl fmt::Display) -> Self {
        Self { message: format!("{attempt}: {}", self.message), ..self }
    }

    /// Adds what to do about it.
    pub fn advice(self, advice: impl fmt::Display) -> Self {
        Self { message: format!("{}; {advice}", self.message.trim_end_matches('.')), ..self }
    }

    /// Adds what to check, if it is the credentials that were refused.
    pub fn on_refusal(self, advice: &str) -> Self {
        if self.kind == Kind::Unauthenticated { self.advice(advice) } else { self }
    }

    /// Marks the error of a write that the cloud may still carry out.
    pub fn unsettled(self) -> Self {
        Self { unsettled: true, retry_after: self.retry_after.max(Some(SETTLE_TIME)), ..self }
    }

    /// How long the cloud, or the budget, has asked the call to wait.
    pub fn pause(&self) -> Option<Duration> {
        if self.kind == Kind::Waiting { self.retry_after } else { None }
    }

    /// Marks that the step's own resource is recorded or named, but does not exist. An inventory lists it as missing.
    pub fn absent(self) -> Self {
        Self { is_absence: true, ..self }
    }

    /// Names the resources that stand in the way. The error's kind decides who is asked to remove them.
    pub fn with_blockers(self, blockers: Vec<Blocker>) -> Self {
        let party = match self.kind {
            Kind::Blocked => Party::ProjectOwner,
            Kind::Waiting => Party::CloudOperator,
            _ => Party::PlatformOperator,
        };
        Self { blockers: blockers.into_iter().map(|blocker| blocker.up_to(party)).collect(), ..self }
    }
}

/// Blames the cluster's owner, and so fails the Shoot. For a field that is not theirs, see [`Error::platform`].
impl From<FieldError> for Error {
    fn from(error: FieldError) -> Self {
        Kind::Configuration.in_field(&error.field, error.cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.blockers.as_slice() {
            [] => f.write_str(&self.message),
            // More are listed than usual, so that their owner can remove all of them in one go.
            blockers if self.kind == Kind::Blocked => {
                write!(f, "{}: {}", self.message, Blocker::list_at_most(blockers, MAX_BLOCKERS_NAMED))
            }
            blockers => write!(f, "{}: {}", self.message, Blocker::list(blockers)),
        }
    }
}
