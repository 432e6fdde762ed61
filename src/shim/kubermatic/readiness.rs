//! What the Kubermatic shim needs in order to work.

use super::{Options, Shim};
use crate::{
    kinds::{KUBERMATIC_CLUSTER, KUBERMATIC_SEED, NAMESPACE, SECRET},
    readiness::{Right, can_call, can_list, has_rights, lease_rights, rights},
};

/// Never returns.
pub async fn follow(shim: &Shim) {
    let seed = &shim.seed.with_own_limit();
    let Options { namespace, seed_name, .. } = &shim.options;
    let once = async || {
        has_rights(seed, &needed_rights(&shim.options)).await?;
        let found = seed.read(KUBERMATIC_SEED.at(namespace, seed_name), true).await;
        let found = found.map_err(|error| error.to_string())?;
        found.map(drop).ok_or_else(|| format!("there is no Seed {seed_name} in the namespace {namespace}"))
    };
    let always = async || {
        can_list(seed, KUBERMATIC_CLUSTER).await?;
        can_call(&shim.service).await
    };
    shim.readiness.follow(once, always).await;
}

fn needed_rights(options: &Options) -> Vec<Right<'_>> {
    let mut needed = lease_rights(options.election.as_ref(), (!options.shadow).then_some(&options.heartbeat));
    needed.extend(rights(&["get", "watch"], KUBERMATIC_CLUSTER.at("", "")));
    needed.extend(rights(&["get"], SECRET.at(&options.namespace, "")));
    if !options.shadow {
        needed.extend(rights(&["patch", "patch status"], KUBERMATIC_CLUSTER.at("", "")));
        // RBAC takes a request for a Namespace to be one within it.
        needed.extend(rights(&["get"], NAMESPACE.at(&options.namespace, &options.namespace)));
    }
    needed
}
