//! A request to the seed's API server that has failed, and what its caller may conclude from that.

use trowel_api::{budget::TooLarge, text::printable};
use trowel_kubermatic::Cluster;

use crate::reply;

const MAX_CAUSE: usize = 500;

#[derive(Debug, thiserror::Error)]
#[error("cannot {attempt}: {cause}")]
pub struct Error {
    attempt: String,
    cause: String,
    status: Option<u16>,
    is_too_large: bool,
}

impl Error {
    pub(crate) fn new(attempt: &str, status: Option<u16>, cause: &str) -> Self {
        Self { attempt: attempt.to_owned(), cause: printable(cause, MAX_CAUSE), status, is_too_large: false }
    }

    pub(crate) fn too_large(attempt: &str, error: &TooLarge) -> Self {
        Self { is_too_large: true, ..Self::new(attempt, None, &reply::too_large(error)) }
    }

    /// Hides the Cluster's credentials in the API server's message.
    pub(crate) fn redacted(self, cluster: Cluster<'_>) -> Self {
        Self { cause: cluster.redact(&self.cause), ..self }
    }

    /// Whether the API server's message holds this token.
    pub(crate) fn mentions(&self, token: &str) -> bool {
        self.cause.contains(token)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// The reply does not fit into the memory budget, even alone.
    pub fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    /// Somebody else wrote first.
    pub fn is_taken(&self) -> bool {
        self.status == Some(409)
    }

    /// Trying again will not help: the schema or an admission webhook refuses the write, or the reply is too large.
    pub fn is_invalid(&self) -> bool {
        self.is_too_large || (matches!(self.status, Some(400 | 422)) && !self.is_conflict())
    }

    /// The write is invalid or forbidden. Most admission webhooks refuse with the latter.
    pub fn is_refusal(&self) -> bool {
        self.is_invalid() || self.status == Some(403)
    }

    /// The object has changed or gone since it was read.
    pub fn is_conflict(&self) -> bool {
        // A patch for another UID is refused as an attempt to change the UID.
        matches!(self.status, Some(404 | 409)) || (self.status == Some(422) && self.cause.contains("metadata.uid"))
    }
}
