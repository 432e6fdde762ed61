//! The demo on AWS.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use trowel::registry::Settings;
use trowel_api::{
    Actuator::{Infrastructure, Worker},
    Operation::{Delete, Reconcile},
};

use super::Demo;
use crate::cli::{display::Display, job::Job, terminal::say};

const EXAMPLES: [&str; 2] =
    [include_str!("../../../examples/aws.yaml"), include_str!("../../../examples/aws-worker.yaml")];

pub async fn run() -> anyhow::Result<()> {
    let mut demo = Demo::start(&EXAMPLES.join("---\n"), Settings::default()).await?;
    let plan = || Job { dry_run: true, ..Job::new(Reconcile) };

    demo.show("1. Create a cluster in two zones", Infrastructure, Job::new(Reconcile)).await?;
    demo.show("2. Reconcile again: nothing to do", Infrastructure, Job::new(Reconcile)).await?;
    demo.worker.learn_from(&demo.infrastructure.objects.subject, true);
    demo.show("3. Give it nodes; machine-controller-manager is simulated too", Worker, Job::new(Reconcile)).await?;

    let networks = demo.infrastructure.objects.subject.pointer_mut("/spec/providerConfig/networks/vpc");
    networks.context("the examples have changed")?["gatewayEndpoints"] = json!(["s3"]);
    demo.show("4. Ask what an endpoint for S3 would change", Infrastructure, plan()).await?;
    demo.show("5. Add it", Infrastructure, Job::new(Reconcile)).await?;

    demo.show("6. Delete the nodes", Worker, Job::new(Delete)).await?;
    demo.infrastructure.objects.subject["status"] = Value::Null;
    demo.show("7. The state is lost: delete the infrastructure by its tags", Infrastructure, Job::new(Delete)).await?;
    let again = Job::new(Delete).perform(&demo.env.service, &mut demo.infrastructure, Display::silent(), None).await;
    ensure!(again.succeeded && again.records.is_empty(), "the deletion left resources behind");
    say("\nA second search finds nothing of the cluster any more.");
    say("Next: `trowel serve --sandbox`, and beside it `trowel reconcile -f examples/aws.yaml`.");
    Ok(())
}
