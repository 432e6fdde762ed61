//! The controller is replaced or upgraded while the Worker stays the same. That must roll no node, and keeping an
//! old class name must hide no real change.

use serde_json::json;
use trowel_api::{
    Operation::{Reconcile, Restore},
    memory::Memory,
    names, patch,
};
use trowel_sandbox::Fault;

use super::NOTHING;
use crate::support::{
    assert_contains,
    cloud::text,
    faults::reply,
    merged,
    nodes::{AGENT_SECRET_LABEL, Nodes, pool},
    read_json, upstream_data,
    world::Replica,
};

fn rolls(writes: &[String]) -> bool {
    writes.iter().any(|write| write.starts_with("create MachineClass"))
}

#[tokio::test]
async fn a_class_keeps_its_older_name_through_a_migration_until_the_pool_changes() {
    for strategy in ["AutoRollingUpdate", "AutoInPlaceUpdate"] {
        let mut nodes =
            Nodes::running(&[pool("cpu", json!({"nodeAgentSecretName": null, "updateStrategy": strategy}))]).await;
        let machines = nodes.names("Machine");
        let reply = nodes.pool(json!({"nodeAgentSecretName": "agent-1"})).finish(Reconcile).await.done();
        assert_contains(reply.warnings(), "pool cpu keeps the class names of an older pool hash");
        assert_eq!(nodes.writes(), ["patch MachineDeployment cpu-z1", "patch MachineDeployment cpu-z2"]);
        assert_eq!(nodes.reconcile().await, NOTHING);

        nodes.move_to_another_seed();
        nodes.finish(Restore).await.done();
        assert_eq!(nodes.names("Machine"), machines);
        nodes.writes();

        // A kubelet setting, say, which the older hash does not see.
        assert!(rolls(&nodes.pool(json!({"nodeAgentSecretName": "agent-2"})).reconcile().await));
        let annotations = nodes.deployment("cpu-z1")["metadata"]["annotations"].clone();
        assert_eq!(Vec::from_iter(annotations.as_object().unwrap().keys()), ["trowel/last-roll"]);
    }
}

#[tokio::test]
async fn a_rotation_or_a_new_image_rolls_a_pool_whichever_hash_named_it() {
    let rotation = json!({"status": {"credentials": {"rotation": {"certificateAuthorities": {"lastInitiationTime": "2026-01-01T00:00:00Z"}}}}});
    let dns = json!({"spec": {"systemComponents": {"nodeLocalDNS": {"enabled": true}}}});
    let changes = [(rotation, json!({})), (dns, json!({})), (json!({}), json!({"machineImage": {"version": "2.0"}}))];
    for ((shoot, change), agent) in changes.iter().flat_map(|change| [(change, None), (change, Some("agent-1"))]) {
        let mut nodes = Nodes::running(&[pool("cpu", json!({"nodeAgentSecretName": null}))]).await;
        nodes.shoot(shoot.clone()).pool(change.clone()).pool(json!({"nodeAgentSecretName": agent}));
        assert!(rolls(&nodes.reconcile().await), "{shoot} {change} {agent:?}");
    }
}

#[tokio::test]
async fn before_v1_146_a_newly_named_secret_asks_for_a_roll_and_one_named_all_along_does_not() {
    for (generation, rolled) in [(2, true), (1, false)] {
        let mut nodes = Nodes::running(&[pool("cpu", json!({"nodeAgentSecretName": null}))]).await;
        patch::apply(
            &mut nodes.seed.subject,
            &json!({"metadata": {"generation": generation}, "status": {"observedGeneration": 1}}),
        );
        nodes
            .shoot(json!({"status": {"gardener": {"version": "v1.130.0"}}}))
            .pool(json!({"nodeAgentSecretName": "agent-1"}));
        assert_eq!(rolls(&nodes.reconcile().await), rolled);
    }
}

#[tokio::test]
async fn an_older_name_hides_no_change_that_comes_with_the_newer_hash() {
    let reading = |secret| json!({"labels": {AGENT_SECRET_LABEL: secret}});
    let kubelet = json!({"kubeletConfig": {"kubeReserved": {"cpu": "200m"}}});
    let cases = [
        (reading("agent-1"), json!({}), false),
        (reading("agent-0"), reading("agent-1"), true),
        (json!({}), kubelet, true),
    ];
    for (before, change, is_rolled) in cases {
        let mut nodes = Nodes::running(&[pool("cpu", merged(json!({"nodeAgentSecretName": null}), before))]).await;
        nodes.pool(change).pool(json!({"nodeAgentSecretName": "agent-1"}));
        assert_eq!(rolls(&nodes.reconcile().await), is_rolled);
    }
}

#[tokio::test]
async fn system_reserved_is_added_to_kube_reserved_as_gardener_did_and_its_end_updates_no_node() {
    let in_place = |kubelet| pool("cpu", json!({"updateStrategy": "AutoInPlaceUpdate", "kubeletConfig": kubelet}));
    let gardener = |version| json!({"status": {"gardener": {"version": version}}});
    let mut nodes = Nodes::simulated().await;
    let sum = json!({"kubeReserved": {"cpu": "1", "memory": "1536Mi", "pid": "20k"}});
    nodes.shoot(gardener("v1.140.0")).pools(&[in_place(sum)]).reconcile().await;
    let hashes = nodes.status()["inPlaceUpdates"].clone();

    let parts = json!({
        "kubeReserved": {"cpu": "800m", "memory": "1Gi"},
        "systemReserved": {"cpu": "200m", "memory": "512Mi", "pid": "20k"},
    });
    assert_eq!(nodes.pools(&[in_place(parts)]).reconcile().await, NOTHING);
    assert_eq!(nodes.status()["inPlaceUpdates"], hashes);
    assert!(!rolls(&nodes.shoot(gardener("v1.141.0")).reconcile().await));
}

/// The recorded Worker, Cluster and objects, on a cloud that has the recorded server group.
async fn recorded(case: &str) -> Option<Nodes> {
    let peer = upstream_data("openstack-peer")?;
    let folder = peer.join("worker").join(case);
    let mut nodes = Nodes::simulated().await;
    let mut cluster = read_json(peer.join("input/cluster.json"));
    if !matches!(case, "create" | "image-changed") {
        patch::apply(
            &mut cluster,
            &read_json(peer.join("worker/rotation-and-node-local-dns/cluster-merge-patch.json")),
        );
    }
    let shoot = &mut nodes.world.shoot;
    let namespace = text(&cluster["metadata"]["name"]);
    let keystone = json!({"keystoneURL": nodes.world.cloud.auth_url, "keystoneURLs": null});
    shoot.cluster = cluster;
    shoot.name = namespace;
    shoot.others = Vec::new();
    shoot.profile(keystone).secret["metadata"]["namespace"] = json!(shoot.name);

    let objects = read_json(folder.join("objects.json"));
    let objects = objects.as_array().or(objects["items"].as_array()).unwrap();
    nodes.seed = Memory::new(read_json(folder.join("worker.json")), objects.iter().chain([&shoot.secret]).cloned());
    let groups = read_json(peer.join("worker/create/cloud-objects.json"));
    nodes.world.simulator().intercept(move |request| {
        if request.path.ends_with("os-server-groups") && !request.is_write() {
            reply(200, &groups)
        } else {
            Fault::None
        }
    });
    nodes.world.service = Replica::start(json!({"openstack": {"goExtension": "v1.38"}})).await;
    Some(nodes)
}

#[tokio::test]
async fn the_go_extensions_recorded_objects_keep_their_class_names_and_templates() {
    for case in ["create", "image-changed", "rotation-and-node-local-dns", "restore"] {
        for upgraded in [false, true] {
            let Some(mut nodes) = recorded(case).await else { return };
            if upgraded {
                for pool in nodes.seed.subject["spec"]["pools"].as_array_mut().unwrap() {
                    pool["nodeAgentSecretName"] = json!("from-a-newer-gardenlet");
                }
            }
            let before = nodes.seed.clone();
            let reply = nodes.ask(Reconcile).await;
            nodes.apply(&reply.outcome.changes);
            assert!(
                reply.outcome.cloud_changes.is_empty()
                    && nodes.writes().iter().all(|write| write.starts_with("patch Machine")),
                "{case}"
            );
            assert_eq!(before.of_kind("MachineDeployment").count(), 4);
            for (kind, part) in [
                ("MachineDeployment", "/spec/template"),
                ("MachineDeployment", "/spec/replicas"),
                ("MachineDeployment", "/spec/strategy"),
                ("MachineClass", "/providerSpec"),
                ("Secret", "/data"),
            ] {
                for object in before.of_kind(kind) {
                    assert_eq!(nodes.get(kind, names(object).1).pointer(part), object.pointer(part), "{case}");
                }
            }
            for field in ["providerStatus", "machineDeployments"] {
                assert_eq!(nodes.status()[field], before.subject["status"][field], "{case}");
            }
        }
    }
}

#[tokio::test]
async fn the_state_that_the_go_extension_could_not_restore_keeps_every_machine() {
    let Some(mut nodes) = recorded("restore").await else { return };
    let classes = nodes.names("MachineClass");
    let state = nodes.status()["state"].clone();
    nodes.seed = Memory::new(nodes.seed.subject.clone(), [nodes.world.shoot.secret.clone()]);
    nodes.seed.subject["status"] = json!({"state": state});
    let reply = nodes.finish(Restore).await.done();

    let stored =
        state["machineDeployments"].as_object().unwrap().values().flat_map(|it| it["machines"].as_array().unwrap());
    assert_eq!(stored.filter(|machine| nodes.seed.get("Machine", names(machine).1).is_some()).count(), 5);
    assert_eq!(
        (nodes.names("MachineClass"), nodes.names("Machine").len(), reply.cloud_changes().len()),
        (classes, 5, 0)
    );
}
