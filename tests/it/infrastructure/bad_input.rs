//! Input that cannot be understood, or that is meant to do harm, is an error and writes nothing.

use serde_json::{Value, json};
use tonic::Code;
use trowel_api::{Operation, patch};

use super::{CONFIGURATION, PLATFORM};
use crate::support::{assert_contains, world::World};

#[tokio::test]
async fn a_damaged_shoot_is_refused_by_field_but_can_be_deleted() {
    let mut world = World::simulated().await;
    world.shoot.dual_stack();
    world.reconcile().await;
    world.simulator().take_requests();
    let networking = |networking: Value| json!({"spec": {"networking": networking}});
    let rotation = json!({"certificateAuthorities": {"lastInitiationTime": "yesterday"}});
    let cases = [
        (json!({"spec": null}), "spec: is required"),
        (networking(json!([])), "spec.networking: must be an object"),
        (networking(json!({"ipFamilies": "IPv4,IPv6"})), "spec.networking.ipFamilies: must be a list"),
        (networking(json!({"ipFamilies": ["IPv4", "ipv6"]})), "spec.networking.ipFamilies[1]: must be IPv4 or IPv6"),
        (networking(json!({"pods": "100.96.0.0"})), "spec.networking.pods: must be a CIDR"),
        (json!({"spec": {"hibernation": {"enabled": "true"}}}), "spec.hibernation.enabled: must be true or false"),
        (json!({"status": {"constraints": {}}}), "status.constraints: must be a list"),
        (
            json!({"status": {"credentials": {"rotation": rotation}}}),
            "status.credentials.rotation.certificateAuthorities.lastInitiationTime: must be a time",
        ),
        (json!({"spec": "garbage"}), "spec: must be an object"),
    ];
    let whole = world.shoot.clone();
    for (damage, message) in cases {
        world.shoot = whole.clone();
        patch::apply(&mut world.shoot.cluster["spec"]["shoot"], &damage);
        for operation in [Operation::Reconcile, Operation::Restore] {
            let refusal = world.service.open(operation, world.shoot.request()).await.unwrap_err();
            assert_eq!(refusal.code(), Code::InvalidArgument);
            assert_contains(refusal.message(), format!("cluster.spec.shoot.{message}"));
        }
    }
    assert!(world.simulator().take_requests().is_empty());
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn each_other_damaged_input_is_blamed_on_its_writer() {
    let mut world = World::simulated().await;
    let overlay = |config: Value| json!({"spec": {"shoot": {"spec": {"networking": {"providerConfig": config}}}}});
    let stored = |status: Value| json!({"status": {"providerStatus": status}});
    let cases = [
        (overlay(json!({"overlay": {"enabled": "false"}})), json!({}), CONFIGURATION, "overlay.enabled: must be true"),
        (overlay(json!({"overlay": false})), json!({}), CONFIGURATION, "providerConfig.overlay: must be an object"),
        (overlay(json!("text")), json!({}), CONFIGURATION, "networking.providerConfig: must be an object"),
        (json!({}), stored(json!("text")), PLATFORM, "status.providerStatus: must be an object"),
        (json!({}), stored(json!({"node": {"keyName": 1}})), PLATFORM, "providerStatus.node.keyName: must be a text"),
        (json!({}), json!({"spec": {"sshPublicKey": "!"}}), PLATFORM, "spec.sshPublicKey: must be an OpenSSH"),
    ];
    let whole = world.shoot.clone();
    for (cluster, infrastructure, code, message) in cases {
        world.shoot = whole.clone();
        patch::apply(&mut world.shoot.cluster, &cluster);
        patch::apply(&mut world.shoot.infrastructure, &infrastructure);
        world.reconcile_fails(code, message).await;
    }
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_pattern_over_the_limit_is_refused_before_any_request() {
    let mut world = World::simulated().await;
    world.simulator().take_requests();
    for pattern in [format!("~{}", r"\w".repeat(400_000)), format!("~(?i){}", r"[\s\S]".repeat(6600))] {
        let pools = json!([{"name": "public", "region": "RegionOne", "defaultFloatingSubnet": pattern}]);
        world.shoot.profile(json!({"constraints": {"floatingPools": pools}}));
        world.shoot.config(json!({"floatingPoolSubnetName": null}));
        world.reconcile_fails(PLATFORM, "the limit is 4096; check the CloudProfile's defaultFloatingSubnet").await;
        world.shoot.config(json!({"floatingPoolSubnetName": pattern}));
        world.reconcile_fails(CONFIGURATION, "the limit is 4096; check spec.providerConfig.floatingPoolSubnet").await;
    }
    assert!(world.simulator().take_requests().is_empty());
}

#[tokio::test]
async fn the_costliest_patterns_within_the_limit_get_an_answer() {
    let mut world = World::simulated().await;
    let cases = [
        (format!("~(?i){}", r"[\s\S]".repeat(680)), "matches none of"),
        (format!("~{}x", "(.?)".repeat(1000)), "matches none of"),
        (format!("~{}", ".{1000}".repeat(580)), "is not valid"),
        (format!("~{}", r"\PL".repeat(1300)), "is not valid"),
    ];
    for (pattern, verdict) in cases {
        world.shoot.config(json!({"floatingPoolSubnetName": pattern}));
        let failure = world.reconcile_fails(CONFIGURATION, verdict).await;
        assert_contains(failure.message, "check spec.providerConfig.floatingPoolSubnetName");
    }
    world.shoot.config(json!({"floatingPoolSubnetName": format!("~{}\\w{{1,200}}.*-b", "other|".repeat(600))}));
    world.reconcile().await;
}

#[tokio::test]
async fn a_profiles_pattern_that_matches_nothing_is_the_operators_fault() {
    let mut world = World::simulated().await;
    let pools = json!([{"name": "public", "region": "RegionOne", "defaultFloatingSubnet": "gone-*"}]);
    world.shoot.profile(json!({"constraints": {"floatingPools": pools}}));
    world.reconcile_fails(PLATFORM, "check the CloudProfile's defaultFloatingSubnet").await;
}
