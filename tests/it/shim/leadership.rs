//! Leader election and the heartbeat.

use serde_json::{Value, json};

use super::{Stage, on_stage};
use crate::support::{eventually, process::Daemon};

on_stage!(
    only_the_leader_works_and_it_hands_over_when_stopped,
    a_leader_that_loses_its_lease_exits_and_an_expired_lease_is_taken,
    the_heartbeat_is_renewed,
);

fn lease(name: &str) -> Value {
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "trowel", "name": name}})
}

async fn leader_and_follower(stage: &Stage) -> (Daemon, Daemon) {
    let leader = stage.seed.candidate(&stage.world.service.url, &[]);
    leader.said("leading").await;
    let follower = stage.seed.candidate(&stage.world.service.url, &[]);
    follower.said("waiting for the Lease trowel/trowel-leader-election").await;
    (leader, follower)
}

async fn only_the_leader_works_and_it_hands_over_when_stopped(stage: Stage) {
    let (mut leader, follower) = leader_and_follower(&stage).await;
    stage.let_the_shim_catch_up().await;
    assert!(!follower.log().contains("leading") && !follower.log().contains("Successfully"));

    // A term that the test would not outlast: only a release lets the follower in.
    let election = lease("trowel-leader-election");
    leader.signal("STOP").await;
    stage.seed.patch(&election, json!({"spec": {"leaseDurationSeconds": 3600}})).await;
    leader.signal("TERM").await;
    leader.signal("CONT").await;
    assert!(leader.exit().await.success());
    stage.let_the_shim_catch_up().await;
    follower.said("Successfully").await;
    assert_eq!(stage.seed.get(&election).await["spec"]["leaseTransitions"], 1);
}

async fn a_leader_that_loses_its_lease_exits_and_an_expired_lease_is_taken(stage: Stage) {
    let (mut leader, follower) = leader_and_follower(&stage).await;
    follower.signal("STOP").await;
    let usurper = json!({"spec": {"holderIdentity": "usurper", "leaseDurationSeconds": 3}});
    stage.seed.patch(&lease("trowel-leader-election"), usurper).await;
    assert_eq!(leader.exit().await.code(), Some(1));
    leader.said("lost the leader's Lease: usurper holds it").await;

    follower.signal("CONT").await;
    follower.said("leading").await;
}

async fn the_heartbeat_is_renewed(stage: Stage) {
    let _shim = stage.shim(&["--heartbeat-renew-interval-seconds", "1"]).await;
    let mut seen = Value::Null;
    for _ in 0..2 {
        seen = eventually("a heartbeat", async || {
            let spec = stage.seed.get(&lease("gardener-extension-heartbeat")).await["spec"].take();
            if spec["renewTime"] == seen["renewTime"] { Err(spec.to_string()) } else { Ok(spec) }
        })
        .await;
    }
    assert_eq!((&seen["holderIdentity"], &seen["leaseDurationSeconds"]), (&json!("trowel"), &json!(1)));
}
