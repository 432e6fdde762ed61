//! The plain cluster: create, drift, dry run, migrate, restore, delete.

use serde_json::{Value, json};
use trowel_api::{Operation, UNKNOWN, v1::InfrastructureRequest};
use trowel_sandbox::Service::Compute;

use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    inventory::{inventory, one_of_each},
    shoot::{PROVIDER, ssh_key},
    world::World,
};

on_both_clouds!(
    a_cluster_is_created_left_alone_moved_and_deleted,
    drift_is_repaired_in_place_and_users_rules_stay,
    deleted_resources_come_back,
    a_rotated_key_replaces_the_pair_and_a_bad_one_does_not,
    without_ssh_access_the_key_pair_is_made_once,
);

async fn a_cluster_is_created_left_alone_moved_and_deleted(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());

    let name = world.shoot.name.clone();
    let pool = world.public_network().await;
    let router = world.the("router").await;
    let network = world.the("network").await;
    let subnet = world.the("subnet").await;
    let group = world.the("security_group").await;
    let address = text(&router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]);
    let status = json!({
        "egressCIDRs": [format!("{address}/32")],
        "networking": {"nodes": ["10.250.0.0/19"], "pods": ["100.96.0.0/11"], "services": ["100.64.0.0/13"]},
        "providerStatus": {
            "apiVersion": PROVIDER, "kind": "InfrastructureStatus",
            "networks": {
                "id": network["id"], "name": name, "floatingPool": {"id": pool, "name": "public"},
                "router": {"id": router["id"], "ip": address, "externalFixedIP": [address]},
                "subnets": [{"purpose": "nodes", "id": subnet["id"], "cidr": "10.250.0.0/19"}],
            },
            "node": {"keyName": name},
            "securityGroups": [{"purpose": "nodes", "id": group["id"], "name": name}],
        },
        "state": {"apiVersion": PROVIDER, "kind": "InfrastructureState", "data": {
            "FloatingNetwork": pool, "FloatingNetworkName": "public", "Router": router["id"],
            "Network": network["id"], "NetworkName": name, "Subnet": subnet["id"],
            "SecurityGroup": group["id"], "SecurityGroupName": name, "KeyPair": name,
            "TrowelProject": world.project.id,
        }},
    });
    assert_eq!(world.shoot.status(), &status);
    assert_eq!(world.the("port").await["status"], "ACTIVE");
    world.assert_settled().await;

    let before = inventory(&world.project).await;
    assert_eq!(world.call(Operation::Migrate).await.done().outcome.changes, []);
    world.shoot.set_status(json!({"state": status["state"]}));
    world.call(Operation::Restore).await.done();
    assert_eq!((world.shoot.status(), inventory(&world.project).await), (&status, before));

    world.delete().await;
    assert_eq!((world.counts().await, &world.shoot.status()["state"]["data"]), (json!({}), &json!({})));
}

async fn drift_is_repaired_in_place_and_users_rules_stay(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let state = world.shoot.status()["state"].clone();
    let [router, network, subnet, group] =
        ["Router", "Network", "Subnet", "SecurityGroup"].map(|key| world.shoot.stored(key));
    let project = &world.project;
    project.update("router", &router, json!({"name": "renamed", "external_gateway_info": null})).await;
    project.update("network", &network, json!({"name": "renamed", "admin_state_up": false})).await;
    project
        .update("subnet", &subnet, json!({"name": "renamed", "dns_nameservers": ["192.0.2.54", "192.0.2.53"]}))
        .await;
    for rule in project.list("security_group_rule").await.iter().filter(|rule| rule["protocol"] != "tcp") {
        project.delete("security_group_rule", &text(&rule["id"])).await;
    }
    let ssh = json!({"security_group_id": group, "direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22});
    let users_rule = project.create("security_group_rule", ssh).await;

    let reply = world.reconcile().await;
    assert_eq!(
        reply.cloud_changes(),
        ["updated network", "updated router", "updated security group", "updated subnet"]
    );
    assert_eq!(world.shoot.status()["state"], state);
    let router = world.the("router").await;
    let network = world.the("network").await;
    let subnet = world.the("subnet").await;
    assert!([&router, &network, &subnet].iter().all(|resource| resource["name"] == *world.shoot.name));
    assert_eq!(
        (&network["admin_state_up"], &subnet["dns_nameservers"]),
        (&json!(true), &json!(["192.0.2.53", "192.0.2.54"]))
    );
    let address = text(&router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]);
    assert_eq!(world.shoot.status()["egressCIDRs"], json!([format!("{address}/32")]));
    let rules = world.project.list("security_group_rule").await;
    assert!(rules.len() == 6 && rules.iter().any(|rule| rule["id"] == users_rule["id"]), "{rules:?}");
    world.assert_settled().await;
}

async fn deleted_resources_come_back(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let [router, subnet, group] = ["Router", "Subnet", "SecurityGroup"].map(|key| world.shoot.stored(key));
    world.interface("remove", &router, &subnet).await;
    for (kind, id) in [("subnet", subnet), ("router", router), ("security_group", group)] {
        world.project.delete(kind, &id).await;
    }
    world.project.ok(Compute, "DELETE", &format!("os-keypairs/{}", world.shoot.name), Value::Null).await;

    world.reconcile().await;
    assert_eq!(world.counts().await, one_of_each());
    let networks = &world.shoot.status()["providerStatus"]["networks"];
    assert_eq!(networks["subnets"][0]["id"], world.the("subnet").await["id"]);
    assert_eq!(networks["router"]["id"], world.the("port").await["device_id"]);
}

async fn a_rotated_key_replaces_the_pair_and_a_bad_one_does_not(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.shoot.ssh_key(&ssh_key(2));
    assert_eq!(world.reconcile().await.cloud_changes(), ["updated key pair"]);

    world.shoot.ssh_key("not a key");
    world.reconcile_fails(super::PLATFORM, "check spec.sshPublicKey").await;
    assert_eq!(world.project.key_pairs().await[0]["public_key"], ssh_key(2));
}

async fn without_ssh_access_the_key_pair_is_made_once(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.shoot.ssh_key("");
    let reply = world.reconcile().await;
    assert_eq!(reply.cloud_changes(), ["updated key pair"]);
    assert!(!format!("{:?}{:?}", reply.events, reply.outcome).contains("PRIVATE"));
    assert_ne!(world.project.key_pairs().await[0]["public_key"], ssh_key(1));
    world.assert_settled().await;
}

#[tokio::test]
async fn a_dry_run_writes_nothing_and_foretells_the_real_run() {
    let mut world = World::simulated().await;
    world.use_subnet_pools().await;
    world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));

    for (round, operation) in [Operation::Reconcile, Operation::Reconcile, Operation::Delete].into_iter().enumerate() {
        let dry = InfrastructureRequest { dry_run: true, ..world.shoot.request() };
        let plan = world.service.call(operation, dry).await.done();
        assert!(world.writes().is_empty());
        assert!(plan.events.iter().all(|event| matches!(event, trowel_api::v1::event::Kind::Progress(_))));
        let real = world.call(operation).await.done();
        assert_eq!(plan.cloud_changes(), real.cloud_changes());
        assert!(!world.writes().is_empty());
        if round == 0 {
            assert!(plan.outcome.cloud_changes.iter().all(|change| change.id == UNKNOWN || change.kind == "key pair"));
            world.project.update("router", &world.shoot.stored("Router"), json!({"external_gateway_info": null})).await;
        }
    }
}

#[tokio::test]
async fn the_state_is_stored_on_failure_and_the_provider_status_only_on_success() {
    let mut world = World::simulated().await;
    world.project.set_quota("router", 0).await;
    world.reconcile_fails(super::QUOTA, "router").await;
    assert_eq!(world.shoot.status().as_object().unwrap().keys().collect::<Vec<_>>(), ["state"]);
    assert_eq!(world.shoot.stored("Subnet"), world.the("subnet").await["id"]);

    world.project.set_quota("router", 1).await;
    assert_eq!(world.reconcile().await.cloud_changes(), ["created router", "created router interface"]);

    let status = world.shoot.status().clone();
    world.answer("GET", "", 503, json!("down"));
    world.reconcile_fails(super::PASSING, "503").await;
    assert_eq!(world.shoot.status(), &status);
}

#[tokio::test]
async fn a_changed_range_is_reported_and_replaces_nothing() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    world.shoot.config(json!({"networks": {"workers": "10.1.0.0/16"}}));
    let reply = world.reconcile().await;
    assert_contains(reply.warnings(), "is 10.250.0.0/19, not 10.1.0.0/16");
    assert_eq!(reply.outcome.cloud_changes, []);
}

#[tokio::test]
async fn a_disabled_router_and_port_are_switched_on() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    for kind in ["router", "port"] {
        world.project.update(kind, &text(&world.the(kind).await["id"]), json!({"admin_state_up": false})).await;
    }
    world.reconcile().await;
    for kind in ["router", "port"] {
        assert_eq!(world.the(kind).await["admin_state_up"], true);
    }
}
