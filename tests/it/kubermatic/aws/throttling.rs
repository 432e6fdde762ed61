//! AWS throttles an account, and says so in an error code.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use trowel_api::{Operation::Reconcile, call_loop::End, time};
use trowel_sandbox::Fault;

use crate::support::{faults::reply, kubermatic::Site};

#[tokio::test]
async fn all_clusters_with_one_key_share_a_growing_pause() {
    let ec2 = "<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>";
    let iam = "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>";
    let throttle = async |(action, status, body): (&'static str, u16, &'static str)| {
        let site = Site::simulated("aws").await;
        let other_user = site.aws().user_allowed(&["*"]).await;
        let other_key = other_user.access_key_id.clone();
        site.simulator().intercept(move |request| {
            let is_throttled =
                request.action().starts_with(action) && !request.headers["authorization"].contains(&other_key);
            if is_throttled { reply(status, &json!(body)) } else { Fault::None }
        });
        let until_the_pause_is_long = async |mut site: Site| {
            for _ in 0..30 {
                let End::Wait(wait) = site.call(Reconcile, false, None).await.end else { panic!("it does not wait") };
                if time::delay(wait.delay) > Duration::from_millis(1500) {
                    return;
                }
            }
            panic!("the pause does not grow");
        };
        join_all((0..10).map(|_| until_the_pause_is_long(site.neighbour()))).await;
        // At most one round of two reads for each cluster, and then a few trials. Alone, each would repeat its own.
        let requests = site.simulator().take_requests();
        let throttled = requests.iter().filter(|request| request.action().starts_with(action)).count();
        assert!(throttled < 50, "{throttled} requests");

        let keys = json!({"accessKeyId": other_user.access_key_id, "secretAccessKey": other_user.secret_access_key});
        let mut other = site.neighbour();
        let ran = other.credentials(keys).reconcile().await;
        assert!(ran.reports.iter().all(|it| !matches!(&it.end, End::Wait(wait) if wait.message.contains("pause"))));
    };
    join_all([("Describe", 503, ec2), ("Get", 400, iam)].map(throttle)).await;
}
