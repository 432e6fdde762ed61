//! Credentials or a datacenter that lead to another account or region make nothing there, and end no deletion.

use serde_json::json;
use trowel_api::Operation::{Delete, Reconcile};

use crate::{
    infrastructure::CONFIGURATION,
    support::{kubermatic::Site, world::Replica},
};

const SUBSCRIPTION: &str = "trowel/azure-subscription";
/// The operator's faults have no code.
const PLATFORM: &str = "";

async fn running(key: &str) -> Site {
    let mut site = Site::simulated(key).await;
    site.reconcile().await;
    site.writes();
    site
}

async fn assert_refused(site: &Site, code: &str, saying: &str) {
    for operation in [Reconcile, Delete] {
        let mut copy = site.clone();
        copy.run(operation).await.failed(code, saying);
        assert_eq!(copy.claims(), site.claims());
    }
    assert!(site.writes().is_empty());
}

#[tokio::test]
async fn another_aws_account() {
    let mut site = running("aws").await;
    let other = site.aws().other_account().await;
    site.credentials(json!({"accessKeyId": other.access_key_id, "secretAccessKey": other.secret_access_key})).writes();
    assert_refused(&site, CONFIGURATION, "but the credentials are for").await;
}

#[tokio::test]
async fn another_aws_region() {
    let mut site = running("aws").await;
    site.datacenter(json!({"aws": {"region": "ap-south-1"}}));
    assert_refused(&site, PLATFORM, "but the datacenter leads to ap-south-1").await;
}

#[tokio::test]
async fn another_openstack_region() {
    let mut site = running("openstack").await;
    // The catalog has Neutron in one region only, and the cluster is said to be in another.
    site.amend(json!({"metadata": {"annotations": {"trowel/openstack-region": "RegionTwo"}}}));
    site.datacenter(json!({"openstack": {"region": "RegionTwo"}}));
    assert_refused(&site, PLATFORM, "in the region RegionTwo, but the datacenter leads to RegionOne").await;
}

#[tokio::test]
async fn another_azure_subscription() {
    let mut site = running("azure").await;
    site.credentials(json!({"subscriptionID": "11111111-1111-1111-1111-111111111111"}));
    assert_refused(&site, CONFIGURATION, "but the credentials are for 11111111").await;
}

#[tokio::test]
async fn an_azure_subscription_that_has_nothing_of_a_cluster_from_kubermatic() {
    let mut site = running("azure").await;
    let noted = site.cluster["metadata"]["annotations"][SUBSCRIPTION].clone();
    let empty = Site::simulated("azure").await;
    let url = empty.simulator().azure_url();
    site.service = Replica::start(json!({"azure": {"resourceManager": url, "login": url}})).await;
    site.cloud = empty.cloud.clone();
    site.amend(json!({"metadata": {"annotations": {SUBSCRIPTION: null}}}));
    assert_refused(&site, CONFIGURATION, "has none of the cluster's resources").await;

    // The way out that the error names.
    site.amend(json!({"metadata": {"annotations": {SUBSCRIPTION: noted}}})).reconcile().await;
    site.delete().await;
}
