//! `trowel status`, the gauges that count alike, and the records that it shows.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use trowel_api::VERSION;

use crate::{
    shim::{
        Stage,
        kubermatic::{self, NO_LEASE},
        on_stage,
        operator::Operator,
        plan::build,
    },
    support::{
        assert_contains,
        cloud::text,
        eventually, merged,
        process::{run, trowel},
        read_json,
        seed::{asking, is_ready},
    },
};

on_stage!(
    failures_of_one_cause_are_one_line_and_the_gauges_agree,
    a_roll_shows_its_progress_and_its_record_outlasts_the_event,
    mistakes_are_named_and_a_watch_shows_each_change,
);

const METRICS: &str = "--metrics-listen=127.0.0.1:0";

async fn failures_of_one_cause_are_one_line_and_the_gauges_agree(stage: Stage) {
    let Stage { seed, world, shoot } = &stage;
    let operator = Operator::with_role("status", seed).await;
    let shim = stage.running(&[METRICS]).await;
    assert_contains(operator.run(&["status"], "").await.exited(0).stdout, "1 cluster: 1 ok. Trowel has 1");

    for _ in 0..3 {
        let mut failing = world.neighbour().shoot;
        seed.deploy(failing.credentials(json!({"password": "hunter2"}))).await;
        seed.failed(&failing).await;
    }
    let mut gos = world.neighbour().shoot;
    gos.infrastructure["spec"]["type"] = json!("gcp");
    seed.deploy(&gos).await;
    let last = json!({"type": "Create", "state": "Processing", "progress": 1, "description": "no\u{1b}[2J end", "lastUpdateTime": "2026-01-01T00:00:00Z"});
    seed.patch(&gos.infrastructure, json!({"status": {"lastOperation": last}})).await;

    let screen = operator.run(&["status"], "").await.exited(2).stdout;
    let [failing, stuck, well] = ["failing", "stuck", "ok"].map(|state| {
        let rows = Vec::from_iter(
            screen.lines().filter(|line| line.starts_with("shoot--") && line.contains(&format!("  {state}"))),
        );
        assert_eq!(rows.len(), 1, "{screen}");
        rows[0]
    });
    for part in [
        " and 2 more",
        "trowel",
        "ERR_INFRA_UNAUTHENTICATED: cannot log in",
        "(to act: the owner of the cloud project)",
    ] {
        assert_contains(failing, part);
    }
    assert!(stuck.starts_with(&gos.name) && stuck.contains(" go ") && well.starts_with(&shoot.name), "{screen}");
    assert_contains(&screen, "5 clusters: 3 failing, 1 stuck, 1 ok. Trowel has 4, the Go controller 1.");
    assert!(!screen.contains('\u{1b}') && !screen.contains("hunter2"));
    assert_eq!(operator.run(&["status", "--each"], "").await.stdout.matches("cannot log in").count(), 3);

    for line in [
        r#"trowel_shim_clusters{controller="trowel"} 4"#,
        r#"trowel_shim_clusters_in_state{controller="trowel",state="failing"} 3"#,
        r#"trowel_shim_clusters_in_state{controller="go",state="stuck"} 1"#,
        &format!(r#"trowel_build_info{{version="{VERSION}"}} 1"#),
    ] {
        shim.until_metric(line).await;
    }
    seed.patch(&shoot.infrastructure, json!({"metadata": {"labels": {"stage": "dev"}}})).await;
    let selected = operator.run(&["status", "-l", "stage=dev", "-o", "json"], "").await.exited(0).json();
    assert_eq!((&selected["summary"]["clusters"], &selected["shims"][0]["version"]), (&json!(1), &json!(VERSION)));
}

async fn a_roll_shows_its_progress_and_its_record_outlasts_the_event(mut stage: Stage) {
    let shim = stage.shim(&[]).await;
    let worker = build(&stage.seed, &mut stage.shoot).await;
    let Stage { seed, shoot, .. } = &stage;
    let operator = Operator::with_role("status", seed).await;
    let change = json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "2"});
    let edit = json!({"spec": {"pools": [merged(worker["spec"]["pools"][0].clone(), change)]}});
    let hold = |pools: Value| {
        let mut request = asking("reconcile");
        request["metadata"]["annotations"]["trowel/hold-pools"] = pools;
        request
    };
    seed.patch(&worker, merged(hold(json!("cpu")), edit)).await;
    seed.play_until(&worker, is_ready).await;
    operator.until_status(&shoot.name, &["held"]).await;

    seed.patch(&worker, hold(Value::Null)).await;
    let record = seed.event_saying(shoot, "PoolRolled", "rolled pool cpu, with 2 machine(s)").await;
    assert!(record.ends_with("machineImage.version: 1.0 → 2.0") && record.contains("because of the spec"), "{record}");
    assert_eq!(shim.log().matches("rolled pool cpu").count(), 1);
    for deployment in seed.snapshot(&worker).await.of_kind("MachineDeployment") {
        seed.patch(deployment, json!({"status": {"replicas": 1, "updatedReplicas": 0}})).await;
    }
    let rolling = operator.until_status(&shoot.name, &["rolling"]).await;
    assert_eq!(rolling["findings"][0]["message"], "pool cpu: 0 of 2 machines replaced");
    let page = operator.run(&["status", "-n", &shoot.name], "").await.exited(0).stdout;
    assert_contains(&page, format!("created router {}", shoot.name));
    assert_eq!(page.matches(&record).count(), 1, "{page}");

    seed.play_until(&worker, is_ready).await;
    seed.send("DELETE", &format!("/api/v1/namespaces/{}/events", shoot.name), &Value::Null).await.unwrap();
    assert_contains(operator.run(&["status", "-n", &shoot.name], "").await.exited(0).stdout, record);
}

async fn mistakes_are_named_and_a_watch_shows_each_change(stage: Stage) {
    let Stage { seed, shoot, .. } = &stage;
    let operator = Operator::with_role("status", seed).await;
    let _shim = stage.running(&[]).await;
    let refusal = async |args: &[&str]| operator.run(args, "").await.exited(1).stderr;
    assert_contains(refusal(&["status", "-n", "shoot--no--such"]).await, "shoot--no--such holds no Infrastructure");
    assert_contains(refusal(&["status", "-l", "stage=no"]).await, "matches -l stage=no");

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut kubeconfig = read_json(operator.0.path());
    kubeconfig["clusters"][0]["cluster"]["server"] = json!(format!("https://{closed}"));
    let unreachable = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&unreachable, kubeconfig.to_string()).unwrap();
    let said = run(trowel(&["status"]).env("KUBECONFIG", unreachable.path()), "").await.exited(1).stderr;
    assert_contains(said, "refused");

    let mut watch = operator.command(&["status", "--watch", "-o", "json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    assert_eq!(next().await["needsAttention"], false);
    seed.patch(&shoot.secret, json!({"stringData": {"password": "wrong"}})).await;
    seed.ask(shoot, "reconcile").await;
    assert_eq!(next().await["failures"][0]["clusters"], json!([shoot.name]));
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn on_kubermatic_a_failure_has_its_code_and_a_cluster_its_changes() {
    let mut site = kubermatic::simulated("aws").await;
    let mut failing = site.neighbour();
    let stage = kubermatic::Stage::set(&site).await;
    let operator = Operator::on_kubermatic("status", &stage.api).await;
    let shim = stage.shim(&site.service.url, &[NO_LEASE, METRICS]).await;
    stage.deploy(failing.credentials(json!({"secretAccessKey": "wrong"}))).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;

    let finding = operator.until_status(&failing.name(), &["failing"]).await["findings"][0].take();
    assert!(finding["codes"] == json!(["ERR_INFRA_UNAUTHENTICATED"]) && finding["since"].is_string(), "{finding}");
    assert_contains(operator.run(&["status"], "").await.exited(2).stdout, "2 clusters: 1 failing, 1 ok. Trowel has 2");
    shim.until_metric(r#"trowel_shim_clusters_in_state{controller="trowel",state="failing"} 1"#).await;
    eventually("the changes", async || {
        let page = operator.run(&["status", "-n", &format!("cluster-{}", site.name())], "").await.exited(0).stdout;
        if page.contains(&site.field("securityGroupID")) { Ok(()) } else { Err(page) }
    })
    .await;

    let right = text(&site.secret["stringData"]["secretAccessKey"]);
    stage.api.patch(&failing.secret, json!({"stringData": {"secretAccessKey": right}})).await;
    operator.until_status(&failing.name(), &[]).await;
}
