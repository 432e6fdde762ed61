//! The contract for Neutron's quotas.

use serde_json::json;

use super::security_groups::ingress;
use super::{Neutron, assert_refused, subnet_fields};
use crate::support::cloud::{Cloud, on_both_clouds};

on_both_clouds!(a_full_quota_is_a_conflict, a_full_rule_quota_hides_duplicates_and_stops_new_groups);

async fn a_full_quota_is_a_conflict(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    // The first network has brought the default security group with it.
    for (kind, used, fields) in [
        ("network", 1, json!({})),
        ("security_group", 1, json!({})),
        ("subnet", 0, subnet_fields(&network, "10.0.0.0/24")),
        ("port", 0, json!({"network_id": network["id"]})),
        ("router", 0, json!({})),
    ] {
        project.set_quota(kind, used).await;
        assert_refused(project.try_create(kind, fields).await, 409, "OverQuota");
    }
    let details = project.get(&format!("quotas/{}/details", project.id)).await;
    assert_eq!(details.body["quota"]["network"], json!({"limit": 1, "used": 1, "reserved": 0}));

    project.set_quota("network", -1).await;
    project.network().await;
}

async fn a_full_rule_quota_hides_duplicates_and_stops_new_groups(cloud: Cloud) {
    let project = cloud.project().await;
    let group = project.create("security_group", json!({})).await;
    // Four rules of the default group and two of this one leave room for one more.
    project.set_quota("security_group_rule", 7).await;
    let rule = ingress(&group, json!({}));
    project.create("security_group_rule", rule.clone()).await;

    assert_refused(project.try_create("security_group_rule", rule).await, 409, "OverQuota");
    assert_refused(project.try_create("security_group", json!({})).await, 409, "OverQuota");
}
