//! A server group that is lost, hidden, made late or in another project rolls no node.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trowel_api::{
    Operation::{self, Delete, Migrate, Reconcile, Restore},
    call_loop::End,
    memory::Memory,
    names,
};
use trowel_sandbox::{Fault, Service::Compute};

use super::{CONFIGURATION, NOTHING, crash_sweep::sweep_from};
use crate::support::{
    assert_contains,
    cloud::text,
    eventually,
    faults::{Gate, neutron_error, reply},
    merged,
    nodes::{Nodes, pool, server_group},
    world::Replica,
};

const POLICY: &str = "anti-affinity";

async fn running() -> Nodes {
    Nodes::running(&[pool("cpu", server_group(POLICY))]).await
}

async fn ids(nodes: &Nodes) -> Vec<String> {
    nodes.server_groups().await.iter().map(|group| text(&group["id"])).collect()
}

fn used(nodes: &Nodes) -> String {
    text(&nodes.class_of("cpu-z1")["providerSpec"]["spec"]["serverGroupID"])
}

async fn lose_groups(nodes: &Nodes) {
    for id in ids(nodes).await {
        nodes.world.project.ok(Compute, "DELETE", &format!("os-server-groups/{id}"), Value::Null).await;
    }
}

fn machines(objects: &Memory) -> Vec<String> {
    objects.of_kind("Machine").map(|machine| names(machine).1.to_owned()).collect()
}

/// After a reconcile, which must succeed.
async fn outside(nodes: &mut Nodes) -> Vec<String> {
    let pools = nodes.finish(Reconcile).await.done().outcome.pools;
    nodes.play();
    pools.into_iter().flat_map(|pool| pool.outside_server_group).collect()
}

async fn finish_as_shim(nodes: &mut Nodes, operation: Operation) {
    for _ in 0..30 {
        match nodes.run_step(operation).await {
            End::Done => return,
            End::Wait(_) => nodes.play(),
            End::Failure(failure) => panic!("{failure:?}"),
        }
    }
    panic!("it waits for ever: {:?}", nodes.continuation)
}

/// As the Go extension leaves the machine objects.
fn remove_notes(nodes: &mut Nodes) {
    for kind in ["MachineDeployment", "MachineSet"] {
        for name in nodes.names(kind) {
            nodes.edit(kind, &name, json!({"metadata": {"annotations": null}}));
        }
    }
}

/// For a short while, Nova lists no groups and knows none by its ID.
async fn hide_groups(nodes: &mut Nodes) {
    nodes.world.service = Replica::start(json!({"staleReadLimit": "20s"})).await;
    let mut since = None;
    nodes.world.simulator().intercept(move |request| {
        if request.method != "GET" || !request.path.contains("os-server-groups") {
            return Fault::None;
        }
        if since.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(1) {
            Fault::None
        } else if request.path.ends_with("os-server-groups") {
            reply(200, &json!({"server_groups": []}))
        } else {
            reply(404, &json!({"itemNotFound": {"code": 404, "message": "Instance group could not be found."}}))
        }
    });
}

/// With a real network and security group, and this pool running.
async fn on_infrastructure(pool: Value) -> Nodes {
    let mut nodes = Nodes::simulated().await;
    nodes.world.reconcile().await;
    nodes.seed.subject["spec"]["infrastructureProviderStatus"] =
        nodes.world.shoot.infrastructure["status"]["providerStatus"].clone();
    nodes.pools(&[pool]).reconcile().await;
    nodes
}

async fn use_another_projects_credentials(nodes: &mut Nodes) {
    let other = nodes.world.cloud.project().await;
    nodes.world.shoot.use_password_of(&other);
    nodes.seed.insert(nodes.world.shoot.secret.clone());
    nodes.world.writes();
    nodes.writes();
}

#[tokio::test]
async fn a_lost_group_is_made_again_for_new_machines_and_the_old_ones_are_named() {
    let variants = [json!({}), json!({"nodeAgentSecretName": null}), json!({"updateStrategy": "AutoInPlaceUpdate"})];
    for variant in variants {
        let mut nodes = Nodes::running(&[pool("cpu", merged(variant, server_group(POLICY)))]).await;
        let classes = nodes.names("MachineClass");
        let old = machines(&nodes.seed);
        for _ in 0..2 {
            lose_groups(&nodes).await;
            assert_eq!(outside(&mut nodes).await, old);
            assert_eq!((ids(&nodes).await, machines(&nodes.seed)), (vec![used(&nodes)], old.clone()));
        }
        assert_eq!(nodes.names("MachineClass"), classes);

        // MCM replaces a machine, and the new one is in the group.
        nodes.seed.remove(&nodes.get("Machine", &old[0]).clone());
        nodes.play();
        assert_eq!(outside(&mut nodes).await, old[1..]);

        let before = machines(&nodes.seed);
        nodes.move_to_another_seed();
        nodes.finish(Restore).await.done();
        assert_eq!((outside(&mut nodes).await, machines(&nodes.seed)), (old[1..].to_vec(), before));
        assert_eq!((nodes.names("MachineClass"), ids(&nodes).await), (classes, vec![used(&nodes)]));
    }
}

#[tokio::test]
async fn a_real_change_still_rolls_during_a_loss_and_after_it() {
    for change in [json!({"nodeAgentSecretName": "agent-2"}), server_group("affinity")] {
        for is_afterwards in [false, true] {
            let mut nodes = running().await;
            let old = machines(&nodes.seed);
            lose_groups(&nodes).await;
            if is_afterwards {
                nodes.reconcile().await;
            }
            assert_eq!(outside(nodes.pool(change.clone())).await, NOTHING);
            assert!(machines(&nodes.seed).iter().all(|name| !old.contains(name)), "{change} {is_afterwards}");
            assert_eq!(ids(&nodes).await, [used(&nodes)]);
        }
    }
}

#[tokio::test]
async fn a_held_class_gets_the_new_group_and_nothing_else() {
    let mut nodes = running().await;
    let old = machines(&nodes.seed);
    nodes.hold(json!("cpu")).pool(json!({"machineImage": {"version": "2.0"}, "nodeAgentSecretName": "agent-2"}));
    lose_groups(&nodes).await;
    assert_eq!(outside(&mut nodes).await, old);
    assert_eq!(ids(&nodes).await, [used(&nodes)]);
    assert_eq!(nodes.class_of("cpu-z1")["providerSpec"]["spec"]["imageName"], "linux-1.0");

    nodes.hold(Value::Null).pools(&[pool("cpu", server_group(POLICY))]).reconcile().await;
    assert_eq!(machines(&nodes.seed), old);
}

#[tokio::test]
async fn migrate_takes_the_note_of_a_loss_along_if_mcm_has_not_copied_it() {
    let mut nodes = running().await;
    let old = machines(&nodes.seed);
    lose_groups(&nodes).await;
    nodes.finish(Reconcile).await.done();
    nodes.finish(Migrate).await.done();
    nodes.move_to_another_seed();
    nodes.finish(Restore).await.done();
    assert_eq!(outside(&mut nodes).await, old);
}

#[tokio::test]
async fn no_crash_turns_a_loss_into_a_roll_or_forgets_the_machines() {
    for operation in [Reconcile, Restore] {
        let start = async || {
            let mut nodes = running().await;
            nodes.seed.subject["machinesAtFirst"] = json!(machines(&nodes.seed));
            lose_groups(&nodes).await;
            if operation == Restore {
                nodes.move_to_another_seed();
            }
            nodes
        };
        let check = async |nodes: &Nodes, _: &Memory| {
            let at_first = &nodes.seed.subject["machinesAtFirst"];
            assert_eq!((&json!(machines(&nodes.seed)), ids(nodes).await), (at_first, vec![used(nodes)]));
            assert_eq!(&json!(nodes.ask(Reconcile).await.outcome.pools[0].outside_server_group), at_first);
        };
        sweep_from(start, operation, |_| {}, check).await;
    }
}

#[tokio::test]
async fn a_group_that_nova_hides_for_a_moment_is_neither_replaced_nor_left_behind() {
    let mut nodes = running().await;
    let groups = ids(&nodes).await;
    let old = machines(&nodes.seed);
    hide_groups(&mut nodes).await;
    assert_eq!(nodes.reconcile().await, NOTHING);

    nodes.move_to_another_seed();
    hide_groups(&mut nodes).await;
    nodes.finish(Restore).await.done();
    assert_eq!(outside(&mut nodes).await, NOTHING);
    assert_eq!((ids(&nodes).await, machines(&nodes.seed), used(&nodes)), (groups.clone(), old, groups[0].clone()));

    hide_groups(&mut nodes).await;
    nodes.finish(Delete).await.done();
    nodes.world.simulator().clear_intercept();
    assert_eq!(ids(&nodes).await, NOTHING);
}

#[tokio::test]
async fn a_create_that_lands_late_is_neither_doubled_nor_left_behind() {
    // The last has no pool left that would call for a look at the groups.
    for (operation, edit, groups_at_last) in
        [(Reconcile, json!({}), 1), (Delete, json!({}), 0), (Reconcile, json!({"providerConfig": null}), 0)]
    {
        let mut nodes = Nodes::simulated().await;
        let gate = Gate::default();
        let mut unused = Some(gate.clone());
        nodes.world.simulator().intercept(move |request| {
            unused.take_if(|_| request.is_write()).map_or(Fault::None, |gate| Fault::ActLate(504, gate.hold()))
        });
        let End::Wait(first) = nodes.pool(server_group(POLICY)).run_step(Reconcile).await else { panic!("no wait") };
        assert_contains(first.message, "waiting to see whether it is carried out");

        nodes.pool(edit);
        for _ in 0..5 {
            assert!(matches!(nodes.run_step(operation).await, End::Wait(_)));
            nodes.play();
        }
        gate.open();
        eventually("the late group", async || ids(&nodes).await.pop().ok_or_else(String::new)).await;
        let mut steps = 0;
        while !matches!(nodes.run_step(operation).await, End::Done) {
            steps += 1;
            assert!(steps < 20, "it still waits: {:?}", nodes.continuation);
            nodes.play();
        }
        assert_eq!(ids(&nodes).await.len(), groups_at_last);
    }
}

#[tokio::test]
async fn a_group_that_was_made_twice_loses_its_unused_duplicate() {
    let mut nodes = running().await;
    let group = nodes.server_groups().await.remove(0);
    let duplicate = json!({"server_group": {"name": group["name"], "policies": [POLICY]}});
    nodes.world.project.ok(Compute, "POST", "os-server-groups", duplicate).await;
    assert_eq!(nodes.reconcile().await, NOTHING);
    assert_eq!(ids(&nodes).await, [text(&group["id"])]);
}

#[tokio::test]
async fn another_projects_credentials_fail_before_any_write() {
    for (has_group, has_notes) in [(true, true), (true, false), (false, false)] {
        let mut nodes = on_infrastructure(pool("cpu", if has_group { server_group(POLICY) } else { json!({}) })).await;
        if !has_notes {
            remove_notes(&mut nodes);
        }
        let own = nodes.world.shoot.secret.clone();
        let status = nodes.status().clone();
        use_another_projects_credentials(&mut nodes).await;
        nodes
            .pool(server_group(POLICY))
            .advance(Reconcile)
            .await
            .failed(CONFIGURATION, "cannot move to another project");
        assert_eq!(nodes.status(), &status);
        if has_notes {
            nodes.advance(Delete).await.failed(CONFIGURATION, "cannot move to another project");
        }
        nodes.move_to_another_seed();
        nodes.advance(Restore).await.failed(CONFIGURATION, "cannot move to another project");
        assert_eq!((nodes.writes().len(), nodes.world.writes().len()), (0, 0));

        nodes.seed.insert(own);
        nodes.finish(Restore).await.done();
        assert_eq!(ids(&nodes).await, [used(&nodes)]);
    }
}

#[tokio::test]
async fn no_machine_is_given_up_and_no_group_made_with_another_projects_credentials() {
    let is_refused = |end: End| matches!(end, End::Failure(failure) if failure.message.contains("another project"));
    for (has_group, knows_the_project) in [(false, true), (true, true), (false, false), (true, false)] {
        let mut nodes = on_infrastructure(pool("cpu", if has_group { server_group(POLICY) } else { json!({}) })).await;
        remove_notes(&mut nodes);
        if knows_the_project {
            nodes.seed.insert(nodes.world.shoot.infrastructure.clone());
        }
        use_another_projects_credentials(&mut nodes).await;
        nodes.seed.subject["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert!(is_refused(nodes.run_step(Delete).await), "{has_group} {knows_the_project}");
        assert!(!trowel_api::is_deleting(nodes.deployment("cpu-z1")));
    }

    let mut edited = on_infrastructure(pool("cpu", json!({}))).await;
    edited.seed.insert(edited.world.shoot.infrastructure.clone());
    use_another_projects_credentials(&mut edited).await;
    assert!(is_refused(edited.pool(json!({"nodeAgentSecretName": "agent-2"})).run_step(Reconcile).await));

    let mut new = Nodes::simulated().await;
    new.world.reconcile().await;
    new.seed.insert(new.world.shoot.infrastructure.clone());
    use_another_projects_credentials(&mut new).await;
    assert!(is_refused(new.pool(server_group(POLICY)).run_step(Reconcile).await));
    assert_eq!(new.world.writes().len(), 0);
}

#[tokio::test]
async fn a_worker_whose_project_was_emptied_by_hand_is_deleted() {
    let mut nodes = on_infrastructure(pool("cpu", server_group(POLICY))).await;
    remove_notes(&mut nodes);
    nodes.seed.insert(nodes.world.shoot.infrastructure.clone());
    lose_groups(&nodes).await;
    nodes.world.delete().await;
    nodes.seed.subject["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    finish_as_shim(&mut nodes, Delete).await;
}

#[tokio::test]
async fn a_group_that_no_pool_wants_is_not_forgotten_in_a_migration() {
    for is_restored in [true, false] {
        let mut nodes = running().await;
        nodes.pool(json!({"providerConfig": null})).advance(Reconcile).await;
        nodes.play();
        nodes.move_to_another_seed();
        nodes.continuation = None;
        if is_restored {
            finish_as_shim(&mut nodes, Restore).await;
        } else {
            nodes.seed.subject["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
            finish_as_shim(&mut nodes, Delete).await;
        }
        assert_eq!(ids(&nodes).await, NOTHING);
    }
}

#[tokio::test]
async fn a_held_class_that_has_lost_its_retired_group_can_still_make_machines() {
    for (edit, groups_left) in [(server_group("affinity"), 1), (json!({"providerConfig": null}), 0)] {
        let mut nodes = running().await;
        let old = machines(&nodes.seed);
        let former = used(&nodes);
        nodes.hold(json!("cpu")).pool(edit).reconcile().await;
        nodes.world.project.ok(Compute, "DELETE", &format!("os-server-groups/{former}"), Value::Null).await;
        nodes.reconcile().await;
        let named = nodes.class_of("cpu-z1")["providerSpec"]["spec"]["serverGroupID"].as_str().map(str::to_owned);
        assert_eq!((Vec::from_iter(named), machines(&nodes.seed)), (ids(&nodes).await, old.clone()));
        assert_eq!(ids(&nodes).await.len(), groups_left);

        nodes.hold(Value::Null).reconcile().await;
        assert!(machines(&nodes.seed).iter().all(|name| !old.contains(name)));
    }
}

#[tokio::test]
async fn a_hibernated_pool_keeps_its_group_in_a_restore_while_nova_hides_it() {
    let mut nodes = running().await;
    let groups = ids(&nodes).await;
    nodes.hibernate(true).reconcile().await;
    nodes.shoot(json!({"status": {"hibernated": true}})).start_on_another_seed(Value::Null);
    hide_groups(&mut nodes).await;
    nodes.finish(Restore).await.done();
    nodes.world.simulator().clear_intercept();
    assert_eq!(ids(&nodes).await, groups);
}

#[tokio::test]
async fn after_a_migration_a_pool_whose_group_is_lost_rolls_only_if_it_was_edited() {
    for is_edited in [false, true] {
        let mut nodes = running().await;
        let old = machines(&nodes.seed);
        lose_groups(&nodes).await;
        if is_edited {
            nodes.pool(json!({"nodeAgentSecretName": "agent-2"}));
        }
        finish_as_shim(&mut nodes, Migrate).await;
        nodes.move_to_another_seed();
        nodes.finish(Restore).await.done();
        nodes.reconcile().await;
        assert_eq!(machines(&nodes.seed).iter().any(|name| old.contains(name)), !is_edited);
        assert_eq!(ids(&nodes).await, [used(&nodes)]);
    }
}

#[tokio::test]
async fn a_worker_of_the_go_extension_gets_over_a_loss_whether_or_not_it_may_ask_neutron() {
    for may_ask in [true, false] {
        let mut nodes = on_infrastructure(pool("cpu", server_group(POLICY))).await;
        let old = machines(&nodes.seed);
        remove_notes(&mut nodes);
        lose_groups(&nodes).await;
        if !may_ask {
            nodes.world.answer(
                "GET",
                "security-groups",
                403,
                neutron_error("PolicyNotAuthorized", "it is disallowed by policy"),
            );
        }
        assert_eq!(outside(&mut nodes).await, old);
    }
}

#[tokio::test]
async fn a_deletion_from_a_manifest_that_finds_nothing_of_the_cluster_goes_on_and_says_so() {
    let mut nodes = on_infrastructure(pool("cpu", server_group(POLICY))).await;
    remove_notes(&mut nodes);
    lose_groups(&nodes).await;
    nodes.world.delete().await;
    assert_contains(nodes.finish(Delete).await.done().warnings(), "has nothing of the cluster");
}

#[tokio::test]
async fn a_status_that_cannot_be_read_is_an_error_and_hides_no_group_from_a_deletion() {
    let mut nodes = running().await;
    nodes.seed.subject["status"]["providerStatus"]["machineImages"] = json!(1);
    nodes.pools(&[]).advance(Reconcile).await.failed(super::PLATFORM, "status.providerStatus.machineImages");
    nodes.finish(Delete).await.done();
    assert_eq!(ids(&nodes).await, NOTHING);
}
