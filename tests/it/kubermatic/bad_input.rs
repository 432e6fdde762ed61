//! What a cluster's owner can get wrong. Each fault names its cause, and changes and loses nothing.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    memory::Memory,
};
use trowel_kubermatic::Cluster;

use super::on_every_cloud;
use crate::{
    infrastructure::{CONFIGURATION, DEPENDENCIES, PLATFORM, UNAUTHENTICATED},
    support::{
        assert_contains,
        kubermatic::{CLOUDS, Site},
        merged,
    },
};

on_every_cloud!(a_wrong_secret_is_refused_and_never_repeated, what_is_named_and_missing_is_never_made_in_its_place);

fn secret_key(site: &Site) -> &'static str {
    match site.key {
        "aws" => "secretAccessKey",
        "azure" => "clientSecret",
        _ => "password",
    }
}

#[tokio::test]
async fn a_mistake_in_a_live_cluster_is_named_before_any_request() {
    for key in CLOUDS {
        let mut live = Site::simulated(key).await;
        live.reconcile().await;
        live.simulator().take_requests();
        let own = |fields: Value| json!({"spec": {"cloud": {key: fields}}});
        let ranges = format!("spec.cloud.{key}.nodePortsAllowedIPRanges.cidrBlocks[0]: \"10.0.0.0/33\" is not a CIDR");
        for (change, saying) in [
            (
                json!({"spec": {"cloud": {"dc": "atlantis"}}}),
                "spec.cloud.dc: the Seed demo has no datacenter \"atlantis\"",
            ),
            (own(json!({"nodePortsAllowedIPRanges": {"cidrBlocks": ["10.0.0.0/33"]}})), &ranges),
            (
                own(json!({"nodePortsAllowedIPRange": "everywhere"})),
                "nodePortsAllowedIPRange: \"everywhere\" is not a CIDR",
            ),
            (
                json!({"spec": {"componentsOverride": {"apiserver": {"nodePortRange": "9-1"}}}}),
                "nodePortRange: \"9-1\" is not a port range",
            ),
            (
                json!({"spec": {"clusterNetwork": {"pods": {"cidrBlocks": ["x"]}}}}),
                "spec.clusterNetwork.pods.cidrBlocks[0]",
            ),
            (
                own(json!({"credentialsReference": {"name": "gone"}})),
                "credentialsReference: there is no Secret kubermatic/gone",
            ),
            (own(json!({"credentialsReference": null})), "is required, or else a credentialsReference"),
            (own(json!({secret_key(&live): 1234})), "must be a string; put it in quotes"),
            (
                json!({"metadata": {"annotations": {"trowel/cloud-migration-revision": "one"}}}),
                "must be \"0\", \"1\" or \"2\"",
            ),
        ] {
            let mut site = live.clone();
            let sent = site.amend(change).cluster.clone();
            site.fails(CONFIGURATION, saying).await;
            assert_eq!(site.cluster, sent);
        }
        let secret = secret_key(&live);
        live.credentials(json!({secret: null})).fails(CONFIGURATION, &format!("lacks the key {secret}")).await;
        assert!(live.simulator().take_requests().is_empty());
    }
}

#[tokio::test]
async fn what_cannot_be_understood_is_never_read_as_absent() {
    for key in CLOUDS {
        let mut live = Site::simulated(key).await;
        live.dual_stack().node_ports_from(&["192.0.2.0/24"]).reconcile().await;
        live.simulator().take_requests();
        let own = |fields: Value| json!({"spec": {"cloud": {key: fields}}});
        let written = match key {
            "aws" => "securityGroupID",
            "azure" => "vnet",
            _ => "subnetID",
        };
        let misspelt_key = json!({"cidrBlocks": null, "cidrs": ["192.0.2.0/24"]});
        let of_a_reconcile = [
            (json!({"spec": {"clusterNetwork": "garbage"}}), "spec.clusterNetwork: must be a map"),
            (json!({"spec": {"componentsOverride": [1]}}), "spec.componentsOverride: must be a map"),
            (json!({"spec": {"componentsOverride": {"apiserver": 7}}}), "apiserver: must be a map"),
            (json!({"status": "garbage"}), "status: must be a map"),
            (own(json!({"nodePortsAllowedIPRanges": misspelt_key})), "must be a map with the key cidrBlocks"),
            (own(json!({"nodePortsAllowedIpRanges": {}})), "nodePortsAllowedIpRanges: is not a known field"),
            (own(json!({"nodePortsAllowedIPRange": " "})), "is not a CIDR"),
            (json!({"metadata": {"annotations": {"trowel/node-port-rules": "x"}}}), "trowel/node-port-rules: \"x\""),
        ];
        let of_a_deletion_too = [
            (json!({"metadata": {"finalizers": "garbage"}}), "metadata.finalizers: must be a list"),
            (json!({"metadata": {"annotations": ["garbage"]}}), "metadata.annotations: must be a map"),
            (json!({"metadata": {"annotations": {"a": true}}}), "metadata.annotations.a: must be a string"),
            (own(json!("garbage")), "must be a map"),
            (own(json!({written: 7})), "must be a string"),
            (own(json!({"credentialsReference": "name"})), "credentialsReference: must be a map"),
        ];
        for (change, saying) in of_a_reconcile.iter().chain(&of_a_deletion_too) {
            let mut site = live.clone();
            // As the shim and the command line send it.
            site.cluster = Cluster(&site.amend(change.clone()).cluster).excerpt();
            let ran = site.run(Reconcile).await;
            assert!(ran.reports.iter().all(|report| report.changes.is_empty()));
            ran.failed(CONFIGURATION, saying);
        }
        for (change, saying) in of_a_deletion_too {
            live.clone().amend(change).run(Delete).await.failed(CONFIGURATION, saying);
        }
        assert!(live.simulator().take_requests().is_empty());
    }
}

#[tokio::test]
async fn a_mistake_in_the_seed_is_blamed_on_the_platforms_operator() {
    for (key, place) in [("aws", "region"), ("azure", "location"), ("openstack", "authURL")] {
        let mut live = Site::simulated(key).await;
        live.reconcile().await;
        live.simulator().take_requests();
        for (datacenter, saying) in [
            (json!({key: {place: null}}), format!("{key}.{place}: is required")),
            (json!({key: {place: [1]}}), format!("{key}.{place}: must be a string")),
            (json!({key: "garbage"}), "names no provider".to_owned()),
            (json!({key: null, "hetzner": {}}), format!("has finalizers for {key}")),
        ] {
            for operation in [Reconcile, Delete] {
                live.clone().datacenter(datacenter.clone()).run(operation).await.failed(PLATFORM, &saying);
            }
        }
        assert!(live.simulator().take_requests().is_empty());
    }
    let mut site = Site::simulated("openstack").await;
    site.node_ports_from(&[]);
    for (field, value) in [
        ("nodePortsAllowedIPRange", json!("192.0.2.0/24")),
        ("nodePortsAllowedIPRanges", json!({"cidrBlocks": ["192.0.2.0/24"]})),
        ("dnsServers", json!("192.0.2.53")),
    ] {
        site.clone().datacenter(json!({"openstack": {field: value}})).fails(PLATFORM, &format!("{field}: ")).await;
    }
}

async fn a_wrong_secret_is_refused_and_never_repeated(mut site: Site) {
    let key = secret_key(&site);
    let failure = site.credentials(json!({key: "hunter2"})).fails(UNAUTHENTICATED, key).await;
    let padded =
        site.credentials(json!({key: "hunter2\n"})).fails(UNAUTHENTICATED, "ends with a space or a line break").await;
    assert!(!failure.message.contains("hunter2") && !padded.message.contains("hunter2") && site.claims().is_empty());
}

async fn what_is_named_and_missing_is_never_made_in_its_place(site: Site) {
    const UUID: &str = "00000000-0000-4000-8000-000000000000";
    let named: &[(&str, &str)] = match site.key {
        "aws" => &[
            ("vpcID", "vpc-00000000000000000"),
            ("routeTableID", "rtb-00000000000000000"),
            ("securityGroupID", "sg-00000000000000000"),
            ("roleARN", "arn:aws:iam::000000000001:role/typo"),
        ],
        "azure" => &["resourceGroup", "vnetResourceGroup", "vnet", "subnet", "routeTable", "securityGroup"]
            .map(|it| (it, "typo")),
        _ => &[
            ("floatingIPPool", "typo"),
            ("loadBalancerFloatingIPPool", "typo"),
            ("securityGroups", "typo"),
            ("subnetID", UUID),
            ("routerID", "typo"),
        ],
    };
    let empty = site.census().await;
    for (field, name) in named {
        let mut site = site.neighbour();
        let saying = format!("spec.cloud.{}.{field} names it, but it does not exist", site.key);
        let failure = site.set(json!({*field: name})).fails(DEPENDENCIES, &saying).await;
        assert_contains(failure.message, name.rsplit('/').next().unwrap());
        assert!(!site.inventory().await.to_string().contains("typo"));
        site.delete().await;
        assert_eq!(site.census().await, empty, "{field}");
    }
}

#[tokio::test]
async fn a_name_stays_text_in_every_url() {
    for (key, field) in
        [("azure", "resourceGroup"), ("azure", "vnet"), ("openstack", "routerID"), ("aws", "securityGroupID")]
    {
        for name in ["../../tenants", "..", "a?api-version=1#", "*", "a&name=public"] {
            let mut site = Site::simulated(key).await;
            assert!(site.set(json!({field: name})).run(Reconcile).await.failure.is_some(), "{field}: {name}");
            let requests = site.simulator().take_requests();
            assert!(requests.iter().all(|it| !it.path.contains("..")
                && !it.query.contains("api-version=1")
                && !it.query.contains("&name=public")));
        }
    }
}

#[tokio::test]
async fn a_malformed_request_is_refused_with_its_field() {
    let site = Site::simulated("aws").await;
    for (change, field) in [
        (json!({"apiVersion": "extensions.gardener.cloud/v1alpha1"}), "cluster.apiVersion"),
        (json!({"kind": "Seed"}), "cluster.kind"),
        (json!({"metadata": {"name": "*"}}), "cluster.metadata.name"),
        (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), "cluster.metadata.deletionTimestamp"),
        (json!({"spec": "none"}), "cluster.spec.cloud"),
    ] {
        let mut objects = Memory::new(merged(site.cluster.clone(), change), []);
        let refused = site.step(Reconcile).run(&site.service.client, &mut objects, drop).await;
        assert_contains(refused.err().unwrap().to_string(), format!("(InvalidArgument): {field}: "));
    }
}
