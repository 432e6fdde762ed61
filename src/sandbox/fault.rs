//! The faults that a test can inject into a request.

use std::pin::Pin;

use crate::Snapshot;

/// What happens to a request in place of the usual handling. See [`crate::Simulator::intercept`].
pub enum Fault {
    None,
    /// Send this instead of acting.
    Reply {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// Act, then close the connection without a reply.
    LoseReply,
    /// Wait for the future, then act and reply. It acts even if the client has gone meanwhile.
    HoldRequest(Pin<Box<dyn Future<Output = ()> + Send>>),
    /// Act, wait for the future, then reply. The future is first polled after acting.
    HoldReply(Pin<Box<dyn Future<Output = ()> + Send>>),
    /// Answer with this status and no body at once, as a gateway that has given up does. Then wait for the future, and act.
    ActLate(u16, Pin<Box<dyn Future<Output = ()> + Send>>),
    /// Answer a read from what the cloud held at the snapshot. Any other request is served as usual.
    Stale(Snapshot),
}
