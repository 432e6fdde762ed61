//! Breaks each operation at every point in turn. The next caller remembers nothing.

use serde_json::json;
use trowel_api::{
    Operation::{self, Delete, Migrate, Reconcile, Restore},
    call_loop::End,
    memory::Memory,
};
use trowel_sandbox::Fault;

use super::{NOTHING, egress_tag, migration::saved, service_tag};
use crate::{
    support::{
        cloud::text,
        faults::reply,
        metal::{EGRESS_IP, UID},
        nodes::Nodes,
    },
    worker::crash_sweep::sweep_from,
};

/// From the nth request on, the cloud is out of reach, and nothing that the call reports is stored.
/// The nth itself either fails or lands with its reply lost.
async fn sweep_requests(prepare: impl AsyncFn(&mut Nodes), operation: Operation, check: impl Fn(&Nodes)) {
    for nth in 0.. {
        for lands in [true, false] {
            let mut nodes = Nodes::metal().await;
            prepare(&mut nodes).await;
            let before = nodes.seed.clone();
            let mut seen = 0;
            nodes.metal_requests();
            nodes.world.simulator().intercept(move |_| {
                seen += 1;
                match (seen - 1usize).cmp(&nth) {
                    std::cmp::Ordering::Less => Fault::None,
                    std::cmp::Ordering::Equal if lands => Fault::LoseReply,
                    _ => reply(422, &json!({"statuscode": 422, "message": "the database is away"})),
                }
            });
            // The claim of an egress IP is confirmed by a second run.
            if matches!(nodes.run_infrastructure(operation).await, End::Wait(_)) {
                nodes.run_infrastructure(operation).await;
            }
            let was_reached = nodes.metal_requests().len() > nth;
            nodes.world.simulator().clear_intercept();
            nodes.seed = before;
            nodes.infrastructure(operation).await.done();
            check(&nodes);
            if !was_reached {
                return assert!(nth > 5, "only {nth} requests");
            }
        }
    }
}

#[tokio::test]
async fn creating_the_infrastructure_leaks_no_network() {
    let check = |nodes: &Nodes| assert_eq!((nodes.networks().len(), nodes.tags(EGRESS_IP)), (1, json!([egress_tag()])));
    sweep_requests(async |_| {}, Reconcile, check).await;
}

#[tokio::test]
async fn deleting_the_infrastructure_leaves_nothing() {
    let prepare = async |nodes: &mut Nodes| {
        nodes.infrastructure(Reconcile).await.done();
        nodes.allocate_ip("ephemeral", &[&service_tag(UID, "web")]);
    };
    let check = |nodes: &Nodes| {
        let ips = nodes.metal_api("POST", "ip/find", json!({}));
        assert_eq!((nodes.networks().len(), ips.as_array().unwrap().len(), &ips[0]["tags"]), (0, 1, &json!([])));
    };
    sweep_requests(prepare, Delete, check).await;
}

/// The cluster's firewall has the name `first`, so that a replacement shows.
async fn with_a_firewall() -> Nodes {
    let mut nodes = Nodes::metal().await;
    nodes.infrastructure(Reconcile).await.done();
    nodes.allocate_firewall("first");
    nodes
}

async fn running() -> Nodes {
    let mut nodes = with_a_firewall().await;
    nodes.reconcile().await;
    nodes
}

async fn keeps_the_first(nodes: &Nodes, _: &Memory) {
    let machines = nodes.metal_api("POST", "firewall/find", json!({}));
    assert_eq!((machines.as_array().unwrap().len(), &machines[0]["allocation"]["name"]), (1, &json!("first")));
    assert_eq!(saved(nodes), ["first"]);
}

#[tokio::test]
async fn adopting_a_firewall_never_makes_a_second() {
    sweep_from(with_a_firewall, Reconcile, |_| {}, keeps_the_first).await;
}

#[tokio::test]
async fn migrating_never_frees_or_forgets_the_firewall() {
    let check = async |nodes: &Nodes, before: &Memory| {
        keeps_the_first(nodes, before).await;
        assert_eq!(trowel_metal::gardener::firewall::KINDS.map(|kind| nodes.names(kind)).concat(), NOTHING);
    };
    // The garbage collector would delete such an object, and FCM then free the machine.
    let no_owner_is_missing = |nodes: &mut Nodes| {
        for object in ["FirewallSet", "Firewall"].into_iter().flat_map(|kind| nodes.seed.of_kind(kind)) {
            let owner = &object["metadata"]["ownerReferences"][0];
            assert!(owner.is_null() || nodes.seed.get(&text(&owner["kind"]), &text(&owner["name"])).is_some());
        }
    };
    sweep_from(running, Migrate, no_owner_is_missing, check).await;
}

#[tokio::test]
async fn restoring_never_makes_a_second_firewall() {
    let moved = async || {
        let mut nodes = running().await;
        nodes.move_metal_to_another_seed();
        nodes
    };
    sweep_from(moved, Restore, |_| {}, keeps_the_first).await;
}

#[tokio::test]
async fn deleting_the_worker_ends_only_when_the_firewall_is_freed() {
    let check = async |nodes: &Nodes, _: &Memory| {
        assert_eq!([nodes.firewall_machines(), nodes.names("Machine")].concat(), NOTHING)
    };
    sweep_from(running, Delete, |_| {}, check).await;
}
