//! Stopping a Deployment of shims, so that they can finish their runs before their rights and the service go.

use std::time::Duration;

use kube::api::ListParams;
use serde_json::json;
use trowel_api::json::text_at;

use crate::{SeedClient, kinds::Kind, seed::Error};

const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
const POD: Kind = Kind::new("v1", "Pod", "pods");
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl SeedClient {
    /// Scales the Deployment to zero, and returns once none of its pods runs. Returns whether it exists.
    pub async fn stop_deployment(&self, namespace: &str, name: &str) -> Result<bool, Error> {
        let scale = match self.patch(DEPLOYMENT.at(namespace, name), "scale", &json!({"spec": {"replicas": 0}})).await {
            Err(error) if error.is_not_found() => return Ok(false),
            scale => scale?,
        };
        // The Deployment's own status does not count a pod that is terminating.
        let running = ListParams::default().labels(text_at(&scale, "/status/selector")).fields("status.phase=Running");
        loop {
            let mut pods = 0;
            self.list(POD.at(namespace, ""), running.clone(), true, |_| pods += 1).await?;
            if pods == 0 {
                return Ok(true);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
