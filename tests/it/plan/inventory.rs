//! What clusters own, what they miss, and what is nobody's.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trowel_sandbox::Service::Compute;

use super::on_files;
use crate::{
    kubermatic::on_every_cloud,
    support::{
        assert_contains,
        cloud::{Cloud, on_both_clouds, text},
        inventory::inventory,
        kubermatic::Site,
        nodes::{Nodes, pool, server_group},
        shoot::ssh_key,
        world::World,
    },
};

on_both_clouds!(a_shoots_own_its_lost_its_duplicates_and_a_departed_shoots);
on_every_cloud!(a_kubermatic_cluster_owns_all_and_a_neighbour_out_of_sight_is_unclaimed);

/// The sorted kinds of those in this standing.
fn kinds(resources: &Value, standing: &str) -> Vec<String> {
    let all = resources.as_array().into_iter().flatten().filter(|it| text(&it["standing"]).ends_with(standing));
    let mut kinds = Vec::from_iter(all.map(|it| text(&it["kind"])));
    kinds.sort();
    kinds
}

fn unclaimed(output: &Value) -> &Value {
    output["unclaimed"].as_object().unwrap().values().next().unwrap_or(&Value::Null)
}

async fn a_shoots_own_its_lost_its_duplicates_and_a_departed_shoots(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let mut departed = Nodes::of(world.neighbour());
    departed.world.shoot.dual_stack();
    departed.world.reconcile().await;
    departed.pools(&[pool("cpu", server_group("affinity"))]).reconcile().await;
    world.reconcile().await;
    let mut nodes = Nodes::of(world);
    nodes.pools(&[pool("cpu", server_group("affinity"))]).reconcile().await;
    let project = nodes.world.project.clone();
    let url = nodes.world.service.url.clone();
    project.create("network", json!({"name": "the user's"})).await;
    let objects = |nodes: &Nodes| [nodes.world.objects(), nodes.objects()].concat();
    let both = on_files(&["inventory"], &url, &[objects(&nodes), objects(&departed)].concat()).await.exited(0).stdout;
    assert_contains(both, "2 clusters: 18 owned, 0 missing, 0 unused, 0 of no cluster in sight.");

    let group = nodes.world.shoot.stored("SecurityGroup");
    let name = nodes.world.shoot.name.clone();
    project.delete("security_group", &group).await;
    project.ok(Compute, "DELETE", &format!("os-keypairs/{name}"), Value::Null).await;
    project.create("router", json!({"name": name})).await;
    let before = inventory(&project).await;
    let output = on_files(&["inventory", "-o", "json"], &url, &objects(&nodes)).await.exited(2).json();
    let own = &output["clusters"][0]["resources"];
    assert_eq!(kinds(own, "OWNED"), ["network", "router", "router interface", "server group", "subnet"]);
    assert_eq!(
        [kinds(own, "MISSING"), kinds(own, "MARKED"), kinds(own, "USED")],
        [&["key pair", "security group"][..], &["router"], &["floating pool"]]
    );
    assert_contains(own.to_string(), group);
    let left = "key pair,network,router,security group,server group,subnet,subnet,subnet,subnet";
    assert_eq!(kinds(unclaimed(&output), "").join(","), left);

    let said = on_files(&["inventory"], &url, &objects(&nodes)).await.exited(2).stdout;
    assert_contains(said, "Nothing was deleted. What is of no cluster in sight may be owned by another seed cluster");
    assert_eq!(inventory(&project).await, before);

    let problems = on_files(&["inventory", "--problems"], &url, &objects(&nodes)).await.exited(2).stdout;
    let first_words = problems.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    assert_eq!(BTreeSet::from_iter(first_words), ["?", "missing", "unused", "warning:"].into());
}

async fn a_kubermatic_cluster_owns_all_and_a_neighbour_out_of_sight_is_unclaimed(mut site: Site) {
    let mut other = site.neighbour();
    let url = site.service.url.clone();
    site.reconcile().await;
    other.reconcile().await;
    on_files(&["inventory"], &url, &[site.objects(), other.objects()].concat()).await.exited(0);

    let before = site.inventory().await;
    let output = on_files(&["inventory", "-o", "json"], &url, &site.objects()).await.exited(2).json();
    let (owned, left) = match site.key {
        "aws" => (
            "instance profile,policy,policy,role,role,security group,tag",
            "instance profile,role,role,security group,tag",
        ),
        "azure" => (
            "availability set,resource group,route table,security group,subnet,virtual network",
            "availability set,resource group,route table,security group,virtual network",
        ),
        _ => ("network,router,router interface,security group,subnet", "network,router,security group,subnet"),
    };
    assert_eq!(
        [kinds(&output["clusters"][0]["resources"], "OWNED").join(","), kinds(unclaimed(&output), "").join(",")],
        [owned, left]
    );
    assert!(unclaimed(&output).as_array().unwrap().iter().all(|it| it["clusters"][0] == other.name()));
    assert_eq!(site.inventory().await, before);
}

#[tokio::test]
async fn a_lost_resource_that_stops_the_pass_is_listed_and_accuses_no_other() {
    let mut site = Site::simulated("aws").await;
    site.reconcile().await;
    site.aws().ec2("DeleteSecurityGroup", &[("GroupId", &site.field("securityGroupID"))]).await;
    let output = on_files(&["inventory", "-o", "json"], &site.service.url, &site.objects()).await.exited(1).json();
    let own = &output["clusters"][0]["resources"];
    assert_eq!(
        (kinds(own, "MISSING"), kinds(own, "MARKED").len(), unclaimed(&output)),
        (vec!["security group".to_owned()], 0, &Value::Null)
    );
}

#[tokio::test]
async fn on_metal_labels_and_tags_decide() {
    let nodes = Nodes::running_on_metal().await;
    let uid = text(&nodes.world.shoot.cluster["spec"]["shoot"]["metadata"]["uid"]);
    nodes.allocate_ip("ephemeral", &[&format!("cluster.metal-stack.io/id/namespace/service={uid}/default/web")]);
    nodes.allocate_ip("ephemeral", &["cluster.metal-stack.io/id/namespace/service=gone/default/web"]);
    nodes.allocate_ip("static", &["team=a"]);
    nodes.allocate_network(json!({"cluster.metal-stack.io/id": "gone"}));
    nodes.allocate_network(json!({"cluster.metal-stack.io/id": uid}));
    let output =
        on_files(&["inventory", "-o", "json"], &nodes.world.service.url, &nodes.objects()).await.exited(2).json();
    let own = &output["clusters"][0]["resources"];
    assert_eq!(
        [kinds(own, "OWNED"), kinds(own, "MARKED")],
        [&["IP", "firewall", "node network"][..], &["node network"]]
    );
    assert_eq!(
        (kinds(unclaimed(&output), ""), nodes.metal_writes()),
        (vec!["IP".to_owned(), "node network".to_owned()], 0)
    );
}

#[tokio::test]
async fn a_shoot_that_cannot_be_read_keeps_the_server_group_that_is_named_after_its_uid() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let mut unreadable = Nodes::of(world.neighbour());
    unreadable.pools(&[pool("cpu", server_group("affinity"))]).reconcile().await;
    unreadable.seed.subject["spec"]["region"] = Value::Null;
    let objects = [world.objects(), unreadable.objects()].concat();
    let output = on_files(&["inventory", "-o", "json"], &world.service.url, &objects).await.exited(1).json();
    assert_eq!(output["unclaimed"], json!({}));
}

#[tokio::test]
async fn the_key_pairs_of_every_user_of_a_project_are_searched() {
    let mut first = World::simulated().await;
    let mut second = first.neighbour();
    second.project = first.project.another_user().await;
    second.shoot.use_password_of(&second.project);
    for (world, name) in [(&mut first, "shoot--gone--a"), (&mut second, "shoot--gone--b")] {
        world.reconcile().await;
        let pair = json!({"keypair": {"name": name, "public_key": ssh_key(7)}});
        world.project.ok(Compute, "POST", "os-keypairs", pair).await;
    }
    let args = ["inventory", "-o", "json", "--concurrency", "1"];
    let output =
        on_files(&args, &first.service.url, &[first.objects(), second.objects()].concat()).await.exited(2).json();
    assert_eq!(kinds(unclaimed(&output), ""), ["key pair", "key pair"]);
}
