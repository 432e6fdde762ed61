//! Workers, with the simulated machine-controller-manager.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use trowel_api::{memory::Memory, names};
use trowel_gardener::worker::{
    hash::as_served,
    state::{MachineState, StoredObject},
};
use trowel_sandbox::Service::Compute;

use super::{Stage, on_stage};
use crate::support::{
    assert_contains,
    cloud::text,
    eventually,
    mcm::collection,
    merged,
    nodes::{HOLD, MCM, machine_state, pool, server_group},
    process::Daemon,
    seed::{Seed, asking, is_ready, summary},
    shoot::Shoot,
    world::Replica,
};

on_stage!(
    a_shim_that_dies_at_every_wait_takes_a_worker_through_its_life,
    a_pass_with_nothing_to_do_writes_only_to_the_worker,
    a_wait_ends_as_soon_as_mcm_has_acted,
    a_manual_update_is_recorded_without_a_request,
    the_older_migrate_works_within_the_shims_rights,
    a_new_worker_starts_at_once_while_250_others_wait,
    a_worker_with_5000_machines_is_restored_reconciled_and_deleted,
    a_disabled_controller_leaves_its_kind_alone,
    a_provider_config_is_hashed_as_the_api_server_sends_it,
    a_lost_group_and_a_misspelt_hold_are_reported_and_survive_a_migration,
);

/// Returns the Worker.
async fn deploy(seed: &Seed, mut shoot: Shoot, pools: &[Value], operation: &str) -> Value {
    let worker = merged(shoot.with_worker(), json!({"spec": {"pools": pools}}));
    seed.prepare(&shoot).await;
    seed.create(&merged(worker.clone(), asking(operation))).await;
    worker
}

async fn change_pools(seed: &Seed, worker: &Value, pools: &[Value]) {
    seed.patch(worker, merged(asking("reconcile"), json!({"spec": {"pools": pools}}))).await;
}

fn description(worker: &Value) -> &str {
    worker["status"]["lastOperation"]["description"].as_str().unwrap_or_default()
}

fn machines(objects: &Memory) -> Vec<&str> {
    objects.of_kind("Machine").map(|machine| names(machine).1).collect()
}

/// Starts a shim, kills it as soon as it waits, lets MCM take a turn, and so on until `is_over`.
async fn with_dying_shims(stage: &Stage, worker: &Value, is_over: impl Fn(&Value) -> bool) {
    for _ in 0..20 {
        let mut shim = stage.shim(&[]).await;
        let is_waiting = |object: &Value| description(object).contains("wait");
        let object = stage.seed.until(worker, "a wait", |object| is_over(object) || is_waiting(object)).await;
        shim.kill().await;
        assert!(!shim.log().contains("boot-token") && !shim.log().contains(&stage.world.project.password));
        if is_over(&object) {
            return;
        }
        assert!(summary(&object).ends_with("Processing held") && object["status"]["lastError"].is_null(), "{object}");
        _ = stage.seed.try_patch(worker, json!({"status": {"lastOperation": {"description": "killed"}}})).await;
        stage.seed.play_mcm(worker).await;
    }
    panic!("it never ends");
}

/// As gardenlet does, though within one API server.
pub async fn move_away(seed: &Seed, worker: &Value, state: &Value) {
    seed.destroy(worker).await;
    let objects = seed.snapshot(worker).await;
    seed.patch(objects.get("Deployment", MCM).unwrap(), json!({"spec": {"replicas": 0}})).await;
    let stays_behind = |name: &str| name.starts_with("shoot--") || name == "trowel-owned-worker";
    for object in objects.objects().filter(|object| object["kind"] != "Deployment" && stays_behind(names(object).1)) {
        seed.patch(object, json!({"metadata": {"finalizers": null}})).await;
        seed.delete(object).await;
    }
    seed.create(&merged(worker.clone(), asking("wait-for-state"))).await;
    seed.patch(worker, json!({"status": {"state": state}})).await;
    seed.ask(worker, "restore").await;
}

async fn a_shim_that_dies_at_every_wait_takes_a_worker_through_its_life(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let grouped = pool("cpu", server_group("affinity"));
    let dropped = pool("old", json!({}));
    let mut worker = deploy(seed, shoot.clone(), &[grouped.clone(), dropped], "reconcile").await;
    with_dying_shims(&stage, &worker, is_ready).await;
    let first = seed.snapshot(&worker).await;
    assert_eq!(machines(&first).len(), 4);

    worker["spec"]["pools"] = json!([merged(grouped, json!({"nodeAgentSecretName": "agent-2"}))]);
    change_pools(seed, &worker, worker["spec"]["pools"].as_array().unwrap()).await;
    with_dying_shims(&stage, &worker, is_ready).await;
    let rolled = seed.snapshot(&worker).await;
    assert!(machines(&rolled).len() == 2 && machines(&rolled).iter().all(|name| !machines(&first).contains(name)));

    seed.ask(&worker, "migrate").await;
    with_dying_shims(&stage, &worker, |object| summary(object) == "Migrate/Succeeded").await;
    move_away(seed, &worker, &machine_state(&rolled).packed()).await;
    with_dying_shims(&stage, &worker, is_ready).await;
    assert_eq!(machines(&seed.snapshot(&worker).await), machines(&rolled));

    for (hibernated, replicas) in [(true, 0), (false, 1)] {
        seed.patch(rolled.get("Deployment", MCM).unwrap(), json!({"spec": {"replicas": 1}})).await;
        seed.patch_shoot(shoot, json!({"spec": {"hibernation": {"enabled": hibernated}}})).await;
        seed.ask(&worker, "reconcile").await;
        with_dying_shims(&stage, &worker, is_ready).await;
        let objects = seed.snapshot(&worker).await;
        assert_eq!(
            (machines(&objects).len(), &objects.get("Deployment", MCM).unwrap()["spec"]["replicas"]),
            (2 * replicas, &json!(replicas))
        );
    }

    seed.delete(&worker).await;
    with_dying_shims(&stage, &worker, Value::is_null).await;
    let left = seed.snapshot(&worker).await;
    assert_eq!(Vec::from_iter(left.objects().map(|object| names(object).1)), [MCM, "cloudprovider", "user-data"]);
    assert_eq!(left.get("Secret", "cloudprovider").unwrap()["metadata"]["finalizers"], Value::Null);
}

pub(super) async fn running(stage: &Stage, pools: &[Value]) -> (Daemon, Value) {
    let shim = stage.shim(&[]).await;
    let worker = deploy(&stage.seed, stage.shoot.clone(), pools, "reconcile").await;
    stage.seed.play_until(&worker, is_ready).await;
    stage.seed.play_mcm(&worker).await;
    (shim, worker)
}

async fn a_pass_with_nothing_to_do_writes_only_to_the_worker(stage: Stage) {
    let full = json!({
        "minimum": 1, "taints": [{"key": "k", "effect": "NoSchedule"}], "nodeTemplate": {"capacity": {"cpu": 2}},
        "machineControllerManager": {"machineDrainTimeout": "2h"}, "clusterAutoscaler": {"maxNodeProvisionTime": "20m"},
    });
    let (shim, worker) = running(&stage, &[pool("cpu", full), pool("other", json!({}))]).await;
    let before = stage.seed.snapshot(&worker).await;
    let logged = shim.log().len();
    stage.seed.ask_by_hand(&worker).await;
    stage.seed.ready(&worker).await;
    assert!(stage.seed.snapshot(&worker).await.objects().eq(before.objects()));

    let requests = async || {
        let log = shim.log();
        let requests: Vec<_> =
            log[logged..].lines().filter_map(|line| Some(line.split_once("seed request: ")?.1.to_owned())).collect();
        if requests.iter().filter(|request| request.starts_with("patch")).count() >= 4 {
            Ok(requests)
        } else {
            Err(log)
        }
    };
    let requests = eventually("the last write", requests).await;
    let writes = requests.iter().filter(|request| !request.starts_with("read") && !request.starts_with("list"));
    assert_eq!(Vec::from_iter(writes), ["patch Worker test"; 4]);
    assert_eq!(requests.len(), 12, "{requests:#?}");
}

async fn a_wait_ends_as_soon_as_mcm_has_acted(stage: Stage) {
    let shim = stage.shim(&[]).await;
    let worker = deploy(&stage.seed, stage.shoot.clone(), &[pool("cpu", json!({}))], "reconcile").await;
    stage
        .seed
        .until(&worker, "the wait", |object| {
            description(object).contains("pool cpu has 0 updated and 0 available of 2")
        })
        .await;
    let logged = shim.log().len();
    stage.seed.play_until(&worker, is_ready).await;
    assert_contains(&shim.log()[logged..], "a machine object has changed");
}

async fn a_manual_update_is_recorded_without_a_request(stage: Stage) {
    let manual =
        |version| pool("cpu", json!({"updateStrategy": "ManualInPlaceUpdate", "machineImage": {"version": version}}));
    let (_shim, worker) = running(&stage, &[manual("1.0")]).await;
    let seed = &stage.seed;
    let first = seed.get(&worker).await["status"]["inPlaceUpdates"].take();
    change_pools(seed, &worker, &[manual("2.0")]).await;
    let done = seed.play_until(&worker, is_ready).await["status"].take();
    assert_eq!(done["inPlaceUpdates"], first);

    for machine in seed.snapshot(&worker).await.of_kind("Machine") {
        seed.delete(machine).await;
    }
    let updated = seed.play_until(&worker, |object| object["status"]["inPlaceUpdates"] != first).await;
    assert_eq!(merged(updated["status"].clone(), json!({"inPlaceUpdates": first})), done);
}

async fn the_older_migrate_works_within_the_shims_rights(mut stage: Stage) {
    stage.world.service = Replica::start(json!({"workers": {"olderMigrate": true, "gardenerVersion": "v1.81"}})).await;
    let (_shim, worker) = running(&stage, &[pool("cpu", json!({}))]).await;
    let seed = &stage.seed;
    let before = seed.snapshot(&worker).await;
    seed.ask(&worker, "migrate").await;
    let state = seed.migrated(&worker).await["state"].take();
    assert_eq!(MachineState::open(&state).unwrap(), machine_state(&before));
    assert!(
        seed.snapshot(&worker)
            .await
            .objects()
            .all(|it| !names(it).1.starts_with("shoot--") && it["metadata"]["finalizers"].is_null())
    );
}

async fn a_new_worker_starts_at_once_while_250_others_wait(stage: Stage) {
    let seed = &stage.seed;
    let pools = [pool("cpu", json!({"zones": ["a"]}))];
    let _shim = stage.shim(&["--worker-max-concurrent-reconciles", "5"]).await;
    let deployed = stream::iter(0..250).map(|_| deploy(seed, stage.world.neighbour().shoot, &pools, "reconcile"));
    let waiting: Vec<Value> = deployed.buffered(8).collect().await;
    for worker in &waiting {
        seed.until(worker, "its wait", |object| description(object).contains("to take up")).await;
    }
    let broken =
        deploy(seed, stage.world.neighbour().shoot, &[pool("cpu", json!({"maxSurge": "x"}))], "reconcile").await;
    assert_contains(text(&seed.failed(&broken).await["lastError"]["description"]), "spec.pools[0].maxSurge");

    seed.play_until(&deploy(seed, stage.shoot.clone(), &pools, "reconcile").await, is_ready).await;
    assert_eq!(summary(&seed.get(&waiting[0]).await), "Create/Processing held");
}

/// A Worker has thousands of Machines, which strain the size limits of messages and of the stored state.
async fn a_worker_with_5000_machines_is_restored_reconciled_and_deleted(stage: Stage) {
    let sized = |count: u32| pool("cpu", json!({"zones": ["a"], "minimum": count, "maximum": count}));
    let (_shim, mut worker) = running(&stage, &[sized(1)]).await;
    let seed = &stage.seed;
    let small = seed.snapshot(&worker).await;
    let [deployment, machine] = ["MachineDeployment", "Machine"].map(|kind| small.of_kind(kind).next().unwrap());
    let mut state = machine_state(&small);
    let stored = state.machine_deployments.values_mut().next().unwrap();
    let numbered =
        |number| merged(machine.clone(), json!({"metadata": {"name": format!("{}-{number}", names(machine).1)}}));
    stored.replicas = 5000;
    stored.machines = (0..5000).map(|number| StoredObject::of(&numbered(number)).unwrap()).collect();

    seed.ask(&worker, "migrate").await;
    seed.migrated(&worker).await;
    worker["spec"]["pools"] = json!([sized(5000)]);
    move_away(seed, &worker, &state.packed()).await;
    // In stages, since all of it may take longer than one wait.
    for number in [1500, 3000, 4500] {
        let made =
            format!("{}?fieldSelector=metadata.name%3D{}-{number}", collection(&worker, "Machine"), names(machine).1);
        eventually("a Machine", async || if seed.list(&made).await.is_empty() { Err(String::new()) } else { Ok(()) })
            .await;
    }
    seed.until(&worker, "the restore", |object| description(object).contains("to take up")).await;
    // The simulated MCM would write to each Machine, and take far longer than Trowel.
    let counts = json!({"observedGeneration": 1, "replicas": 5000, "updatedReplicas": 5000, "availableReplicas": 5000});
    seed.patch(deployment, json!({"status": merged(deployment["status"].clone(), counts)})).await;
    seed.ready(&worker).await;
    seed.ask(&worker, "reconcile").await;
    seed.ready(&worker).await;

    seed.delete(&worker).await;
    seed.until(&worker, "the labels", |object| description(object).contains("Machine: 5000")).await;
    let labelled = format!("{}?labelSelector=force-deletion%3DTrue", collection(&worker, "Machine"));
    assert_eq!(seed.list(&labelled).await.len(), 5000);
    eventually("the Machines to go", async || {
        // It takes longer than the API server lets one request run.
        _ = seed.send("DELETE", &format!("{labelled}&limit=500"), &Value::Null).await;
        let left = seed.list(&format!("{labelled}&limit=1")).await;
        if left.is_empty() { Ok(()) } else { Err(String::new()) }
    })
    .await;
    seed.play_until(&worker, Value::is_null).await;
}

async fn a_disabled_controller_leaves_its_kind_alone(stage: Stage) {
    let _shim = stage.shim(&["--disable-controllers", "worker"]).await;
    let worker = deploy(&stage.seed, stage.shoot.clone(), &[pool("cpu", json!({}))], "reconcile").await;
    stage.let_the_shim_catch_up().await;
    assert_eq!(summary(&stage.seed.get(&worker).await), "reconcile");
}

async fn a_provider_config_is_hashed_as_the_api_server_sends_it(stage: Stage) {
    let config = json!({"z": "<a> & \u{2028}\u{2029} é \u{8}\u{c}\u{1}\u{7f}\t\"\\/", "Z": [1, 2.5, true, null], "é": {"b": {}, "a": 1_000_000_000_000u64}});
    let worker = deploy(
        &stage.seed,
        stage.shoot.clone(),
        &[merged(pool("cpu", json!({})), json!({"providerConfig": config}))],
        "reconcile",
    )
    .await;
    let sent = stage.seed.get_text(&worker).await;
    let over_the_wire =
        trowel_api::json::from_struct(&trowel_api::json::to_struct(&serde_json::from_str(&sent).unwrap()));
    assert_contains(
        sent,
        format!(r#""providerConfig":{},"#, as_served(&over_the_wire["spec"]["pools"][0]["providerConfig"])),
    );
}

async fn a_lost_group_and_a_misspelt_hold_are_reported_and_survive_a_migration(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let _shim = stage.shim(&[]).await;
    let grouped = pool("cpu", server_group("affinity"));
    let mut worker = deploy(seed, shoot.clone(), std::slice::from_ref(&grouped), "reconcile").await;
    let ready = seed.play_until(&worker, is_ready).await;
    let first = seed.snapshot(&worker).await;
    let assert_reported = |worker: &Value| {
        let conditions = worker["status"]["conditions"].as_array().unwrap();
        let message = |r#type: &str| text(&conditions.iter().find(|it| it["type"] == r#type).unwrap()["message"]);
        assert_contains(message("RollHeld"), "pool cpu (2 machine(s)); trowel/hold-pools names \"cup\"");
        assert_contains(message("OutsideServerGroup"), format!("replaced: {}", machines(&first).join(", ")));
    };

    let group = text(&ready["status"]["providerStatus"]["serverGroupDependencies"][0]["id"]);
    stage.world.project.ok(Compute, "DELETE", &format!("os-server-groups/{group}"), Value::Null).await;
    seed.patch(&worker, json!({"metadata": {"annotations": {HOLD: "cup"}}})).await;
    let change = json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2"});
    worker["spec"]["pools"] = json!([merged(grouped, change)]);
    change_pools(seed, &worker, worker["spec"]["pools"].as_array().unwrap()).await;
    // MCM takes no turn, so it is Migrate that must put the notes on the sets.
    assert_reported(&seed.until(&worker, "the reconcile", is_ready).await);

    seed.ask(&worker, "migrate").await;
    seed.until(&worker, "the migration", |object| summary(object) == "Migrate/Succeeded").await;
    move_away(seed, &worker, &machine_state(&seed.snapshot(&worker).await).packed()).await;
    let restored = seed.play_until(&worker, is_ready).await;
    assert_reported(&restored);
    assert_eq!(restored["metadata"]["annotations"][HOLD], "cup");
    let last = seed.snapshot(&worker).await;
    assert_eq!(machines(&last), machines(&first));
    assert!(last.of_kind("MachineClass").all(|class| class["providerSpec"]["spec"]["imageName"] == "linux-1.0"));
}
