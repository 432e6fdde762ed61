//! Deleting a cluster whose workloads have left load balancers and shares.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::{
    Operation,
    v1::{Continuation, InfrastructureRequest, outcome},
};
use trowel_sandbox::{
    Fault,
    Service::{LoadBalancer, Share},
};

use super::{DEPENDENCIES, PASSING};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    eventually,
    shoot::Shoot,
    world::{Reply, World},
};

on_both_clouds!(
    kubernetes_load_balancers_are_waited_for_and_deleted_with_their_pools,
    another_clusters_load_balancer_stays_and_is_named,
    credentials_without_a_role_in_octavia_can_delete_and_are_told_what_blocks_them,
    the_network_outlives_a_share_network_that_holds_shares,
);

const AN_HOUR: Duration = Duration::from_secs(3600);

fn of_kubernetes(world: &World, service: &str) -> Value {
    json!({"name": format!("kube_service_{}_default_{service}", world.shoot.name)})
}

/// Calls as a shim does, until the deletion succeeds. It may wait meanwhile, but never fail.
async fn delete_patiently(world: &mut World) -> Reply {
    eventually("the deletion", async || {
        let request = world.as_shim(Operation::Delete).await;
        let reply = world.send(Operation::Delete, request).await;
        if let Some(outcome::Result::Wait(wait)) = &reply.outcome.result {
            tokio::time::sleep(Duration::from_millis(300)).await;
            return Err(format!("{wait:?}"));
        }
        Ok(reply.done())
    })
    .await
}

async fn with_share_network(cloud: Cloud) -> World {
    let mut world = World::on(cloud).await;
    world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
    world.reconcile().await;
    world
}

async fn kubernetes_load_balancers_are_waited_for_and_deleted_with_their_pools(cloud: Cloud) {
    cloud.slow_load_balancers(Duration::from_millis(500));
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let subnet = world.shoot.stored("Subnet");
    world.project.load_balancer(&subnet, of_kubernetes(&world, "active")).await;
    let mut pending = of_kubernetes(&world, "pending");
    pending["description"] = json!("slow");
    world.project.begin_load_balancer(&subnet, pending).await;

    delete_patiently(&mut world).await;
    assert_eq!(world.counts().await, json!({}));
    let left = world.project.ok(LoadBalancer, "GET", "lbaas/loadbalancers", Value::Null).await;
    assert_eq!(left["loadbalancers"], json!([]));
}

async fn another_clusters_load_balancer_stays_and_is_named(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let name = format!("kube_service_{}x_default_a", world.shoot.name);
    let id = world.project.load_balancer(&world.shoot.stored("Subnet"), json!({"name": name})).await;
    world.call(Operation::Delete).await.failed(DEPENDENCIES, &format!("load balancer {id} ({name})"));
    world.project.until_load_balancer(&id, "ACTIVE").await;
}

async fn credentials_without_a_role_in_octavia_can_delete_and_are_told_what_blocks_them(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.shoot = Shoot::new(&world.cloud.auth_url, &world.project.plain_member().await);
    world.reconcile().await;
    let id = world.project.load_balancer(&world.shoot.stored("Subnet"), json!({"name": "theirs"})).await;
    world.call(Operation::Delete).await.failed(DEPENDENCIES, &format!("(Octavia lb-{id})"));

    world.project.ok(LoadBalancer, "DELETE", &format!("lbaas/loadbalancers/{id}?cascade=true"), Value::Null).await;
    world.project.until_load_balancer(&id, "gone").await;
    assert_contains(world.delete().await.warnings(), "may not list load balancers");
    assert_eq!(world.project.list("network").await, [] as [Value; 0]);
}

async fn the_network_outlives_a_share_network_that_holds_shares(cloud: Cloud) {
    if let Some(simulator) = cloud.try_simulator() {
        simulator.configure(|options| options.share_deletion = Duration::from_millis(500));
    }
    let mut world = with_share_network(cloud).await;
    let share = world.project.share(&world.shoot.stored("ShareNetwork")).await;
    world.call(Operation::Delete).await.failed(DEPENDENCIES, "delete the shares that use it");
    assert_eq!(world.counts().await, json!({"network": 1, "subnet": 1}));

    // Manila deletes a share in the background.
    world.project.ok(Share, "DELETE", &format!("shares/{share}"), Value::Null).await;
    assert_eq!(delete_patiently(&mut world).await.cloud_changes(), ["deleted network", "deleted share network"]);
    assert_eq!(world.project.ok(Share, "GET", "share-networks", Value::Null).await["share_networks"], json!([]));
}

#[tokio::test]
async fn a_share_that_goes_between_the_refusal_and_the_list_is_no_failure() {
    let mut world = with_share_network(Cloud::simulated().await).await;
    let refusal = json!({"conflictingRequest": {"code": 409, "message": "Can not delete it, it has 1 share(s)."}});
    world.answer("DELETE", "/share-networks/", 409, refusal);
    let request = world.as_shim(Operation::Delete).await;
    world.send(Operation::Delete, request).await.waiting("1 share(s)");
}

#[tokio::test]
async fn the_networks_deletion_does_not_race_the_load_balancers_of_either_subnet() {
    let cloud = Cloud::simulated_with(|options| {
        options.load_balancer_creation = Duration::from_millis(300);
        options.load_balancer_deletion = Duration::from_millis(300);
        options.page_size = Some(1);
    });
    let mut world = World::on(cloud.await).await;
    world.shoot.dual_stack();
    world.reconcile().await;
    for (service, subnet) in [("a", "Subnet"), ("b", "Subnet"), ("c", "SubnetIPv6")] {
        world.project.begin_load_balancer(&world.shoot.stored(subnet), of_kubernetes(&world, service)).await;
    }
    world.writes();
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
    let writes = world.writes();
    assert_eq!(writes.iter().filter(|write| write.query == "cascade=true").count(), 3);
    // One attempt: the network's deletion did not race them.
    assert_eq!(writes.iter().filter(|write| write.path.contains("/networks/")).count(), 1);
}

/// The cluster's own load balancer is slow to go. It needs nobody's help, so no error code is reported.
#[tokio::test]
async fn a_slow_load_balancer_is_a_wait_and_no_failure() {
    let cloud = Cloud::simulated_with(|options| options.load_balancer_deletion = AN_HOUR).await;
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.project.load_balancer(&world.shoot.stored("Subnet"), of_kubernetes(&world, "a")).await;
    for _ in 0..2 {
        let request = world.as_shim(Operation::Delete).await;
        world.send(Operation::Delete, request).await.waiting("PENDING_DELETE");
    }
}

#[tokio::test]
async fn a_wait_that_follows_a_change_gets_the_whole_of_the_limit() {
    let cloud = Cloud::simulated_with(|options| options.load_balancer_deletion = AN_HOUR).await;
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.project.load_balancer(&world.shoot.stored("Subnet"), of_kubernetes(&world, "a")).await;
    let long_ago = Continuation { phase: "cloud".to_owned(), since: Some(Default::default()), ..Default::default() };
    let request = InfrastructureRequest { continuation: Some(long_ago), ..world.as_shim(Operation::Delete).await };
    world.send(Operation::Delete, request.clone()).await.waiting("PENDING_DELETE");
    world.send(Operation::Delete, request).await.failed(PASSING, "no progress after");
}

/// A load balancer is gone, but its port is still on the network that is to be deleted.
#[tokio::test]
async fn a_port_that_octavia_has_yet_to_release_is_a_wait() {
    let amphora = json!({"device_owner": "Octavia", "device_id": "lb-deleted"});
    for mut port in [amphora, json!({"name": "ovn-lb-vip-deleted"}), json!({"device_owner": "ovn-lb-hm:distributed"})] {
        let mut world = World::simulated().await;
        world.reconcile().await;
        port["network_id"] = json!(world.shoot.stored("Network"));
        world.project.create("port", port).await;
        let request = world.as_shim(Operation::Delete).await;
        world.send(Operation::Delete, request).await.waiting("waiting to be released by: port");
    }
}

#[tokio::test]
async fn a_subnet_on_the_router_is_waited_for_only_if_it_may_be_manilas() {
    for has_shares in [true, false] {
        let mut world = World::simulated().await;
        world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": has_shares}}}));
        world.reconcile().await;
        let network = world.project.create("network", json!({"name": "manila_service_network"})).await;
        let subnet = json!({"network_id": network["id"], "ip_version": 4, "cidr": "10.254.0.0/28"});
        let subnet = world.project.create("subnet", subnet).await;
        world.interface("add", &world.shoot.stored("Router"), &text(&subnet["id"])).await;
        let request = world.as_shim(Operation::Delete).await;
        let reply = world.send(Operation::Delete, request).await;
        if has_shares {
            reply.waiting("waiting to be released by: port");
        } else {
            reply.failed(DEPENDENCIES, "network:router_interface");
        }
    }
}

#[tokio::test]
async fn a_load_balancer_on_the_users_subnet_that_the_first_lists_lack_is_deleted_too() {
    let mut world = World::simulated().await;
    world.service = crate::support::world::Replica::start(json!({"staleReadLimit": "2s"})).await;
    let (router, network) = world.supply_router_and_network().await;
    let subnet = json!({"network_id": network, "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = text(&world.project.create("subnet", subnet).await["id"]);
    world.interface("add", &router, &subnet).await;
    world.shoot.config(json!({"networks": {"subnetId": subnet, "workers": null}}));
    world.reconcile().await;
    let create = async |service| world.project.load_balancer(&subnet, of_kubernetes(&world, service)).await;
    create("older").await;
    let mut before = Some(world.simulator().snapshot());
    create("newer").await;
    world.simulator().intercept(move |request| {
        before.take_if(|_| request.path.ends_with("/loadbalancers")).map_or(Fault::None, Fault::Stale)
    });
    world.delete().await;
    let left = world.project.ok(LoadBalancer, "GET", "lbaas/loadbalancers", Value::Null).await;
    assert_eq!(left["loadbalancers"], json!([]));
}
