//! What an actuator needs of the call that it runs in. The service implements it.

use std::time::Duration;

use async_trait::async_trait;
use trowel_api::v1::Checkpoint;
use trowel_cloud::Caller;

#[async_trait]
pub trait CallHandle: Caller + Send {
    /// Asks the caller to store these changes at once, in case the call does not reach its end.
    fn send_checkpoint(&self, checkpoint: Checkpoint);

    /// Sleeps, and returns whether the call may go on afterwards.
    async fn pause(&self, delay: Duration) -> bool;
}
