//! AWS is slow, eventually consistent and throttled. None of that may fail a Shoot, or double a resource.

use std::time::Duration;

use trowel_api::{
    Operation::{Delete, Reconcile},
    call_loop::End,
};
use trowel_sandbox::{Fault, aws::Throttle};

use crate::{
    infrastructure::PASSING,
    support::{
        assert_contains,
        aws::{
            Aws, LONG,
            shoot::{AwsShoot, Setup, zone},
        },
        faults::reply,
    },
};

const NOTHING: [&str; 0] = [];

fn count(writes: &[String], action: &str) -> usize {
    writes.iter().filter(|write| *write == action).count()
}

#[tokio::test]
async fn the_call_ends_while_nat_gateways_come_and_go() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.aws.configure(|options| (options.nat_gateway_creation, options.nat_gateway_deletion) = (LONG, LONG));
    shoot.zones(&[zone(0), zone(1)]);
    for _ in 0..3 {
        shoot.waits(Reconcile, "is pending").await;
    }
    assert_eq!(shoot.status()["providerStatus"], serde_json::Value::Null);
    shoot.aws.configure(|options| options.nat_gateway_creation = Duration::ZERO);
    shoot.reconcile().await;
    assert_eq!(count(&shoot.writes(), "CreateNatGateway"), 2);

    for _ in 0..3 {
        shoot.waits(Delete, "AWS is deleting nat-").await;
    }
    shoot.aws.configure(|options| options.nat_gateway_deletion = Duration::ZERO);
    shoot.delete().await;
    assert_eq!(count(&shoot.writes(), "DeleteNatGateway"), 2);
    assert_eq!(shoot.aws.summary().await.labels(), NOTHING);
}

#[tokio::test]
async fn a_nat_gateway_that_fails_is_reported_and_then_replaced() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.aws.configure(|options| options.failing_nat_gateways = 2);
    for _ in 0..2 {
        let failure = shoot.finish(Reconcile).await.err().unwrap();
        assert_contains(failure.message, "has failed with");
    }
    shoot.reconcile().await;
    assert_eq!(shoot.aws.census().await, AwsShoot::running(Aws::simulated().await).await.aws.census().await);
}

#[tokio::test]
async fn a_resource_that_is_too_young_to_be_found_is_waited_for() {
    for setup in [Setup::Everything, Setup::UsersVpc] {
        let mut reference = AwsShoot::set_up(setup).await;
        reference.reconcile().await;
        let mut shoot = AwsShoot::set_up(setup).await;
        // The user's own resources are old by now.
        tokio::time::sleep(Duration::from_millis(200)).await;
        let empty = shoot.aws.census().await;
        shoot.aws.configure(|options| {
            (options.new_resource_lag, options.file_system_delay) =
                (Duration::from_millis(200), Duration::from_millis(200));
        });
        shoot.finish(Reconcile).await.unwrap();
        assert_eq!(shoot.aws.census().await, reference.aws.census().await, "{setup:?}");
        shoot.delete().await;
        assert_eq!(shoot.aws.census().await, empty, "{setup:?}");
    }
}

#[tokio::test]
async fn a_deletion_does_not_end_while_what_was_just_made_is_not_listed() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.aws.configure(|options| options.new_resource_lag = LONG);
    while count(&shoot.writes(), "CreateVpc") == 0 {
        assert!(matches!(shoot.run(Reconcile).await.end, End::Wait(_)));
    }
    for _ in 0..3 {
        shoot.waits(Delete, "does not list it yet").await;
    }
    shoot.aws.configure(|options| options.new_resource_lag = Duration::ZERO);
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), NOTHING);
}

#[tokio::test]
async fn a_throttled_cluster_is_created_and_deleted_with_no_failure() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.aws.configure(|options| options.throttle = Some(Throttle { burst: 2, per_second: 5 }));
    shoot.zones(&[zone(0), zone(1), zone(2)]).finish(Reconcile).await.unwrap();
    assert!(count(&shoot.writes(), "CreateSubnet") > 9, "nothing was throttled");
    assert_eq!(shoot.aws.summary().await.labels().iter().filter(|label| label.starts_with("subnet<")).count(), 9);
    shoot.delete().await;
    assert_eq!(shoot.aws.summary().await.labels(), NOTHING);
}

#[tokio::test]
async fn the_plan_foresees_the_quota_and_the_rights_that_a_reconcile_runs_into() {
    let mut shoot = AwsShoot::simulated().await;
    shoot.aws.configure(|options| options.quotas = [("addresses".to_owned(), 1)].into());
    assert_contains(shoot.zones(&[zone(0), zone(1)]).plan(Reconcile).await.warnings.concat(), "elastic IPs");
    shoot.fails(Reconcile, "ERR_INFRA_QUOTA_EXCEEDED", "AddressLimitExceeded").await;

    let mut shoot = AwsShoot::simulated().await;
    let user = shoot.aws.user_allowed(&["ec2:*", "iam:Get*", "iam:SimulatePrincipalPolicy"]).await;
    shoot
        .credentials(serde_json::json!({"accessKeyID": user.access_key_id, "secretAccessKey": user.secret_access_key}));
    assert_contains(shoot.plan(Reconcile).await.warnings.concat(), "iam:CreateRole");
    shoot.fails(Reconcile, "ERR_INFRA_UNAUTHORIZED", "CreateRole").await;
}

#[tokio::test]
async fn an_outage_carries_only_the_code_that_fails_no_shoot() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    let status = shoot.status().clone();
    shoot.aws.simulator().intercept(|_| reply(503, &"no healthy upstream".into()));
    shoot.fails(Reconcile, PASSING, "503").await;
    assert_eq!(shoot.status(), &status);
}

#[tokio::test]
async fn the_refusals_with_which_ec2_shows_its_lag_fail_nothing() {
    let mut shoot = AwsShoot::simulated().await;
    let mut refusals = vec![("CreateRoute", "InvalidParameterValue"), ("ReleaseAddress", "AuthFailure")];
    shoot.aws.simulator().intercept(move |request| {
        let Some(place) = refusals.iter().position(|(action, _)| request.action() == *action) else {
            return Fault::None;
        };
        let code = refusals.remove(place).1;
        reply(400, &format!("<Response><Errors><Error><Code>{code}</Code></Error></Errors></Response>").into())
    });
    shoot.aws.configure(|options| options.ipv6_association = Duration::from_millis(300));
    shoot.ip_families(&["IPv6"]).reconcile().await;
    shoot.delete().await;
    assert_eq!(count(&shoot.writes(), "ReleaseAddress"), 2);
}
