//! How the work of a call ends early: with a need, a wait or a failure.

use trowel_api::{
    json::FieldError,
    text::printable,
    v1::{Blocker, Failure, outcome},
};
use trowel_cloud::Error;

use crate::outcome::{MAX_MESSAGE, failure};

/// `Ok` goes on to what comes next. If the whole operation returns it, the outcome is `Done`.
pub type Flow<T = ()> = Result<T, Stop>;

/// The result with which the call ends.
pub struct Stop(Box<outcome::Result>);

impl Stop {
    pub fn failure(message: &str) -> Self {
        Self::blocked(message, Vec::new(), Vec::new())
    }

    pub fn blocked(message: &str, codes: Vec<String>, blockers: Vec<Blocker>) -> Self {
        let mut message = message.to_owned();
        if !blockers.is_empty() {
            message = format!("{}. In the way: {}", printable(&message, MAX_MESSAGE / 4), Blocker::list(&blockers));
        }
        let message = printable(&message, MAX_MESSAGE);
        outcome::Result::Failure(Failure { message, codes, blockers, ..Failure::default() }).into()
    }

    /// `None` unless it is a failure.
    pub fn failure_message(&self) -> Option<&str> {
        match &*self.0 {
            outcome::Result::Failure(failure) => Some(&failure.message),
            _ => None,
        }
    }

    pub(super) fn into_result(self) -> outcome::Result {
        *self.0
    }
}

impl From<outcome::Result> for Stop {
    fn from(result: outcome::Result) -> Self {
        Self(Box::new(result))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        failure(&[&error], "", None).into()
    }
}

impl From<FieldError> for Stop {
    fn from(error: FieldError) -> Self {
        Error::from(error).into()
    }
}
