//! However many classes repeat the user data, a Worker can be changed, moved and deleted.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile, Restore},
    names,
    plan::Plan,
};

use super::NOTHING;
use crate::support::nodes::{Nodes, pool};

fn pools(count: usize) -> Vec<Value> {
    (0..count).map(|index| pool(&format!("p{index}"), json!({"zones": ["a", "b", "c"]}))).collect()
}

/// Returns it in base64.
fn set_user_data(nodes: &mut Nodes, byte: u8, length: usize) -> String {
    let encoded = BASE64_STANDARD.encode(vec![byte; length]);
    nodes.edit("Secret", "user-data", json!({"data": {"cloud_config": encoded}}));
    encoded
}

fn copies_of(nodes: &Nodes, user_data: &str) -> usize {
    nodes.seed.of_kind("Secret").filter(|secret| secret["data"]["userData"] == user_data).count()
}

#[tokio::test]
async fn a_worker_whose_class_secrets_outgrow_a_message_can_be_planned_shrunk_and_deleted() {
    let mut nodes = Nodes::simulated().await;
    let large = set_user_data(&mut nodes, b'a', 950_000);
    nodes.pools(&pools(12));
    let plan = Plan::of(nodes.step(Reconcile), &nodes.world.service.client, &nodes.seed).await;
    assert_eq!((plan.failure, plan.kubernetes_changes.len()), (None, 3 * 36));

    nodes.reconcile().await;
    assert_eq!(copies_of(&nodes, &large), 36);
    let grown = nodes.seed.clone();

    // Its Secrets are still large when the new user data no longer shows that.
    let small = set_user_data(&mut nodes, b'b', 10);
    nodes.pools(&pools(1)).reconcile().await;
    assert_eq!((copies_of(&nodes, &small), nodes.names("MachineDeployment").len()), (3, 3));

    // So can one whose Secrets are from before checksums, once a call has failed on their size.
    nodes.seed = grown.clone();
    for class in Vec::from_iter(grown.of_kind("MachineClass").map(|class| names(class).1)) {
        nodes.edit("Secret", class, json!({"data": {"userDataChecksum": null}}));
    }
    nodes.seed.subject["status"]["lastError"] = json!({"description": "the request is too large"});
    set_user_data(&mut nodes, b'b', 10);
    nodes.pools(&pools(1)).reconcile().await;
    assert_eq!(copies_of(&nodes, &small), 3);

    nodes.seed = grown;
    nodes.finish(Delete).await.done();
    assert_eq!(nodes.names("MachineClass"), NOTHING);
}

#[tokio::test]
async fn large_class_secrets_are_restored_and_updated_a_few_at_a_time() {
    let mut nodes = Nodes::running(&pools(4)).await;
    let machines = nodes.names("Machine");
    nodes.move_to_another_seed();
    set_user_data(&mut nodes, b'a', 950_000);
    let first = nodes.ask(Restore).await;
    nodes.apply(&first.outcome.changes);
    first.waiting("3 MachineClass(es) are still to be written");
    nodes.finish(Restore).await.done();

    let changed = set_user_data(&mut nodes, b'b', 950_000);
    nodes.reconcile().await;
    assert_eq!((copies_of(&nodes, &changed), nodes.names("Machine")), (12, machines));
}

#[tokio::test]
async fn many_small_class_secrets_get_no_checksum_and_are_still_repaired() {
    let mut nodes = Nodes::running(&pools(4)).await;
    let class = names(nodes.class_of("p0-z1")).1.to_owned();
    let data = nodes.get("Secret", &class)["data"].clone();
    assert_eq!(data, json!({"userData": BASE64_STANDARD.encode("boot-token")}));
    nodes.edit("Secret", &class, json!({"data": {"userData": "ZWRpdGVk"}})).reconcile().await;
    assert_eq!(nodes.get("Secret", &class)["data"], data);
}

#[tokio::test]
async fn secrets_whose_classes_were_refused_do_not_pile_up() {
    let mut nodes = Nodes::simulated().await;
    for attempt in 0..3 {
        let reply = nodes.pool(json!({"nodeAgentSecretName": format!("agent-{attempt}")})).ask(Reconcile).await;
        let is_accepted = |change: &&trowel_api::v1::Change| !change.to_string().starts_with("create MachineClass");
        nodes.apply(&Vec::from_iter(reply.outcome.changes.iter().take_while(is_accepted).cloned()));
    }
    assert_eq!(nodes.names("Secret").iter().filter(|name| name.starts_with("cpu-")).count(), 2);
}

#[tokio::test]
async fn large_class_secrets_on_metal_are_not_written_again_and_again() {
    let mut nodes = Nodes::metal().await;
    let mut many = vec![nodes.seed.subject["spec"]["pools"][0].clone(); 9];
    for (index, pool) in many.iter_mut().enumerate() {
        pool["name"] = json!(format!("p{index}"));
    }
    let key = many[0]["userDataSecretRef"]["key"].as_str().unwrap().to_owned();
    let large = BASE64_STANDARD.encode(vec![b'a'; 950_000]);
    nodes.edit("Secret", "user-data", json!({"data": {key: large}}));
    nodes.infrastructure(Reconcile).await.done();
    nodes.pools(&many).reconcile().await;
    assert_eq!(copies_of(&nodes, &large), 9);
}
