//! A pool's server group: made once, found again, and never another cluster's.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile, Restore};
use trowel_sandbox::{Fault, Service::Compute};

use super::NOTHING;
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    merged,
    nodes::{Nodes, pool, server_group},
};

on_both_clouds!(
    a_group_lives_as_long_as_its_servers_and_survives_a_migration,
    a_full_quota_fails_the_shoot_and_forgets_no_group
);

const POLICY: &str = "anti-affinity";

async fn make(nodes: &Nodes, name: &str) -> String {
    let body = json!({"server_group": {"name": name, "policies": [POLICY]}});
    text(&nodes.world.project.ok(Compute, "POST", "os-server-groups", body).await["server_group"]["id"])
}

async fn ids(nodes: &Nodes) -> Vec<String> {
    nodes.server_groups().await.iter().map(|group| text(&group["id"])).collect()
}

fn used(nodes: &Nodes, deployment: &str) -> String {
    text(&nodes.class_of(deployment)["providerSpec"]["spec"]["serverGroupID"])
}

/// For a Shoot of this name, whose first pool runs in a group that an older Go extension made.
async fn with_an_old_group(shoot: &str, name: &str, more: Value) -> (Nodes, String) {
    let mut nodes = Nodes::simulated().await;
    nodes.shoot(json!({"status": {"technicalID": format!("shoot--p--{shoot}")}}));
    let id = make(&nodes, &format!("shoot--p--{shoot}-{name}-rCGlLMBkWw")).await;
    nodes.seed.subject["status"] =
        json!({"providerStatus": {"serverGroupDependencies": [{"poolName": name, "id": id, "name": "n"}]}});
    nodes.pools(&[pool(name, merged(server_group(POLICY), more))]).reconcile().await;
    assert_eq!(ids(&nodes).await, [id.as_str()]);
    (nodes, id)
}

/// A migration does not carry the status that holds the server group's ID, and a new group would roll the pool.
async fn a_group_lives_as_long_as_its_servers_and_survives_a_migration(cloud: Cloud) {
    let mut nodes = Nodes::on(cloud).await;
    nodes.pool(server_group(POLICY)).reconcile().await;
    let first = ids(&nodes).await;
    let machines = nodes.names("Machine");
    assert_eq!([used(&nodes, "cpu-z1"), used(&nodes, "cpu-z2")], [first[0].as_str(); 2]);
    assert_eq!(nodes.reconcile().await, NOTHING);

    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!((ids(&nodes).await, nodes.names("Machine")), (first, machines));

    nodes.pool(server_group("soft-affinity")).advance(Reconcile).await.waiting("pool cpu");
    assert_eq!(ids(&nodes).await.len(), 2);
    nodes.reconcile().await;
    assert_eq!(ids(&nodes).await, [used(&nodes, "cpu-z1")]);

    nodes.pool(json!({"providerConfig": null})).reconcile().await;
    assert_eq!(
        (ids(&nodes).await, &nodes.status()["providerStatus"]["serverGroupDependencies"]),
        (Vec::new(), &Value::Null)
    );
}

async fn a_full_quota_fails_the_shoot_and_forgets_no_group(cloud: Cloud) {
    let mut nodes = Nodes::on(cloud).await;
    nodes.world.project.set_quota("server_groups", 1).await;
    nodes.pools(&["a", "b"].map(|name| pool(name, server_group(POLICY))));
    nodes.advance(Reconcile).await.failed("ERR_INFRA_QUOTA_EXCEEDED", "too many server groups");
    assert_eq!(nodes.writes(), NOTHING);
    assert_eq!(nodes.status()["providerStatus"]["serverGroupDependencies"][0]["id"], ids(&nodes).await[0]);

    nodes.seed.subject["status"] = Value::Null;
    nodes.finish(Delete).await.done();
    assert_eq!(ids(&nodes).await, NOTHING);
}

/// The Shoots `foo`, `foobar` and `foo-bar` share an OpenStack project, so their groups' names begin alike.
#[tokio::test]
async fn the_groups_of_shoots_with_similar_names_are_neither_adopted_nor_deleted() {
    let (mut nodes, _) = with_an_old_group("foo", "a", json!({})).await;
    let mut theirs = Vec::new();
    for name in ["foobar-a-0123456789", "foo-bar-a-0123456789", "foo-a-b-0123456789", "foo-a-by-hand"] {
        theirs.push(make(&nodes, &format!("shoot--p--{name}")).await);
    }
    let leftover = make(&nodes, "shoot--p--foo-gone-0123456789").await;
    nodes.pools(&["a", "bar-a"].map(|name| pool(name, server_group(POLICY)))).reconcile().await;
    assert!(!theirs.contains(&used(&nodes, "shoot--p--foo-bar-a-z1")) && !ids(&nodes).await.contains(&leftover));
    nodes.finish(Delete).await.done();
    assert_eq!(ids(&nodes).await, theirs);
}

/// After a migration the group's ID is lost, and several groups have a name that fits the pool.
#[tokio::test]
async fn of_two_groups_that_fit_a_restore_takes_the_one_that_the_machines_are_in() {
    let (mut nodes, ours) = with_an_old_group("foo", "bar-a", json!({})).await;
    let machines = nodes.names("Machine");
    for random in ["0000000000", "1111111111", "2222222222", "3333333333"] {
        make(&nodes, &format!("shoot--p--foo-bar-a-{random}")).await;
    }
    nodes.world.simulator().configure(|options| options.page_size = Some(2));
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!((used(&nodes, "shoot--p--foo-bar-a-z1"), nodes.names("Machine")), (ours, machines));
}

#[tokio::test]
async fn an_old_name_gives_way_at_1_35_only_in_a_pool_that_rolls_anyway() {
    let (mut nodes, old) = with_an_old_group("a-b", "cpu", json!({})).await;
    assert_eq!(nodes.pool(json!({"kubernetesVersion": "1.35.0"})).reconcile().await, NOTHING);
    nodes.pool(json!({"nodeAgentSecretName": "agent-2"})).reconcile().await;
    let now = ids(&nodes).await;
    assert!(now.len() == 1 && now[0] != old);

    let (mut nodes, old) = with_an_old_group("a-b", "cpu", json!({"updateStrategy": "AutoInPlaceUpdate"})).await;
    nodes.pool(json!({"kubernetesVersion": "1.35.0"})).reconcile().await;
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!((ids(&nodes).await, used(&nodes, "shoot--p--a-b-cpu-z1")), (vec![old.clone()], old));
}

#[tokio::test]
async fn only_a_group_that_is_really_gone_is_replaced() {
    let mut nodes = Nodes::running(&[pool("cpu", server_group(POLICY))]).await;
    nodes.world.answer("GET", "os-server-groups", 503, json!("down"));
    nodes.advance(Reconcile).await.failed("ERR_RETRYABLE_INFRA_DEPENDENCIES", "503");
    nodes.world.simulator().intercept(|request| {
        if request.path.ends_with("os-server-groups") {
            crate::support::faults::reply(200, &json!({"server_groups": []}))
        } else {
            Fault::None
        }
    });
    assert_eq!(nodes.reconcile().await, NOTHING);

    nodes.world.simulator().clear_intercept();
    nodes
        .world
        .project
        .ok(Compute, "DELETE", &format!("os-server-groups/{}", used(&nodes, "cpu-z1")), Value::Null)
        .await;
    assert_contains(nodes.advance(Reconcile).await.warnings(), "of pool cpu is gone");
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_group() {
    let mut nodes = Nodes::simulated().await;
    nodes.world.simulator().intercept(|request| if request.is_write() { Fault::LoseReply } else { Fault::None });
    nodes.pool(server_group(POLICY)).reconcile().await;
    assert_eq!(ids(&nodes).await, [used(&nodes, "cpu-z1")]);
    nodes.finish(Delete).await.done();
    assert_eq!(ids(&nodes).await, NOTHING);
}

/// After a migration the pool finds its own group, and one whose name could also be that of another Shoot's pool.
#[tokio::test]
async fn a_restored_in_place_pool_prefers_its_own_group_to_an_ambiguous_name() {
    let mut nodes =
        Nodes::running(&[pool("b-c", merged(server_group(POLICY), json!({"updateStrategy": "AutoInPlaceUpdate"})))])
            .await;
    let ours = used(&nodes, "b-c-z1");
    let theirs = make(&nodes, &format!("{}-b-c-0123456789", nodes.world.shoot.name)).await;
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!(used(&nodes, "b-c-z1"), ours);
    nodes.finish(Delete).await.done();
    assert_eq!(ids(&nodes).await, [theirs]);
}

#[tokio::test]
async fn a_group_with_an_ambiguous_name_is_known_by_its_servers_when_a_restored_pool_must_roll() {
    let (mut nodes, ours) = with_an_old_group("foo", "my-db", json!({})).await;
    let mut groups = nodes.server_groups().await;
    groups[0]["members"] = json!([nodes.seed.of_kind("Machine").next().unwrap()["metadata"]["name"]]);
    nodes.world.answer("GET", "os-server-groups", 200, json!({"server_groups": groups}));
    nodes.pool(json!({"nodeAgentSecretName": "agent-2"})).move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!(used(&nodes, "shoot--p--foo-my-db-z1"), ours);
}

#[tokio::test]
async fn a_soft_policy_works_where_the_catalog_names_novas_oldest_endpoint() {
    let cloud = Cloud::simulated_with(|options| {
        for (_, path) in &mut options.catalog {
            *path = path.replace("/v2.1", "/v2/{project_id}");
        }
    });
    let mut nodes = Nodes::on(cloud.await).await;
    nodes.pools(&[pool("cpu", server_group("soft-affinity"))]).reconcile().await;
    assert_eq!(ids(&nodes).await.len(), 1);
}
