//! What is particular to OpenStack, but for its routers.

use serde_json::{Value, json};
use trowel_api::Operation::{Delete, Reconcile};
use trowel_sandbox::Service::Network;

use crate::{
    infrastructure::{CONFIGURATION, DEPENDENCIES, PASSING},
    support::{
        assert_contains,
        cloud::{Cloud, on_both_clouds, text},
        kubermatic::{Site, legacy::Era},
    },
};

on_both_clouds!(
    a_new_cluster_gets_what_kubermatic_would_give_it,
    what_is_lost_is_repaired_and_the_users_rules_stay,
    a_named_network_that_does_not_exist_is_made_once_under_that_name,
    the_users_resources_are_left_as_they_are,
    subnets_take_their_ranges_from_the_spec_or_a_pool,
    a_strangers_port_is_named_and_nothing_is_detached,
    every_kind_of_credential_logs_in,
    a_port_that_is_shut_in_kubermatics_group_is_not_opened_to_everybody,
);

async fn the(site: &Site, kind: &str, name: &str) -> Value {
    site.project().list(kind).await.into_iter().find(|it| it["name"] == name).unwrap()
}

async fn a_new_cluster_gets_what_kubermatic_would_give_it(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    let sources = json!({"cidrBlocks": ["192.0.2.0/24", "2001:db8::/32"]});
    site.datacenter(
        json!({"openstack": {"dnsServers": ["192.0.2.53", "2001:db8::53"], "nodePortsAllowedIPRange": sources}}),
    );
    // Only a list that is present and empty leaves the choice to the datacenter.
    site.dual_stack().node_ports_from(&[]).reconcile().await;
    let expected = [
        "gateway kubernetes-<c>",
        "interface kubernetes-<c>",
        "interface kubernetes-<c>-ipv6",
        "network kubernetes-<c>",
        "router kubernetes-<c>",
        "rule -1 * group",
        "rule -1 * group",
        "rule icmp * 0.0.0.0/0",
        "rule ipv6-icmp * ::/0",
        "rule tcp 22 0.0.0.0/0",
        "rule tcp 22 ::/0",
        "rule tcp 30000 192.0.2.0/24",
        "rule tcp 30000 2001:db8::/32",
        "rule udp 30000 192.0.2.0/24",
        "rule udp 30000 2001:db8::/32",
        "security_group kubernetes-<c>",
        "subnet kubernetes-<c>",
        "subnet kubernetes-<c>-ipv6",
        "tag cluster-id.k8c.io:<c>",
        "tag managed-by:kubermatic-kkp",
    ];
    assert_eq!(site.census().await, expected);
    let claims =
        "network-v2 router-subnet-link-ipv6 router-subnet-link-v2 router-v2 security-group subnet-ipv6 subnet-v2";
    assert_eq!(site.claims().join(" ").replace("openstack-", ""), claims);

    let name = site.default_name();
    let v4 = the(&site, "subnet", &name).await;
    let v6 = the(&site, "subnet", &format!("{name}-ipv6")).await;
    let router = the(&site, "router", &name).await;
    assert_eq!(
        [&v4, &v6, &router].map(|it| text(&it["id"])),
        ["subnetID", "ipv6SubnetID", "routerID"].map(|it| site.field(it))
    );
    assert_eq!(
        json!([v4["allocation_pools"], v4["dns_nameservers"]]),
        json!([[{"start": "192.168.1.2", "end": "192.168.1.254"}], ["192.0.2.53"]])
    );
    assert_eq!(
        json!([v6["cidr"], v6["ipv6_ra_mode"], v6["dns_nameservers"]]),
        json!(["fd00::/64", "dhcpv6-stateless", ["2001:db8::53"]])
    );
    let pool = &router["external_gateway_info"]["network_id"];
    let annotations = ["floating", "loadbalancer-floating"]
        .map(|it| (format!("kubermatic.k8c.io/openstack-{it}-ip-pool-id"), pool.clone()));
    let mut annotations = Value::from_iter(annotations);
    annotations["trowel/openstack-project"] = json!(site.project().id);
    annotations["trowel/openstack-region"] = json!("RegionOne");
    assert_eq!(site.cluster["metadata"]["annotations"], annotations);
}

async fn what_is_lost_is_repaired_and_the_users_rules_stay(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    site.node_ports_from(&["192.0.2.0/24"]).reconcile().await;
    let project = site.project().clone();
    let router = site.field("routerID");
    let group = the(&site, "security_group", &site.default_name()).await;
    let wide = json!({"security_group_id": group["id"], "direction": "ingress", "protocol": "tcp", "port_range_min": 30000, "port_range_max": 32767});
    project.create("security_group_rule", wide).await;
    let whole = site.census().await;

    let ssh =
        group["security_group_rules"].as_array().unwrap().iter().find(|rule| rule["port_range_min"] == 22).unwrap();
    project.delete("security_group_rule", &text(&ssh["id"])).await;
    project
        .ok(
            Network,
            "PUT",
            &format!("routers/{router}/remove_router_interface"),
            json!({"subnet_id": site.field("subnetID")}),
        )
        .await;
    project.delete("router", &router).await;
    let repairs = ["created router", "created router interface", "updated security group"];
    assert_eq!(site.plan(Reconcile).await.done().cloud_changes(), repairs);
    let ran = site.reconcile().await;
    assert_eq!((ran.cloud_changes(), site.census().await), (repairs.map(String::from).into(), whole));
    assert_contains(ran.warnings(), "does not ask for the rule tcp 30000-32767 from 0.0.0.0/0");
    assert_ne!(site.field("routerID"), router);
}

/// The Cluster names a network that does not exist yet, and the update that records its creation is lost.
async fn a_named_network_that_does_not_exist_is_made_once_under_that_name(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    site.set(json!({"network": "chosen"})).call(Reconcile, false, None).await;
    // Everything is made, and the patch that records it is lost.
    site.clone().reconcile().await;
    assert_eq!(
        (site.reconcile().await.cloud_changes(), site.lines("network").await),
        (vec![], vec!["chosen".to_owned()])
    );
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

async fn the_users_resources_are_left_as_they_are(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    let project = site.project().clone();
    let network = project.create("network", json!({"name": "theirs"})).await;
    let subnet = project
        .create(
            "subnet",
            json!({"name": "theirs", "network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"}),
        )
        .await;
    let router = project.create("router", json!({"name": "theirs"})).await;
    for name in ["a", "b"] {
        project.create("security_group", json!({"name": name})).await;
    }
    let before = site.census().await;
    site.set(json!({"network": "theirs", "securityGroups": "a, b", "routerID": router["id"]}));

    let mut with_own_subnet = site.neighbour();
    assert_eq!(with_own_subnet.reconcile().await.cloud_changes(), ["created router interface", "created subnet"]);
    project.update("subnet", &with_own_subnet.field("subnetID"), json!({"name": "renamed"})).await;
    with_own_subnet.set(json!({"subnetAllocationPool": "unused"})).assert_settled().await;
    with_own_subnet.delete().await;
    let mut unrouted = site.set(json!({"subnetID": subnet["id"]})).neighbour();
    unrouted.amend(json!({"metadata": {"annotations": {"reconciliation.kubermatic.k8c.io/skip-router": "True"}}}));
    assert_eq!((unrouted.reconcile().await.cloud_changes().len(), unrouted.claims().len()), (0, 0));

    assert_eq!(site.reconcile().await.cloud_changes(), ["created router interface"]);
    site.assert_settled().await;
    site.delete().await;
    assert_eq!(site.census().await, before);
}

async fn subnets_take_their_ranges_from_the_spec_or_a_pool(cloud: Cloud) {
    let mut base = Site::on_openstack(cloud).await;
    let pool = json!({"name": "pool", "prefixes": ["2001:db8:5::/60"], "default_prefixlen": 64});
    base.dual_stack().project().create("subnetpool", pool).await;
    for (fields, expected) in [
        (json!({"subnetCidr": "10.5.0.0/24", "ipv6SubnetCidr": "fd05::/64"}), ["10.5.0.2", "fd05::/64"]),
        (
            json!({"subnetAllocationPool": "192.168.1.10-192.168.1.20", "ipv6SubnetPool": "pool"}),
            ["192.168.1.10", "2001:db8:5::/64"],
        ),
    ] {
        let mut site = base.neighbour();
        site.set(fields).reconcile().await;
        let v4 = the(&site, "subnet", &site.default_name()).await;
        let v6 = the(&site, "subnet", &(site.default_name() + "-ipv6")).await;
        assert_eq!([&v4["allocation_pools"][0]["start"], &v6["cidr"]], expected);
    }
    for (field, value) in
        [("subnetCidr", "10.5.0.0"), ("ipv6SubnetCidr", "10.5.0.0/24"), ("subnetAllocationPool", "10.0.0.1-10.0.0.9")]
    {
        base.neighbour()
            .set(json!({"subnetCidr": "10.5.0.0/24"}))
            .set(json!({field: value}))
            .fails(CONFIGURATION, &format!("spec.cloud.openstack.{field}: "))
            .await;
    }
}

async fn a_strangers_port_is_named_and_nothing_is_detached(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    site.reconcile().await;
    let network = the(&site, "network", &site.default_name()).await;
    let port = text(
        &site.project().create("port", json!({"network_id": network["id"], "device_owner": "compute:nova"})).await["id"],
    );
    assert_eq!(site.run(Delete).await.failed(DEPENDENCIES, "in use by what is not the cluster's").blockers[0].id, port);
    assert_eq!((site.lines("interface").await.len(), site.claims().len()), (1, 5));
    site.project().delete("port", &port).await;
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

async fn a_port_that_is_shut_in_kubermatics_group_is_not_opened_to_everybody(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    site.build_as_go_does(Era::Before2020).await;
    let rules = site.project().list("security_group_rule").await;
    site.project()
        .delete("security_group_rule", &text(&rules.iter().find(|it| it["port_range_min"] == 22).unwrap()["id"]))
        .await;
    assert_contains(site.reconcile().await.warnings(), "has no rule tcp 30000-32767 from 0.0.0.0/0");
    assert_eq!(site.lines("rule").await, ["-1 * group", "icmp * 0.0.0.0/0"]);
    for source in ["192.0.2.0/24", "0.0.0.0/0"] {
        assert_eq!(site.node_ports_from(&[source]).reconcile().await.warnings(), "");
        assert_eq!(site.lines("rule tcp").await, [format!("30000 {source}")]);
    }
}

async fn every_kind_of_credential_logs_in(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    site.reconcile().await;
    let project = site.project().clone();
    let credential = project.application_credential().await;
    let application =
        json!({"applicationCredentialID": credential.id, "applicationCredentialSecret": credential.secret});
    let wrong = json!({"password": "wrong"});
    for (inline, in_secret) in [
        (json!({}), crate::support::merged(application.clone(), wrong.clone())),
        (application, wrong.clone()),
        (json!({}), json!({"token": project.token(), "password": "wrong"})),
        (json!({"useToken": true, "token": project.token()}), wrong.clone()),
        (json!({"password": project.password}), wrong),
        (json!({}), json!({"project": null, "tenant": project.name})),
        (json!({}), json!({"project": "wrong", "tenantID": project.id})),
    ] {
        site.clone().set(inline).credentials(in_secret).assert_settled().await;
    }
}

#[tokio::test]
async fn the_ca_bundle_is_what_keystone_and_neutron_are_trusted_by() {
    let (cloud, authority) = Cloud::with_private_ca().await;
    let (_, stranger) = Cloud::with_private_ca().await;
    let mut site = Site::on_openstack(cloud).await;
    let bundle = |pem: &str| {
        let metadata = json!({"namespace": "kubermatic", "name": "ca-bundle"});
        vec![json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca-bundle.pem": pem}})]
    };
    for others in [Vec::new(), bundle(&stranger)] {
        site.others = others;
        site.fails(PASSING, "invalid peer certificate").await;
    }
    site.others = bundle(&format!("# a comment\r\n{stranger}{authority}"));
    site.reconcile().await;
}
