//! The settings of the simulated Azure.

use std::time::Duration;

#[derive(Clone)]
pub struct Options {
    /// How long an operation runs. A change also applies to running operations. At zero the first reply is still
    /// asynchronous, and the next request finds the work done. A poll through the back door ends its operation at once.
    pub operation_time: Duration,
    /// The seconds in `Retry-After`, on replies that ask the client to come back.
    pub retry_after: Option<u64>,
    /// An operation ends `Failed` if its resource's ID contains this text, ignoring case. Writing a resource group or a
    /// compute resource starts no operation, so it cannot fail in this way.
    pub failing: Option<String>,
    /// Whether the subscription may use a provider that no request has registered or unregistered.
    pub registered: bool,
    /// The service principal's actions, and the limit on each kind of resource. Both are reported, and not enforced.
    pub actions: Vec<String>,
    pub quota: usize,
    /// The lifetime of the tokens that are issued from now on.
    pub token_lifetime: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let token_lifetime = Duration::from_secs(3599);
        Options {
            operation_time: Duration::ZERO,
            retry_after: None,
            failing: None,
            registered: true,
            actions: vec!["*".into()],
            quota: 1000,
            token_lifetime,
        }
    }
}
