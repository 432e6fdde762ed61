//! `trowel plan`, from files.

use serde_json::json;
use trowel_sandbox::Fault;

use super::on_files;
use crate::support::{
    assert_contains,
    faults::reply,
    nodes::{Nodes, pool},
    process::{Sandbox, run, trowel},
    repository,
    world::World,
};

#[tokio::test]
async fn the_exit_code_says_whether_anything_would_change() {
    let mut world = World::simulated().await;
    let url = world.service.url.clone();
    assert_contains(
        on_files(&["plan"], &url, &world.objects()).await.exited(2).stdout,
        "Plan: 6 to add, 0 to change, 0 to delete.",
    );
    assert!(world.writes().is_empty());
    world.reconcile().await;
    assert_contains(on_files(&["plan"], &url, &world.objects()).await.exited(0).stdout, "No changes.");
    assert_contains(
        on_files(&["plan", "--delete"], &url, &world.objects()).await.exited(2).stdout,
        format!("  - network {}", world.shoot.name),
    );
    world.shoot.credentials(json!({"password": "hunter2"}));
    let failed = on_files(&["plan"], &url, &world.objects()).await.exited(1).stdout;
    assert!(failed.contains("error: standard input:1: cannot log in") && !failed.contains("hunter2"), "{failed}");
    assert_contains(run(&mut trowel(&["plan"]), "").await.exited(1).stderr, "--all-namespaces");
}

#[tokio::test]
async fn a_roll_is_a_diff_with_its_cause_and_no_secret() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"]})), pool("db", json!({"zones": ["a"]}))]).await;
    nodes.pool(json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2", "minimum": 3}));
    nodes.edit("Secret", "user-data", json!({"data": {"cloud_config": "aHVudGVyMg=="}}));
    let url = &nodes.world.service.url;
    let text = on_files(&["plan"], url, &nodes.objects()).await.exited(2).stdout;
    for line in [
        "      ~ spec.replicas: 2 → 3\n",
        "      ~ data.userData: (hidden) → (hidden)\n",
        "  ! pool cpu rolls: 2 machines to replace, and goes from 2 to 3\n      because of machineImage.version: 1.0 → 2.0\n",
        "  · pool db does not roll, and keeps its 2 machines\n",
        "Plan: 2 to add, 2 to change, 2 to delete. 1 pool would roll.\n",
    ] {
        assert_contains(&text, line);
    }
    let ran = on_files(&["plan", "-o", "json"], url, &nodes.objects()).await.exited(2);
    let pool = ran.json()["results"][0]["pools"][0].take();
    let summary = ran.json()["summary"].take();
    assert_eq!(
        json!([pool["effect"], pool["affected"], summary["rollingPools"], summary["cloudWrites"]]),
        json!(["EFFECT_ROLL", 2, 1, 0])
    );
    for secret in ["hunter2", "aHVudGVyMg", "boot-token", "Ym9vdC10b2tlb", &nodes.world.project.password, "\u{1b}"] {
        assert!(!text.contains(secret) && !ran.stdout.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn the_table_shows_pools_that_are_deleted_and_a_worker_follows_its_infrastructure() {
    let world = World::simulated().await;
    let mut other = world.neighbour();
    other.reconcile().await;
    let mut nodes = Nodes::of(world);
    nodes.pools(&[pool("cpu", json!({})), pool("old", json!({}))]).reconcile().await;
    nodes.pools(&[pool("cpu", json!({}))]);
    // Its network is yet to be made, as if it had been lost.
    let objects = [nodes.world.objects(), nodes.objects(), other.objects()].concat();
    let text = on_files(&["plan"], &other.service.url, &objects).await.exited(2).stdout;
    assert_contains(
        &text,
        format!("1  pool would be deleted\n          {}  old: 2 machines\n", nodes.world.shoot.name),
    );
    assert!(text.lines().any(|line| line.contains("networkID") && line.ends_with("→ (known after apply)")), "{text}");
}

#[tokio::test]
async fn a_bad_manifest_gets_its_file_its_line_and_the_cause() {
    let sandbox = Sandbox::start(&[]).await;
    let folder = tempfile::tempdir().unwrap();
    let good =
        [sandbox.example("examples/openstack.yaml"), sandbox.example("examples/openstack-worker.yaml")].join("---\n");
    for (right, wrong, cause) in [
        ("maximum: 2", "maximum: 1", "spec.pools[1].maximum: is less than minimum"),
        ("minimum: 3", "minimum: three", "spec.pools[0].minimum: must be a whole number"),
        ("floatingPoolName: public", "floatingPoolName: [public]", "floatingPoolName: must be text, not a list"),
        ("maxSurge: 50%", "maxSurge: a: b", "mapping values are not allowed"),
    ] {
        let manifests = good.replace(right, wrong);
        std::fs::write(folder.path().join("shoot.yaml"), manifests.replace('\n', "\r\n")).unwrap();
        let ran = run(trowel(&["plan", "-f", "shoot.yaml"]).current_dir(&folder), "").await.exited(1);
        let said = ran.stdout + &ran.stderr;
        let line = manifests.lines().position(|it| it.contains(wrong)).unwrap() + 1;
        assert_contains(
            said.lines().find(|it| it.contains(&format!("error: shoot.yaml:{line}:"))).unwrap_or(&said),
            cause,
        );
        assert_contains(said, format!("shoot.yaml:{line}:"));
    }
}

#[tokio::test]
async fn a_throttling_cloud_is_waited_for() {
    let world = World::simulated().await;
    let mut refusals = 0..8;
    world.simulator().intercept(move |_| refusals.next().map_or(Fault::None, |_| reply(429, &json!("slow down"))));
    on_files(&["plan"], &world.service.url, &world.objects()).await.exited(2);
}

#[tokio::test]
async fn the_readmes_plan_is_what_the_demo_prints() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let shown = readme.split("```diff\n").nth(1).unwrap().split("```").next().unwrap();
    assert_contains(run(&mut trowel(&["demo"]), "").await.exited(0).stdout, shown);
}

#[tokio::test]
async fn completions_know_every_command_and_flag() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&mut trowel(&["completions", shell]), "").await.exited(0).stdout;
        assert!(["inventory", "all-namespaces", "drift-interval"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
