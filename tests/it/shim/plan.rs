//! `trowel plan` and `trowel inventory` on a live seed, with the right to read and no other.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use trowel_sandbox::Fault;

use super::{Stage, on_stage, operator::Operator};
use crate::support::{
    assert_contains,
    kubermatic::Site,
    merged,
    nodes::Nodes,
    process::{run, trowel},
    read_json,
    seed::{Seed, asking, is_ready},
    shoot::Shoot,
};

on_stage!(
    the_takeover_check_sorts_a_seeds_clusters,
    an_edited_manifest_is_planned_against_the_live_cluster,
    metal_and_kubermatic_are_planned_too,
    a_seed_of_250_clusters_is_planned_side_by_side_within_the_budget,
);

/// Through the shim, with nodes. Returns its Worker.
pub async fn build(seed: &Seed, shoot: &mut Shoot) -> Value {
    let mut worker = shoot.with_worker();
    seed.deploy(shoot).await;
    worker["spec"]["infrastructureProviderStatus"] = seed.ready(shoot).await["providerStatus"].take();
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    seed.play_until(&worker, is_ready).await
}

async fn the_takeover_check_sorts_a_seeds_clusters(stage: Stage) {
    let Stage { seed, world, .. } = &stage;
    let mut shim = stage.shim(&[]).await;
    let [mut calm, mut drifted, mut rolling, mut broken, mut foreign] = [(); 5].map(|()| world.neighbour().shoot);
    let mut workers = Vec::new();
    for shoot in [&mut calm, &mut drifted, &mut rolling, &mut broken] {
        workers.push(build(seed, shoot).await);
    }
    shim.kill().await;
    foreign.infrastructure["spec"]["type"] = json!("gcp");
    seed.deploy(&foreign).await;
    drifted.infrastructure = seed.get(&drifted.infrastructure).await;
    world.project.update("router", &drifted.stored("Router"), json!({"external_gateway_info": null})).await;
    let pools = [merged(
        workers[2]["spec"]["pools"][0].clone(),
        json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "2"}),
    )];
    seed.patch(&workers[2], json!({"spec": {"pools": pools}})).await;
    seed.patch(&broken.secret, json!({"metadata": {"finalizers": null}})).await;
    seed.delete(&broken.secret).await;

    let viewer = Operator::with_role("plan", seed).await;
    let _ = world.writes();
    let output = viewer.run(&["plan", "-A"], "").await.exited(1).stdout;
    let broken = &broken.name;
    let under = " ".repeat(10);
    let table = format!(
        "5 clusters planned; nothing was written:\n     1  unchanged\n     \
         1  with cloud writes\n{under}{}  update router\n     \
         1  with Kubernetes writes\n{under}{rolling}  create MachineClass, create Secret, delete MachineClass, delete Secret, update MachineDeployment\n     \
         1  pool would roll\n{under}{rolling}  cpu: 2 machines, because of machineImage.version\n     \
         1  failed\n{under}{broken}  spec.secretRef: there is no Secret {broken}/cloudprovider\n     \
         1  skipped\n{under}{}  the provider \"gcp\" is not served\n",
        drifted.name,
        foreign.name,
        rolling = rolling.name,
    );
    assert_contains(&output, table);
    assert!(!output.contains(&calm.name) && world.writes().is_empty());
    assert_eq!(
        viewer.run(&["plan", "-A", "-o", "json"], "").await.exited(1).json()["results"].as_array().unwrap().len(),
        9
    );
    viewer.run(&["plan", "-n", &calm.name], "").await.exited(0);
    assert_contains(
        viewer.run(&["plan", "--delete", "-n", &calm.name], "").await.exited(2).stdout,
        "pool cpu is deleted, with 2 machines",
    );
    assert_contains(
        viewer.run(&["plan", "-n", "nothing-here"], "").await.exited(1).stderr,
        "nothing-here holds no Infrastructure",
    );

    assert_contains(viewer.run(&["inventory", "-A"], "").await.exited(1).stdout, "0 unused, 0 of no cluster in sight");
    let one = viewer.run(&["inventory", "-n", &calm.name], "").await.exited(0).stdout;
    assert!(one.contains("Not judged: 15 resources") && !one.contains(&drifted.name), "{one}");
    for command in ["plan", "inventory"] {
        assert_contains(viewer.run(&[command, "-n", &foreign.name], "").await.exited(1).stdout, "is not served");
    }

    seed.patch(&drifted.infrastructure, json!({"metadata": {"labels": {"stage": "canary"}}})).await;
    assert_contains(viewer.run(&["plan", "-A", "-l", "stage=canary"], "").await.exited(2).stdout, "1 cluster planned");
    assert_contains(viewer.run(&["plan", "-A", "-l", "stage=no"], "").await.exited(1).stderr, "matches -l stage=no");
    let mut whole_seed = trowel(&["plan", "-A", "--kubeconfig", viewer.0.path().to_str().unwrap()]);
    assert_contains(run(whole_seed.env("TROWEL_NAMESPACE", &calm.name), "").await.stdout, "5 clusters planned");

    let mut kubeconfig = read_json(viewer.0.path());
    let context = kubeconfig["current-context"].take();
    std::fs::write(viewer.0.path(), kubeconfig.to_string()).unwrap();
    viewer.run(&["plan", "-n", &calm.name], "").await.exited(1);
    viewer.run(&["plan", "-n", &calm.name, "--context", context.as_str().unwrap()], "").await.exited(0);
    assert_contains(viewer.run(&["plan", "-A", "--context", "typo"], "").await.exited(1).stderr, "--context typo");
}

async fn an_edited_manifest_is_planned_against_the_live_cluster(mut stage: Stage) {
    let _shim = stage.shim(&[]).await;
    let live = build(&stage.seed, &mut stage.shoot).await;
    let viewer = Operator::with_role("plan", &stage.seed).await;
    let name = &stage.shoot.name;
    let mut manifest =
        json!({"apiVersion": live["apiVersion"], "kind": "Worker", "metadata": {"name": "test"}, "spec": live["spec"]});
    manifest["spec"].as_object_mut().unwrap().remove("infrastructureProviderStatus");
    let plan = async |manifest: &Value| viewer.run(&["plan", "-n", name, "-f", "-"], &manifest.to_string()).await;
    plan(&manifest).await.exited(0);

    manifest["spec"]["pools"][0]["minimum"] = json!(4);
    assert_contains(plan(&manifest).await.exited(2).stdout, "pool cpu does not roll, and goes from 2 to 4 machines");
    let wrong = merged(stage.shoot.secret.clone(), json!({"stringData": {"password": "hunter2"}}));
    assert_contains(plan(&wrong).await.exited(1).stdout, "Keystone refused the credentials");
    assert_contains(
        plan(&merged(manifest.clone(), json!({"kind": "ControlPlane"}))).await.exited(1).stdout,
        "input:1: Trowel does not read the kind ControlPlane",
    );
    let misnamed = merged(wrong.clone(), json!({"metadata": {"name": "cloud-provider"}}));
    assert_contains(plan(&misnamed).await.exited(1).stdout, "no plan has read it");
    plan(&stage.shoot.secret).await.exited(0);
    assert_contains(
        plan(&merged(manifest.clone(), json!({"metadata": {"name": "tset"}}))).await.stdout,
        "as a new one",
    );
    manifest["metadata"]["namespace"] = json!("elsewhere");
    assert_contains(plan(&manifest).await.exited(1).stderr, "the files are about elsewhere");
    assert_eq!(stage.seed.get(&live).await["spec"], live["spec"]);
}

async fn metal_and_kubermatic_are_planned_too(Stage { seed, .. }: Stage) {
    let viewer = Operator::with_role("plan", &seed).await;
    let nodes = Nodes::metal().await;
    let mut site = Site::simulated("azure").await;
    let shoot = &nodes.world.shoot;
    let url = &nodes.world.service.url;
    let _shim = seed.shim(url, &[]).await;
    seed.deploy(shoot).await;
    seed.ready(shoot).await;
    seed.create(&merged(nodes.seed.subject.clone(), asking("reconcile"))).await;
    seed.play_until(&nodes.seed.subject, is_ready).await;
    let output = viewer.run(&["plan", "-n", &shoot.name, "--service", url, "-o", "json"], "").await.json();
    assert_eq!(
        json!([
            output["summary"]["failed"],
            output["summary"]["cloudWrites"],
            output["results"][1]["kubernetesChanges"]
        ]),
        json!([0, 0, []])
    );
    assert_contains(
        viewer.run(&["plan", "--delete", "-n", &shoot.name, "--service", url], "").await.exited(2).stdout,
        "- FirewallDeployment",
    );

    site.reconcile().await;
    for object in [&site.seed, &site.secret, &site.cluster] {
        seed.create(object).await;
    }
    let args = ["plan", "-n", &format!("cluster-{}", site.name()), "--service", &site.service.url];
    viewer.run(&args, "").await.exited(0);
    site.azure().delete(&site.azure_path("availabilitySets")).await;
    assert_contains(viewer.run(&args, "").await.exited(2).stdout, "  + availability set");
}

async fn a_seed_of_250_clusters_is_planned_side_by_side_within_the_budget(Stage { seed, world, .. }: Stage) {
    let viewer = Operator::with_role("plan", &seed).await;
    let shoots = Vec::from_iter((0..250).map(|_| world.neighbour().shoot));
    stream::iter(&shoots).for_each_concurrent(16, |shoot| seed.deploy(shoot)).await;
    let [under_way, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    world.simulator().intercept(move |_| {
        let under_way = under_way.clone();
        seen.fetch_max(under_way.fetch_add(1, SeqCst) + 1, SeqCst);
        Fault::HoldRequest(Box::pin(async move {
            tokio::time::sleep(Duration::from_millis(30)).await;
            under_way.fetch_sub(1, SeqCst);
        }))
    });
    let settings = "maxDryRunRequests: 10";
    let output = viewer.run(&["plan", "-A", "--config", "-"], settings).await.exited(2).stdout;
    assert_contains(&output, "   250  with cloud writes\n");
    assert_contains(&output, "and 230 more\n");
    // One cluster alone never has as many under way.
    assert_eq!(most.load(SeqCst), 10);
}
