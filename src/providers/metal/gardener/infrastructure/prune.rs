//! Prune: deletes what bears the UID of a Shoot that is gone.

use futures::try_join;
use serde_json::json;
use trowel_actuator::infrastructure::Input;
use trowel_api::v1::Blocker;
use trowel_cloud::{Pass, Result, pass::StepResult};

use super::{
    FIELD,
    address::{goes_with_the_cluster, is_tagged},
    delete::delete,
    network,
};
use crate::{
    client::{
        Api, Home, Ip, Machine, Metal,
        tag::{Owner, machine_in},
    },
    gardener::profile::ControlPlane,
};

pub async fn prune(cloud: &Metal, lender: &Input<'_>, gone: &Input<'_>, pass: &Pass<'_>) -> StepResult<()> {
    let uid = &gone.infrastructure.metadata.name;
    let home = pass.check(Home::read(FIELD, &lender.infrastructure.spec.provider_config))?;
    let url = pass.check(ControlPlane::of(lender.cluster, &home))?.url;
    let owner = pass.check(Owner::new(Some(uid)))?;
    let api = pass.check(cloud.api(url, &home, owner, lender.credentials, pass))?;
    pass.require_no_life(uid, || signs_of_life(&api)).await?;
    Box::pin(delete(&api, gone, &[])).await
}

/// A cluster has its firewall for as long as it exists, even in hibernation.
async fn signs_of_life(api: &Api<'_>) -> Result<Vec<Blocker>> {
    let (firewalls, networks, ips) = try_join!(api.firewalls(), api.own_networks(), api.ips(json!({})))?;
    let mut signs = Vec::from_iter(firewalls.iter().map(Machine::blocker));
    let is_of_a_machine = |ip: &&Ip| is_tagged(api, ip) && ip.tags.iter().any(|tag| machine_in(tag).is_some());
    signs.extend(ips.iter().filter(is_of_a_machine).map(|ip| network::blocker(api, ip)));
    for network in &networks {
        let inside = api.ips_in(network).await?;
        signs.extend(inside.iter().filter(|ip| !goes_with_the_cluster(api, ip)).map(|ip| network::blocker(api, ip)));
    }
    Ok(signs)
}
