//! A metal-api whose writes land late, and whose searches are behind.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile, Restore},
    call_loop::End,
};
use trowel_sandbox::Fault;

use super::{NOTHING, egress_tag, service_tag};
use crate::support::{
    assert_contains, eventually,
    faults::{Gate, reply},
    metal::{CLUSTER, EGRESS_IP, UID, metal_config},
    nodes::Nodes,
    world::Replica,
};

const EVERY_SEARCH: &str = "/find";

/// From the next request on, the searches with this in their path find nothing for a while.
async fn go_blind(nodes: &mut Nodes, path: &'static str) {
    nodes.world.service = Replica::start(json!({"metal": metal_config(), "staleReadLimit": "5s"})).await;
    nodes.metal_requests();
    let mut since = None;
    nodes.world.simulator().intercept(move |request| {
        let is_blind = since.get_or_insert_with(Instant::now).elapsed() < Duration::from_millis(700);
        if is_blind && request.path.contains(path) { reply(200, &json!([])) } else { Fault::None }
    });
}

/// A gateway answers 504 to the first such write, and metal-api carries it out once the gate opens.
fn delay(nodes: &Nodes, path: &'static str) -> Gate {
    let gate = Gate::default();
    let mut unused = Some(gate.clone());
    nodes.world.simulator().intercept(move |request| {
        let gate = unused.take_if(|_| request.is_write() && request.path.ends_with(path));
        gate.map_or(Fault::None, |gate| Fault::ActLate(504, gate.hold()))
    });
    gate
}

/// The first run may have other things to do.
async fn assert_waits(nodes: &mut Nodes, operation: trowel_api::Operation) {
    nodes.run_infrastructure(operation).await;
    let End::Wait(wait) = nodes.run_infrastructure(operation).await else { panic!("it does not wait") };
    assert_contains(wait.message, "may still be carried out");
}

async fn land(gate: &Gate, has_landed: impl Fn() -> bool) {
    gate.open();
    eventually("the late write", async || has_landed().then_some(()).ok_or_else(String::new)).await;
}

#[tokio::test]
async fn a_network_that_lands_late_is_neither_duplicated_nor_leaked() {
    for (operation, networks) in [(Reconcile, 1), (Delete, 0)] {
        let mut nodes = Nodes::metal().await;
        nodes.config(json!({"firewall": {"egressRules": null}}));
        let gate = delay(&nodes, "network/allocate");
        nodes.run_infrastructure(Reconcile).await;
        assert_waits(&mut nodes, operation).await;
        land(&gate, || !nodes.networks().is_empty()).await;
        assert!(matches!(nodes.run_infrastructure(operation).await, End::Done));
        assert_eq!(nodes.networks().len(), networks);
    }
}

#[tokio::test]
async fn an_egress_tag_that_lands_late_is_waited_for_and_goes_with_the_cluster() {
    for (operation, tags) in [(Reconcile, json!([egress_tag()])), (Delete, json!([]))] {
        let mut nodes = Nodes::metal().await;
        let gate = delay(&nodes, "/ip");
        nodes.run_infrastructure(Reconcile).await;
        assert_waits(&mut nodes, operation).await;
        land(&gate, || nodes.tags(EGRESS_IP) != json!([])).await;
        assert!(matches!(nodes.run_infrastructure(operation).await, End::Done));
        assert_eq!(nodes.tags(EGRESS_IP), tags);
    }
}

#[tokio::test]
async fn a_running_cluster_is_unmoved_by_blind_searches() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.reconcile().await;
    go_blind(&mut nodes, EVERY_SEARCH).await;
    nodes.infrastructure(Reconcile).await.done();
    assert_eq!(nodes.metal_writes(), 0);
    go_blind(&mut nodes, EVERY_SEARCH).await;
    assert_eq!(nodes.reconcile().await, NOTHING);
}

#[tokio::test]
async fn a_restore_under_blind_searches_allocates_no_second_network_or_firewall() {
    for loses_the_state in [false, true] {
        let mut nodes = Nodes::running_on_metal().await;
        nodes.reconcile().await;
        let before = (nodes.networks(), nodes.firewall_machines());
        nodes.move_metal_to_another_seed();
        nodes.shoot(json!({"spec": {"networking": {"nodes": null}}}));
        go_blind(&mut nodes, EVERY_SEARCH).await;
        nodes.infrastructure(Restore).await.done();
        if loses_the_state {
            nodes.change("Infrastructure", json!({"status": {"state": null}}));
        }
        go_blind(&mut nodes, "firewall/find").await;
        nodes.finish(Restore).await.done();
        nodes.play();
        assert_eq!((nodes.networks(), nodes.firewall_machines()), before);
    }
}

#[tokio::test]
async fn a_deletion_under_blind_searches_leaves_nothing() {
    for path in [EVERY_SEARCH, "network/find", "ip/find"] {
        let mut nodes = Nodes::metal().await;
        nodes.infrastructure(Reconcile).await.done();
        let balancer = nodes.allocate_ip("ephemeral", &[&service_tag(UID, "web")]);
        go_blind(&mut nodes, path).await;
        nodes.infrastructure(Delete).await.done();
        assert_eq!(nodes.networks(), NOTHING, "{path}");
        assert_eq!([nodes.tags(&balancer), nodes.tags(EGRESS_IP)], [Value::Null, json!([])], "{path}");
    }
}

#[tokio::test]
async fn a_deletion_removes_an_egress_tag_that_the_searches_do_not_show_yet() {
    let mut nodes = Nodes::metal().await;
    nodes.world.service = Replica::start(json!({"metal": metal_config(), "staleReadLimit": "5s"})).await;
    nodes.allocate_network(json!({CLUSTER: UID}));
    let untagged = nodes.world.simulator().snapshot();
    nodes.infrastructure(Reconcile).await.done();
    let mut stale_searches = 2;
    nodes.world.simulator().intercept(move |request| {
        if !request.path.ends_with("ip/find") || stale_searches == 0 {
            return Fault::None;
        }
        stale_searches -= 1;
        Fault::Stale(untagged.clone())
    });
    nodes.infrastructure(Delete).await.done();
    assert_eq!(nodes.tags(EGRESS_IP), json!([]));
}

#[tokio::test]
async fn a_recorded_firewall_in_the_users_network_is_freed_although_a_search_misses_it() {
    let mut nodes = Nodes::metal().await;
    let theirs = nodes.allocate_network(json!({}));
    nodes.shoot(json!({"spec": {"networking": {"nodes": theirs["prefixes"][0]}}}));
    let id = nodes.allocate_firewall("old-firewall");
    nodes.change("Infrastructure", json!({"status": {"providerStatus": {"firewall": {"machineID": id}}}}));
    go_blind(&mut nodes, "firewall/find").await;
    nodes.infrastructure(Delete).await.done();
    assert_eq!(nodes.firewall_machines(), NOTHING);
}

#[tokio::test]
async fn reads_that_lag_behind_every_write_duplicate_and_leak_nothing() {
    let mut nodes = Nodes::metal().await;
    nodes.world.service = Replica::start(json!({"metal": metal_config(), "staleReadLimit": "5s"})).await;
    nodes.world.simulator().configure(|options| options.read_lag = Duration::from_millis(700));
    nodes.finish_infrastructure(Reconcile).await.unwrap();
    assert_eq!((nodes.networks().len(), nodes.tags(EGRESS_IP)), (1, json!([egress_tag()])));
    nodes.finish_infrastructure(Delete).await.unwrap();
    assert_eq!((nodes.networks().len(), nodes.tags(EGRESS_IP)), (0, json!([])));
}

#[tokio::test]
async fn an_ip_that_the_first_searches_lack_is_freed_all_the_same() {
    let mut nodes = Nodes::metal().await;
    nodes.finish_infrastructure(Reconcile).await.unwrap();
    let before = nodes.world.simulator().snapshot();
    let address = nodes.allocate_ip("ephemeral", &[&service_tag(UID, "web")]);
    nodes.world.service = Replica::start(json!({"metal": metal_config(), "staleReadLimit": "2s"})).await;
    let mut since = None;
    nodes.world.simulator().intercept(move |request| {
        let is_behind = since.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(1);
        if is_behind && request.path.ends_with("/ip/find") { Fault::Stale(before.clone()) } else { Fault::None }
    });
    nodes.finish_infrastructure(Delete).await.unwrap();
    assert_eq!(nodes.tags(&address), Value::Null);
}

#[tokio::test]
async fn an_ip_is_not_freed_again_while_an_earlier_request_could_free_it_for_its_next_owner() {
    let mut nodes = Nodes::metal().await;
    nodes.config(json!({"firewall": {"egressRules": null}})).finish_infrastructure(Reconcile).await.unwrap();
    let address = nodes.allocate_ip("ephemeral", &[&service_tag(UID, "web")]);
    let gate = delay(&nodes, "");
    assert_waits(&mut nodes, Delete).await;
    assert_ne!(nodes.tags(&address), Value::Null);
    land(&gate, || nodes.tags(&address).is_null()).await;
    assert!(matches!(nodes.run_infrastructure(Delete).await, End::Done));
}
