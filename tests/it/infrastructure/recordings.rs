//! Trowel beside upstream's own results: what the Go extension did on a real OpenStack, the states
//! that it stores, its test vectors, and the errors that real servers gave.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Value, json};
use trowel_api::{Operation, v1::outcome};
use trowel_sandbox::{Fault, Service};

use super::*;
use crate::support::{
    cloud::{Cloud, on_both_clouds, text},
    faults::{neutron_error, reply},
    inventory::inventory,
    read_json, upstream_data,
    world::{Replica, World},
};

on_both_clouds!(cloud_and_status_agree_with_the_go_extensions);

/// The same value for any run: IDs, names, addresses, times, our marks and our own state keys are taken
/// out, and lists sorted.
fn shape(value: &Value, cluster: &str) -> Value {
    const VARYING: [&str; 6] =
        ["created_at", "updated_at", "revision_number", "standard_attr_id", "mac_address", "RouterIP"];
    match value {
        Value::String(text) if text == cluster => json!("<cluster>"),
        Value::String(text) if uuid::Uuid::try_parse(text).is_ok() => json!("<id>"),
        Value::String(text) if text.starts_with("198.51.100.") || text.starts_with("203.0.113.") => json!("<address>"),
        Value::String(text) if text.contains("Made by Trowel") => {
            json!(text.split("Made by Trowel").next().unwrap().trim_end_matches(". "))
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| shape(item, cluster)).collect();
            items.sort_by_key(Value::to_string);
            json!(items)
        }
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !VARYING.contains(&key.as_str()) && !key.starts_with("Trowel"));
            let shaped = kept.map(|(key, value)| (key.clone(), shape(value, cluster)));
            shaped.filter(|(key, value)| key != "description" || value != "").collect()
        }
        other => other.clone(),
    }
}

/// Takes the recorded object's spec, and answers in the formats of the recorded release.
async fn like(world: &mut World, case: &Path) -> (Value, String) {
    let recorded = read_json(case.join("infrastructure.json"));
    for field in ["providerConfig", "sshPublicKey"] {
        world.shoot.infrastructure["spec"][field] = recorded["spec"][field].clone();
    }
    world.service = Replica::start(json!({"openstack": {"goExtension": "v1.38"}})).await;
    (recorded["status"].clone(), text(&recorded["metadata"]["namespace"]))
}

async fn assert_agrees(world: &World, case: &Path) {
    let recorded = read_json(case.join("infrastructure.json"));
    let ours = world.shoot.name.as_str();
    let theirs = text(&recorded["metadata"]["namespace"]);
    for field in ["state", "providerStatus"] {
        assert_eq!(shape(&world.shoot.status()[field], ours), shape(&recorded["status"][field], &theirs), "{case:?}");
    }
    let cloud = inventory(&world.project).await;
    let recorded = read_json(case.join("cloud-objects.json"));
    for kind in ["network", "subnet", "router", "security_group", "port"] {
        assert_eq!(shape(&cloud[kind], ours), shape(&recorded[format!("{kind}s")], &theirs), "{case:?}");
    }
    assert_eq!(cloud["key_pair"][0]["public_key"], recorded["keypairs"][0]["public_key"]);
}

async fn cloud_and_status_agree_with_the_go_extensions(cloud: Cloud) {
    let Some(peer) = upstream_data("openstack-peer") else { return };
    let mut world = World::on(cloud).await;
    for case in ["variants/floating-subnet", "infrastructure/create"].map(|case| peer.join(case)) {
        world.delete().await;
        world.shoot.set_status(Value::Null);
        like(&mut world, &case).await;
        world.reconcile().await;
        assert_agrees(&world, &case).await;
    }

    let rules = world.project.list("security_group_rule").await;
    let recorded = read_json(peer.join("drift/subnet-deleted/cloud-objects.json"));
    let mut recorded_rules = recorded["security_groups"][0]["security_group_rules"].as_array().unwrap().iter();
    let foreign =
        recorded_rules.find(|rule| rule["port_range_min"].as_u64().is_some_and(|port| port != 30000)).unwrap();
    let mut added = json!({"security_group_id": world.shoot.stored("SecurityGroup")});
    for field in ["direction", "protocol", "port_range_min", "port_range_max", "remote_ip_prefix", "description"] {
        added[field] = foreign[field].clone();
    }
    world.project.create("security_group_rule", added).await;
    world
        .project
        .delete("security_group_rule", &text(&rules.iter().find(|rule| rule["protocol"] == "tcp").unwrap()["id"]))
        .await;
    world.reconcile().await;
    assert_agrees(&world, &peer.join("drift/rule-deleted-and-foreign-rule-added")).await;

    world.interface("remove", &world.shoot.stored("Router"), &world.shoot.stored("Subnet")).await;
    world.project.delete("subnet", &world.shoot.stored("Subnet")).await;
    world.reconcile().await;
    assert_agrees(&world, &peer.join("drift/subnet-deleted")).await;

    world.shoot.set_status(json!({"state": world.shoot.status()["state"]}));
    let (restored, name) = like(&mut world, &peer.join("infrastructure/restore")).await;
    world.call(Operation::Restore).await.done();
    assert_eq!(
        shape(&world.shoot.status()["providerStatus"], &world.shoot.name),
        shape(&restored["providerStatus"], &name)
    );
}

/// Each write as its method, the kind it is about, and its body; rules one by one.
fn writes(requests: impl Iterator<Item = (String, String, Value)>, cluster: &str) -> BTreeSet<String> {
    let mut writes = BTreeSet::new();
    for (method, path, mut body) in requests.filter(|(method, path, _)| method != "GET" && !path.contains("/auth/")) {
        let path = shape(&path.split('/').collect(), cluster);
        let rules = body.get("security_group_rules").and_then(Value::as_array).cloned();
        // Neutron needs neither of these, which only the Go extension sends.
        trowel_api::patch::apply(&mut body, &json!({"port_id": null}));
        let single = body
            .get("security_group_rule")
            .map(|rule| crate::support::merged(rule.clone(), json!({"project_id": null})));
        for body in rules.unwrap_or(vec![single.unwrap_or(body)]) {
            writes.insert(format!("{method} {path} {}", shape(&body, cluster)));
        }
    }
    writes
}

#[tokio::test]
async fn the_writes_are_those_of_the_go_extension() {
    let Some(peer) = upstream_data("openstack-peer") else { return };
    let lives = [
        ("infrastructure/create", "infrastructure/delete"),
        ("variants/own-router-and-network-create", "variants/own-router-and-network-delete"),
    ];
    for (create, delete) in lives {
        let mut world = World::simulated().await;
        let (_, name) = like(&mut world, &peer.join(create)).await;
        if create.contains("own-router") {
            world.supply_router_and_network().await;
        }
        for (case, operation) in [(create, Operation::Reconcile), (delete, Operation::Delete)] {
            world.call(operation).await.done();
            let ours = world.writes().into_iter().map(|write| (write.method, write.path, write.body));
            let lines = std::fs::read_to_string(peer.join(case).join("cloud-requests.jsonl")).unwrap();
            let theirs = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let theirs =
                theirs.map(|request| (text(&request["method"]), text(&request["path"]), request["request"].clone()));
            assert_eq!(writes(ours, &world.shoot.name), writes(theirs, &name), "{case}");
        }
    }
}

/// The samples' IDs, which end in these digits, are swapped for those of a live cluster. Its
/// resources are then renamed, so that only an ID that was really read can find them.
#[tokio::test]
async fn upstreams_sample_states_open_with_their_ids() {
    use base64::{Engine, prelude::BASE64_STANDARD};

    let Some(samples) = upstream_data("openstack/state") else { return };
    let all = ["router", "network", "subnet", "security_group"];
    let cases = [
        ("flowstate", &all[..]),
        ("infrastructurestate-v1.41", &all),
        ("infrastructurestate", &all),
        ("terraformer-base64", &all),
        ("terraformer-base64-v3", &all),
        ("terraformer-none-partial", &all[..2]),
        ("terraformer-empty", &[]),
        ("flowstate-empty", &[]),
        ("migration-marker", &[]),
    ];
    for (sample, known_by_id) in cases {
        let mut world = World::simulated().await;
        world.reconcile().await;
        let ids = ["Router", "Network", "Subnet", "SecurityGroup"].map(|key| world.shoot.stored(key));
        let swap = |text: String| {
            (2..).zip(&ids).fold(text, |text, (n, id)| text.replace(&format!("00000000-0000-4000-8000-{n:012}"), id))
        };
        let mut state: Value =
            serde_json::from_str(&swap(read_json(samples.join(format!("{sample}.json"))).to_string())).unwrap();
        if state["encoding"] == "base64" {
            let file = String::from_utf8(BASE64_STANDARD.decode(text(&state["data"])).unwrap()).unwrap();
            state["data"] = json!(BASE64_STANDARD.encode(swap(file)));
        }
        for (kind, id) in known_by_id.iter().zip(&ids) {
            world.project.update(kind, id, json!({"name": "renamed"})).await;
        }
        world.shoot.set_status(json!({"state": state}));
        let changes = world.reconcile().await.cloud_changes();
        assert!(changes.iter().all(|change| change.starts_with("updated")), "{sample}: {changes:?}");
        assert_eq!(
            ["Router", "Network", "Subnet", "SecurityGroup"].map(|key| world.shoot.stored(key)),
            ids,
            "{sample}"
        );
    }
}

#[tokio::test]
async fn todays_sample_status_has_exactly_our_fields() {
    let Some(samples) = upstream_data("openstack/state") else { return };
    let mut world = World::simulated().await;
    world.use_subnet_pools().await;
    world.shoot.config(json!({"floatingPoolSubnetName": "*", "networks": {"shareNetwork": {"enabled": true}}}));
    world.reconcile().await;

    fn fields(value: &Value) -> Value {
        match value {
            Value::Object(entries) => entries
                .iter()
                .filter(|(key, _)| !key.starts_with("Trowel"))
                .map(|(key, value)| (key.clone(), fields(value)))
                .collect(),
            Value::Array(items) => items.iter().filter(|item| item.is_object()).map(fields).collect(),
            _ => Value::Null,
        }
    }
    for (field, sample) in [("providerStatus", "provider-status.json"), ("state", "infrastructurestate.json")] {
        assert_eq!(fields(&world.shoot.status()[field]), fields(&read_json(samples.join(sample))));
    }
}

/// `floatingPoolSubnetName` is a pattern. Every address is refused, so that Trowel tries each match in turn.
#[tokio::test]
async fn upstreams_subnet_patterns_select_the_same_subnets() {
    let Some(vectors) = upstream_data("openstack/vectors.json") else { return };
    for case in read_json(vectors)["subnetPatterns"]["cases"].as_array().unwrap() {
        let mut world = World::simulated().await;
        let pool = world.public_network().await;
        let subnets = case["subnets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|s| json!({"id": s["id"], "name": s["name"], "network_id": pool}));
        let subnets = json!({"subnets": Vec::from_iter(subnets)});
        world.simulator().intercept(move |request| match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/v2.0/subnets") if request.query.contains(&pool) => reply(200, &subnets),
            ("POST", "/v2.0/routers") => reply(409, &neutron_error("IpAddressGenerationFailure", "full")),
            _ => Fault::None,
        });
        world.shoot.config(json!({"floatingPoolSubnetName": case["pattern"]}));
        world.reconcile_fails(if case["ids"].is_array() { DEPLETED } else { CONFIGURATION }, "").await;
        let tried = world.writes().into_iter().filter(|write| write.path == "/v2.0/routers");
        let tried = tried
            .map(|write| write.body["router"]["external_gateway_info"]["external_fixed_ips"][0]["subnet_id"].clone());
        assert_eq!(Vec::from_iter(tried), case["ids"].as_array().cloned().unwrap_or_default(), "{case}");
    }
}

#[tokio::test]
async fn upstreams_floating_pool_vectors_choose_the_same_entry() {
    let Some(vectors) = upstream_data("openstack/vectors.json") else { return };
    let vectors = read_json(vectors)["floatingPoolChoice"].take();
    let vectors: Value =
        serde_json::from_str(&vectors.to_string().replace(&text(&vectors["region"]), "RegionOne")).unwrap();
    for case in vectors["cases"].as_array().unwrap() {
        let mut world = World::simulated().await;
        world
            .cloud
            .admin()
            .await
            .update("network", &world.public_network().await, json!({"name": vectors["floatingPoolName"]}))
            .await;
        // Each entry's pattern takes every subnet, and spells out the entry's name.
        let mut pools = case["pools"].clone();
        for pool in pools.as_array_mut().unwrap() {
            pool["defaultFloatingSubnet"] = json!(format!("!{}", text(&pool["name"])));
        }
        world
            .shoot
            .config(json!({"floatingPoolName": vectors["floatingPoolName"]}))
            .profile(json!({"constraints": {"floatingPools": pools}}));
        world.reconcile().await;
        let used =
            world.shoot.status()["state"]["data"]["FloatingPoolSubnetName"].as_str().map(|pattern| &pattern[1..]);
        assert_eq!(used, case["chosen"].as_str(), "{case}");
    }
}

#[tokio::test]
async fn errors_recorded_from_real_servers_get_the_right_code() {
    let Some(replies) = upstream_data("openstack-replies") else { return };
    let cases = [
        ("keystone-wrong-password", UNAUTHENTICATED),
        ("keystone-project-disabled", UNAUTHENTICATED),
        ("keystone-application-credential-deleted", UNAUTHENTICATED),
        ("keystone-application-credential-project-disabled", UNAUTHENTICATED),
        ("neutron-quota-router", QUOTA),
        ("neutron-quota-rule", QUOTA),
        ("nova-quota-keypair", QUOTA),
        ("neutron-external-network-no-free-ip", DEPLETED),
        ("neutron-subnetpool-exhausted", DEPLETED),
        ("neutron-router-create-enable-snat-forbidden", UNAUTHORIZED),
        ("neutron-router-interface-overlapping-cidr", CONFIGURATION),
        ("neutron-subnet-overlap-in-network", CONFIGURATION),
        // The key is gardenlet's, so the fault is the operator's and has no code.
        ("nova-keypair-invalid-key", ""),
        ("neutron-router-interface-subnet-on-other-router", DEPENDENCIES),
        ("neutron-rule-duplicate", PASSING),
        ("neutron-port-not-found", PASSING),
        ("neutron-path-not-found", PASSING),
        ("neutron-token-revoked", PASSING),
    ];
    for (name, code) in cases {
        let mut world = World::simulated().await;
        let credential = world.project.application_credential().await;
        world.shoot.credentials(json!({"password": null, "applicationCredentialID": credential.id, "applicationCredentialSecret": credential.secret}));
        let recorded = read_json(replies.join(format!("{name}.json")));
        let service = [("keystone", Service::Identity), ("nova", Service::Compute)]
            .into_iter()
            .find(|(prefix, _)| name.starts_with(prefix));
        let service = service.map_or(Service::Network, |(_, service)| service);
        let method = if name.contains("router-interface") { "PUT" } else { "POST" };
        world.simulator().intercept(move |request| {
            if request.service == service && request.method == method {
                reply(recorded["status"].as_u64().unwrap() as u16, &recorded["body"])
            } else {
                Fault::None
            }
        });
        let Some(outcome::Result::Failure(failure)) = world.call(Operation::Reconcile).await.outcome.result else {
            panic!("{name}")
        };
        assert_eq!(failure.codes.join(","), code, "{name}: {}", failure.message);
    }
}

#[tokio::test]
async fn upstreams_vectors_for_pool_names_keystone_urls_and_dns_servers_hold() {
    let Some(vectors) = upstream_data("openstack/vectors.json").map(read_json) else { return };
    let cases = |section: &str| vectors[section]["cases"].as_array().unwrap().clone();
    for case in cases("poolNameMatch") {
        let mut world = World::simulated().await;
        world.cloud.admin().await.update("network", &world.public_network().await, json!({"name": case["text"]})).await;
        let pools = json!([{"name": case["pattern"], "region": "RegionOne", "defaultFloatingSubnet": "*-b"}]);
        world
            .shoot
            .config(json!({"floatingPoolName": case["text"]}))
            .profile(json!({"constraints": {"floatingPools": pools}}));
        world.reconcile().await;
        // As upstream, a match counts only with a score.
        assert_eq!(
            world.shoot.status()["state"]["data"]["FloatingPoolSubnetName"].is_string(),
            case["score"] != 0,
            "{case}"
        );
    }
    for case in cases("keystoneURL") {
        let mut world = World::simulated().await;
        let url = |name: &Value| match name {
            name if *name == case["url"] => json!(world.cloud.auth_url),
            name => name.clone(),
        };
        let region = |name: &Value| if *name == case["region"] { json!("RegionOne") } else { name.clone() };
        let regional = case["keystoneURLs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!({"url": url(&it["url"]), "region": region(&it["region"])}));
        let profile = json!({"keystoneURL": url(&case["keystoneURL"]), "keystoneURLs": Value::from_iter(regional)});
        world.shoot.profile(profile);
        if case["url"].is_null() {
            world.reconcile_fails(super::PLATFORM, "has no keystoneURL").await;
        } else {
            world.reconcile().await;
        }
    }
    for case in cases("dnsServers") {
        let mut world = World::simulated().await;
        world.shoot.dual_stack().profile(json!({"dnsServers": case["servers"]}));
        world.reconcile().await;
        let subnets = world.project.list("subnet").await;
        let subnet = subnets.iter().find(|subnet| case["family"] == format!("IPv{}", subnet["ip_version"])).unwrap();
        assert_eq!(subnet["dns_nameservers"], case["result"]);
    }
}
