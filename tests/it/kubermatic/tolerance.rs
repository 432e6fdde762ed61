//! What works on OpenStack under Kubermatic's own controller works under Trowel.

use serde_json::{Value, json};
use trowel_api::Operation::Reconcile;
use trowel_sandbox::{Fault, Request};

use crate::{
    infrastructure::CONFIGURATION,
    support::{
        assert_contains,
        cloud::text,
        faults::{neutron_error, reply},
        kubermatic::{Site, legacy::Era},
    },
};

const NO_SUCH_ID: &str = "00000000-0000-4000-8000-000000000000";

/// A running cluster from before router tags.
async fn made_by_kubermatic(era: Era) -> Site {
    let mut site = Site::simulated("openstack").await;
    site.build_as_go_does(era).await;
    site.route_as_go_does().await;
    let claims = ["network-v2", "router-subnet-link-v2", "router-v2", "security-group", "subnet-v2"];
    let finalizers = claims.map(|claim| format!("kubermatic.k8c.io/cleanup-openstack-{claim}"));
    site.amend(json!({"metadata": {"finalizers": finalizers}}));
    site
}

fn refuse(site: &Site, status: u16, error: &'static str, is_refused: impl Fn(&Request) -> bool + Send + 'static) {
    site.simulator().intercept(move |request| {
        if is_refused(request) { reply(status, &neutron_error(error, "refused")) } else { Fault::None }
    });
}

fn remove_tag_api(site: &Site) {
    site.simulator().intercept(|request| {
        if request.path.contains("/tags") {
            reply(404, &neutron_error("HTTPNotFound", "The resource could not be found."))
        } else if request.query.contains("tags=") {
            reply(400, &neutron_error("HTTPBadRequest", "['tags'] is invalid attribute for filtering"))
        } else {
            Fault::None
        }
    });
}

#[tokio::test]
async fn a_cluster_runs_and_is_deleted_where_neutron_has_no_tags() {
    let mut old = made_by_kubermatic(Era::Today).await;
    remove_tag_api(&old);
    assert_eq!(old.plan(Reconcile).await.done().cloud_changes(), [""; 0]);
    assert_eq!(old.reconcile().await.warnings(), "");
    assert!(old.writes().is_empty());
    old.delete().await;
    assert_eq!(old.census().await, [""; 0]);

    let mut new = Site::simulated("openstack").await;
    remove_tag_api(&new);
    assert_contains(new.reconcile().await.warnings(), "the router cannot be tagged");
    new.delete().await;
    assert_eq!(new.census().await, [""; 0]);
}

#[tokio::test]
async fn a_repair_that_kubermatic_would_not_make_may_be_refused() {
    let mut site = made_by_kubermatic(Era::Before2020).await;
    site.project().update("router", &site.field("routerID"), json!({"external_gateway_info": null})).await;
    refuse(&site, 403, "PolicyNotAuthorized", Request::is_write);
    site.repeated_writes = vec!["/routers/", "/security-group-rules"];
    let ran = site.reconcile().await;
    assert_eq!(ran.cloud_changes(), [""; 0]);
    assert_contains(ran.warnings(), format!("router {}: cannot update it", site.default_name()));
    assert_contains(ran.warnings(), format!("security group {}: cannot update it", site.default_name()));
}

#[tokio::test]
async fn a_cluster_needs_no_right_to_list_ports() {
    let mut site = made_by_kubermatic(Era::Today).await;
    refuse(&site, 403, "PolicyNotAuthorized", |request| request.path.ends_with("/ports"));
    site.repeated_writes = vec!["add_router_interface"];
    site.reconcile().await;
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
async fn a_neutron_without_descriptions_or_bulk_creates_gets_a_whole_cluster() {
    let mut whole = Site::simulated("openstack").await;
    whole.reconcile().await;
    let mut site = Site::simulated("openstack").await;
    site.simulator().intercept(|request| {
        let is_bulk = request.body.get("security_group_rules").is_some();
        // Security groups have always had one.
        let is_described = request.text.contains("description") && !request.path.ends_with("/security-groups");
        if is_bulk || is_described {
            reply(400, &neutron_error("HTTPBadRequest", "Unrecognized attribute(s) 'description'"))
        } else {
            Fault::None
        }
    });
    site.reconcile().await;
    assert_eq!(site.census().await, whole.census().await);
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
async fn a_router_or_an_ipv6_subnet_that_does_not_exist_is_replaced() {
    let mut site = Site::simulated("openstack").await;
    let ran = site.dual_stack().set(json!({"routerID": NO_SUCH_ID, "ipv6SubnetID": NO_SUCH_ID})).reconcile().await;
    for field in ["routerID", "ipv6SubnetID"] {
        assert_contains(ran.warnings(), format!("{field} does not exist, and is replaced"));
        assert_ne!(site.field(field), NO_SUCH_ID);
    }
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
async fn what_only_a_new_subnet_or_router_would_read_does_not_stop_a_running_cluster() {
    let skip_router = json!({"metadata": {"annotations": {"reconciliation.kubermatic.k8c.io/skip-router": "yes"}}});
    let mut site = made_by_kubermatic(Era::Today).await;
    site.set(json!({"subnetCidr": "x", "ipv6SubnetCidr": "x", "subnetAllocationPool": "x"}));
    site.amend(skip_router.clone()).reconcile().await;

    let mut new = Site::simulated("openstack").await;
    new.clone().amend(skip_router).fails(CONFIGURATION, r#"skip-router: must be "true" or "false""#).await;
    let ran = new.set(json!({"subnetAllocationPool": "10.0.0.1-10.0.0.9"})).reconcile().await;
    assert_contains(ran.warnings(), "without subnetCidr it is ignored");
}

#[tokio::test]
async fn the_subnet_says_which_network_it_is() {
    let mut site = Site::simulated("openstack").await;
    let mut guest = site.neighbour();
    site.reconcile().await;
    let network = text(&site.project().list("subnet").await[0]["network_id"]);
    site.project().update("network", &network, json!({"name": "renamed"})).await;
    let ran = site.reconcile().await;
    assert_eq!(ran.cloud_changes(), [""; 0]);
    assert_contains(ran.warnings(), r#"is in the network "renamed""#);

    guest.set(json!({"subnetID": site.field("subnetID")})).reconcile().await;
    assert_eq!(guest.field("network"), "renamed");
    guest.delete().await;
    site.delete().await;
    assert_eq!(site.census().await, [""; 0]);
}

#[tokio::test]
async fn a_security_group_may_have_a_comma_in_its_name() {
    let mut site = Site::simulated("openstack").await;
    site.project().create("security_group", json!({"name": "a,b"})).await;
    site.set(json!({"securityGroups": "a,b"})).reconcile().await;
    assert_eq!(site.lines("security_group").await, ["a,b"]);
}

#[tokio::test]
async fn the_users_ports_do_not_hold_the_clusters_ipv6_subnet() {
    let mut site = Site::simulated("openstack").await;
    let project = site.project().clone();
    let network = project.create("network", json!({"name": "theirs"})).await;
    let subnet = json!({"name": "theirs", "network_id": network["id"], "ip_version": 4, "cidr": "10.9.0.0/24"});
    let subnet = project.create("subnet", subnet).await;
    site.dual_stack().set(json!({"network": "theirs", "subnetID": subnet["id"]})).reconcile().await;
    let port: Value =
        project.create("port", json!({"network_id": network["id"], "device_owner": "compute:nova"})).await;
    assert_eq!(port["fixed_ips"].as_array().unwrap().len(), 2);
    site.delete().await;
    assert_eq!(site.lines("subnet").await, ["theirs"]);
}
