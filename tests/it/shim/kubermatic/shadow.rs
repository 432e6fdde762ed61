//! Shadowing Kubermatic's own controller, which the tests play.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{NO_LEASE, Stage, simulated};
use crate::support::{
    kubermatic::legacy::Era,
    process::{Daemon, trowel},
};

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn each_pass_is_compared_and_nothing_is_written() {
    let mut site = simulated("azure").await;
    site.build_as_go_does(Era::Today).await;
    let finalizers = ["availability-set", "security-group", "subnet", "vnet"]
        .map(|kind| format!("kubermatic.k8c.io/cleanup-azure-{kind}"));
    site.amend(json!({"metadata": {"finalizers": finalizers}}));
    let stage = Stage::set(&site).await;
    stage.deploy(&site).await;
    let flags = ["shim", "kubermatic", "--seed-name=demo", "--shadow", NO_LEASE, "--metrics-listen=127.0.0.1:0"];
    let shim = Daemon::start(
        trowel(&flags).args(["--service", &site.service.url]).env("KUBECONFIG", stage.api.shim_kubeconfig.path()),
    );
    shim.said("shadowing Clusters").await;
    let cloud = site.census().await;
    let pass = async |minutes: i64| {
        let time = format!("{:.0}", Timestamp::now() + SignedDuration::from_mins(minutes));
        let done =
            json!({"status": "True", "kubermaticVersion": "v1", "lastHeartbeatTime": time, "lastTransitionTime": time});
        let status = json!({
            "lastProviderReconciliation": time,
            "conditions": {"CloudControllerReconciledSuccessfully": done},
            "extendedHealth": {"cloudProviderInfrastructure": "HealthStatusUp"},
        });
        stage.api.try_patch(&site.cluster, json!({"status": status})).await.unwrap()
    };

    pass(0).await;
    shim.until_metric(r#"trowel_shim_shadow_checks_total{kind="Cluster",result="agreed"} 1"#).await;

    let narrower = json!({"nodePortsAllowedIPRanges": {"cidrBlocks": ["192.0.2.0/24"]}});
    stage.api.patch(&site.cluster, json!({"spec": {"cloud": {"azure": narrower}}})).await;
    let after_the_pass = pass(1).await;
    shim.until_metric(r#"trowel_shim_shadow_checks_total{kind="Cluster",result="differed"} 1"#).await;
    shim.said("192.0.2.0/24").await;
    assert_eq!(stage.api.get(&site.cluster).await, after_the_pass);
    assert_eq!(site.census().await, cloud);
}
