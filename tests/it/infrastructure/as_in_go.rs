//! Clouds, specs and statuses that the Go extension gets by with.

use serde_json::{Value, json};
use trowel_api::{Operation, patch};
use trowel_sandbox::{Fault, Service::Network};

use super::{PASSING, PLATFORM};
use crate::support::{
    cloud::Cloud,
    faults::{neutron_error, reply},
    inventory::one_of_each,
    world::{Replica, World},
};

/// What a migration keeps of the status.
async fn migrate_and_restore(world: &mut World) {
    world.call(Operation::Migrate).await.done();
    world.shoot.set_status(json!({"state": world.shoot.status()["state"]}));
    assert_eq!(world.call(Operation::Restore).await.done().outcome.cloud_changes, []);
}

/// The state's kind, and whether `providerStatus` has the router's addresses and the subnet's range.
fn form(world: &World) -> (&str, bool, bool) {
    let status = world.shoot.status();
    let networks = &status["providerStatus"]["networks"];
    let kind = status["state"]["kind"].as_str().unwrap();
    (kind, networks["router"]["externalFixedIP"].is_array(), networks["subnets"][0]["cidr"].is_string())
}

const FORMS: [(&str, &str, (&str, bool, bool)); 4] = [
    ("v1.38", "v1.85.0", ("FlowState", false, false)),
    ("v1.42", "v1.101.2", ("InfrastructureState", false, false)),
    ("v1.50", "v1.129.1", ("InfrastructureState", true, false)),
    ("v1.59", "v1.154.0", ("InfrastructureState", true, true)),
];

#[tokio::test]
async fn the_form_that_is_found_is_kept_even_through_a_migration() {
    for (release, _, expected) in FORMS {
        let mut world = World::simulated().await;
        let unconfigured = world.service.clone();
        world.service = Replica::start(json!({"openstack": {"goExtension": release}})).await;
        world.reconcile().await;
        world.service = unconfigured;
        let found = world.shoot.clone();

        assert_eq!(world.reconcile().await.warnings(), "");
        assert_eq!(world.shoot.status()["providerStatus"], found.status()["providerStatus"], "{release}");
        assert_eq!(form(&world), expected, "{release}");
        world.assert_settled().await;

        world.shoot = found;
        migrate_and_restore(&mut world).await;
        assert_eq!(form(&world), expected, "{release}");

        // Only a newer release lets a Shoot have this.
        world.shoot.dual_stack();
        world.reconcile().await;
        assert_eq!(form(&world), ("InfrastructureState", true, true), "{release}");
    }
}

#[tokio::test]
async fn a_new_cluster_gets_the_form_of_its_gardeners_day() {
    for (_, gardener, expected) in FORMS {
        let mut world = World::simulated().await;
        world.shoot.cluster["spec"]["seed"] = json!({"status": {"gardener": {"version": gardener}}});
        world.reconcile().await;
        assert_eq!(form(&world), expected, "{gardener}");
        world.assert_settled().await;
    }
}

#[tokio::test]
async fn beside_an_older_go_extension_a_pattern_may_have_its_syntax() {
    let mut world = World::simulated().await;
    world.shoot.cluster["spec"]["seed"] = json!({"status": {"gardener": {"version": "v1.129.1"}}});
    world.shoot.config(json!({"floatingPoolSubnetName": "-b$"}));
    world.reconcile().await;
    let address = &world.shoot.status()["providerStatus"]["networks"]["router"]["ip"];
    assert!(address.as_str().unwrap().starts_with("203.0.113."), "{address}");
}

#[tokio::test]
async fn a_cluster_without_a_key_pair_is_restored_without_one() {
    let mut world = World::simulated().await;
    world.shoot.ssh_key("").set_status(json!({"providerStatus": {"node": {"keyName": ""}}}));
    world.reconcile().await;
    migrate_and_restore(&mut world).await;
    assert_eq!(world.shoot.status()["providerStatus"]["node"]["keyName"], "");
    assert_eq!(world.project.key_pairs().await, Vec::<Value>::new());
}

#[tokio::test]
async fn a_creation_that_failed_at_the_key_pair_is_not_taken_for_a_cluster_without_one() {
    let mut world = World::simulated().await;
    world.shoot.ssh_key("");
    world.answer("GET", "os-keypairs", 503, json!("down"));
    world.reconcile_fails(PASSING, "Nova answered 503").await;
    world.simulator().clear_intercept();
    assert_eq!(world.reconcile().await.cloud_changes(), ["created key pair"]);
    world.assert_settled().await;
}

#[tokio::test]
async fn a_configuration_needs_no_kind_and_may_hold_nulls() {
    let mut world = World::simulated().await;
    world.shoot.config(json!({"kind": null}));
    world.shoot.infrastructure["spec"]["providerConfig"]["networks"]["shareNetwork"] = json!({"enabled": null});
    world.shoot.profile(json!({"keystoneURLs": [{"region": null, "url": null}]}));
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
}

#[tokio::test]
async fn a_router_port_that_stays_down_holds_up_only_its_first_minute() {
    let mut world = World::on(Cloud::simulated_with(|options| options.port_activation = None).await).await;
    let request = world.as_shim(Operation::Reconcile).await;
    world.send(Operation::Reconcile, request).await.waiting("to become ACTIVE; it is DOWN");
    let added = format!("TrowelInterfaceAdded/{}", world.shoot.stored("Subnet"));
    let earlier = world.shoot.stored(&added).parse::<jiff::Timestamp>().unwrap() - jiff::SignedDuration::from_mins(1);
    world.shoot.infrastructure["status"]["state"]["data"][&added] = json!(earlier);
    world.reconcile().await;
    assert_eq!(world.the("port").await["status"], "DOWN");

    world.assert_settled().await;
    migrate_and_restore(&mut world).await;
    world.shoot.set_status(Value::Null);
    assert_eq!(world.reconcile().await.outcome.cloud_changes, []);
}

#[tokio::test]
async fn rules_are_sent_one_by_one_where_the_cloud_takes_no_bulk() {
    let mut world = World::simulated().await;
    world.simulator().intercept(|request| match request.body.get("security_group_rules") {
        Some(_) => reply(400, &neutron_error("HTTPBadRequest", "Bulk operation not supported")),
        None => Fault::None,
    });
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
}

#[tokio::test]
async fn a_gateways_own_page_for_what_is_missing_is_checked_against_a_list() {
    let mut world = World::simulated().await;
    world.simulator().intercept(|request| {
        let is_by_id = ["/os-keypairs/", "/routers/"].iter().any(|collection| request.path.contains(collection));
        if request.method == "GET" && is_by_id { reply(404, &json!("<html>Not Found</html>")) } else { Fault::None }
    });
    world.reconcile().await;
    world.assert_settled().await;

    let router = world.shoot.stored("Router");
    world.interface("remove", &router, &world.shoot.stored("Subnet")).await;
    world.project.delete("router", &router).await;
    assert_eq!(world.reconcile().await.cloud_changes(), ["created router", "created router interface"]);
}

#[tokio::test]
async fn replies_may_lack_what_go_does_not_insist_on() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    let mut ports = json!({"ports": [world.the("port").await]});
    ports["ports"][0]["status"] = Value::Null;
    ports["ports"][0]["fixed_ips"][0]["ip_address"] = Value::Null;
    patch::apply(&mut ports["ports"][0], &json!({"network_id": null, "admin_state_up": null}));
    let mut networks = world.project.ok(Network, "GET", "networks", Value::Null).await;
    for network in networks["networks"].as_array_mut().unwrap() {
        patch::apply(network, &json!({"router:external": null}));
    }
    world.simulator().intercept(move |request| match request.path.as_str() {
        "/v2.0/ports" => reply(200, &ports),
        "/v2.0/networks" => reply(200, &networks),
        _ => Fault::None,
    });
    let unchanged = world.reconcile().await.outcome;
    assert_eq!((unchanged.cloud_changes, unchanged.changes), (Vec::new(), Vec::new()));

    world.answer("GET", "/lbaas", 200, json!({"loadbalancers": null}));
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn the_refusal_of_what_the_user_did_not_choose_is_the_operators_fault() {
    for path in ["/networks", "/security-groups", "/security-group-rules"] {
        let mut world = World::simulated().await;
        world.answer("POST", path, 400, neutron_error("HTTPBadRequest", "Not on this cloud"));
        world.reconcile_fails(PLATFORM, "Not on this cloud").await;
    }
}
