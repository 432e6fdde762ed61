//! The demo on metal-stack.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use trowel::registry::Settings;
use trowel_api::{
    Actuator::{Infrastructure, Worker},
    Operation::{Delete, Migrate, Reconcile, Restore},
    names,
};
use trowel_metal::gardener::{ControllerConfig, firewall};
use trowel_sandbox::fcm;

use super::Demo;
use crate::cli::{documents, job::Job, terminal::say};

const EXAMPLE: &str = include_str!("../../../examples/metal.yaml");
const SETTINGS: &[u8] = include_bytes!("../../../examples/settings/metal.yaml");

pub async fn run() -> anyhow::Result<()> {
    let config = documents::parse("examples", SETTINGS)?.pop().context("the examples have changed")?;
    let mut demo =
        Demo::start(EXAMPLE, Settings { metal: ControllerConfig::read(&config.value)?, ..Settings::default() }).await?;
    let metadata = json!({"name": firewall::CONTROLLER});
    let running = json!({"spec": {"replicas": 1}, "status": {"readyReplicas": 1}});
    let mut controller = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
    trowel_api::patch::apply(&mut controller, &running);
    demo.worker.objects.insert(controller);

    demo.show("1. Ask what a new cluster needs", Infrastructure, Job { dry_run: true, ..Job::new(Reconcile) }).await?;
    demo.show("2. Create it", Infrastructure, Job::new(Reconcile)).await?;
    demo.worker.learn_from(&demo.infrastructure.objects.subject, true);
    demo.show("3. Give it a firewall and nodes; their controllers are simulated too", Worker, Job::new(Reconcile))
        .await?;
    demo.show("4. Reconcile again: nothing to do", Worker, Job::new(Reconcile)).await?;

    let before = found(&demo, "firewall");
    demo.show("5. The control plane leaves this seed", Worker, Job::new(Migrate)).await?;
    demo.show("6. It comes back, and finds its firewall running", Worker, Job::new(Restore)).await?;
    fcm::play(&mut demo.worker.objects, &demo.env.cloud);
    ensure!(before.len() == 1 && found(&demo, "firewall") == before, "the firewall was replaced");
    say(format_args!("The firewall is still the machine {}.", before.join("")));

    demo.show("7. Delete the nodes, and then the firewall", Worker, Job::new(Delete)).await?;
    demo.show("8. Delete the infrastructure", Infrastructure, Job::new(Delete)).await?;
    let left = [found(&demo, "firewall"), found(&demo, "network")].concat();
    ensure!(left.is_empty(), "the deletion of {} left {left:?} behind", names(&demo.worker.objects.subject).0);
    say("\nThe cloud lists nothing of the cluster any more.");
    say("Next: `trowel serve --sandbox`, and beside it the commands at the top of examples/metal.yaml.");
    Ok(())
}

/// The IDs of all of a kind in the cluster's project.
fn found(demo: &Demo, kind: &str) -> Vec<String> {
    let project = &demo.infrastructure.objects.subject["spec"]["providerConfig"]["projectID"];
    let filter = json!({if kind == "firewall" { "allocation_project" } else { "projectid" }: project});
    let (_, list) = demo.env.cloud.metal("POST", &format!("/v1/{kind}/find"), filter);
    list.as_array().into_iter().flatten().filter_map(|item: &Value| Some(item["id"].as_str()?.to_owned())).collect()
}
