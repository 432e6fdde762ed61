//! `trowel prune`. What it deletes in each cloud is tested without a seed, in `fleet::prune`.

use serde_json::json;

use crate::{
    shim::{Stage, kubermatic, on_stage, operator::Operator},
    support::{assert_contains, inventory::one_of_each, merged, nodes::worker_config},
};

on_stage!(it_deletes_only_what_is_of_no_cluster_here_and_only_when_told_to);

async fn it_deletes_only_what_is_of_no_cluster_here_and_only_when_told_to(mut stage: Stage) {
    let mut worker = stage.shoot.with_worker();
    let Stage { seed, world, shoot } = &stage;
    stage.running(&[]).await.kill().await;
    let mut gone = world.neighbour();
    gone.reconcile().await;
    let name = gone.shoot.name.as_str();
    let operator = Operator::with_role("prune", seed).await;
    let prune = async |args: &[&str]| {
        operator.run(&[&["prune", "-n", &shoot.name, "--service", &world.service.url], args].concat(), "").await
    };
    let refusal = async |args: &[&str]| prune(args).await.exited(1).stderr;
    let _ = world.writes();

    assert_contains(refusal(&["shoot--*", "--yes"]).await, "there are no wildcards");
    assert_contains(refusal(&["shoot--test--typo", "--yes"]).await, format!("there are leftovers of {name}"));
    assert_contains(refusal(&[&shoot.name, "--yes"]).await, "is on this seed");
    assert_contains(refusal(&[name]).await, "add --yes");
    assert_contains(prune(&[name, "--dry-run"]).await.exited(0).stdout, format!("- router {name}"));

    let pool = &mut worker["spec"]["pools"][0];
    *pool = merged(pool.clone(), worker_config(json!({"additionalSecurityGroups": [name]})));
    seed.create(&worker).await;
    assert_contains(refusal(&[name, "--yes"]).await, format!("{} on this seed refers to {name}", shoot.name));
    seed.destroy(&worker).await;

    seed.patch(&shoot.cluster, json!({"metadata": {"annotations": {"trowel/paused": "maintenance"}}})).await;
    assert_contains(refusal(&[name, "--yes"]).await, "is paused");
    seed.patch(&shoot.cluster, json!({"metadata": {"annotations": null}})).await;
    let node = json!({"network_id": gone.shoot.stored("Network"), "device_owner": "compute:nova"});
    let port = world.project.create("port", node).await;
    assert_contains(refusal(&[name, "--yes"]).await, "may be alive on another seed");
    world.project.delete("port", port["id"].as_str().unwrap()).await;
    assert!(world.writes().is_empty());

    let output = prune(&[name, "--yes", "-o", "json"]).await.exited(0).json();
    assert_eq!((output["records"].as_array().unwrap().len(), &output["left"]), (5, &json!([])));
    assert_eq!(world.counts().await, one_of_each());
    assert_contains(seed.event_saying(shoot, "CloudChanged", &format!("deleted router {name}")).await, "a prune");
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn on_kubermatic_a_profile_that_the_lender_uses_is_not_deleted() {
    let mut site = kubermatic::simulated("aws").await;
    let mut gone = site.neighbour();
    let stage = kubermatic::Stage::set(&site).await;
    let operator = Operator::on_kubermatic("prune", &stage.api).await;
    site.reconcile().await;
    let only_the_lender = site.census().await;
    gone.reconcile().await;
    stage.deploy(&site).await;
    let args = ["prune", &gone.name(), "-n", &site.name(), "--yes", "--service", &site.service.url];
    let set = async |fields| stage.api.patch(&site.cluster, json!({"spec": {"cloud": {"aws": fields}}})).await;

    set(json!({"disableIAMReconciling": true, "instanceProfileName": gone.default_name()})).await;
    assert_contains(operator.run(&args, "").await.exited(1).stderr, format!("refers to {}", gone.default_name()));
    set(json!({"disableIAMReconciling": null, "instanceProfileName": site.default_name()})).await;
    assert_contains(operator.run(&args, "").await.exited(0).stdout, "Nothing in the project bears the name");
    assert_eq!(site.census().await, only_the_lender);
}
