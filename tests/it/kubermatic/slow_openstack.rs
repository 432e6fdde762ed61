//! An OpenStack that carries out creates late, or whose reads are behind, and credentials for another project.

use std::time::{Duration, Instant};

use serde_json::json;
use trowel_api::{
    Operation::{Delete, Reconcile},
    call_loop::End,
};
use trowel_sandbox::{Fault, Request, Snapshot};

use super::routers::on_the_users_subnet;
use crate::{
    infrastructure::{CONFIGURATION, DEPENDENCIES},
    support::{
        cloud::{Cloud, text},
        eventually,
        faults::Gate,
        kubermatic::{Site, SiteCloud},
        world::Replica,
    },
};

const CREATES: [&str; 4] = ["/networks", "/subnets", "/routers", "/security-groups"];
const PROJECT: &str = "trowel/openstack-project";

/// Its service doubts an absence for longer than the cloud is behind.
async fn patient() -> Site {
    let mut site = Site::simulated("openstack").await;
    site.service = Replica::start(json!({"staleReadLimit": "1s"})).await;
    site
}

/// For a while, the reads that match see the cloud as it was at the snapshot.
fn fall_behind(site: &Site, snapshot: &Snapshot, is_stale: impl Fn(&Request) -> bool + Send + 'static) {
    let snapshot = snapshot.clone();
    let until = Instant::now() + Duration::from_millis(300);
    site.simulator().intercept(move |request| {
        if Instant::now() < until && is_stale(request) { Fault::Stale(snapshot.clone()) } else { Fault::None }
    });
}

/// Reconciles until the gateway has given up on that create. The cloud carries it out once the gate is opened.
async fn lose_sight_of(site: &mut Site, path: &'static str) -> Gate {
    let gate = Gate::default();
    let mut unused = Some(gate.clone());
    site.simulator().intercept(move |request| {
        let gate = unused.take_if(|_| request.method == "POST" && request.path.ends_with(path));
        gate.map_or(Fault::None, |gate| Fault::ActLate(504, gate.hold()))
    });
    for _ in 0..3 {
        assert!(matches!(site.call(Reconcile, false, None).await.end, End::Wait(_)), "{path}");
    }
    gate
}

/// Opens the gate, and waits until the create has been carried out.
async fn let_it_land(site: &Site, gate: &Gate) {
    let before = site.census().await;
    gate.open();
    eventually("the create", async || (site.census().await != before).then_some(()).ok_or_else(String::new)).await;
}

#[tokio::test]
async fn a_create_that_lands_late_is_not_sent_twice() {
    let mut whole = Site::simulated("openstack").await;
    whole.reconcile().await;
    for path in CREATES {
        let mut site = Site::simulated("openstack").await;
        let gate = lose_sight_of(&mut site, path).await;
        let_it_land(&site, &gate).await;
        site.reconcile().await;
        assert_eq!(site.census().await, whole.census().await, "{path}");
        assert_eq!(site.writes().iter().filter(|write| write.path.ends_with(path)).count(), 1, "{path}");
    }
}

#[tokio::test]
async fn a_deletion_keeps_its_finalizers_until_a_late_create_has_landed() {
    for path in CREATES {
        let mut site = on_the_users_subnet(Cloud::simulated().await).await;
        match path {
            "/networks" => site.set(json!({"network": "", "subnetID": ""})),
            "/subnets" => site.set(json!({"subnetID": ""})),
            _ => &mut site,
        };
        let before = site.census().await;
        let gate = lose_sight_of(&mut site, path).await;
        let claims = site.claims().join(" ");
        site.amend(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        assert!(matches!(site.call(Delete, false, None).await.end, End::Wait(_)), "{path}");
        assert_eq!(site.claims().join(" "), claims, "{path}");
        let_it_land(&site, &gate).await;
        site.delete().await;
        assert_eq!(site.census().await, before, "{path}");
    }
}

#[tokio::test]
async fn a_new_cluster_does_not_wait_for_what_it_has_just_claimed() {
    let mut site = Site::simulated("openstack").await;
    site.service = Replica::start(json!({"staleReadLimit": "1h"})).await;
    site.dual_stack().reconcile().await;
    site.delete().await;
}

#[tokio::test]
async fn stale_reads_replace_nothing_and_release_nothing() {
    let kinds: [fn(&Request) -> bool; 6] = [
        Request::is_read,
        Request::is_list,
        |request| request.path.contains("/networks"),
        |request| request.path.contains("/subnets"),
        |request| request.path.contains("/routers"),
        |request| request.path.contains("/security-groups"),
    ];
    let check = async |is_stale: fn(&Request) -> bool| {
        let mut site = patient().await;
        let empty = site.simulator().snapshot();
        site.dual_stack().reconcile().await;
        let cluster = site.cluster.clone();
        let inventory = site.inventory().await;
        fall_behind(&site, &empty, is_stale);
        site.reconcile().await;
        assert_eq!((&site.cluster, site.inventory().await), (&cluster, inventory));
        fall_behind(&site, &empty, is_stale);
        site.delete().await;
        assert_eq!(site.census().await, [""; 0]);
    };
    futures::future::join_all(kinds.map(check)).await;
}

#[tokio::test]
async fn a_stale_read_does_not_end_the_deletion_of_a_manifest() {
    let mut site = patient().await;
    let empty = site.simulator().snapshot();
    site.clone().reconcile().await;
    fall_behind(&site, &empty, Request::is_read);
    site.run_as_it_is(Delete).await.done();
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
async fn a_stale_read_does_not_make_a_duplicate_of_the_users_network() {
    let mut site = patient().await;
    let empty = site.simulator().snapshot();
    site.project().create("network", json!({"name": "theirs"})).await;
    fall_behind(&site, &empty, Request::is_read);
    site.set(json!({"network": "theirs"})).reconcile().await;
    site.delete().await;
    assert_eq!(site.census().await, ["network theirs"]);
}

#[tokio::test]
async fn duplicates_with_the_clusters_mark_go_and_a_duplicate_without_it_stays() {
    for operation in [Reconcile, Delete] {
        let mut site = Site::simulated("openstack").await;
        site.reconcile().await;
        let mut expected = if operation == Delete { Vec::new() } else { site.census().await };
        for kind in ["network", "router", "security_group"] {
            let own = site.project().list(kind).await.into_iter().find(|it| it["name"] == site.default_name()).unwrap();
            site.project().create(kind, json!({"name": own["name"], "description": own["description"]})).await;
        }
        site.project().create("network", json!({"name": site.default_name()})).await;
        expected.push("network kubernetes-<c>".to_owned());
        expected.sort();
        site.run(operation).await.done();
        assert_eq!(site.census().await, expected);
    }
}

#[tokio::test]
async fn a_duplicate_is_not_taken_for_the_network_that_a_blocked_deletion_has_removed() {
    let mut site = Site::simulated("openstack").await;
    site.reconcile().await;
    let project = site.project().clone();
    let groups = project.list("security_group").await;
    let group = groups.iter().find(|it| it["name"] == site.default_name()).unwrap();
    let duplicate = project.create("network", json!({"name": site.default_name()})).await;
    let port = project.create("port", json!({"network_id": duplicate["id"], "security_groups": [group["id"]]})).await;
    site.run(Delete).await.failed(DEPENDENCIES, &text(&port["id"]));
    project.delete("port", &text(&port["id"])).await;
    site.delete().await;
    assert_eq!(site.census().await, ["network kubernetes-<c>"]);
}

#[tokio::test]
async fn another_projects_credentials_fail_before_any_write() {
    let mut site = Site::simulated("openstack").await;
    site.reconcile().await;
    let site_cloud = site.cloud.clone();
    let SiteCloud::OpenStack(cloud, _) = &*site_cloud else { unreachable!() };
    let other = cloud.project().await;
    site.credentials(json!({"project": other.name, "username": other.user, "password": other.password})).writes();
    let saying = format!("are in the project {}, but the credentials are for {}", site.project().id, other.id);
    for operation in [Reconcile, Delete] {
        let mut site = site.clone();
        site.run(operation).await.failed(CONFIGURATION, &saying);
        assert_eq!(site.claims().len(), 5);
    }

    // As Kubermatic leaves a Cluster, with no project noted.
    site.amend(json!({"metadata": {"annotations": {PROJECT: null}}}));
    site.fails(DEPENDENCIES, "check that the credentials are for the cluster's project").await;
    let mut deleted = site.clone();
    deleted.run(Delete).await.failed(CONFIGURATION, "has none of the cluster's resources");
    assert_eq!(deleted.claims().len(), 5);
    let admin = cloud.admin().await;
    site.credentials(json!({"project": admin.name, "username": admin.user, "password": admin.password}));
    site.reconcile().await;
    site.run(Delete).await.failed(CONFIGURATION, &format!("is in the project {}", site.project().id));
    assert!(site.writes().is_empty());
}

#[tokio::test]
async fn a_deletion_notes_the_project_first_and_so_can_be_repeated_when_nothing_is_left() {
    let mut site = Site::simulated("openstack").await;
    site.reconcile().await;
    let metadata = json!({"annotations": {PROJECT: null}, "deletionTimestamp": "2026-01-01T00:00:00Z"});
    site.amend(json!({"metadata": metadata})).writes();
    site.call(Delete, false, None).await;
    assert!(site.writes().is_empty());

    // The shim dies before it can store the end of the deletion.
    site.clone().delete().await;
    site.delete().await;
}

#[tokio::test]
async fn a_blind_list_of_ports_cuts_no_server_off() {
    for is_users_subnet in [true, false] {
        let cloud = Cloud::simulated().await;
        let mut site = if is_users_subnet { on_the_users_subnet(cloud).await } else { Site::on_openstack(cloud).await };
        site.service = Replica::start(json!({"staleReadLimit": "2s"})).await;
        let before = site.simulator().snapshot();
        site.reconcile().await;
        let network = site.project().list("network").await.remove(0);
        site.project().create("port", json!({"network_id": network["id"], "device_owner": "compute:nova"})).await;
        fall_behind(&site, &before, |request| request.path.ends_with("/ports"));
        let ran = site.run(Delete).await;
        assert_eq!((ran.failure.is_none(), site.lines("interface").await.len()), (is_users_subnet, 1));
    }
}

#[tokio::test]
async fn a_security_group_that_has_been_renamed_is_deleted_with_the_one_that_replaced_it() {
    let mut site = Site::simulated("openstack").await;
    let empty = site.census().await;
    site.reconcile().await;
    let groups = site.project().list("security_group").await;
    let own = groups.iter().find(|group| group["name"] == site.default_name()).unwrap();
    site.project().update("security_group", &text(&own["id"]), json!({"name": "renamed"})).await;
    site.reconcile().await;
    site.delete().await;
    assert_eq!(site.census().await, empty);
}
