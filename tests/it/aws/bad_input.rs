//! A wrong configuration or Secret gets an error that names the field, and no request.

use serde_json::json;
use trowel_api::Operation::Reconcile;

use crate::support::{
    aws::{
        Aws,
        shoot::{AwsShoot, zone},
    },
    merged,
};

const WRONG: &str = "ERR_CONFIGURATION_PROBLEM";

#[tokio::test]
async fn a_wrong_field_is_named() {
    let mut shoot = AwsShoot::simulated().await;
    let right = shoot.objects.subject.clone();
    let vpc = |fields| json!({"networks": {"vpc": fields}});
    let zones = |fields| json!({"networks": {"zones": [merged(zone(0), fields)]}});
    for (merge, saying) in [
        (json!({"kind": "WorkerConfig"}), "providerConfig.kind: must be InfrastructureConfig"),
        (json!({"enableEcrAccess": false}), "enableEcrAccess"),
        (json!({"networks": {"zones": []}}), "networks.zones: must have 1 to 64 zones"),
        (json!({"networks": {"nodesSecurityGroupID": "sg-1"}}), "nodesSecurityGroupID: needs networks.vpc.id"),
        (vpc(json!({"id": "vpc-1"})), "networks.vpc: must have either id or cidr"),
        (vpc(json!({"cidr": "10.250.0.0"})), "networks.vpc.cidr: must be an IPv4 range"),
        (vpc(json!({"gatewayEndpoints": ["s3&Action=x"]})), "gatewayEndpoints: must be names"),
        (vpc(json!({"ipv6IpamPool": {"id": "p", "cidrBlock": "2001:db8::/48"}})), "cidrBlock: must be an IPv6 /56"),
        (zones(json!({"name": "a/b"})), "zones[0].name"),
        (zones(json!({"public": null})), "zones[0].public: must be an IPv4 range"),
        (zones(json!({"workers": 7})), "zones[0].workers"),
        (zones(json!({"workersSubnetID": "subnet-1"})), "zones[0].workersSubnetID: needs networks.vpc.id"),
    ] {
        shoot.objects.subject = right.clone();
        shoot.config(merge).fails(Reconcile, WRONG, saying).await;
    }
    shoot.objects.subject = merged(right, json!({"spec": {"region": "evil.example/"}}));
    shoot.fails(Reconcile, WRONG, "spec.region").await;
    assert_eq!(shoot.requests().len(), 0);
}

#[tokio::test]
async fn wrong_credentials_are_named_and_never_shown() {
    let mut shoot = AwsShoot::simulated().await;
    for (values, code, saying) in [
        (json!({}), WRONG, "lacks the key accessKeyID"),
        (json!({"accessKeyID": "AKIASANDBOX"}), WRONG, "lacks the key secretAccessKey"),
        (json!({"token": "hush-hush", "config": "hush-hush"}), WRONG, "lacks the key roleARN"),
        (
            json!({"accessKeyID": "AKIASANDBOX", "secretAccessKey": "hush-hush"}),
            "ERR_INFRA_UNAUTHENTICATED",
            "cloudprovider",
        ),
    ] {
        shoot.credentials(values);
        assert!(!shoot.fails(Reconcile, code, saying).await.contains("hush-hush"));
    }
}

#[tokio::test]
async fn a_changed_range_is_refused_and_replaces_nothing() {
    let mut shoot = AwsShoot::running(Aws::simulated().await).await;
    shoot.zones(&[merged(zone(0), json!({"workers": "10.250.128.0/19"}))]);
    shoot.fails(Reconcile, WRONG, "zones[0].workers: cannot change").await;
    shoot.zones(&[zone(0)]).config(json!({"networks": {"vpc": {"cidr": "10.250.0.0/17"}}}));
    shoot.fails(Reconcile, WRONG, "networks.vpc.cidr: cannot change").await;
    assert_eq!(shoot.writes(), [""; 0]);
}
