//! A prune deletes all that a cluster has left, nothing of another's, and nothing at all if the cluster may be alive.

use serde_json::{Value, json};
use trowel_api::Operation;
use trowel_sandbox::{Fault, Service::Compute};

use super::Caller;
use crate::{
    kubermatic::on_every_cloud,
    support::{
        assert_contains,
        azure::id,
        cloud::{Cloud, on_both_clouds, text},
        faults::{Crash, Gate, reply},
        inventory::inventory,
        kubermatic::Site,
        metal::CLUSTER,
        nodes::{Nodes, pool, server_group},
        shoot::ssh_key,
        world::World,
    },
};

on_both_clouds!(a_shoots_leftovers_go_once_no_port_uses_them, what_the_user_had_given_a_shoot_stays);
on_every_cloud!(a_kubermatic_clusters_leftovers_go_once_nothing_uses_them);

const ALIVE: &str = "may be alive on another seed";

async fn a_shoots_leftovers_go_once_no_port_uses_them(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let project = &world.project;
    let only_the_lender = inventory(project).await;
    let mut gone = Nodes::of(world.neighbour());
    gone.world.shoot.dual_stack();
    gone.world.reconcile().await;
    gone.pools(&[pool("cpu", server_group("affinity"))]).reconcile().await;
    let name = &gone.world.shoot.name;

    let node = json!({"network_id": gone.world.shoot.stored("Network"), "device_owner": "compute:nova"});
    let port = text(&project.create("port", node).await["id"]);
    let before = inventory(project).await;
    let mut lender = Caller::of_shoot(&world);
    let refusal = lender.prune(name).await.unwrap_err().message;
    assert!(refusal.contains(ALIVE) && refusal.contains(&port), "{refusal}");
    assert_eq!((inventory(project).await, gone.server_groups().await.len()), (before, 1));

    project.delete("port", &port).await;
    let records = lender.prune(name).await.unwrap();
    assert!(records.iter().all(|record| record.cluster == *name && record.cause == "prune"), "{records:?}");
    assert_eq!((inventory(project).await, gone.server_groups().await.len()), (only_the_lender, 0));
    assert_eq!(lender.objects.subject, world.shoot.infrastructure);
}

async fn what_the_user_had_given_a_shoot_stays(cloud: Cloud) {
    let world = World::on(cloud).await;
    let mut gone = world.neighbour();
    gone.supply_router_and_network().await;
    gone.reconcile().await;
    Caller::of_shoot(&world).prune(&gone.shoot.name).await.unwrap();
    assert_eq!(world.counts().await, json!({"network": 1, "router": 1}));
}

#[tokio::test]
async fn a_server_counts_as_life_though_it_has_no_port_in_the_shoots_network() {
    let world = World::simulated().await;
    let mut gone = world.neighbour();
    gone.reconcile().await;
    let name = &gone.shoot.name;
    let server = |id, cluster: &str| json!({"id": id, "name": id, "metadata": {format!("kubernetes.io-cluster-{cluster}"): "1"}});
    let mut lender = Caller::of_shoot(&world);
    let _ = world.writes();

    world.answer("GET", "/servers/detail", 200, json!({"servers": [server("its-own", name)]}));
    assert_contains(lender.prune(name).await.unwrap_err().message, "server its-own");
    world.answer("GET", "/servers/detail", 403, json!({"forbidden": {"code": 403, "message": "no"}}));
    assert_contains(lender.prune(name).await.unwrap_err().message, "signs of life");
    assert!(world.writes().is_empty());

    world.answer("GET", "/servers/detail", 200, json!({"servers": [server("another", &format!("{name}-2"))]}));
    lender.prune(name).await.unwrap();
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_key_pair_alone_may_be_that_of_a_shoot_in_another_project() {
    let world = World::simulated().await;
    let pair = json!({"keypair": {"name": "shoot--dev--elsewhere", "public_key": ssh_key(7)}});
    world.project.ok(Compute, "POST", "os-keypairs", pair).await;
    assert_eq!(Caller::of_shoot(&world).prune("shoot--dev--elsewhere").await.unwrap(), []);
    assert_eq!(world.counts().await, json!({"key_pair": 1}));
}

#[tokio::test]
async fn a_subnet_goes_only_with_the_cluster_whose_network_it_is_in() {
    let world = World::simulated().await;
    let mut dual = world.neighbour();
    dual.shoot.dual_stack();
    dual.reconcile().await;
    let name = &dual.shoot.name;
    let mut lender = Caller::of_shoot(&world);
    assert_eq!(lender.prune(&format!("{name}-ipv6-svc")).await.unwrap(), []);

    let namesake = format!("{name}-ipv6");
    let network = world.project.create("network", json!({"name": namesake})).await;
    let subnet = json!({"name": namesake, "network_id": network["id"], "ip_version": 4, "cidr": "10.0.0.0/24"});
    world.project.create("subnet", subnet).await;
    lender.prune(name).await.unwrap();
    assert_eq!(world.counts().await, json!({"network": 1, "subnet": 1}));
}

#[tokio::test]
async fn the_start_of_a_uid_is_refused_while_the_shoots_name_is_known() {
    let world = World::simulated().await;
    let mut gone = Nodes::of(world.neighbour());
    gone.world.reconcile().await;
    gone.pools(&[pool("cpu", server_group("affinity"))]).reconcile().await;
    let start = &text(&gone.world.shoot.cluster["spec"]["shoot"]["metadata"]["uid"])[..18];
    let mut lender = Caller::of_shoot(&world);
    assert_contains(lender.prune(start).await.unwrap_err().message, &gone.world.shoot.name);

    gone.world.delete().await;
    lender.prune(start).await.unwrap();
    assert_eq!(gone.server_groups().await, [Value::Null; 0]);
}

#[tokio::test]
async fn a_prune_that_breaks_at_any_request_is_finished_by_the_next() {
    for at in 0.. {
        let world = World::simulated().await;
        let mut gone = world.neighbour();
        gone.reconcile().await;
        let mut lender = Caller::of_shoot(&world);
        let has_struck = Crash::LoseReplyAndCloud.arm(world.simulator(), at, &Gate::default());
        let _ = lender.prune(&gone.shoot.name).await;
        world.simulator().clear_intercept();
        lender.prune(&gone.shoot.name).await.unwrap();
        assert_eq!(world.counts().await, json!({}), "broken at request {at}");
        if !has_struck() {
            return;
        }
    }
}

/// Starts something in the cluster's network, and returns what to call it by.
async fn start_a_node(site: &Site) -> String {
    match site.key {
        "aws" => {
            let subnet = text(&site.aws().ec2("DescribeSubnets", &[]).await["subnetSet"][0]["subnetId"]);
            let place = [("SubnetId", &*subnet), ("SecurityGroupId.1", &site.field("securityGroupID"))];
            text(&site.aws().ec2("CreateNetworkInterface", &place).await["networkInterface"]["networkInterfaceId"])
        }
        "azure" => {
            let subnet = id(&format!("{}/subnets/{}", site.azure_path("virtualNetworks"), site.default_name()));
            let addresses = json!([{"name": "primary", "properties": {"subnet": {"id": subnet}}}]);
            let path = site.azure_path("networkInterfaces");
            site.azure()
                .put(&path, json!({"location": "westeurope", "properties": {"ipConfigurations": addresses}}))
                .await;
            path
        }
        _ => {
            let networks = site.project().list("network").await;
            let network = networks.iter().find(|network| network["name"] == site.default_name()).unwrap();
            let port = json!({"network_id": network["id"], "device_owner": "compute:nova"});
            text(&site.project().create("port", port).await["id"])
        }
    }
}

async fn a_kubermatic_clusters_leftovers_go_once_nothing_uses_them(mut site: Site) {
    let mut gone = site.neighbour();
    site.reconcile().await;
    let only_the_lender = site.census().await;
    gone.reconcile().await;
    let node = start_a_node(&gone).await;
    let before = site.inventory().await;
    let mut lender = Caller::of_site(&site);
    let refusal = lender.prune(&gone.name()).await.unwrap_err().message;
    assert!(refusal.contains(ALIVE) && refusal.contains(&node), "{refusal}");
    assert_eq!(site.inventory().await, before);

    match site.key {
        "aws" => drop(site.aws().ec2("DeleteNetworkInterface", &[("NetworkInterfaceId", &node)]).await),
        "azure" => site.azure().delete(&node).await,
        _ => site.project().delete("port", &node).await,
    }
    lender.prune(&gone.name()).await.unwrap();
    assert_eq!(site.census().await, only_the_lender);
    assert_eq!(lender.objects.subject, site.cluster);
    site.assert_settled().await;
}

#[tokio::test]
async fn on_aws_roles_alone_may_be_those_of_a_cluster_in_another_region() {
    let mut site = Site::simulated("aws").await;
    let mut elsewhere = site.neighbour();
    site.reconcile().await;
    elsewhere.reconcile().await;
    // To the lender, that is how a cluster in another region looks.
    site.simulator().intercept(|request| {
        let action = request.action();
        let list = match action {
            "DescribeTags" => "tagSet",
            "DescribeSecurityGroups" => "securityGroupInfo",
            _ => return Fault::None,
        };
        reply(200, &json!(format!("<{action}Response><requestId>1</requestId><{list}/></{action}Response>")))
    });
    let before = site.inventory().await;
    assert_eq!(Caller::of_site(&site).prune(&elsewhere.name()).await.unwrap(), []);
    assert_eq!(site.inventory().await, before);
}

#[tokio::test]
async fn on_metal_a_firewall_is_life_and_a_shared_ip_only_loses_its_tag() {
    const GONE: &str = "00000000-0000-4000-8000-000000000002";
    let nodes = Nodes::running_on_metal().await;
    let own_networks = nodes.networks();
    let mut gone = nodes.metal_neighbour(GONE).await;
    gone.config(json!({"firewall": {"egressRules": null}})).infrastructure(Operation::Reconcile).await.done();
    gone.reconcile().await;
    let tag = |uid: &str| format!("{CLUSTER}/namespace/service={uid}/default/web");
    let own = nodes.allocate_ip("ephemeral", &[&tag(GONE)]);
    let shared = nodes.allocate_ip("ephemeral", &[&tag(GONE), &tag("another")]);
    let mut lender = Caller::on_metal(&nodes);
    nodes.metal_requests();
    assert_contains(lender.prune(GONE).await.unwrap_err().message, ALIVE);
    assert_eq!(nodes.metal_writes(), 0);

    gone.finish(Operation::Delete).await.done();
    lender.prune(GONE).await.unwrap();
    assert_eq!(nodes.networks(), own_networks);
    assert_eq!([nodes.tags(&own), nodes.tags(&shared)], [Value::Null, json!([tag("another")])]);
}
