//! What goes wrong, and what the cluster's owner is told.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_api::{Operation, time};
use trowel_sandbox::Fault;

use super::{CONFIGURATION, PASSING, QUOTA, UNAUTHORIZED};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds},
    faults::{Gate, neutron_error, reply},
    inventory::one_of_each,
    world::{Replica, World},
};

on_both_clouds!(exhausted_quotas_are_reported_together_and_stop_nothing_else);

async fn exhausted_quotas_are_reported_together_and_stop_nothing_else(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.project.set_quota("router", 0).await;
    world.project.set_quota("key_pairs", 0).await;
    let failure = world.reconcile_fails(QUOTA, "have its quota raised").await;
    assert_contains(&failure.message, "Quota exceeded for resources: ['router']");
    assert_contains(&failure.message, "too many key pairs");
    assert_eq!(world.shoot.stored("Subnet"), world.the("subnet").await["id"]);
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

#[tokio::test]
async fn a_wrong_provider_config_names_the_field_and_reaches_no_cloud() {
    let mut world = World::simulated().await;
    let networks = |networks: Value| json!({"networks": networks});
    let cases = [
        (Value::Null, ": is required"),
        (json!("text"), ": must be an InfrastructureConfig, not the text \"text\""),
        (json!({"kind": "WorkerConfig"}), ".kind: must be InfrastructureConfig"),
        (json!({"apiVersion": "v2"}), ".apiVersion: must be openstack"),
        (json!({"floatingPoolName": null}), ".floatingPoolName: is required"),
        (json!({"floatingPoolName": ""}), ".floatingPoolName: must not be empty"),
        (json!({"floatingpoolname": "x"}), ".floatingpoolname: unknown field"),
        (networks(json!({"routr": {}})), ".networks.routr: unknown field `routr`, expected one of `id`, `router`"),
        (networks(json!({"id": ""})), ".networks.id: must not be empty"),
        (networks(json!({"router": {}})), ".networks.router.id: is required"),
        (networks(json!({"workers": null})), ".networks.workers: is required, unless networks.subnetPool is set"),
        (networks(json!({"workers": "10.250.0.0/33"})), ".networks.workers: \"10.250.0.0/33\" is not an IPv4 CIDR"),
        (networks(json!({"workers": "2001:db8::/64"})), ".networks.workers: \"2001:db8::/64\" is not an IPv4 CIDR"),
        (networks(json!({"subnetPool": {"id": "p", "prefixLength": 24}})), ".networks.workers: cannot be set together"),
        (
            networks(json!({"workers": "", "subnetPool": {"id": "p", "prefixLength": 33}})),
            ".networks.subnetPool.prefixLength: must be",
        ),
        (
            networks(json!({"shareNetwork": {"enabled": "yes"}})),
            ".networks.shareNetwork.enabled: must be true or false",
        ),
        (networks(json!({"ipv6": null})), ".networks.ipv6: needs subnetPoolID, or"),
        (networks(json!({"ipv6": {"podCIDR": null}})), ".networks.ipv6.podCIDR: \"\" is not an IPv6 CIDR"),
    ];
    let plain = world.shoot.dual_stack().clone();
    for (change, message) in cases {
        world.shoot = plain.clone();
        world.shoot.config(change);
        world.reconcile_fails(CONFIGURATION, &format!("spec.providerConfig{message}")).await;
        assert!(world.shoot.status().is_null());
    }
    assert!(world.simulator().take_requests().is_empty());

    world.shoot = plain;
    world.shoot.infrastructure["spec"]["region"] = json!("Atlantis");
    world.reconcile_fails(super::PLATFORM, "no public network service in the region \"Atlantis\"").await;
}

/// The cloud answers 500, first once and then always, with a text that sounds like other errors.
#[tokio::test]
async fn one_failed_read_goes_unnoticed_and_a_lasting_fault_is_retryable_whatever_it_says() {
    let mut world = World::simulated().await;
    let mut first = true;
    let alarming = neutron_error("HTTPInternalServerError", "Conflict: Quota exceeded, Unauthorized, notFound\x1b[2J");
    let body = alarming.clone();
    world.simulator().intercept(move |r| {
        if r.method == "GET" && std::mem::take(&mut first) { reply(500, &body) } else { Fault::None }
    });
    world.reconcile().await;

    world.answer("GET", "/routers", 500, alarming);
    world.reconcile_fails(PASSING, "notFound\\u{1b}[2J").await;
}

/// The user's network and router exist, but reading from the cloud fails or returns nonsense.
#[tokio::test]
async fn no_failed_read_is_taken_for_absence() {
    let mut world = World::simulated().await;
    world.supply_router_and_network().await;
    world.reconcile().await;
    let status = world.shoot.status().clone();
    let faults = [
        (500, neutron_error("HTTPInternalServerError", "broken")),
        (404, json!("<html>no such backend</html>")),
        (404, neutron_error("HTTPNotFound", "The resource could not be found.")),
        (200, json!("<html>please sign in</html>")),
        (200, json!({})),
    ];
    world.writes();
    for path in ["/networks", "/routers", "/subnets", "/ports", "/security-groups", "/os-keypairs"] {
        for (status_code, body) in faults.clone() {
            world.answer("GET", path, status_code, body);
            world.reconcile_fails(PASSING, "").await;
            assert!(world.writes().is_empty() && world.shoot.status() == &status, "{path} {status_code}");
        }
    }
}

#[tokio::test]
async fn a_proxys_404_does_not_count_as_deleted() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.answer("DELETE", "", 404, json!("<html>no such backend</html>"));
    world.call(Operation::Delete).await.failed(PASSING, "404");
    assert_eq!(world.shoot.stored("Network"), world.the("network").await["id"]);
}

#[tokio::test]
async fn a_forbidden_write_is_unauthorized_and_tried_once() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.answer("PUT", "remove_router_interface", 403, neutron_error("PolicyNotAuthorized", "disallowed by policy"));
    world.call(Operation::Delete).await.failed(UNAUTHORIZED, "disallowed by policy");
    assert_eq!(world.writes().iter().filter(|write| write.path.ends_with("remove_router_interface")).count(), 1);
}

/// The cloud answers 429, and its `Retry-After` asks for a short pause or a long one.
#[tokio::test]
async fn throttling_is_sat_out_if_short_and_handed_back_if_long() {
    let throttle = |seconds: &str| Fault::Reply {
        status: 429,
        headers: vec![("retry-after".into(), seconds.into())],
        body: String::new(),
    };
    let mut world = World::simulated().await;
    let mut first = true;
    world
        .simulator()
        .intercept(move |r| if r.is_write() && std::mem::take(&mut first) { throttle("0") } else { Fault::None });
    let request = world.as_shim(Operation::Reconcile).await;
    world.send(Operation::Reconcile, request).await.done();

    world.simulator().intercept(move |_| throttle("90"));
    world.simulator().take_requests();
    let wait = world.call(Operation::Reconcile).await.waiting("429");
    assert_eq!((time::delay(wait.delay), world.simulator().take_requests().len()), (Duration::from_secs(90), 6));
}

#[tokio::test]
async fn a_create_that_times_out_is_searched_for_and_not_repeated() {
    let mut world = World::simulated().await;
    world.service = Replica::start(json!({"cloudRequestTimeout": "3s"})).await;
    let _never = Gate::after_creating(world.simulator(), "/routers");
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
}

#[tokio::test]
async fn a_wait_that_outlasts_the_limit_is_an_error_on_every_run() {
    let mut world = World::on(Cloud::simulated_with(|options| options.port_activation = None).await).await;
    let at = |seconds| Some(time::to_wire(jiff::Timestamp::from_second(seconds).unwrap()));
    let request = world.as_shim(Operation::Reconcile).await;
    world.send(Operation::Reconcile, request).await.waiting("to become ACTIVE");
    let mut request = world.as_shim(Operation::Reconcile).await;
    for _ in 0..2 {
        request.continuation = None;
        for (now, delay) in [(0, 250), (8, 2000), (200, 10_000)] {
            request.now = at(now);
            let wait = world.send(Operation::Reconcile, request.clone()).await.waiting("to become ACTIVE; it is DOWN");
            assert_eq!(time::delay(wait.delay), Duration::from_millis(delay));
            request.continuation = wait.continuation;
        }
        request.now = at(301);
        world
            .send(Operation::Reconcile, request.clone())
            .await
            .failed(PASSING, "no progress after 301 s: router interface");
        assert!(world.shoot.status()["providerStatus"].is_null());
    }
}

#[tokio::test]
async fn a_write_that_a_gateway_gave_up_on_is_given_time_to_land() {
    let own_error = neutron_error("HTTPInternalServerError", "broken");
    let from_gateways = [200, 202, 408, 500, 502, 503, 504].map(|status| (status, json!("<html>"), true));
    for (status, body, may_land) in from_gateways.into_iter().chain([(500, own_error, false)]) {
        let mut world = World::simulated().await;
        world.answer("POST", "/routers", status, body);
        let failure = world.reconcile_fails(super::PASSING, "cannot create it").await;
        assert_eq!(
            (failure.unsettled, failure.retry_after.map(|delay| delay.seconds)),
            (may_land, may_land.then_some(30))
        );
    }
}

#[tokio::test]
async fn a_mistake_in_the_cloud_profile_neither_fails_the_shoot_nor_blocks_its_deletion() {
    let mut world = World::simulated().await;
    world.shoot.profile(json!({"dnsServers": ["dns.example"]}));
    crate::support::assert_contains(world.reconcile().await.warnings(), "is not an IP address");
    world.shoot.profile(json!({"dnsServers": 1}));
    world.reconcile_fails(super::PLATFORM, "dnsServers").await;
    world.delete().await;
}
