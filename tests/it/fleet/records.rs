//! Every write to a cloud, every roll and every replaced firewall has a record.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    VERSION,
    client::Client,
    patch,
    v1::ChangeRecord,
};
use trowel_sandbox::Simulator;

use super::Caller;
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds, text},
    faults::Gate,
    kubermatic::{CLOUDS, Site},
    nodes::Nodes,
    process::Daemon,
    world::World,
};

on_both_clouds!(a_repair_is_recorded_with_its_fields_and_the_clouds_request_id);

/// Takes the cluster through its life. Each write that the cloud has carried out must be in a record.
async fn assert_all_writes_are_recorded(mut caller: Caller, simulator: &Simulator, secret: &Value) {
    for (operation, cause) in [(Reconcile, "spec"), (Delete, "deletion")] {
        if operation == Delete {
            patch::apply(
                &mut caller.objects.subject,
                &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            );
        }
        simulator.take_requests();
        let records = caller.run(operation, None).await.unwrap();
        let writes = simulator.take_requests().iter().filter(|request| request.is_write()).count();
        assert!(writes > 0);
        assert_eq!(records.iter().map(|record| record.request_ids.len()).sum::<usize>(), writes, "{records:#?}");
        for record in &records {
            assert_eq!((record.cause.as_str(), record.version.as_str(), record.unfinished), (cause, VERSION, false));
            assert!(![&record.cluster, &record.kind, &record.name].contains(&&String::new()), "{record:?}");
            assert!(
                !record.id.is_empty() || ["tag", "policy", "role link"].contains(&record.kind.as_str()),
                "{record:?}"
            );
        }
        let keys = ["password", "secretAccessKey", "clientSecret", "metalAPIHMac"];
        let values = Vec::from_iter(keys.iter().filter_map(|key| secret["stringData"][key].as_str()));
        assert!(!values.is_empty() && values.iter().all(|value| !json!(records).to_string().contains(value)));
    }
}

#[tokio::test]
async fn every_write_for_a_shoot_is_recorded() {
    let mut world = World::simulated().await;
    world.shoot.dual_stack();
    assert_all_writes_are_recorded(Caller::of_shoot(&world), world.simulator(), &world.shoot.secret).await;
    let nodes = Nodes::metal().await;
    assert_all_writes_are_recorded(Caller::on_metal(&nodes), nodes.world.simulator(), &nodes.world.shoot.secret).await;
}

#[tokio::test]
async fn every_write_for_a_kubermatic_cluster_is_recorded() {
    for cloud in CLOUDS {
        let site = Site::simulated(cloud).await;
        assert_all_writes_are_recorded(Caller::of_site(&site), site.simulator(), &site.secret).await;
    }
}

async fn a_repair_is_recorded_with_its_fields_and_the_clouds_request_id(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.shoot.profile(json!({"dnsServers": ["192.0.2.1"]})).infrastructure["metadata"]["generation"] = json!(7);
    let [record] = Caller::of_shoot(&world).run(Reconcile, None).await.unwrap().try_into().unwrap();
    let ChangeRecord { request_ids, id, .. } = &record;
    assert!(request_ids[0].starts_with("req-") && *id == world.shoot.stored("Subnet"));
    let expected = format!(
        "updated subnet {} ({id}) because of generation 7 of the spec [Trowel {VERSION}, request {}]: \
         dns_nameservers: 192.0.2.53, 192.0.2.54 → 192.0.2.1",
        world.shoot.name, request_ids[0]
    );
    assert_eq!(record.to_string(), expected);
}

#[tokio::test]
async fn the_line_is_logged_though_the_caller_has_gone() {
    let world = World::simulated().await;
    let mut command = crate::support::process::trowel(&["serve", "--listen=127.0.0.1:0", "--log-format=json"]);
    let service = Daemon::logging(&mut command, "info");
    let address = service.said("serving gRPC on ").await;
    let gate = Gate::after_creating(world.simulator(), "/routers");
    let call = Client::new(&address, false).unwrap().call(Reconcile, world.shoot.request()).await.unwrap();
    gate.reached().await;
    drop(call);
    gate.open();

    service.said("created router").await;
    let log = service.log();
    let line: Value = serde_json::from_str(log.lines().find(|line| line.contains("created router")).unwrap()).unwrap();
    let fields = ["cluster", "action", "resource", "id", "changes", "cause", "version"].map(|key| text(&line[key]));
    let id = text(&world.the("router").await["id"]);
    assert_eq!(fields, [&world.shoot.name, "create", "router", &id, "gateway: public", "spec", VERSION]);
    assert_contains(text(&line["request_ids"]), "req-");
    assert_contains(log, format!("trowel-service {VERSION} is starting"));
}

fn records_in(reply: &crate::support::world::Reply) -> Vec<String> {
    let mut records = Vec::from_iter(reply.outcome.changes.iter().filter_map(|change| change.record.as_deref()));
    records.dedup();
    records.into_iter().map(|record| format!("{}: {}", record.headline(), record.changes())).collect()
}

#[tokio::test]
async fn a_replaced_firewall_is_recorded_with_the_field_and_a_changed_one_is_not() {
    let mut nodes = Nodes::running_on_metal().await;
    nodes.config(json!({"firewall": {"rateLimits": [{"networkID": "internet", "rateLimit": 7}]}}));
    assert_eq!(records_in(&nodes.ask(Reconcile).await), [""; 0]);
    nodes.config(json!({"firewall": {"size": "c1-large-x86"}}));
    let [record] = records_in(&nodes.ask(Reconcile).await).try_into().unwrap();
    assert!(record.starts_with("replaced firewall") && record.ends_with("c1-small-x86 → c1-large-x86"), "{record}");
}
