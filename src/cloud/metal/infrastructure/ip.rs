//! The project's IPs that bear one of the cluster's tags, and how the cluster lets them go.

use super::tags::{Edit, claim_label, retag};
use crate::{
    Result,
    metal::client::{Api, Ip},
    pass::{self, Label, Step},
    resource::Resource,
};

/// An IP that a search has turned up. It is read again just before a write, because other clusters write to it too.
pub struct Address<'a> {
    pub api: &'a Api<'a>,
    pub seen: &'a Ip,
}

/// Frees the ephemeral IPs that only this cluster uses, and takes its tags off the others.
pub async fn release(api: &Api<'_>, projects_ips: &[Ip]) -> Step<()> {
    let own = projects_ips.iter().filter(|ip| is_tagged(api, ip));
    pass::all(own.map(|seen| release_one(Address { api, seen })).collect()).await
}

/// Whether the cluster's deletion frees it.
pub fn goes_with_the_cluster(api: &Api<'_>, ip: &Ip) -> bool {
    is_tagged(api, ip) && ip.is_ephemeral() && !ip.tags.iter().any(|tag| api.owner.must_share(tag))
}

fn is_tagged(api: &Api<'_>, ip: &Ip) -> bool {
    ip.tags.iter().any(|tag| api.owner.owns(tag))
}

async fn release_one(address: Address<'_>) -> Step<()> {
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

    async fn delete(&self, ip: &Ip) -> Result<()> {
        self.api.free_ip(&ip.address).await
    }
}
