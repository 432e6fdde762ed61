//! A shim is ready only if it is able to work.

use serde_json::json;

use super::{Stage, on_stage};
use crate::support::process::Daemon;

on_stage!(
    any_shim_needs_the_api_server_and_the_service,
    missing_rights_are_named,
    a_standby_needs_the_admission_policy_in_the_mode_per_shoot,
    an_unready_shim_leaves_the_lease_to_a_ready_one,
);

const PROBES: &str = "--metrics-listen=127.0.0.1:0";
const TYPES: &str = "--types=openstack";
const NOWHERE: &str = "127.0.0.1:1";

async fn any_shim_needs_the_api_server_and_the_service(stage: Stage) {
    let without_service = stage.seed.candidate(NOWHERE, &[PROBES, TYPES, "--leader-election-id=other"]);
    without_service.until_unready("the service").await;
    drop(without_service);

    let elsewhere = json!({
        "current-context": "it", "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": format!("https://{NOWHERE}")}}], "users": [{"name": "it", "user": {}}],
    });
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, elsewhere.to_string()).unwrap();
    let mut command = stage.seed.command(&stage.world.service.url, &[PROBES]);
    Daemon::start(command.env("KUBECONFIG", kubeconfig.path())).until_unready("cannot list Infrastructure").await;

    let leader_and_standby = [(); 2].map(|()| stage.seed.candidate(&stage.world.service.url, &[PROBES]));
    for shim in &leader_and_standby {
        shim.until_ready().await;
    }
    stage.world.service.shutdown.cancel();
    for shim in &leader_and_standby {
        shim.until_unready("the service").await;
    }
}

async fn missing_rights_are_named(stage: Stage) {
    let shim = stage.seed.candidate(&stage.world.service.url, &[PROBES, "--leader-election-namespace=default"]);
    shim.until_unready("it lacks these rights: get on leases in default, patch on leases in default").await;
}

async fn a_standby_needs_the_admission_policy_in_the_mode_per_shoot(stage: Stage) {
    stage.seed.deploy(&stage.shoot).await;
    let held = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"namespace": "trowel", "name": "trowel-leader-election"},
        "spec": {"holderIdentity": "the old shim", "leaseDurationSeconds": 3600},
    });
    stage.seed.create(&held).await;
    let standby = stage.seed.candidate(&stage.world.service.url, &[PROBES, TYPES, "--takeover=per-shoot"]);
    standby.until_unready("the admission policy is not in force").await;
    stage.seed.install_policy("per-shoot").await;
    standby.until_ready().await;
}

async fn an_unready_shim_leaves_the_lease_to_a_ready_one(stage: Stage) {
    let broken = stage.seed.candidate(NOWHERE, &[PROBES, TYPES]);
    broken.said("not ready").await;
    // Long enough for it to have looked at the Lease.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    stage.seed.candidate(&stage.world.service.url, &[]).said("leading").await;
    assert!(!broken.log().contains("leading"));
}
