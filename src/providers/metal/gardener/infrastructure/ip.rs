//! The project's IPs that bear one of the cluster's tags, and how the cluster lets them go.

use serde_json::json;
use trowel_cloud::{
    Kind, Result,
    pass::{self, Label, StepResult},
    resource::Resource,
};

use super::tags::{Edit, claim_label, retag};
use crate::client::{Api, Ip};

const FREEING: &str = "freeing of IP";

/// An IP that a search has turned up. It is read again just before a write, because other clusters write to it too.
pub struct Address<'a> {
    pub api: &'a Api<'a>,
    pub seen: &'a Ip,
}

/// Frees the ephemeral IPs that only this cluster uses, and takes its tags off the others.
pub async fn release(api: &Api<'_>, projects_ips: &[Ip]) -> StepResult<()> {
    let own: Vec<&Ip> = projects_ips.iter().filter(|ip| is_tagged(api, ip)).collect();
    if own.is_empty() {
        api.pass.pending_creates().resolve_kind(FREEING);
    }
    pass::all(own.into_iter().map(|seen| release_one(Address { api, seen })).collect()).await
}

/// A search that lags lacks the newest IP, and nothing refuses the cluster's deletion for one in a public network.
pub async fn check_none_was_missed(api: &Api<'_>, label: Label<'_>, released: &[Ip]) -> Result<()> {
    let is_new = |ip: &Ip| !released.iter().any(|seen| seen.address == ip.address && is_tagged(api, seen));
    let any = || async { Ok(api.ips(json!({})).await?.into_iter().find(|ip| is_tagged(api, ip) && is_new(ip))) };
    match api.pass.look_until_sure(label, any).await? {
        Some(ip) => Err(Kind::Waiting.because(format!("metal-api has only now listed the IP {}", ip.address))),
        None => Ok(()),
    }
}

/// Whether the cluster's deletion frees it.
pub fn goes_with_the_cluster(api: &Api<'_>, ip: &Ip) -> bool {
    is_tagged(api, ip) && ip.is_ephemeral() && !ip.tags.iter().any(|tag| api.owner.must_share(tag))
}

fn is_tagged(api: &Api<'_>, ip: &Ip) -> bool {
    ip.tags.iter().any(|tag| api.owner.owns(tag))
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

impl Resource for Address<'_> {
    type Found = Ip;

    fn label(&self) -> Label<'_> {
        Label { kind: "IP", name: &self.seen.address }
    }

    fn id(ip: &Ip) -> &str {
        &ip.address
    }

    fn is_expected(&self) -> bool {
        true
    }

    /// One that has lost the cluster's tags since the search counts as missing, and so is not believed at once.
    async fn find(&self) -> Result<Option<Ip>> {
        let found = self.api.ip(&self.seen.address).await?;
        Ok(found.filter(|ip| is_tagged(self.api, ip) || !is_tagged(self.api, self.seen)))
    }

    /// It goes by the address. If a second request freed the IP, a late first one could free it for its next owner.
    async fn delete(&self, ip: &Ip) -> Result<()> {
        let freeing = Label { kind: FREEING, name: &ip.address };
        self.api.pass.pending_creates().rule_out(freeing)?;
        self.api.pass.send_unannounced(freeing, self.api.free_ip(&ip.address)).await
    }
}
