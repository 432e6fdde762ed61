//! Planning a Shoot, a CloudProfile or Kubermatic's Seed against a live seed.

use serde_json::{Value, json};

use crate::{
    plan::garden::Garden,
    shim::{Stage, kubermatic, on_stage, operator::Operator},
    support::{
        assert_contains, merged,
        seed::{asking, is_ready},
    },
};

on_stage!(a_shoot_is_planned_in_its_namespace_and_a_cloud_profile_on_the_whole_seed);

async fn a_shoot_is_planned_in_its_namespace_and_a_cloud_profile_on_the_whole_seed(stage: Stage) {
    let seed = &stage.seed;
    let _shim = stage.running(&[]).await;
    let Garden { nodes, shoot: mut manifest } = Garden::with(json!({})).await;
    let shoot = &nodes.world.shoot;
    let worker = merged(nodes.seed.subject.clone(), json!({"status": null}));
    seed.deploy(shoot).await;
    seed.ready(shoot).await;
    seed.create(&merged(worker.clone(), asking("reconcile"))).await;
    seed.play_until(&worker, is_ready).await;
    let operator = Operator::with_role("plan", seed).await;
    let plan = async |place: &str, input: &Value| operator.run(&["plan", place, "-f", "-"], &input.to_string()).await;
    let own = format!("--namespace={}", shoot.name);

    plan(&own, &manifest).await.exited(0);
    manifest["spec"]["provider"]["workers"][0]["machine"]["type"] = json!("m1.large");
    for place in [&own, "-A"] {
        assert_contains(plan(place, &manifest).await.exited(2).stdout, "because of machineType: m1.small → m1.large");
    }
    let another = format!("--namespace={}", stage.shoot.name);
    assert_contains(plan(&another, &manifest).await.exited(1).stdout, "this is not the Shoot of");
    assert_contains(plan(&own, &json!([manifest, worker])).await.exited(1).stdout, "so plan either those or this");

    let said = operator.run(&["plan", "-A", "-f", "examples/garden/cloudprofile.yaml"], "").await.exited(2).stdout;
    assert_contains(&said, "2  pools would roll");
    assert_contains(&said, "1  unchanged");

    seed.patch(
        &shoot.infrastructure,
        json!({"metadata": {"annotations": {"gardener.cloud/operation": "wait-for-state"}}}),
    )
    .await;
    assert_contains(plan("-A", &manifest).await.exited(1).stdout, "given with -f, but not planned");
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_kubermatic_seed_is_planned_for_each_of_its_clusters() {
    let mut site = kubermatic::simulated("openstack").await;
    let stage = kubermatic::Stage::set(&site).await;
    let operator = Operator::on_kubermatic("plan", &stage.api).await;
    site.reconcile().await;
    stage.deploy(site.set(json!({"nodePortsAllowedIPRanges": null}))).await;
    let plan = async |seed: &Value| operator.run(&["plan", "-A", "-f", "-"], &seed.to_string()).await;
    let edited =
        |spec: Value| merged(site.clone().datacenter(spec).seed.clone(), json!({"metadata": {"namespace": null}}));

    plan(&edited(json!({}))).await.exited(0);
    let narrowed = edited(json!({"openstack": {"nodePortsAllowedIPRange": {"cidrBlocks": ["192.0.2.0/24"]}}}));
    let unreachable = edited(json!({"openstack": {"authURL": "no address"}}));
    assert_contains(plan(&unreachable).await.exited(1).stdout, "authURL");
    assert_contains(plan(&narrowed).await.exited(2).stdout, "192.0.2.0/24");
    let images = edited(json!({"openstack": {"images": {"ubuntu": "another"}}}));
    assert_contains(plan(&images).await.exited(2).stdout, "Trowel cannot tell what it does to the nodes");
    let misnamed = merged(unreachable, json!({"metadata": {"name": "dmeo"}}));
    assert_contains(plan(&misnamed).await.exited(1).stdout, "no plan has read it");
}
