//! `trowel take` and `trowel hand-back`.

use serde_json::{Value, json};

use super::{WANTED, is_owned, namespace};
use crate::{
    shim::{Stage, on_stage},
    support::{
        assert_contains,
        cloud::text,
        merged,
        process::{Ran, run, trowel},
        seed::{Seed, asking, is_ready},
        shoot::Shoot,
    },
};

on_stage!(
    take_refuses_what_would_fail_roll_or_be_replaced_and_takes_the_rest,
    take_stops_at_a_failed_wave_and_goes_on_when_run_again,
    take_stops_at_a_roll,
    nothing_is_labelled_without_a_working_shim_or_a_yes,
    hand_back_refuses_a_held_pool_and_works_without_the_shim,
    hand_back_frees_a_shoot_that_has_arrived_while_the_shim_is_dead,
);

impl Stage {
    /// As the seed's administrator. The plans go to the test's service, which does not wait long for stale reads.
    pub(super) async fn command(&self, args: &[&str]) -> Ran {
        let kubeconfig = std::env::var_os("TROWEL_TEST_KUBECONFIG").unwrap();
        run(trowel(args).args(["--service", &self.world.service.url]).env("KUBECONFIG", kubeconfig), "").await
    }

    /// In the order in which the commands take them.
    fn shoots<const N: usize>(&self) -> [Shoot; N] {
        let mut shoots = [(); N].map(|()| self.world.neighbour().shoot);
        shoots.sort_by(|a, b| a.name.cmp(&b.name));
        shoots
    }
}

async fn is_labelled(seed: &Seed, shoot: &Shoot) -> bool {
    seed.get(&namespace(shoot)).await["metadata"]["labels"][WANTED] == "true"
}

/// With a Worker that has its machines, both left as the Go extension would have.
async fn built_with_a_worker(stage: &Stage, shoot: &mut Shoot) -> Value {
    let worker = shoot.with_worker();
    stage.built_by_go(&[shoot]).await;
    let mut shim = stage.shim(&[]).await;
    stage.seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    stage.seed.play_until(&worker, is_ready).await;
    shim.kill().await;
    stage.leave_to_go(&worker).await;
    worker
}

fn with_new_nodes(worker: &Value) -> Value {
    json!({"spec": {"pools": [merged(worker["spec"]["pools"][0].clone(), json!({"nodeAgentSecretName": "agent-2"}))]}})
}

async fn take_refuses_what_would_fail_roll_or_be_replaced_and_takes_the_rest(stage: Stage) {
    let seed = &stage.seed;
    let [calm, failing, lacking, mut rolling, unselected] = stage.shoots();
    stage.built_by_go(&[&calm, &failing, &lacking, &unselected]).await;
    let worker = built_with_a_worker(&stage, &mut rolling).await;
    seed.patch(&worker, with_new_nodes(&worker)).await;
    seed.patch(&failing.secret, json!({"stringData": {"password": "wrong"}})).await;
    let key_pair = format!("os-keypairs/{}", lacking.name);
    stage.world.project.ok(trowel_sandbox::Service::Compute, "DELETE", &key_pair, Value::Null).await;
    for shoot in [&calm, &failing, &lacking, &rolling] {
        seed.patch(&namespace(shoot), json!({"metadata": {"labels": {"stage": "dev"}}})).await;
    }
    let shim = stage.per_shoot_shim(&[]).await;
    shim.said("the admission policy is in force").await;

    let said = stage.command(&["take", "-l", "stage=dev", "--yes"]).await.exited(2).stdout;
    assert_contains(&said, format!("{}  would not change", calm.name));
    assert_contains(&said, format!("{}  is refused: the plan of its Infrastructure fails", failing.name));
    assert_contains(&said, format!("{0}  is refused: Trowel would create the key pair {0}", lacking.name));
    assert_contains(&said, format!("{}  is refused: pool cpu rolls", rolling.name));
    assert_contains(&said, "1 Shoot to take, 3 refused, and 0 that Trowel has already.");
    let taken = seed.get(&calm.infrastructure).await;
    assert!(is_owned(&taken) && is_ready(&taken));
    for shoot in [&failing, &lacking, &rolling, &unselected] {
        assert!(!is_labelled(seed, shoot).await);
    }
}

async fn take_stops_at_a_failed_wave_and_goes_on_when_run_again(stage: Stage) {
    let Stage { seed, world, .. } = &stage;
    let [first, second, third, fourth, last] = stage.shoots();
    stage.built_by_go(&[&first, &second, &third, &fourth, &last]).await;
    // The third needs a repair, which no plan can know that the cloud will refuse.
    let router = text(&seed.get(&third.infrastructure).await["status"]["providerStatus"]["networks"]["router"]["id"]);
    world.project.update("router", &router, json!({"external_gateway_info": null})).await;
    world.answer(
        "PUT",
        "/routers/",
        403,
        json!({"NeutronError": {"type": "PolicyNotAuthorized", "message": "not today"}}),
    );
    let _shim = stage.per_shoot_shim(&[]).await;

    let stopped = stage.command(&["take", "-A", "--wave=2", "--yes"]).await.exited(1);
    assert_contains(&stopped.stdout, format!("{}  would get these writes: update router", third.name));
    assert_contains(&stopped.stdout, format!("✗ {}  Error reconciling Infrastructure", third.name));
    assert_contains(&stopped.stderr, "stopped, because 1 Shoot did not come through");
    assert!(is_labelled(seed, &fourth).await && !is_labelled(seed, &last).await);

    world.simulator().clear_intercept();
    seed.ask(&third, "reconcile").await;
    let said = stage.command(&["take", "-A", "--wave=2", "--yes"]).await.exited(0).stdout;
    assert_contains(&said, format!("{}  is labelled already", third.name));
    assert_contains(&said, "2 Shoots to take, 0 refused, and 3 that Trowel has already.");
    assert_contains(stage.command(&["take", "-A"]).await.exited(0).stdout, "0 Shoots to take, 0 refused, and 5 that");
}

/// The pool is changed after the last plan, while the Go extension is still in its pass.
async fn take_stops_at_a_roll(stage: Stage) {
    let seed = &stage.seed;
    let [mut rolling, next] = stage.shoots();
    stage.built_by_go(&[&next]).await;
    let worker = built_with_a_worker(&stage, &mut rolling).await;
    seed.patch(&worker, super::gos_operation("Processing")).await;
    let _shim = stage.per_shoot_shim(&[]).await;

    let edit = async {
        seed.until(&namespace(&rolling), "the label", |live| live["metadata"]["labels"][WANTED] == "true").await;
        seed.patch(&worker, with_new_nodes(&worker)).await;
        seed.patch_as(super::GO, &worker, super::gos_operation("Succeeded")).await.unwrap();
    };
    let (ran, ()) = tokio::join!(stage.command(&["take", "-A", "--wave=1", "--yes"]), edit);
    assert_contains(ran.exited(1).stdout, format!("✗ {}  pool cpu has begun to roll", rolling.name));
    assert!(!is_labelled(seed, &next).await);
}

async fn nothing_is_labelled_without_a_working_shim_or_a_yes(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    seed.deploy(shoot).await;
    let refusal = async |args: &[&str]| stage.command(args).await.exited(1).stderr;
    assert_contains(refusal(&["take", "-A", "--yes"]).await, "no shim of Trowel's has a recent heartbeat");
    assert_contains(refusal(&["hand-back", "-A", "--yes"]).await, "add --without-shim");

    let mut serving_all = stage.shim(&[]).await;
    seed.ready(shoot).await;
    assert_contains(refusal(&["take", "-A", "--yes"]).await, "serves every Shoot, whatever its label");
    serving_all.kill().await;
    stage.leave_to_go(&shoot.infrastructure).await;

    let shim = stage.per_shoot_shim(&[]).await;
    shim.said("the admission policy is in force").await;
    assert_contains(refusal(&["take", "-A"]).await, "add --yes");
    assert_contains(refusal(&["take", "-l", "", "--yes"]).await, "-l is empty");
    assert_contains(refusal(&["take", "-n", "shoot--no--such", "--yes"]).await, "holds no Infrastructure or Worker");
    assert!(!is_labelled(seed, shoot).await);
}

async fn hand_back_refuses_a_held_pool_and_works_without_the_shim(mut stage: Stage) {
    let worker = stage.shoot.with_worker();
    let Stage { seed, shoot, .. } = &stage;
    let mut shim = stage.per_shoot_shim(&[]).await;
    seed.deploy(shoot).await;
    seed.set_wanted(shoot, true).await;
    seed.ready(shoot).await;
    stage.with_a_held_pool(&worker).await;

    let said = stage.command(&["hand-back", "-A", "--yes"]).await.exited(2).stdout;
    assert_contains(said, "is refused: the Go extension ignores holds, and would roll pool cpu");
    let without_shim = ["hand-back", "-A", "--yes", "--force", "--without-shim"];
    assert_contains(stage.command(&without_shim).await.exited(1).stderr, "the shim in the namespace trowel is running");
    assert!(is_labelled(seed, shoot).await);

    seed.patch(&worker, json!({"status": {"lastOperation": {"state": "Processing"}}})).await;
    shim.kill().await;
    let (ran, (), ()) =
        tokio::join!(stage.command(&without_shim), seed.go_reconciles(shoot), seed.go_reconciles(&worker));
    assert_contains(ran.exited(0).stdout, "The Go extension has 1 Shoot back.");
    let back = seed.get(&worker).await;
    assert!(!is_owned(&back) && !is_labelled(seed, shoot).await);
    assert_eq!([&back["status"]["conditions"], &back["status"]["resources"]], [&json!([]); 2]);
}

async fn hand_back_frees_a_shoot_that_has_arrived_while_the_shim_is_dead(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let without_shim = ["hand-back", "-A", "--yes", "--without-shim"];
    seed.install_policy("all").await;
    assert_contains(stage.command(&without_shim).await.exited(1).stderr, "locks the Go extension out of every Shoot");

    seed.install_policy("per-shoot").await;
    seed.prepare(shoot).await;
    seed.create(&merged(shoot.infrastructure.clone(), asking("restore"))).await;
    let marker = json!({"name": "trowel-owned", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "a"}});
    seed.patch(&shoot.infrastructure, json!({"status": {"resources": [marker]}})).await;
    // The Go extension has been refused, and tries again only when the object changes.
    let go_restores = async {
        seed.until(shoot, "a change", |live| live["metadata"]["annotations"]["trowel/handed-back"].is_string()).await;
        let restoring =
            merged(super::gos_operation("Processing"), json!({"status": {"lastOperation": {"type": "Restore"}}}));
        seed.patch_as(super::GO, &shoot.infrastructure, restoring).await.unwrap();
    };
    let (ran, ()) = tokio::join!(stage.command(&without_shim), go_restores);
    assert_contains(ran.exited(0).stdout, "The Go extension has 1 Shoot back.");
    // With no label, the Worker's marker would bring the Shoot to Trowel after all.
    assert_eq!(seed.get(&namespace(shoot)).await["metadata"]["labels"][WANTED], "false");
}
