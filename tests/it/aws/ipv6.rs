//! Dual stack, IPv6 alone, and IPAM pools.

use std::time::Duration;

use serde_json::json;
use trowel_api::Operation::Reconcile;
use trowel_sandbox::aws::IPAM_POOL_ID;

use crate::support::aws::{
    Aws, LONG, on_both_aws,
    shoot::{AwsShoot, changes, zone},
};

on_both_aws!(
    a_running_cluster_becomes_dual_stack_with_nothing_replaced,
    two_shoots_in_one_vpc_take_free_ranges_and_keep_them
);

async fn a_running_cluster_becomes_dual_stack_with_nothing_replaced(aws: Aws) {
    let mut born_so = AwsShoot::on(aws.other_account().await).await;
    let mut shoot = AwsShoot::on(aws).await;
    let endpoints = json!({"networks": {"vpc": {"gatewayEndpoints": ["s3"]}}});
    born_so.config(endpoints.clone()).ip_families(&["IPv4", "IPv6"]).reconcile().await;
    shoot.config(endpoints).reconcile().await;
    let before = shoot.aws.summary().await;

    let plan = shoot.ip_families(&["IPv4", "IPv6"]).plan(Reconcile).await;
    let [mut planned, mut made] = [changes(&plan.cloud_changes), changes(&shoot.reconcile().await.cloud_changes)];
    // AWS itself adds the outbound rule for IPv6, when the VPC gets its block.
    [&mut planned, &mut made].into_iter().for_each(|all| all.retain(|change| !change.contains("outbound")));
    assert_eq!(made, planned);
    let after = shoot.aws.summary().await;
    assert!(before.0.keys().all(|id| after.0.contains_key(id)));
    assert_eq!(after.comparable(), born_so.aws.census().await);
}

async fn two_shoots_in_one_vpc_take_free_ranges_and_keep_them(aws: Aws) {
    let mut first = AwsShoot::on(aws).await;
    let vpc = first.supply_vpc().await;
    first.ip_families(&["IPv4", "IPv6"]).reconcile().await;
    let mut second = first.neighbour("shoot--dev--second").await;
    second.config(json!({"networks": {"vpc": {"id": vpc, "cidr": null}}})).zones(&[zone(1)]);
    second.ip_families(&["IPv6"]).reconcile().await;
    let cloud = second.aws.summary().await;
    let workers = &cloud.0[&second.stored("Zones/eu-central-1b/SubnetWorkers")];
    assert_eq!(cloud.without_ids(&workers["ipv6"]), json!(["/64 3"]));

    // The ranges that it would have had are free now.
    first.delete().await;
    let services = second.status()["networking"]["services"].clone();
    second.lose_status();
    assert_eq!(second.reconcile().await.cloud_changes, []);
    assert_eq!(second.status()["networking"]["services"], services);
}

#[tokio::test]
async fn the_services_range_does_not_move_to_a_new_zone() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.ip_families(&["IPv4", "IPv6"]).reconcile().await;
    let range = shoot.stored("ServiceCIDR");
    shoot.lose_status();
    shoot.zones(&[zone(0), zone(1), zone(2)]).reconcile().await;
    assert_eq!(shoot.stored("ServiceCIDR"), range);
    assert_eq!(shoot.aws.census().await["reserved"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn an_ipam_pool_gives_any_block_or_the_one_that_is_named() {
    for block in [None, Some("2001:db8:f000:4200::/56")] {
        let mut shoot = AwsShoot::simulated().await;
        shoot.config(json!({"networks": {"vpc": {"ipv6IpamPool": {"id": IPAM_POOL_ID, "cidrBlock": block}}}}));
        shoot.ip_families(&["IPv4", "IPv6"]).reconcile().await;
        let given = shoot.stored("VPCIPv6CidrBlock");
        assert!(given.starts_with(block.unwrap_or("2001:db8:f0")), "{given}");
    }
}

#[tokio::test]
async fn a_block_that_is_slow_to_associate_is_asked_for_once() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    shoot.aws.configure(|options| options.ipv6_association = LONG);
    shoot.config(json!({"dualStack": {"enabled": true}}));
    for _ in 0..3 {
        shoot.waits(Reconcile, "still associating").await;
    }
    shoot.aws.configure(|options| options.ipv6_association = Duration::ZERO);
    shoot.reconcile().await;
    assert_eq!(shoot.writes().iter().filter(|action| *action == "AssociateVpcCidrBlock").count(), 1);
}
