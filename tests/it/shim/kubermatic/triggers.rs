//! What brings a full pass about, and what does not.

use serde_json::{Value, json};

use super::{NO_LEASE, ONE_SLOT, Stage, condition, inputs, simulated};
use crate::support::{assert_contains, eventually, faults::Gate, kubermatic::Site, merged};

fn last_pass(cluster: &Value) -> &Value {
    &cluster["status"]["lastProviderReconciliation"]
}

fn interval(site: &Site, interval: &str) -> Value {
    let name = site.cluster["spec"]["cloud"]["dc"].as_str().unwrap();
    json!({"spec": {"datacenters": {name: {"spec": {"providerReconciliationInterval": interval}}}}})
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn between_full_passes_no_cloud_call_is_made_even_after_a_restart_or_an_upgrade() {
    let mut site = simulated("aws").await;
    let stage = Stage::set(&site).await;
    let mut shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    site.simulator().take_requests();

    let metadata = json!({"labels": {"a": "b"}, "annotations": {"a": "b"}});
    stage.api.patch(&site.cluster, json!({"metadata": metadata})).await;
    stage.api.patch(&site.cluster, json!({"status": {"phase": "Running"}})).await;
    stage.api.patch(&site.seed, json!({"spec": {"country": "DE"}})).await;
    stage.api.patch(&site.secret, json!({"metadata": metadata, "stringData": {"unread": "new"}})).await;
    let before = stage.api.get(&site.cluster).await;
    stage.let_the_shim_catch_up(&site).await;
    shim.kill().await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    stage.let_the_shim_catch_up(&site).await;
    assert_eq!(stage.api.get(&site.cluster).await, before);

    let upgraded =
        json!({"status": "True", "kubermaticVersion": "v2.32.0", "lastHeartbeatTime": "2026-01-01T00:00:00Z"});
    stage
        .api
        .patch(&site.cluster, json!({"status": {"conditions": {"ClusterControllerReconciledSuccessfully": upgraded}}}))
        .await;
    let after = stage.api.until(&site, "the new version", |it| condition(it)["kubermaticVersion"] == "v2.32.0").await;
    assert_eq!((last_pass(&after), site.simulator().take_requests().len()), (last_pass(&before), 0));
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_new_spec_secret_or_datacenter_or_a_removed_timestamp_brings_a_pass_at_once() {
    let mut site = simulated("openstack").await;
    // Only a list that is present and empty leaves the choice to the datacenter.
    site.node_ports_from(&[]);
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE, "--kubermatic-version=v9"]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    assert_eq!(condition(&site.cluster)["kubermaticVersion"], "v9");

    let sources = |range| json!({"cidrBlocks": [range]});
    let datacenter =
        json!({"openstack-sandbox": {"spec": {"openstack": {"nodePortsAllowedIPRange": sources("192.0.2.0/24")}}}});
    stage.api.patch(&site.seed, json!({"spec": {"datacenters": datacenter}})).await;
    stage.passed_again(&mut site).await;
    assert_eq!(site.lines("rule udp").await, ["30000 192.0.2.0/24"]);
    let own = json!({"openstack": {"nodePortsAllowedIPRanges": sources("198.51.100.0/24")}});
    stage.api.patch(&site.cluster, json!({"spec": {"cloud": own}})).await;
    stage.passed_again(&mut site).await;
    assert_eq!(site.lines("rule udp").await, ["30000 198.51.100.0/24"]);

    let user = site.project().another_user().await;
    site.simulator().take_requests();
    stage.api.patch(&site.secret, json!({"stringData": {"username": user.user, "password": user.password}})).await;
    stage.passed_again(&mut site).await;
    assert_contains(&site.simulator().take_requests()[0].text, &user.user);

    stage.api.patch(&site.cluster, json!({"status": {"lastProviderReconciliation": null}})).await;
    stage.api.until(&site, "a forced pass", |it| last_pass(it).is_string()).await;
    assert!(!site.simulator().take_requests().is_empty());
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn drift_is_reported_and_left_until_the_next_pass() {
    let mut site = simulated("azure").await;
    let stage = Stage::set(&site).await;
    let shim = stage.shim(&site.service.url, &[NO_LEASE, "--drift-interval=1s", "--metrics-listen=127.0.0.1:0"]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    let drifted = |cluster: &Value| cluster["status"]["conditions"]["Drifted"].clone();
    stage.api.until(&site, "a check", |it| drifted(it)["status"] == "False").await;

    site.writes();
    site.azure().delete(&site.azure_path("availabilitySets")).await;
    let found = stage.api.until(&site, "the drift", |it| drifted(it)["status"] == "True").await;
    assert_eq!(
        drifted(&found)["message"],
        format!("A reconcile would create availability set {}", site.default_name())
    );
    assert_eq!((condition(&found), site.writes().len()), (condition(&site.cluster), 0));
    let shows = async |count| {
        shim.probe("/metrics").await.contains(&format!("trowel_shim_drifted{{kind=\"Cluster\"}} {count}"))
    };
    eventually("the metric", async || shows(1).await.then_some(()).ok_or_else(String::new)).await;

    stage.api.patch(&site.cluster, json!({"status": {"lastProviderReconciliation": null}})).await;
    stage.api.until(&site, "the repair", |it| drifted(it)["status"] == "False").await;
    assert!(shows(0).await);
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn the_timer_repairs_with_no_event() {
    let mut site = simulated("azure").await;
    site.seed = merged(site.seed.clone(), interval(&site, "2s"));
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    let set = site.azure_path("availabilitySets");
    for _ in 0..2 {
        site.azure().delete(&set).await;
        eventually("the repair", async || site.azure().get(&set).await.ok_or_else(String::new)).await;
    }
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn another_workers_cluster_is_untouched_and_a_pause_holds_even_a_deletion() {
    let mut site = simulated("aws").await;
    let stage = Stage::set(&site).await;
    let unlabelled = site.neighbour();
    let _shim = stage.shim(&site.service.url, &[ONE_SLOT, "--worker-name=dev"]).await;
    assert_eq!(
        stage.api.list("/apis/coordination.k8s.io/v1/namespaces/kubermatic/leases").await[0]["metadata"]["name"],
        "trowel-kubermatic-dev"
    );
    stage.deploy(&unlabelled).await;
    stage.deploy(site.amend(json!({"metadata": {"labels": {"worker-name": "dev"}}}))).await;
    stage.ready(&mut site).await;
    assert!(stage.api.get(&unlabelled.cluster).await["status"].is_null());

    stage.api.patch(&site.cluster, json!({"spec": {"pause": true}})).await;
    stage.api.delete(&site.cluster).await;
    let before = stage.api.get(&site.cluster).await;
    let _ = site.simulator().take_requests();
    stage.let_the_shim_catch_up(&site).await;
    assert_eq!((stage.api.get(&site.cluster).await, site.simulator().take_requests().len()), (before, 0));
    stage.api.patch(&site.cluster, json!({"spec": {"pause": false}})).await;
    stage.api.until(&site, "the deletion", Value::is_null).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn side_by_side_it_only_repairs_and_only_where_kubermatic_has_stopped() {
    let mut site = simulated("azure").await;
    let stage = Stage::set(&site).await;
    let new = site.neighbour();
    let mut marker = site.neighbour();
    let status = json!({"status": {
        "lastProviderReconciliation": "2026-01-01T00:00:00Z",
        "conditions": {"CloudControllerReconciledSuccessfully": {"status": "False", "kubermaticVersion": "go", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}},
    }});
    site.reconcile().await;
    marker.reconcile().await;
    site.azure().delete(&site.azure_path("availabilitySets")).await;
    stage.deploy(site.amend(status.clone())).await;
    stage.deploy(&new).await;
    let negative = json!({"spec": {"providerReconciliationInterval": "-1s", "azure": {"location": "westeurope"}}});
    stage.api.patch(&site.seed, json!({"spec": {"datacenters": {"stopped": negative}}})).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT, "--side-by-side"]).await;
    stage.deploy(marker.amend(status.clone()).amend(json!({"spec": {"cloud": {"dc": "stopped"}}}))).await;
    let catch_up = async |label: &str| {
        let before = stage.api.try_patch(&marker.cluster, json!({"spec": {"humanReadableName": label}})).await.unwrap();
        stage.api.until(&marker, "a pass", |it| inputs(it) != inputs(&before)).await;
    };
    catch_up("first").await;
    assert!(inputs(&stage.api.get(&site.cluster).await).is_null());

    stage.api.patch(&site.seed, interval(&site, "-1s")).await;
    let repaired = stage.api.until(&site, "a pass", |it| last_pass(it) != last_pass(&status)).await;
    assert_eq!(
        (&repaired["status"]["conditions"], &repaired["status"]["extendedHealth"]),
        (&status["status"]["conditions"], &Value::Null)
    );
    site.writes();
    stage.api.delete(&site.cluster).await;
    catch_up("second").await;
    assert_eq!((site.lines("availabilitySets").await.len(), site.writes().len()), (2, 0));
    assert!(stage.api.get(&new.cluster).await["status"].is_null());
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_change_during_the_pass_that_creates_is_not_taken_for_done() {
    let mut site = simulated("openstack").await;
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    let group = site.project().list("security_group").await.into_iter().find(|it| it["name"] == site.default_name());
    site.project().delete("security_group", group.unwrap()["id"].as_str().unwrap()).await;

    // This pass writes nothing to the Cluster but its pending create, and that patch has no condition.
    let gate = Gate::after_creating(site.simulator(), "/security-group-rules");
    stage.api.patch(&site.cluster, json!({"status": {"lastProviderReconciliation": null}})).await;
    gate.reached().await;
    let narrowed = json!({"openstack": {"nodePortsAllowedIPRanges": {"cidrBlocks": ["192.0.2.0/24"]}}});
    stage.api.patch(&site.cluster, json!({"spec": {"cloud": narrowed}})).await;
    gate.open();
    eventually("the narrower rule", async || {
        let rules = site.lines("rule udp").await;
        if rules == ["30000 192.0.2.0/24"] { Ok(()) } else { Err(rules.join(", ")) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_pass_that_is_asked_for_during_another_is_made() {
    let mut site = simulated("openstack").await;
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;

    // The pass has read the router by the time that it writes the rules.
    let gate = Gate::after_creating(site.simulator(), "/security-group-rules");
    let narrowed = json!({"openstack": {"nodePortsAllowedIPRanges": {"cidrBlocks": ["192.0.2.0/24"]}}});
    stage.api.patch(&site.cluster, json!({"spec": {"cloud": narrowed}})).await;
    gate.reached().await;
    site.project().update("router", &site.field("routerID"), json!({"external_gateway_info": null})).await;
    stage.api.patch(&site.cluster, json!({"status": {"lastProviderReconciliation": null}})).await;
    gate.open();
    stage.api.until(&site, "the pass", |it| last_pass(it).is_string()).await;
    assert_eq!(site.lines("gateway").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn the_drift_condition_does_not_outlive_its_check() {
    let mut site = simulated("azure").await;
    let stage = Stage::set(&site).await;
    let checking = [NO_LEASE, "--drift-interval=1s"];
    let mut shim = stage.shim(&site.service.url, &checking).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    let has_condition = |cluster: &Value| cluster["status"]["conditions"]["Drifted"].is_object();
    let label = |name: Value| json!({"metadata": {"labels": {"worker-name": name}}});

    stage.api.until(&site, "a check", has_condition).await;
    stage.api.patch(&site.cluster, label(json!("another"))).await;
    stage.api.until(&site, "the hand-over", |it| !has_condition(it)).await;
    stage.api.patch(&site.cluster, label(Value::Null)).await;

    stage.api.until(&site, "a check", has_condition).await;
    shim.signal("TERM").await;
    shim.exit().await;
    assert!(!has_condition(&stage.api.get(&site.cluster).await));

    let mut shim = stage.shim(&site.service.url, &checking).await;
    stage.api.until(&site, "a check", has_condition).await;
    shim.kill().await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.api.until(&site, "the check to be off", |it| !has_condition(it)).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn the_record_of_a_pass_starts_no_further_run() {
    let mut site = simulated("openstack").await;
    let stage = Stage::set(&site).await;
    let shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;
    stage.let_the_shim_catch_up(&site).await;

    let logged = shim.log().len();
    stage.api.patch(&site.cluster, json!({"status": {"lastProviderReconciliation": null}})).await;
    stage.api.until(&site, "the pass", |cluster| last_pass(cluster).is_string()).await;
    stage.let_the_shim_catch_up(&site).await;
    assert_eq!(shim.log()[logged..].matches(&format!("seed request: read Cluster {}", site.name())).count(), 1);
}
