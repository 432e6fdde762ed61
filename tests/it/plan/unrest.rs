//! A cluster that needs no write is not always at rest, and the plan says so, in the same words each time.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::Operation;
use trowel_sandbox::{Fault, Simulator};

use super::on_files;
use crate::support::{
    assert_contains,
    kubermatic::{CLOUDS, Site},
    merged,
    nodes::{Nodes, pool},
    world::World,
};

#[tokio::test]
async fn a_pool_in_the_middle_of_a_roll_says_how_far_it_is() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"], "minimum": 3}))]).await;
    nodes.pool(json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2"}));
    nodes.advance(Operation::Reconcile).await;
    nodes.play();
    let url = nodes.world.service.url.clone();
    let said = on_files(&["plan"], &url, &nodes.objects()).await.exited(2).stdout;
    assert!(!said.contains("does not roll"), "{said}");
    for part in ["  ! pool cpu is rolling: ", " of 3 machines still on an older class", "1 pool is rolling."] {
        assert_contains(&said, part);
    }
    nodes.reconcile().await;
    assert_contains(on_files(&["plan"], &url, &nodes.objects()).await.exited(0).stdout, "No changes.");
}

#[tokio::test]
async fn what_needs_attention_has_a_row_and_is_not_unchanged() {
    let mut calm = World::simulated().await;
    calm.reconcile().await;
    let mut nodes = Nodes::of(calm.neighbour());
    nodes.reconcile().await;
    let last = |state| {
        let operation = json!({"type": "Reconcile", "state": state, "description": "no valid host"});
        json!({"status": {"lastOperation": operation}})
    };
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let new_image = pool("cpu", json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2"}));
    let held = merged(annotated("trowel/hold-pools", "cpu"), json!({"spec": {"pools": [new_image]}}));
    let cases = [
        (
            last("Error"),
            2,
            "lastOperationFailed",
            "whose last operation failed",
            "its last Reconcile failed: no valid host",
        ),
        (last("Processing"), 2, "unfinished", "with work that has not ended", "its Reconcile is under way"),
        (
            annotated("trowel/hold-pools", "cpus"),
            2,
            "ineffectiveHolds",
            "with a hold that does not do all that it says",
            "cpus",
        ),
        (held, 0, "heldPools", "pool held", "cpu: 2 machines, because of machineImage.version"),
    ];
    for (change, code, counter, row, detail) in cases {
        let mut objects = [calm.objects(), nodes.objects()].concat();
        let worker = objects.iter_mut().find(|object| object["kind"] == "Worker").unwrap();
        *worker = merged(worker.take(), change);
        let said = on_files(&["plan"], &calm.service.url, &objects).await.exited(code).stdout;
        assert_contains(&said, "     1  unchanged\n");
        let below = said.split_once(&format!("     1  {row}\n          {}  ", nodes.world.shoot.name));
        assert_contains(below.unwrap_or_else(|| panic!("{said}")).1.lines().next().unwrap(), detail);
        let output = on_files(&["plan", "-o", "json"], &calm.service.url, &objects).await.json();
        assert_eq!(output["summary"][counter], 1);
    }

    let mut objects = calm.objects();
    let until = jiff::Timestamp::now() + Duration::from_secs(100);
    let record = json!({"resource": "subnet spare", "until": until}).to_string();
    objects[0] = merged(objects[0].take(), annotated("trowel/pending-create.1", &record));
    let said = on_files(&["plan"], &calm.service.url, &objects).await.exited(2).stdout;
    assert_contains(said, "note: subnet spare may yet be created by an earlier request");
}

#[tokio::test]
async fn a_hold_that_is_in_force_leaves_the_exit_code_at_0_unless_it_is_mistaken() {
    for (hold, code, verdict) in [("cpu", 0, "No changes. 1 pool is held."), ("cpus", 2, "A hold does not do all")] {
        let mut nodes = Nodes::running(&[pool("cpu", json!({}))]).await;
        nodes.seed.subject["metadata"]["annotations"]["trowel/hold-pools"] = json!(hold);
        nodes.pool(json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2"})).reconcile().await;
        let said = on_files(&["plan"], &nodes.world.service.url, &nodes.objects()).await.exited(code).stdout;
        assert!(said.contains(verdict) && !said.contains("to change"), "{said}");
    }
}

#[tokio::test]
async fn a_kubermatic_cluster_that_has_failed_is_paused_or_is_going_says_so() {
    let mut site = Site::simulated("openstack").await;
    site.reconcile().await;
    let condition = json!({"status": "False", "reason": "ReconcilingError", "message": "out of quota"});
    let failed = json!({"status": {"conditions": {"CloudControllerReconciledSuccessfully": condition}}});
    let released = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["other"]}});
    for (change, code, note) in [
        (failed, 2, "note: its last pass failed: out of quota"),
        (json!({"spec": {"pause": true}}), 0, "note: nothing is done while the Cluster is paused"),
        (released, 2, "note: it is being deleted"),
    ] {
        let mut objects = site.objects();
        objects[0] = merged(objects[0].take(), change);
        assert_contains(on_files(&["plan"], &site.service.url, &objects).await.exited(code).stdout, note);
    }
}

async fn assert_repeatable(args: &[&str], simulator: &Simulator, service: &str, objects: &[Value]) {
    let mut random = fastrand::Rng::with_seed(1);
    simulator
        .intercept(move |_| Fault::HoldRequest(Box::pin(tokio::time::sleep(Duration::from_millis(random.u64(..25))))));
    for format in ["text", "json"] {
        let args = [args, &["-o", format]].concat();
        let runs = futures::future::join_all((0..3).map(|_| on_files(&args, service, objects))).await;
        for ran in &runs {
            assert_eq!((ran.code, &ran.stdout), (Some(2), &runs[0].stdout));
        }
    }
    simulator.clear_intercept();
}

#[tokio::test]
async fn the_same_shoots_give_the_same_text_whichever_reply_comes_first() {
    let world = World::simulated().await;
    let mut neighbours = [(); 3].map(|()| world.neighbour());
    neighbours[0].shoot.dual_stack();
    let objects = neighbours.iter().flat_map(World::objects).collect::<Vec<_>>();
    assert_repeatable(&["plan"], world.simulator(), &world.service.url, &objects).await;
    for neighbour in &mut neighbours {
        neighbour.reconcile().await;
    }
    let objects = neighbours[..2].iter().flat_map(World::objects).collect::<Vec<_>>();
    assert_repeatable(&["plan", "--delete"], world.simulator(), &world.service.url, &objects).await;
    assert_repeatable(&["inventory"], world.simulator(), &world.service.url, &objects).await;
}

#[tokio::test]
async fn so_do_kubermatics_clusters() {
    for cloud in CLOUDS {
        let mut site = Site::simulated(cloud).await;
        assert_repeatable(&["plan"], site.simulator(), &site.service.url, &site.objects()).await;
        site.reconcile().await;
        assert_repeatable(&["plan", "--delete"], site.simulator(), &site.service.url, &site.objects()).await;
    }
}
