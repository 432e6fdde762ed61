//! `trowel shim stop`, which the chart runs before it is uninstalled.

use super::name;
use crate::cli::kubeconfig::Kubeconfig;

#[derive(clap::Args)]
pub struct Args {
    /// The shims' Deployment
    #[arg(value_parser = name)]
    deployment: String,
    /// Its namespace [default: that of the context, or the pod's own]
    #[arg(short, long, env = "TROWEL_NAMESPACE", value_name = "NAME", value_parser = name)]
    namespace: Option<String>,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let seed = args.kubeconfig.connect().await?;
    let namespace = args.namespace.as_deref().unwrap_or(seed.default_namespace());
    if seed.stop_deployment(namespace, &args.deployment).await? {
        eprintln!("The shims of {namespace}/{} have stopped.", args.deployment);
    } else {
        eprintln!("There is no Deployment {namespace}/{}, so nothing was stopped.", args.deployment);
    }
    Ok(())
}
