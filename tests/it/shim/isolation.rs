//! One cluster's trouble is no other's.

use futures::{StreamExt, stream};
use trowel_sandbox::{Fault, Service};

use super::{Stage, on_stage};
use crate::support::{
    eventually,
    faults::Gate,
    world::{Replica, World},
};

on_stage!(a_cloud_that_never_answers_holds_up_no_other);

/// With few slots, more clusters than there is room for runs, and requests that do not time out.
async fn a_cloud_that_never_answers_holds_up_no_other(mut stage: Stage) {
    stage.world.service = Replica::start(serde_json::json!({"cloudRequestTimeout": "1h"})).await;
    let dead = World::simulated().await;
    let gate = Gate::default();
    dead.simulator().intercept(move |request| match request.service {
        Service::Network => Fault::HoldRequest(gate.hold()),
        _ => Fault::None,
    });
    let _shim = stage.shim(&["--infrastructure-max-concurrent-reconciles=4"]).await;
    let stuck = Vec::from_iter((0..90).map(|_| dead.neighbour().shoot));
    stream::iter(&stuck).for_each_concurrent(8, |shoot| stage.seed.deploy(shoot)).await;

    stage.let_the_shim_catch_up().await;
    eventually("a cluster to be told why it waits", async || {
        let all = stage.seed.list("/apis/extensions.gardener.cloud/v1alpha1/infrastructures").await;
        assert!(all.iter().all(|it| it["status"]["lastError"].is_null()));
        all.into_iter().find(|it| it.to_string().contains("Neutron is slow to answer")).ok_or_else(String::new)
    })
    .await;
}
