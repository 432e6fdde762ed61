//! The numbered migrations, on objects and resources in the shape of 2020.

use serde_json::{Value, json};
use trowel_api::{Operation::Reconcile, call_loop::End};
use trowel_sandbox::Fault;

use super::on_every_cloud;
use crate::{
    infrastructure::{DEPENDENCIES, PASSING},
    support::{
        aws::{Aws, on_both_aws},
        faults::reply,
        kubermatic::{Site, legacy::Era},
    },
};

const ANNOTATION: &str = "trowel/cloud-migration-revision";

on_every_cloud!(a_cluster_of_2020_is_migrated_in_place_and_then_deleted_whole, an_absent_revision_migrates_nothing);
on_both_aws!(each_revision_is_recorded_only_once_it_has_succeeded, a_cluster_with_only_legacy_finalizers_is_cleaned_up);

/// Also returns the census from before it.
async fn of_2020(mut site: Site, revision: u8) -> (Site, Vec<String>) {
    let empty = site.census().await;
    site.build_as_go_does(Era::Before2020).await;
    let claims: &[&str] = match site.key {
        "aws" => &["instance-profile", "security-group", "tags"],
        "azure" => &["availability-set", "resource-group", "route-table", "security-group", "subnet", "vnet"],
        _ => {
            site.route_as_go_does().await;
            &["network", "security-group"]
        }
    };
    site.turn_to_2020(claims, revision);
    (site, empty)
}

fn revision(site: &Site) -> &Value {
    &site.cluster["status"]["cloudMigrationRevision"]
}

/// Those of IPv6, which only the migration gives to a cluster that has just IPv4.
async fn icmp_v6_rules(site: &Site) -> usize {
    site.lines("rule").await.iter().filter(|rule| rule.contains("icmp") && rule.ends_with("::/0")).count()
}

async fn a_cluster_of_2020_is_migrated_in_place_and_then_deleted_whole(site: Site) {
    let (mut site, empty) = of_2020(site, 0).await;
    assert!(!site.lines("rule").await.iter().any(|rule| rule.contains("icmp")));
    let planned = site.plan(Reconcile).await.done().cloud_changes();
    let done = site.reconcile().await.cloud_changes();
    assert!(
        planned.iter().chain(&done).all(|change| change.starts_with("updated") || change == "created policy"),
        "{done:?}"
    );
    assert_eq!((revision(&site), icmp_v6_rules(&site).await), (&json!(2), usize::from(site.key != "azure")));
    assert!(site.lines("rule").await.iter().any(|rule| rule.starts_with("icmp")));
    let written = site.cluster.to_string();
    assert!(!["kubermatic.k8c.io/cleanup", "vpcID", "floatingIPPool"].iter().any(|today| written.contains(today)));
    site.assert_settled().await;
    site.delete().await;
    assert_eq!(site.census().await, empty);
}

async fn an_absent_revision_migrates_nothing(site: Site) {
    let (mut site, _) = of_2020(site, 0).await;
    site.amend(json!({"status": {"cloudMigrationRevision": null}})).writes();
    site.reconcile().await;
    assert_eq!((revision(&site), icmp_v6_rules(&site).await), (&Value::Null, 0));
    assert!(site.writes().iter().all(|write| !write.text.contains("deny_all")));
}

async fn each_revision_is_recorded_only_once_it_has_succeeded(aws: Aws) {
    let (mut site, _) = of_2020(Site::on_aws(aws).await, 0).await;
    let group = site.field("securityGroupID");
    let role = site.field("roleName");
    site.set(json!({"securityGroupID": "sg-00000000000000000", "roleName": "gone"}));
    site.fails(DEPENDENCIES, "securityGroupID names it, but it does not exist").await;
    assert_eq!(revision(&site), 0);

    site.set(json!({"securityGroupID": group})).fails(DEPENDENCIES, "roleName names it, but it does not exist").await;
    assert_eq!((revision(&site), icmp_v6_rules(&site).await, &*site.field("roleARN")), (&json!(1), 1, ""));

    site.set(json!({"roleName": role})).reconcile().await;
    let arn = format!("arn:aws:iam::{}:role/{role}", site.aws().account);
    assert_eq!((revision(&site), site.field("roleARN")), (&json!(2), arn));
}

async fn a_cluster_with_only_legacy_finalizers_is_cleaned_up(aws: Aws) {
    let (mut site, empty) = of_2020(Site::on_aws(aws).await, 2).await;
    site.delete().await;
    assert_eq!(site.census().await, empty);
}

#[tokio::test]
async fn on_azure_the_first_is_awaited_and_a_users_group_keeps_its_result() {
    let mut site = Site::simulated("azure").await;
    let mut owner = site.neighbour();
    owner.build_as_go_does(Era::Before2020).await;
    site.secret = owner.secret.clone();
    site.set(owner.cluster["spec"]["cloud"]["azure"].clone()).turn_to_2020(&[], 0);
    site.simulator().intercept(|request| if request.is_write() { reply(503, &json!("down")) } else { Fault::None });
    site.fails(PASSING, "503").await;
    site.simulator().clear_intercept();
    assert!(matches!(site.call(Reconcile, false, None).await.end, End::Wait(_)));
    assert_eq!(revision(&site), 0);

    site.reconcile().await;
    let rules = site.lines("rule").await;
    let added = ["deny_all_tcp 800 Deny Tcp * *", "deny_all_udp 801 Deny Udp * *", "icmp_by_allow_all 900 Allow * * *"];
    assert_eq!((revision(&site), rules.len()), (&json!(2), 8));
    assert!(added.iter().all(|rule| rules.contains(&rule.to_string())), "{rules:?}");
}

#[tokio::test]
async fn on_azure_the_first_never_denies_traffic_in_a_group_of_today() {
    let mut site = Site::simulated("azure").await;
    site.build_as_go_does(Era::Today).await;
    site.amend(json!({"metadata": {"annotations": {ANNOTATION: "0"}}})).reconcile().await;
    assert_eq!((&site.cluster["metadata"]["annotations"][ANNOTATION], site.writes().len()), (&json!("2"), 0));
}
