//! Whether a request changes anything, which decides when it may be sent and repeated.

use reqwest::Method;

/// What a request does to the cloud.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// A read or a login. It is repeated freely.
    Read,
    /// A write. It starts only while the caller is connected, and is repeated only if the cloud says that it did not
    /// act.
    Write,
    /// A write that takes back or completes one of this pass. It is sent even when the caller has gone.
    Undo,
}

impl Intent {
    /// For a REST API, in which only `GET` reads.
    pub fn of(method: &Method) -> Self {
        if method == Method::GET { Self::Read } else { Self::Write }
    }
}
