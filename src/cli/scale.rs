//! `trowel scale`, which the chart's hooks run.

use super::{kubeconfig::Kubeconfig, shim::name};

#[derive(clap::Args)]
pub struct Args {
    /// The Deployment of the service or of the shims
    #[arg(value_parser = name)]
    deployment: String,
    /// With 0, it waits until the pods have finished their work and are gone
    #[arg(long, env = "TROWEL_REPLICAS", value_name = "N")]
    replicas: u16,
    /// Its namespace [default: that of the context, or the pod's own]
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name)]
    namespace: Option<String>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { deployment, replicas, .. } = &args;
    let seed = args.kubeconfig.connect().await?;
    let namespace = args.namespace.as_deref().unwrap_or(seed.default_namespace());
    if seed.scale(namespace, deployment, *replicas).await? {
        eprintln!("The Deployment {namespace}/{deployment} is scaled to {replicas}.");
    } else {
        anyhow::ensure!(*replicas == 0, "there is no Deployment {namespace}/{deployment}");
        eprintln!("There is no Deployment {namespace}/{deployment}, so nothing was stopped.");
    }
    Ok(())
}
