//! What is particular to Azure.

mod protocol;
mod sharing;

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    call_loop::End,
    time,
    v1::Wait,
};
use trowel_sandbox::Fault;

use crate::{
    infrastructure::{DEPENDENCIES, PASSING},
    support::{
        assert_contains,
        azure::id,
        faults::Gate,
        kubermatic::{
            Site,
            legacy::{Era, azure_rule},
        },
        read_json, upstream_data,
    },
};

async fn running() -> Site {
    let mut site = Site::simulated("azure").await;
    site.reconcile().await;
    site
}

async fn wait(site: &mut Site, earlier: Option<Wait>) -> Wait {
    match site.call(Reconcile, false, earlier.and_then(|wait| wait.continuation)).await.end {
        End::Wait(wait) => wait,
        _ => panic!("it does not wait"),
    }
}

/// As another controller does: reads, changes and writes the whole resource.
async fn edit(site: &Site, path: &str, change: impl FnOnce(&mut Value)) {
    let mut resource = site.azure().get(path).await.unwrap();
    change(&mut resource);
    site.azure().put(path, resource).await;
}

fn add_rule(name: &str, priority: u16) -> impl FnOnce(&mut Value) {
    move |group| {
        group["properties"]["securityRules"].as_array_mut().unwrap().push(azure_rule(name, priority, json!({})))
    }
}

#[tokio::test]
async fn a_new_cluster_gets_what_kubermatic_would_give_it() {
    let mut site = Site::simulated("azure").await;
    site.dual_stack().node_ports_from(&["192.0.2.0/24", "2001:db8::/32", "198.51.100.0/24"]).reconcile().await;
    let expected = [
        "availabilitySets kubernetes-<c> <c>",
        "networkSecurityGroups kubernetes-<c> <c>",
        "resourceGroups kubernetes-<c> <c>",
        "routeTables kubernetes-<c> <c>",
        "rule icmp_by_allow_all 800 Allow Icmp * *",
        "rule node_ports_ingress 400 Allow * 30000-32767 192.0.2.0/24,198.51.100.0/24",
        "rule node_ports_ingress_ipv6 401 Allow * 30000-32767 2001:db8::/32",
        "rule outbound_allow_all 100 Allow * * *",
        "rule ssh_ingress 100 Allow Tcp 22 *",
        "subnet kubernetes-<c> 10.0.0.0/16,fd00::/64 kubernetes-<c>",
        "virtualNetworks kubernetes-<c> <c>",
    ];
    assert_eq!(site.census().await, expected);
    let claims = ["availability-set", "resource-group", "route-table", "security-group", "subnet", "vnet"];
    assert_eq!(site.claims(), claims.map(|claim| format!("azure-{claim}")));
}

#[tokio::test]
async fn a_set_has_kubermatics_count_of_fault_domains_in_every_region_and_can_be_declined() {
    let site = Site::simulated("azure").await;
    let mut declined = site.neighbour();
    declined.set(json!({"assignAvailabilitySet": false})).reconcile().await;
    assert_eq!((declined.lines("availabilitySets").await.len(), declined.claims().len()), (0, 5));

    let Some(table) = upstream_data("kubermatic/azure/fault-domains.json") else { return };
    let regions =
        read_json(table).as_object().unwrap().clone().into_iter().chain([("New Region".to_owned(), json!(2))]);
    for (region, count) in regions {
        let mut site = site.neighbour();
        site.datacenter(json!({"azure": {"location": region}}));
        let claimed = wait(&mut site, None).await;
        wait(&mut site, Some(claimed)).await;
        let set = site.azure().get(&site.azure_path("availabilitySets")).await.unwrap();
        assert_eq!(set["properties"]["platformFaultDomainCount"], count, "{region}");
    }
}

#[tokio::test]
async fn a_repair_keeps_other_controllers_rules_routes_subnets_and_tags() {
    let mut site = running().await;
    let [group, vnet, table] =
        ["networkSecurityGroups", "virtualNetworks", "routeTables"].map(|it| site.azure_path(it));
    let subnet = format!("{vnet}/subnets/{}", site.default_name());
    edit(&site, &group, add_rule("a-load-balancers", 401)).await;
    edit(&site, &vnet, |vnet| {
        vnet["tags"]["cost-centre"] = json!("42");
        vnet["properties"]["addressSpace"]["addressPrefixes"] = json!(["10.0.0.0/16", "10.1.0.0/16"]);
    })
    .await;
    site.azure().put(&format!("{vnet}/subnets/theirs"), json!({"properties": {"addressPrefix": "10.1.0.0/24"}})).await;
    edit(&site, &subnet, |subnet| subnet["properties"]["networkSecurityGroup"] = json!({"id": id(&group)})).await;
    site.assert_settled().await;

    edit(&site, &subnet, |subnet| drop(subnet["properties"].as_object_mut().unwrap().remove("routeTable"))).await;
    site.azure().delete(&table).await;
    let repairs = ["created route table", "updated security group", "updated subnet", "updated virtual network"];
    assert_eq!(site.dual_stack().plan(Reconcile).await.done().cloud_changes(), repairs);
    assert_eq!(site.reconcile().await.cloud_changes(), repairs);
    let census = site.census().await.join("\n");
    for kept in
        ["rule a-load-balancers 401", "rule node_ports_ingress_ipv6 402", "subnet theirs", "fd00::/64 kubernetes-<c>"]
    {
        assert_contains(&census, kept);
    }
    assert_eq!(site.azure().get(&vnet).await.unwrap()["tags"]["cost-centre"], "42");
    assert!(site.azure().get(&subnet).await.unwrap()["properties"]["networkSecurityGroup"].is_object());
    site.assert_settled().await;
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
async fn a_rule_that_is_added_between_our_read_and_our_write_stays() {
    let mut site = running().await;
    let gate = Gate::default();
    let held = gate.clone();
    let other = site.clone();
    site.simulator()
        .intercept(move |request| if request.is_write() { Fault::HoldRequest(held.hold()) } else { Fault::None });
    let interfere = async {
        gate.reached().await;
        edit(&other, &other.azure_path("networkSecurityGroups"), add_rule("late", 500)).await;
        gate.open();
    };
    tokio::join!(site.node_ports_from(&["192.0.2.0/24"]).reconcile(), interfere);
    assert_eq!(site.lines("rule late").await.len(), 1);
    assert_contains(site.lines("rule node_ports_ingress").await.join(""), "192.0.2.0/24");
}

#[tokio::test]
async fn the_users_resources_are_left_as_they_are() {
    let mut site = Site::simulated("azure").await;
    let mut owner = site.neighbour();
    owner.build_as_go_does(Era::Today).await;
    let before = site.inventory().await;
    let theirs = owner.default_name();

    let mut guest = site.neighbour();
    guest.set(json!({"vnetResourceGroup": theirs, "vnet": theirs})).fails(DEPENDENCIES, "has no such subnet").await;
    guest.set(json!({"subnet": theirs})).reconcile().await;
    assert_eq!(
        guest.claims(),
        ["azure-availability-set", "azure-resource-group", "azure-route-table", "azure-security-group"]
    );
    guest.delete().await;

    site.set(json!({"resourceGroup": theirs, "securityGroup": theirs}))
        .node_ports_from(&["192.0.2.0/24"])
        .reconcile()
        .await;
    assert_eq!(site.claims(), ["azure-availability-set", "azure-route-table", "azure-subnet", "azure-vnet"]);
    site.assert_settled().await;
    site.delete().await;
    assert_eq!(site.inventory().await, before);
}

#[tokio::test]
async fn a_long_operation_is_a_wait_that_writes_nothing_twice() {
    let mut site = Site::simulated("azure").await;
    site.simulator().configure(|options| {
        options.azure.operation_time = Duration::from_secs(3600);
        options.azure.retry_after = Some(7);
    });
    let claimed = wait(&mut site, None).await;
    let started = wait(&mut site, Some(claimed)).await;
    assert_eq!((time::delay(started.delay).as_secs(), site.writes().len()), (7, 5));
    assert_contains(&started.message, "waiting for Azure to finish");
    // With its continuation, and as after a restart.
    wait(&mut site, Some(started)).await;
    wait(&mut site, None).await;
    assert!(site.writes().is_empty());

    site.simulator().configure(|options| options.azure.operation_time = Duration::ZERO);
    assert_eq!(site.reconcile().await.cloud_changes(), ["created subnet"]);
}

#[tokio::test]
async fn a_failed_operation_gives_its_cause_and_is_made_again() {
    let mut site = Site::simulated("azure").await;
    site.simulator().configure(|options| options.azure.failing = Some("routeTables".to_owned()));
    let saying = format!("route table {}: Azure's operation ended with", site.default_name());
    site.fails(PASSING, &saying).await;
    site.simulator().configure(|options| options.azure.failing = None);
    assert_eq!(site.reconcile().await.cloud_changes(), ["created subnet", "updated route table"]);
}

#[tokio::test]
async fn an_operation_that_has_ended_with_try_again_is_not_asked_about_twice() {
    let mut site = Site::simulated("azure").await;
    let failed = json!({"status": "Failed", "error": {"code": "RetryableError", "message": "An error occurred."}});
    site.simulator().intercept(move |request| {
        if request.path.contains("/operations/") { crate::support::faults::reply(200, &failed) } else { Fault::None }
    });
    site.reconcile().await;
    let mut polls = site.simulator().take_requests();
    polls.retain(|request| request.path.contains("/operations/"));
    let distinct = std::collections::BTreeSet::from_iter(polls.iter().map(|request| &request.path));
    assert!(!polls.is_empty() && distinct.len() == polls.len(), "{polls:#?}");
}

#[tokio::test]
async fn throttling_is_a_wait_for_as_long_as_azure_asks() {
    let mut site = running().await;
    let body = json!({"error": {"code": "SubscriptionRequestsThrottled", "message": "slow down"}}).to_string();
    site.simulator().take_requests();
    site.simulator().intercept(move |_| Fault::Reply {
        status: 429,
        headers: vec![("retry-after".into(), "120".into())],
        body: body.clone(),
    });
    assert_eq!(time::delay(wait(&mut site, None).await.delay).as_secs(), 120);
    assert!(site.simulator().take_requests().len() <= 6);
}

#[tokio::test]
async fn a_pause_holds_for_the_throttled_subscription_but_not_for_another_nor_after_a_lock() {
    const OTHER: &str = "00000000-0000-0000-0000-00000000000c";
    let cases = [
        ("SubscriptionRequestsThrottled", None, true),
        ("SubscriptionRequestsThrottled", Some(OTHER), false),
        ("RetryableErrorDueToAnotherOperation", None, false),
    ];
    for (code, subscription, is_held) in cases {
        let mut site = running().await;
        let body = json!({"error": {"code": code, "message": "wait"}}).to_string();
        site.simulator().intercept(move |_| Fault::Reply {
            status: 429,
            headers: vec![("retry-after".into(), "120".into())],
            body: body.clone(),
        });
        wait(&mut site, None).await;
        site.simulator().clear_intercept();
        site.simulator().take_requests();
        if let Some(id) = subscription {
            site.credentials(json!({"subscriptionID": id}));
            site.amend(json!({"metadata": {"annotations": {"trowel/azure-subscription": id}}}));
        }
        site.call(Reconcile, false, None).await;
        let asked = site.simulator().take_requests().iter().any(|request| request.path.contains("/subscriptions/"));
        assert_eq!(asked, !is_held, "{code} {subscription:?}");
    }
}

#[tokio::test]
async fn a_new_subscription_is_registered_for_what_it_needs() {
    let mut site = Site::simulated("azure").await;
    site.simulator().configure(|options| options.azure.registered = false);
    site.reconcile().await;
    assert!(site.writes().iter().any(|write| write.path.ends_with("/Microsoft.Compute/register")));
}

#[tokio::test]
async fn the_token_follows_no_operation_to_another_host() {
    let mut site = Site::simulated("azure").await;
    let elsewhere = Site::simulated("azure").await;
    let mut claimed = wait(&mut site, None).await;
    claimed
        .continuation
        .as_mut()
        .unwrap()
        .operations
        .insert("x".to_owned(), elsewhere.simulator().azure_url() + "/operation");
    wait(&mut site, Some(claimed)).await;
    assert!(elsewhere.simulator().take_requests().is_empty());
}

#[tokio::test]
async fn an_interface_in_the_subnet_is_named_and_holds_the_resource_group() {
    let mut site = running().await;
    let subnet = id(&format!("{}/subnets/{}", site.azure_path("virtualNetworks"), site.default_name()));
    let configuration = json!([{"name": "primary", "properties": {"subnet": {"id": subnet}}}]);
    let interface = site.azure_path("networkInterfaces");
    site.azure()
        .put(&interface, json!({"location": "westeurope", "properties": {"ipConfigurations": configuration}}))
        .await;
    let failure = site.run(Delete).await.failed(DEPENDENCIES, "InUseSubnetCannotBeDeleted");
    assert_contains(&failure.blockers[0].id, &interface);
    assert!(site.claims().contains(&"azure-resource-group"));
    site.azure().delete(&interface).await;
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}
