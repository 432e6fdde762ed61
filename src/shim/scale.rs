//! Scaling one of Trowel's own Deployments.

use std::time::Duration;

use kube::api::ListParams;
use serde_json::json;
use trowel_api::json::text_at;

use crate::{SeedClient, kinds::Kind, seed::Error};

const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
const POD: Kind = Kind::new("v1", "Pod", "pods");
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl SeedClient {
    /// Returns whether the Deployment exists. For no replicas, it first waits until none of its pods runs.
    pub async fn scale(&self, namespace: &str, name: &str, replicas: u16) -> Result<bool, Error> {
        let wanted = json!({"spec": {"replicas": replicas}});
        let scale = match self.patch(DEPLOYMENT.at(namespace, name), "scale", &wanted).await {
            Err(error) if error.is_not_found() => return Ok(false),
            scale => scale?,
        };
        if replicas > 0 {
            return Ok(true);
        }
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
