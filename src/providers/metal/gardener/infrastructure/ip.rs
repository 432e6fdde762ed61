//! Releasing the IPs that bear one of the cluster's tags, when the cluster is deleted.

use serde_json::json;
use trowel_cloud::{
    Kind, Result,
    pass::{self, Label, StepResult},
};

use super::{
    address::{Address, FREEING, goes_with_the_cluster, is_tagged},
    tags::{Edit, claim_label, retag},
};
use crate::client::{Api, Ip};

/// Frees the ephemeral IPs that only this cluster uses, and takes its tags off the others.
pub async fn release(api: &Api<'_>, projects_ips: &[Ip]) -> StepResult<()> {
    let own: Vec<&Ip> = projects_ips.iter().filter(|ip| is_tagged(api, ip)).collect();
    if own.is_empty() {
        api.pass.pending_creates().resolve_kind(FREEING);
    }
    pass::all(own.into_iter().map(|seen| release_one(Address { api, seen })).collect()).await
}

/// Searches again, since a stale search lacks the newest IP. Nothing else would stop the cluster's deletion for an IP
/// that is left in a public network.
pub async fn check_none_was_missed(api: &Api<'_>, label: Label<'_>, released: &[Ip]) -> Result<()> {
    let is_new = |ip: &Ip| !released.iter().any(|seen| seen.address == ip.address && is_tagged(api, seen));
    let any = || async { Ok(api.ips(json!({})).await?.into_iter().find(|ip| is_tagged(api, ip) && is_new(ip))) };
    match api.pass.look_until_sure(label, any).await? {
        Some(ip) => Err(Kind::Waiting.because(format!("metal-api has only now listed the IP {}", ip.address))),
        None => Ok(()),
    }
}

async fn release_one(address: Address<'_>) -> StepResult<()> {
    let api = address.api;
    api.pass.pending_creates().resolve(claim_label(address.seen));
    // It may have been freed and given to somebody else by now.
    let Some(ip) = api.pass.find(&address).await? else {
        return Ok(());
    };
    if goes_with_the_cluster(api, &ip) {
        api.pass.remove(&address, Some(&ip)).await
    } else {
        retag(api, &ip, Edit::RemoveAll).await
    }
}
