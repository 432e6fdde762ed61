//! The inventory of an account, and the pruning of what a Shoot has left in it.

use serde_json::{Value, json};

use crate::{
    plan::on_files,
    support::{
        assert_contains,
        aws::{Aws, on_both_aws, shoot::AwsShoot, summary::items},
        cloud::text,
    },
};

on_both_aws!(what_a_departed_shoot_has_left_is_listed_and_pruned_once_it_has_no_node);

const GONE: &str = "shoot--dev--gone";

async fn inventory(shoot: &AwsShoot) -> Value {
    let objects = Vec::from_iter(shoot.objects.objects().chain([&shoot.objects.subject, &shoot.cluster]).cloned());
    serde_json::from_str(&on_files(&["inventory", "-o", "json"], &shoot.service.url, &objects).await.stdout).unwrap()
}

fn unclaimed_kinds(inventory: &Value) -> Vec<String> {
    let mut kinds = Vec::from_iter(
        inventory["unclaimed"].as_object().unwrap().values().flat_map(items).map(|it| text(&it["kind"])),
    );
    kinds.sort();
    kinds.dedup();
    kinds
}

async fn what_a_departed_shoot_has_left_is_listed_and_pruned_once_it_has_no_node(aws: Aws) {
    let mut shoot = AwsShoot::running(aws).await;
    shoot.allow(&["elasticfilesystem:*", "iam:ListRoles", "iam:ListInstanceProfiles"]).await;
    assert_eq!(unclaimed_kinds(&inventory(&shoot).await), [""; 0]);
    let before = shoot.aws.summary().await;
    let mut gone = shoot.neighbour(GONE).await;
    gone.use_everything().await;
    gone.reconcile().await;
    gone.leave_what_kubernetes_leaves().await;
    let expected = "DHCP options, NAT gateway, VPC, classic load balancer, egress-only gateway, elastic IP, endpoint, \
        file system, instance profile, internet gateway, key pair, load balancer, role, route table, security group, subnet";
    assert_eq!(unclaimed_kinds(&inventory(&shoot).await).join(", "), expected);

    let create = format!("CreateNetworkInterface SubnetId={}", gone.of_zone("SubnetWorkers"));
    let node = shoot.aws.read(&create, "/networkInterface/networkInterfaceId").await;
    let alive = shoot.aws.summary().await;
    assert_contains(shoot.prune(GONE).await.err().unwrap().message, &node);
    assert_eq!(shoot.aws.summary().await, alive);

    shoot.aws.run(&format!("DeleteNetworkInterface NetworkInterfaceId={node}")).await;
    let object = shoot.objects.subject.clone();
    shoot.prune(GONE).await.unwrap();
    assert_eq!((shoot.aws.summary().await, &shoot.objects.subject), (before, &object));
}

#[tokio::test]
async fn a_prune_spares_the_users_vpc() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let mut gone = shoot.neighbour(GONE).await;
    gone.supply_vpc().await;
    let before = shoot.aws.summary().await;
    gone.reconcile().await;
    shoot.prune(GONE).await.unwrap();
    assert_eq!(shoot.aws.summary().await, before);
}

#[tokio::test]
async fn a_prune_spares_the_role_of_a_shoot_that_lives_in_another_region() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let mut elsewhere = shoot.neighbour(GONE).await;
    elsewhere.objects.subject["spec"]["region"] = json!("eu-west-1");
    elsewhere.objects.subject["spec"]["providerConfig"]["networks"]["zones"][0]["name"] = json!("eu-west-1a");
    elsewhere.reconcile().await;
    assert_contains(shoot.prune(GONE).await.unwrap().warnings.concat(), "is left alone");
    elsewhere.assert_settled().await;
}
