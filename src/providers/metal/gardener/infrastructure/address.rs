//! One IP as a resource: whether it is the cluster's, and how it is read and freed.

use trowel_cloud::{Result, pass::Label, resource::Resource};

use crate::client::{Api, Ip};

/// The kind under which a request to free an IP is recorded while its outcome is unknown.
pub const FREEING: &str = "freeing of IP";

/// An IP that a search has turned up. It is read again just before a write, because other clusters write to it too.
pub struct Address<'a> {
    pub api: &'a Api<'a>,
    pub seen: &'a Ip,
}

/// Whether the cluster's deletion frees it.
pub fn goes_with_the_cluster(api: &Api<'_>, ip: &Ip) -> bool {
    is_tagged(api, ip) && ip.is_ephemeral() && !ip.tags.iter().any(|tag| api.owner.must_share(tag))
}

pub fn is_tagged(api: &Api<'_>, ip: &Ip) -> bool {
    ip.tags.iter().any(|tag| api.owner.owns(tag))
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

    /// An IP is freed by its address. If a second request freed it, a late first one could free it again after it has
    /// gone to its next owner.
    async fn delete(&self, ip: &Ip) -> Result<()> {
        let freeing = Label { kind: FREEING, name: &ip.address };
        self.api.pass.pending_creates().rule_out(freeing)?;
        self.api.pass.send_unannounced(freeing, self.api.free_ip(&ip.address)).await
    }
}
