//! Clusters as the Go controller left them.

use serde_json::{Value, json};
use trowel_api::finalizers;
use trowel_sandbox::Service::Network;

use super::{NO_LEASE, Stage, condition, inputs, simulated};
use crate::support::{
    aws::Aws,
    cloud::{Cloud, text},
    kubermatic::{Site, legacy::Era},
    merged, upstream_data,
};

/// Builds the resources of upstream's Cluster, and puts their IDs in it. Returns what the first pass changes.
async fn take_over(site: Site) -> Option<Vec<String>> {
    let file = upstream_data(&format!("kubermatic/upstream-clusters/cluster-{}.yaml", site.key))?;
    let recorded: Value = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    let mut site = site.named(&text(&recorded["metadata"]["name"]));
    let empty = site.census().await;
    let dc = site.cluster["spec"]["cloud"]["dc"].clone();
    site.cluster =
        merged(recorded, json!({"metadata": {"uid": null, "resourceVersion": null}, "spec": {"cloud": {"dc": dc}}}));
    if let Some(region) = site.cluster["metadata"]["annotations"].get_mut("kubermatic.io/aws-region") {
        *region = json!("eu-central-1"); // That of the test's datacenter.
    }
    site.build_as_go_does(Era::Today).await;
    let stage = Stage::set(&site).await;
    let before = site.cluster.clone();
    let existing = site.census().await;
    stage.deploy(&site).await;

    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage
        .api
        .until(&site, "the first pass", |it| {
            inputs(it).is_string()
                && it["status"]["lastProviderReconciliation"] != before["status"]["lastProviderReconciliation"]
        })
        .await;
    stage.ready(&mut site).await;
    let version = &before["status"]["conditions"]["ClusterControllerReconciledSuccessfully"]["kubermaticVersion"];
    assert_eq!(&condition(&site.cluster)["kubermaticVersion"], version);
    assert!(finalizers(&before).iter().all(|name| finalizers(&site.cluster).contains(name)));
    for (field, old) in before["spec"]["cloud"][site.key].as_object().unwrap().iter().filter(|(_, old)| **old != "") {
        let new = &site.cluster["spec"]["cloud"][site.key][field];
        assert!(new == old || (field == "roleARN" && text(new).ends_with(&format!(":role/{}", text(old)))), "{field}");
    }
    let mut added = site.census().await;
    assert!(existing.iter().all(|line| added.contains(line)));
    added.retain(|line| !existing.contains(line));
    site.assert_settled().await;

    let foreign = Vec::from_iter(
        finalizers(&site.cluster)
            .into_iter()
            .filter(|name| !name.contains(site.key) && !name.ends_with("delete-nodes")),
    );
    let kept = Vec::from_iter(finalizers(&site.cluster).into_iter().filter(|name| !name.ends_with("delete-nodes")));
    stage.api.patch(&site.cluster, json!({"metadata": {"finalizers": kept}})).await;
    stage.api.delete(&site.cluster).await;
    stage.api.until(&site, "the clean-up", |it| finalizers(it) == foreign && condition(it)["status"] == "True").await;
    assert_eq!(site.census().await, empty);
    Some(added)
}

#[tokio::test]
#[ignore = "needs Kubernetes and moto: run scripts/test"]
async fn moto() {
    let Some(added) = take_over(Site::on_aws(Aws::moto().await).await).await else { return };
    // The test has left these out. Kubermatic writes them again in every pass.
    assert_eq!(
        added,
        [
            "policy kubernetes-control-plane on kubernetes-<c>-control-plane",
            "policy kubernetes-worker on kubernetes-<c>-worker"
        ]
    );
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn azure() {
    let site = simulated("azure").await;
    let Some(added) = take_over(site.clone()).await else { return };
    assert_eq!(added, [""; 0]);
    assert!(site.writes().iter().all(|write| write.method == "DELETE"));
}

#[tokio::test]
#[ignore = "needs Kubernetes and OpenStack: run scripts/test"]
async fn real_openstack() {
    let Some(added) = take_over(Site::on_openstack(Cloud::real().await).await).await else { return };
    // The recorded one is half provisioned.
    let rest = ["gateway", "interface", "router", "subnet"].map(|kind| format!("{kind} kubernetes-<c>"));
    assert_eq!(
        added,
        [&rest[..], &["tag cluster-id.k8c.io:<c>".to_owned(), "tag managed-by:kubermatic-kkp".to_owned()]].concat()
    );
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn on_todays_crd_only_an_annotation_asks_for_the_migrations() {
    const REVISION: &str = "trowel/cloud-migration-revision";
    let mut site = simulated("openstack").await;
    site.build_as_go_does(Era::Before2020).await;
    site.route_as_go_does().await;
    let held = ["network", "security-group"].map(|it| format!("kubermatic.k8c.io/cleanup-openstack-{it}"));
    let stage = Stage::set(&site).await;
    stage.deploy(site.amend(json!({"metadata": {"finalizers": held}}))).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.ready(&mut site).await;
    assert_eq!(site.lines("rule ipv6-icmp").await.len(), 0);

    stage.api.patch(&site.cluster, json!({"metadata": {"annotations": {REVISION: "0"}}})).await;
    stage.api.until(&site, "the migrations", |it| it["metadata"]["annotations"][REVISION] == "2").await;
    assert_eq!(site.lines("rule ipv6-icmp").await.len(), 1);
    let routers = site.project().ok(Network, "GET", "routers", Value::Null).await;
    assert_eq!(text(&routers["routers"][0]["id"]), site.field("routerID"));
    stage.api.destroy(&site).await;
    assert_eq!(site.census().await, [""; 0]);
}
