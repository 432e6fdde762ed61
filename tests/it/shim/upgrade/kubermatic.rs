//! Kubermatic Clusters on AWS, Azure and OpenStack.

use serde_json::{Value, json};

use super::{Pair, RELEASE, assert_only_read};
use crate::{shim::kubermatic::Stage, support::kubermatic::Site};

const SHIM: [&str; 3] = ["kubermatic", "--seed-name", "demo"];
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

pub async fn take_on_the_releases_clusters(successor: Pair) {
    let mut old = [Site::simulated("aws").await, Site::simulated("azure").await, Site::simulated("openstack").await];
    let mut new = old.each_ref().map(Site::neighbour);
    let [aws, azure, openstack] = &old;
    // Only this site's Seed names the simulated OpenStack. The other clouds' addresses are settings.
    let stage = Stage::set(openstack).await;
    let aws_url = aws.simulator().aws_url();
    let azure_url = azure.simulator().azure_url();
    let settings = json!({
        "aws": {"ec2": aws_url, "iam": aws_url, "sts": aws_url},
        "azure": {"resourceManager": azure_url, "login": azure_url},
    });
    let empty = census(&old).await;

    let release = RELEASE.start(&stage.api, &SHIM, &settings).await;
    create(&stage, &mut old).await;
    release.stop().await;
    let created = census(&old).await;
    assert!(created.iter().zip(&empty).all(|(created, empty)| created.len() > empty.len()));

    // A full pass is due when the next shim starts.
    for site in &old {
        stage.api.patch(&site.cluster, json!({"status": {"lastProviderReconciliation": LONG_AGO}})).await;
        site.simulator().take_requests();
    }
    let _successor = successor.start(&stage.api, &SHIM, &settings).await;
    for site in &mut old {
        let spec = site.cluster["spec"].clone();
        stage.api.until(site, "a full pass", |it| it["status"]["lastProviderReconciliation"] != LONG_AGO).await;
        stage.ready(site).await;
        assert_only_read(site.simulator());
        assert_eq!(site.cluster["spec"], spec);
    }
    assert_eq!(census(&old).await, created);

    create(&stage, &mut new).await;
    for site in old.iter().chain(&new) {
        stage.api.delete(&site.cluster).await;
    }
    for site in old.iter().chain(&new) {
        stage.api.until(site, "the deletion", Value::is_null).await;
    }
    assert_eq!(census(&old).await, empty);
}

async fn create(stage: &Stage, sites: &mut [Site]) {
    for site in sites.iter() {
        stage.deploy(site).await;
    }
    for site in sites {
        stage.ready(site).await;
    }
}

async fn census(sites: &[Site]) -> Vec<Vec<String>> {
    futures::future::join_all(sites.iter().map(Site::census)).await
}
