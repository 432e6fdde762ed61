//! Taking over from Terraformer and the Go extension, and handing back.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trowel_api::Operation;
use trowel_sandbox::Service::Compute;

use super::PLATFORM;
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    inventory::{inventory, one_of_each},
    shoot::{PROVIDER, ssh_key},
    world::{Replica, World},
};

on_both_clouds!(every_stored_format_takes_over_without_a_write, terraforms_router_keeps_its_snat_and_its_address);

/// Builds the cluster by hand as Terraform did, and returns Terraform's state file.
async fn terraform(world: &World) -> Value {
    let project = &world.project;
    let name = &world.shoot.name;
    let create = async |kind, fields| text(&project.create(kind, fields).await["id"]);
    let gateway = json!({"network_id": world.public_network().await});
    let router = create("router", json!({"name": name, "external_gateway_info": gateway})).await;
    let network = create("network", json!({"name": name})).await;
    let servers = ["192.0.2.53", "192.0.2.54"];
    let subnet = json!({"name": name, "network_id": network, "ip_version": 4, "cidr": "10.250.0.0/19", "dns_nameservers": servers});
    let subnet = create("subnet", subnet).await;
    world.interface("add", &router, &subnet).await;
    let group = create("security_group", json!({"name": name, "description": "Cluster Nodes"})).await;
    let ipv6_egress = project.list("security_group_rule").await.into_iter().find(|rule| rule["ethertype"] == "IPv6");
    project.delete("security_group_rule", &text(&ipv6_egress.unwrap()["id"])).await;
    create(
        "security_group_rule",
        json!({"security_group_id": group, "direction": "ingress", "remote_group_id": group}),
    )
    .await;
    for protocol in ["tcp", "udp"] {
        let rule = json!({
            "security_group_id": group, "direction": "ingress", "protocol": protocol,
            "port_range_min": 30000, "port_range_max": 32767, "remote_ip_prefix": "0.0.0.0/0",
        });
        create("security_group_rule", rule).await;
    }
    project
        .ok(Compute, "POST", "os-keypairs", json!({"keypair": {"name": name, "public_key": ssh_key(1).trim()}}))
        .await;
    let outputs = [("router_id", router), ("network_id", network), ("subnet_id", subnet), ("security_group_id", group)];
    json!({"version": 4, "outputs": Value::from_iter(outputs.map(|(key, id)| (key, json!({"value": id}))))})
}

fn terraformer_state(file: &Value) -> Value {
    json!({"encoding": "base64", "data": BASE64_STANDARD.encode(file.to_string())})
}

async fn every_stored_format_takes_over_without_a_write(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let file = terraform(&world).await;
    world.shoot.set_status(json!({"state": terraformer_state(&file)}));
    // Terraform had no IPv6 egress rule. That is the only difference.
    let reply = world.reconcile().await;
    assert_eq!(reply.cloud_changes(), ["updated security group"]);
    assert_eq!(
        json!(reply.outcome.cloud_changes[0].differences),
        json!([{"field": "rule", "after": "IPv6: allow all outgoing traffic"}])
    );
    assert_eq!(world.counts().await, one_of_each());

    let status = world.shoot.status().clone();
    let before = inventory(&world.project).await;
    let flow = |kind| json!({"apiVersion": PROVIDER, "kind": kind, "data": {"Router": world.shoot.stored("Router"), "RouterIP": "192.0.2.1"}});
    let version_3 = json!({"version": 3, "modules": [{"outputs": file["outputs"]}]});
    let formats = [
        Value::Null,
        terraformer_state(&version_3),
        json!({"encoding": "none", "data": file.to_string()}),
        json!({"Data": {"resource_exist": "true"}}),
        flow("FlowState"),
        flow("InfrastructureState"),
    ];
    for (index, state) in formats.into_iter().enumerate() {
        let use_flow = json!({"openstack.provider.extensions.gardener.cloud/use-flow": (index % 2 == 0).to_string()});
        world.shoot.infrastructure["metadata"]["annotations"] = use_flow;
        world.shoot.set_status(json!({"state": state}));
        assert_eq!(world.reconcile().await.outcome.cloud_changes, [], "{state}");
        let now = world.shoot.status();
        // Each format gets a status in the form of its day, so only what all forms have is compared.
        for field in ["/networks/id", "/networks/router/id", "/networks/subnets/0/id", "/securityGroups", "/node"] {
            assert_eq!(now["providerStatus"].pointer(field).unwrap(), status["providerStatus"].pointer(field).unwrap());
        }
        let kind = if state["kind"] == "FlowState" { "FlowState" } else { "InfrastructureState" };
        assert_eq!(Vec::from_iter(now["state"].as_object().unwrap().keys()), ["apiVersion", "data", "kind"]);
        assert_eq!((&now["state"]["kind"], &now["state"]["data"]["RouterIP"]), (&json!(kind), &Value::Null));
    }
    assert_eq!(inventory(&world.project).await, before);

    world.shoot.set_status(json!({"state": terraformer_state(&file)}));
    world.delete().await;
    assert_eq!(world.counts().await, json!({}));
}

async fn terraforms_router_keeps_its_snat_and_its_address(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let file = terraform(&world).await;
    let gateway = world.the("router").await["external_gateway_info"].take();
    // Terraform read this pattern as an unanchored expression. As a glob it matches nothing.
    world.shoot.profile(json!({"useSNAT": false})).config(json!({"floatingPoolSubnetName": "public"}));
    world.shoot.set_status(json!({"state": terraformer_state(&file)}));

    for operation in [Operation::Reconcile, Operation::Reconcile, Operation::Restore] {
        assert_contains(world.call(operation).await.done().warnings(), "keeps enable_snat=true");
        assert_eq!(world.the("router").await["external_gateway_info"], gateway);
        world.shoot.set_status(json!({"state": world.shoot.status()["state"]}));
        world.project.update("router", &world.shoot.stored("Router"), json!({"name": "renamed"})).await;
    }

    // A lost gateway comes back as Terraform would have made it.
    world.shoot.config(json!({"floatingPoolSubnetName": null}));
    let [router, subnet] = ["Router", "Subnet"].map(|key| world.shoot.stored(key));
    world.project.update("router", &router, json!({"external_gateway_info": null})).await;
    world.reconcile().await;
    assert_eq!(world.the("router").await["external_gateway_info"]["enable_snat"], true);

    // Its successor is ours, and follows the profile.
    world.interface("remove", &router, &subnet).await;
    world.project.delete("router", &router).await;
    world.reconcile().await;
    assert_eq!(world.the("router").await["external_gateway_info"]["enable_snat"], false);
}

#[tokio::test]
async fn terraformers_objects_go_only_after_a_success_and_after_the_state() {
    for operation in [Operation::Reconcile, Operation::Migrate, Operation::Delete] {
        let mut world = World::simulated().await;
        let file = terraform(&world).await;
        // Only the ConfigMap's ID can find it now.
        world.project.update("network", &text(&world.the("network").await["id"]), json!({"name": "renamed"})).await;
        world.shoot.others = world.shoot.terraformer_objects(&file.to_string());

        world.answer("GET", "/networks", 403, json!("denied"));
        let failed = world.service.call(Operation::Reconcile, world.shoot.request()).await;
        assert!(failed.outcome.changes.iter().all(|change| change.to_string().contains("status of Infrastructure")));
        failed.failed(super::PASSING, "403");
        world.simulator().clear_intercept();

        let changes = world.call(operation).await.done().outcome.changes;
        let changes: Vec<_> =
            changes.iter().map(|change| change.to_string().replace(&format!("{}/", world.shoot.name), "")).collect();
        let expected = [
            "patch the status of Infrastructure test",
            "patch ConfigMap test.infra.tf-state",
            "delete ConfigMap test.infra.tf-state",
            "patch Secret test.infra.tf-vars",
            "delete Secret test.infra.tf-vars",
            "patch ConfigMap test.infra.tf-config",
            "delete ConfigMap test.infra.tf-config",
        ];
        assert_eq!(changes, expected, "{operation}");
        match operation {
            Operation::Delete => assert_eq!(world.counts().await, json!({})),
            _ => assert_eq!(world.shoot.stored("Network"), world.the("network").await["id"]),
        }
    }
}

#[tokio::test]
async fn an_unknown_state_is_refused_and_nothing_is_touched() {
    let mut world = World::simulated().await;
    world.shoot.others = [world.shoot.terraformer_objects(""), vec![world.shoot.pod("apply", "infra")]].concat();
    for (version, kind) in
        [(PROVIDER, "FutureState"), ("openstack.provider.extensions.gardener.cloud/v2", "InfrastructureState")]
    {
        world.shoot.set_status(json!({"state": {"apiVersion": version, "kind": kind, "data": {}}}));
        for operation in [Operation::Reconcile, Operation::Restore, Operation::Migrate, Operation::Delete] {
            let reply = world.call(operation).await;
            assert_eq!(reply.outcome.changes, []);
            reply.failed(PLATFORM, &format!("status.state has the kind {kind:?} and the apiVersion {version:?}"));
        }
    }
    assert!(world.simulator().take_requests().is_empty());
}

#[tokio::test]
async fn an_older_go_extension_gets_only_what_it_can_read() {
    let mut world = World::simulated().await;
    let releases = [
        ("v1.55", "InfrastructureState", true, true),
        ("v1.45.2", "InfrastructureState", true, false),
        ("v1.41", "InfrastructureState", false, false),
        ("v1.38", "FlowState", false, false),
    ];
    for (release, kind, addresses, cidr) in releases {
        world.service = Replica::start(json!({"openstack": {"goExtension": release}})).await;
        assert_eq!(world.reconcile().await.warnings(), "");
        let status = world.shoot.status();
        let networks = &world.shoot.status()["providerStatus"]["networks"];
        let found = (networks["router"]["externalFixedIP"].is_array(), networks["subnets"][0]["cidr"].is_string());
        assert_eq!((&status["state"]["kind"], found), (&json!(kind), (addresses, cidr)), "{release}");
    }
}
