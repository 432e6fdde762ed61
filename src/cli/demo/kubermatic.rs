//! The demo for Kubermatic, on all three of its clouds.

use anyhow::ensure;
use serde_json::json;
use trowel::registry::Settings;
use trowel_api::{
    Operation::{Delete, Reconcile},
    patch,
};

use super::Environment;
use crate::cli::{display::Display, job::Job, terminal::say};

const EXAMPLES: [&str; 4] = [
    include_str!("../../../examples/kubermatic/seed.yaml"),
    include_str!("../../../examples/kubermatic/aws.yaml"),
    include_str!("../../../examples/kubermatic/azure.yaml"),
    include_str!("../../../examples/kubermatic/openstack.yaml"),
];

pub async fn run() -> anyhow::Result<()> {
    let env = Environment::start(Settings::default()).await?;
    let as_written = env.read(&EXAMPLES.join("---\n"))?;
    let [mut aws, mut azure, mut openstack] = as_written.clone();

    env.show("1. Ask what a new cluster on AWS needs", &mut aws, Job { dry_run: true, ..Job::new(Reconcile) }).await?;
    env.show("2. Create it", &mut aws, Job::new(Reconcile)).await?;
    env.show("3. Another on Azure, which works in the background", &mut azure, Job::new(Reconcile)).await?;
    env.show("4. And one on OpenStack", &mut openstack, Job::new(Reconcile)).await?;
    env.show("5. A full pass on Azure: nothing to do", &mut azure, Job::new(Reconcile)).await?;

    let narrowed = json!({"nodePortsAllowedIPRanges": {"cidrBlocks": ["192.0.2.0/24"]}});
    patch::apply(&mut aws.objects.subject, &json!({"spec": {"cloud": {"aws": narrowed}}}));
    env.show("6. Close the node ports on AWS to all but one network", &mut aws, Job::new(Reconcile)).await?;

    env.show("7. Delete the cluster on AWS", &mut aws, Job::new(Delete)).await?;
    env.show("8. That on Azure", &mut azure, Job::new(Delete)).await?;
    env.show("9. And that on OpenStack", &mut openstack, Job::new(Delete)).await?;
    for mut cluster in as_written {
        let search = Job { dry_run: true, ..Job::new(Delete) };
        let left = search.perform(&env.service, &mut cluster, Display::silent(), None).await;
        ensure!(left.succeeded && left.cloud_changes.is_empty(), "the deletion of {} left something behind", left.name);
    }
    say("\nNothing in the clouds bears the clusters' tags any more.");
    say("Next: `trowel serve --sandbox`, and beside it the commands at the top of examples/kubermatic/seed.yaml.");
    Ok(())
}
