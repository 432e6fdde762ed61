//! Changing an IP's tags, which other clusters may be changing at the same time.
//!
//! A write replaces all tags, and metal-api has no conditional one. So of two clusters that have read
//! the same tags, the later writer undoes what the earlier one did. Two rules make up for that:
//!
//! 1. A writer does not go on, but waits, and leaves it to its next pass to see what has become of the
//!    tags. One that was overwritten then finds its claim lost, or its own tag back and removes it again.
//! 2. A write that is slow could land after that pass. So its sender watches the IP meanwhile, and
//!    puts back whatever its write has overwritten.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::future::{Either, select};
use trowel_api::v1::{Difference, resource::Standing};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::address::{Address, goes_with_the_cluster};
use crate::client::{Api, Ip};

/// The wait of the first rule is longer if metal-api is slow, since it is then slow for the other cluster too.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    /// Adds the egress tag, if the IP has no other.
    Claim,
    RemoveEgress,
    RemoveAll,
}

/// A claim counts as a create, because one that lands late would outlast the cluster.
pub fn claim_label(ip: &Ip) -> Label<'_> {
    Label { kind: "egress tag of IP", name: &ip.address }
}

pub async fn retag(api: &Api<'_>, seen: &Ip, edit: Edit) -> StepResult<()> {
    let address = Address { api, seen };
    let began = Instant::now();
    let written = api.pass.ensure(&address, &Tags { address: &address, edit }).await;
    if written.is_ok() {
        // Only the tags are the cluster's.
        api.pass.list(address.label(), Standing::Used, &seen.address);
    }
    let may_be_contested = edit == Edit::Claim || seen.tags.iter().any(|tag| api.owner.must_share(tag));
    if !may_be_contested || api.pass.is_dry_run() {
        return written.map(drop);
    }
    // Another cluster may act on a read that lacks this write, and its own write may take as long again to show.
    let stale_time = 2 * api.pass.pending_creates().stale_read_time();
    let wait = (SHORTEST_WAIT + 3 * began.elapsed()).min(LONGEST_WAIT) + stale_time;
    let check = Kind::Waiting.because("making sure that no other cluster has changed its tags at the same time");
    Err(api.pass.stop(Error { retry_after: Some(wait), ..check.context(address.label()) }))
}

struct Tags<'a> {
    address: &'a Address<'a>,
    edit: Edit,
}

impl Tags<'_> {
    /// Sorted, as metal-api keeps them.
    fn after(&self, ip: &Ip) -> Vec<String> {
        let owner = self.address.api.owner;
        let mut tags = ip.tags.clone();
        match self.edit {
            Edit::Claim => tags.push(owner.egress_tag()),
            Edit::RemoveEgress => tags.retain(|tag| *tag != owner.egress_tag()),
            Edit::RemoveAll => tags.retain(|tag| !owner.owns(tag)),
        }
        tags.sort();
        tags.dedup();
        tags
    }

    async fn write(&self, ip: &Ip) -> Result<Ip> {
        let api = self.address.api;
        let wanted = self.after(ip);
        let mut last_seen = ip.tags.clone();
        let written = {
            let write = pin!(api.set_tags(&ip.address, &wanted));
            let watch = pin!(watch(api, &ip.address, &wanted, &mut last_seen));
            match select(write, watch).await {
                Either::Left((written, _)) => written,
                Either::Right(((), write)) => write.await,
            }
        };
        match written {
            Ok(_) if last_seen != ip.tags => {
                api.restore_tags(&ip.address, &last_seen).await?;
                Err(Kind::Waiting.because("somebody else has changed its tags meanwhile"))
            }
            Err(error) if error.kind == Kind::Gone => Err(just_freed()),
            written => written,
        }
    }
}

/// Keeps `last_seen` at the tags that the write under way would overwrite. It ends once that write shows.
async fn watch(api: &Api<'_>, address: &str, wanted: &[String], last_seen: &mut Vec<String>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        // A look that fails is made up for by the next.
        let Ok(Some(ip)) = api.ip(address).await else { continue };
        if ip.tags == wanted {
            return;
        }
        *last_seen = ip.tags;
    }
}

fn just_freed() -> Error {
    Kind::Waiting.because("somebody has just freed or untagged it")
}

impl Spec<Address<'_>> for Tags<'_> {
    fn diff(&self, found: Option<&Ip>) -> Vec<Difference> {
        let ip = found.unwrap_or(self.address.seen);
        Vec::from_iter(Difference::between("tags", ip.tags.join(", "), self.after(ip).join(", ")))
    }

    /// `create` sends nothing.
    fn is_safe_to_repeat(&self) -> bool {
        true
    }

    async fn create(&self) -> Result<Ip> {
        Err(just_freed())
    }

    async fn update(&self, ip: &Ip) -> Result<Ip> {
        let api = self.address.api;
        match self.edit {
            Edit::Claim if !ip.tags.is_empty() => Err(Kind::Waiting.because("somebody has just tagged it")),
            Edit::Claim => api.pass.send_create(claim_label(ip), self.write(ip)).await,
            // With no tag left, no cluster would ever free it.
            Edit::RemoveAll if goes_with_the_cluster(api, ip) => {
                Err(Kind::Waiting.because("the last other cluster has just let it go"))
            }
            _ => self.write(ip).await,
        }
    }

    fn planned(&self, found: Option<Ip>) -> Ip {
        found.unwrap_or_else(|| self.address.seen.clone())
    }
}
