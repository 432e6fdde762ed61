//! The contract for Neutron's security groups and their rules.

use serde_json::{Value, json};
use trowel_sandbox::Service::Network;

use super::{NO_SUCH_ID, Neutron, assert_refused, each, id, with};
use crate::support::cloud::{Cloud, on_both_clouds};

on_both_clouds!(
    a_new_group_allows_all_egress,
    the_default_group_is_neutrons_own,
    rules_are_normalised,
    the_duplicate_check_sees_through_spelling,
    a_bulk_create_is_all_or_nothing,
    a_rule_must_agree_with_itself,
    a_deleted_group_takes_the_rules_that_refer_to_it,
);

pub fn ingress(group: &Value, more: Value) -> Value {
    with(json!({"security_group_id": group["id"], "direction": "ingress"}), more)
}

fn tcp(min: u32, max: u32) -> Value {
    json!({"protocol": "tcp", "port_range_min": min, "port_range_max": max})
}

async fn a_new_group_allows_all_egress(cloud: Cloud) {
    let project = cloud.project().await;
    let group = project.create("security_group", json!({"name": "nodes"})).await;

    let rules = &group["security_group_rules"];
    assert_eq!(each(rules, "direction"), ["egress", "egress"]);
    assert_eq!(each(rules, "ethertype"), ["IPv4", "IPv6"]);
    for unset in ["protocol", "remote_ip_prefix", "remote_group_id", "description"] {
        assert_eq!(rules[0].get(unset), Some(&Value::Null), "{unset}");
    }
}

async fn the_default_group_is_neutrons_own(cloud: Cloud) {
    let project = cloud.project().await;
    let groups = project.get("security-groups").await.body["security_groups"].take();

    assert_eq!(each(&groups, "name"), ["default"]);
    assert_eq!(each(&groups[0]["security_group_rules"], "direction"), ["egress", "egress", "ingress", "ingress"]);
    let duplicate = project.try_create("security_group", json!({"name": "default"})).await;
    assert_refused(duplicate, 409, "SecurityGroupDefaultAlreadyExists");
    assert_refused(project.try_delete("security_group", &groups[0]).await, 409, "SecurityGroupCannotRemoveDefault");
}

async fn rules_are_normalised(cloud: Cloud) {
    let project = cloud.project().await;
    let group = project.create("security_group", json!({})).await;
    for (sent, shown) in [
        (tcp(1, 65535), json!({"port_range_min": null, "port_range_max": null})),
        (json!({"protocol": "UDP"}), json!({"protocol": "udp", "ethertype": "IPv4", "description": ""})),
        (json!({"protocol": 132}), json!({"protocol": "132"})),
        (json!({"ethertype": "IPv6", "protocol": "icmpv6"}), json!({"protocol": "ipv6-icmp"})),
        (
            json!({"remote_ip_prefix": "10.1.2.3/16"}),
            json!({"remote_ip_prefix": "10.1.2.3/16", "normalized_cidr": "10.1.0.0/16"}),
        ),
        (json!({"remote_ip_prefix": "0.0.0.0/0"}), json!({"remote_ip_prefix": "0.0.0.0/0"})),
    ] {
        let rule = project.create("security_group_rule", ingress(&group, sent)).await;
        assert_eq!(with(rule.clone(), shown), rule);
    }
}

async fn the_duplicate_check_sees_through_spelling(cloud: Cloud) {
    let project = cloud.project().await;
    let group = project.create("security_group", json!({})).await;
    let rule = ingress(&group, tcp(30000, 32767));
    let created = project.create("security_group_rule", rule.clone()).await;

    for spelling in
        [json!({"description": "other"}), json!({"protocol": "6"}), json!({"remote_ip_prefix": "0.0.0.0/0"})]
    {
        let reply = project.try_create("security_group_rule", with(rule.clone(), spelling)).await;
        assert!(reply.body.to_string().contains(&id(&created)), "{}", reply.body);
        assert_refused(reply, 409, "SecurityGroupRuleExists");
    }
    let egress = ingress(&group, json!({"direction": "egress", "ethertype": "IPv6", "remote_ip_prefix": "::/0"}));
    assert_refused(project.try_create("security_group_rule", egress).await, 409, "SecurityGroupRuleExists");

    project.delete("security_group_rule", &id(&created)).await;
    project.create("security_group_rule", rule).await;
}

async fn a_bulk_create_is_all_or_nothing(cloud: Cloud) {
    let project = cloud.project().await;
    let group = project.create("security_group", json!({})).await;
    let open = async |ports: &[u32]| {
        let rules: Value = ports.iter().map(|&port| ingress(&group, tcp(port, port))).collect();
        project.call(Network, "POST", "security-group-rules", json!({"security_group_rules": rules})).await
    };

    assert_eq!(each(&open(&[1, 2]).await.body["security_group_rules"], "protocol"), ["tcp", "tcp"]);
    assert_refused(open(&[3, 2]).await, 409, "SecurityGroupRuleExists");
    assert_refused(open(&[4, 4]).await, 409, "DuplicateSecurityGroupRuleInPost");
    assert_refused(open(&[]).await, 400, "HTTPBadRequest");
    assert_eq!(project.list("security_group_rule").await.len(), 4);
}

async fn a_rule_must_agree_with_itself(cloud: Cloud) {
    let project = cloud.project().await;
    let group = project.create("security_group", json!({})).await;
    for (fields, status, error_type) in [
        (json!({"remote_ip_prefix": "::/0"}), 400, "SecurityGroupRuleParameterConflict"),
        (
            json!({"remote_ip_prefix": "10.0.0.0/8", "remote_group_id": group["id"]}),
            400,
            "SecurityGroupMultipleRemoteEntites",
        ),
        (json!({"protocol": "ipv6-icmp"}), 400, "SecurityGroupEthertypeConflictWithProtocol"),
        (json!({"protocol": "pigeon"}), 400, "SecurityGroupRuleInvalidProtocol"),
        (json!({"port_range_min": 1, "port_range_max": 2}), 400, "SecurityGroupProtocolRequiredWithPorts"),
        (tcp(2, 1), 400, "SecurityGroupInvalidPortRange"),
        (tcp(1, 65536), 400, "SecurityGroupInvalidPortValue"),
        (json!({"remote_group_id": NO_SUCH_ID}), 404, "SecurityGroupNotFound"),
        (json!({"security_group_id": NO_SUCH_ID}), 404, "SecurityGroupNotFound"),
    ] {
        assert_refused(project.try_create("security_group_rule", ingress(&group, fields)).await, status, error_type);
    }
}

async fn a_deleted_group_takes_the_rules_that_refer_to_it(cloud: Cloud) {
    let project = cloud.project().await;
    let nodes = project.create("security_group", json!({})).await;
    let bastion = project.create("security_group", json!({})).await;
    project.create("security_group_rule", ingress(&bastion, json!({"remote_group_id": nodes["id"]}))).await;

    project.delete("security_group", &id(&nodes)).await;

    let bastion = project.show("security_group", &bastion).await;
    assert_eq!(each(&bastion["security_group_rules"], "direction"), ["egress", "egress"]);
}
