//! A Cluster's whole life on each cloud.

use serde_json::json;
use trowel_api::finalizers;

use super::{NO_LEASE, ONE_SLOT, Stage, VERSION, condition, health, simulated};
use crate::support::{
    aws::Aws,
    cloud::{Cloud, text},
    eventually,
    faults::Gate,
    kubermatic::Site,
};

const NODES: &str = "kubermatic.k8c.io/delete-nodes";

async fn from_creation_to_deletion(mut site: Site) {
    let stage = Stage::set(&site).await;
    let empty = site.census().await;
    let shim = stage.shim(&site.service.url, &[]).await;
    stage.deploy(site.dual_stack().amend(json!({"metadata": {"finalizers": [NODES]}}))).await;
    stage.ready(&mut site).await;
    assert_eq!(
        (&condition(&site.cluster)["kubermaticVersion"], condition(&site.cluster).get("message")),
        (&json!(VERSION), None)
    );
    assert!(site.cluster["status"]["lastProviderReconciliation"].is_string());
    eventually("the event of a change", async || {
        let all = stage.events(&site, "CloudChanged").await.join("\n");
        if all.contains("created security group") { Ok(()) } else { Err(all) }
    })
    .await;
    site.assert_settled().await;

    let whole = site.census().await;
    stage.api.delete(&site.cluster).await;
    let waiting = stage.says(&site, "waiting for Kubermatic to remove the cluster's nodes").await;
    assert_eq!((health(&waiting), site.census().await), (&json!("HealthStatusUp"), whole));
    let others = Vec::from_iter(finalizers(&waiting).into_iter().filter(|name| *name != NODES));
    stage.api.patch(&site.cluster, json!({"metadata": {"finalizers": others}})).await;
    stage.api.until(&site, "the deletion", serde_json::Value::is_null).await;
    assert_eq!(site.census().await, empty);

    let secrets = ["secretAccessKey", "clientSecret", "password"].map(|key| site.secret["stringData"][key].clone());
    assert!(secrets.iter().filter(|it| it.is_string()).all(|secret| !shim.log().contains(&text(secret))));
}

#[tokio::test]
#[ignore = "needs Kubernetes and moto: run scripts/test"]
async fn moto() {
    from_creation_to_deletion(Site::on_aws(Aws::moto().await).await).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn azure() {
    from_creation_to_deletion(simulated("azure").await).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes and OpenStack: run scripts/test"]
async fn real_openstack() {
    from_creation_to_deletion(Site::on_openstack(Cloud::real().await).await).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_shim_killed_during_a_create_leaks_nothing_though_the_cluster_is_deleted_meanwhile() {
    let site = simulated("openstack").await;
    let stage = Stage::set(&site).await;
    let gate = Gate::after_creating(site.simulator(), "/routers");
    let mut shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.deploy(&site).await;
    gate.reached().await;
    let cluster = stage.says(&site, "recording what is about to be created").await;
    assert_eq!((health(&cluster), finalizers(&cluster).len()), (&json!("HealthStatusProvisioning"), 5));
    shim.kill().await;
    gate.open();

    stage.api.delete(&site.cluster).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.api.until(&site, "the deletion", serde_json::Value::is_null).await;
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn what_others_write_during_a_pass_is_kept_and_only_a_new_spec_repeats_it() {
    let added = json!({"metadata": {"finalizers": ["example.com/backup"]}});
    for (change, repeats) in [(json!({"status": {"phase": "Creating"}}), false), (added, true)] {
        let mut site = simulated("openstack").await;
        let stage = Stage::set(&site).await;
        let gate = Gate::after_creating(site.simulator(), "/subnets");
        let shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
        stage.deploy(&site).await;
        gate.reached().await;
        let mut change = change;
        let held = stage.api.get(&site.cluster).await["metadata"]["finalizers"].take();
        if let Some(list) = change.pointer_mut("/metadata/finalizers").and_then(|it| it.as_array_mut()) {
            list.extend(held.as_array().unwrap().clone());
        }
        stage.api.patch(&site.cluster, change.clone()).await;
        gate.open();
        stage.ready(&mut site).await;
        assert!(trowel_api::patch::is_idle(&site.cluster, &change), "{}", site.cluster);
        assert_eq!((shim.log().contains("trying again"), site.lines("subnet").await.len()), (repeats, 1));
    }
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_provider_with_no_cloud_work_is_up_and_one_that_is_not_served_is_untouched() {
    let mut site = simulated("aws").await;
    let mut own = site.neighbour();
    let mut unserved = site.neighbour();
    own.amend(
        json!({"spec": {"cloud": {"dc": "own", "providerName": "bringyourown", "bringyourown": {}, "aws": null}}}),
    );
    let gcp = json!({"network": "", "subnetwork": ""});
    unserved.amend(json!({"spec": {"cloud": {"dc": "gcp", "providerName": "gcp", "gcp": gcp, "aws": null}}}));
    site.seed["spec"]["datacenters"]["own"] = json!({"spec": {"bringyourown": {}}});
    site.seed["spec"]["datacenters"]["gcp"] = json!({"spec": {"gcp": {"region": "r", "zoneSuffixes": []}}});
    let stage = Stage::set(&site).await;
    stage.api.create(&unserved.cluster).await;
    let before = stage.api.get(&unserved.cluster).await;

    let shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    shim.said("the provider gcp is not served; the Cluster is left untouched").await;
    stage.api.create(&own.cluster).await;
    stage.ready(&mut own).await;
    assert!(own.cluster["status"]["lastProviderReconciliation"].is_string() && finalizers(&own.cluster).is_empty());
    stage.let_the_shim_catch_up(&site).await;
    assert_eq!(stage.api.get(&unserved.cluster).await, before);
    assert!(site.simulator().take_requests().is_empty());
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
#[cfg(target_os = "linux")]
async fn a_cluster_that_is_too_large_to_read_whole_is_served_and_deleted() {
    let mut site = simulated("openstack").await;
    let empty = site.census().await;
    let tolerations = vec![json!({"key": "a"}); 75_000];
    site.amend(json!({"spec": {"componentsOverride": {"apiserver": {"tolerations": tolerations}}}}));
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[crate::memory::BUDGET]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    stage.api.destroy(&site).await;
    assert_eq!(site.census().await, empty);
}
