//! The project's IPs. Trowel allocates none, and touches only the tags that name this cluster.

use std::{collections::BTreeMap, net::IpAddr};

use futures::future::join_all;
use serde_json::json;
use trowel_api::{
    json::FieldError,
    v1::{Difference, resource::Standing},
};

use crate::{
    Kind, Result,
    metal::{
        client::{Api, Ip},
        config::Firewall,
    },
    pass::{self, Label, Step},
    resource::{Resource, Spec},
};

/// An IP that a search has turned up. It is read again just before a write, because a write
/// replaces all tags, and other clusters write them too.
struct Address<'a> {
    api: &'a Api<'a>,
    seen: &'a Ip,
}

enum Retag {
    AddEgress,
    RemoveEgress,
    RemoveAll,
}

/// The egress IPs: those that have the tag, and those that the rules name.
pub struct Egress {
    tagged: Vec<Ip>,
    wanted: Vec<Ip>,
}

impl Egress {
    /// Fails unless every IP of the rules is fit for use.
    pub async fn read(api: &Api<'_>, config: &Firewall) -> Step<Self> {
        let mut named = BTreeMap::new();
        for (index, rule) in config.egress_rules.iter().enumerate() {
            for (position, text) in rule.ips.iter().enumerate() {
                let field = format!("{}.firewall.egressRules[{index}].ips[{position}]", api.home.field);
                let address = text
                    .parse::<IpAddr>()
                    .map_err(|_| FieldError::new(&field, format!("{text:?} is not an IP address")));
                named.entry(api.pass.check(address)?.to_string()).or_insert((field, &rule.network));
            }
        }
        let tag = api.owner.egress_tag();
        let mut tagged =
            api.pass.check(api.ips(json!({"tags": [tag]})).await.map_err(|error| error.context("egress IPs")))?;
        tagged.retain(|ip| ip.tags.contains(&tag));

        let lookups = named.iter().map(|(address, (field, network))| {
            let lookup = async {
                match tagged.iter().find(|ip| ip.address == *address) {
                    Some(ip) => Ok(ip.clone()),
                    None => Ok(available(api.ip(address).await?, network, &tag)
                        .map_err(|fault| FieldError::new(field.as_str(), fault))?),
                }
            };
            api.pass.read(Label { kind: "IP", name: address }, lookup, Address::id)
        });
        let wanted = join_all(Vec::from_iter(lookups)).await.into_iter().collect::<Step<_>>()?;
        Ok(Self { tagged, wanted })
    }

    pub async fn apply(&self, api: &Api<'_>) -> Step<()> {
        let lacks = |list: &[Ip], ip: &Ip| list.iter().all(|other| other.address != ip.address);
        let new = self.wanted.iter().filter(|ip| lacks(&self.tagged, ip)).map(|ip| retag(api, ip, Retag::AddEgress));
        pass::all(new.collect()).await?;
        let old = self.tagged.iter().filter(|ip| lacks(&self.wanted, ip)).map(|ip| retag(api, ip, Retag::RemoveEgress));
        pass::all(old.collect()).await
    }
}

/// Frees the ephemeral IPs that only this cluster uses, and takes its tags off the others.
pub async fn release(api: &Api<'_>) -> Step<()> {
    // There is no search by the start of a tag.
    let mut ips = api.pass.check(api.ips(json!({})).await.map_err(|error| error.context("IPs")))?;
    ips.retain(|ip| ip.tags.iter().any(|tag| api.owner.owns(tag)));
    pass::all(ips.iter().map(|seen| release_one(Address { api, seen })).collect()).await
}

async fn release_one(address: Address<'_>) -> Step<()> {
    let (api, owner) = (address.api, address.api.owner);
    // It may have been freed and given to somebody else by now.
    let Some(ip) = api.pass.find(&address).await?.filter(|ip| ip.tags.iter().any(|tag| owner.owns(tag))) else {
        return Ok(());
    };
    match ip.r#type == "ephemeral" && !ip.tags.iter().any(|tag| owner.must_share(tag)) {
        true => api.pass.remove(&address, Some(&ip)).await,
        false => retag(api, &ip, Retag::RemoveAll).await,
    }
}

/// Whether the IP may become an egress IP.
fn available(ip: Option<Ip>, network: &str, own_tag: &str) -> Result<Ip, String> {
    match ip {
        None => Err("the project has no such IP; allocate it as a static one".to_owned()),
        Some(ip) if ip.network != network => Err(format!("it is in the network {:?}, not in {network:?}", ip.network)),
        Some(ip) if ip.r#type != "static" => Err(format!("it is {}, and must be static", ip.r#type)),
        Some(ip) if ip.tags.iter().any(|tag| tag != own_tag) => {
            Err(format!("it is in use, with the tags {}", ip.tags.join(", ")))
        }
        Some(ip) => Ok(ip),
    }
}

async fn retag(api: &Api<'_>, seen: &Ip, how: Retag) -> Step<()> {
    let address = Address { api, seen };
    api.pass.ensure(&address, &Tags { address: &address, how }).await?;
    // Only the tags are the cluster's.
    api.pass.list(address.label(), Standing::Used, &seen.address);
    Ok(())
}

impl Resource for Address<'_> {
    type Found = Ip;

    fn label(&self) -> Label<'_> {
        Label { kind: "IP", name: &self.seen.address }
    }

    fn id(ip: &Ip) -> &str {
        &ip.address
    }

    async fn find(&self) -> Result<Option<Ip>> {
        self.api.ip(&self.seen.address).await
    }

    async fn delete(&self, ip: &Ip) -> Result<()> {
        self.api.free_ip(&ip.address).await
    }
}

struct Tags<'a> {
    address: &'a Address<'a>,
    how: Retag,
}

impl Tags<'_> {
    /// Sorted, as metal-api keeps them.
    fn after(&self, ip: &Ip) -> Vec<String> {
        let (owner, mut tags) = (self.address.api.owner, ip.tags.clone());
        match self.how {
            Retag::AddEgress => tags.push(owner.egress_tag()),
            Retag::RemoveEgress => tags.retain(|tag| *tag != owner.egress_tag()),
            Retag::RemoveAll => tags.retain(|tag| !owner.owns(tag)),
        }
        tags.sort();
        tags.dedup();
        tags
    }
}

impl Spec<Address<'_>> for Tags<'_> {
    fn diff(&self, found: Option<&Ip>) -> Vec<Difference> {
        let ip = found.unwrap_or(self.address.seen);
        Vec::from_iter(Difference::between("tags", ip.tags.join(", "), self.after(ip).join(", ")))
    }

    async fn create(&self) -> Result<Ip> {
        Err(Kind::Waiting.because("somebody has just freed it"))
    }

    async fn update(&self, ip: &Ip) -> Result<Ip> {
        if matches!(self.how, Retag::AddEgress) && !ip.tags.is_empty() {
            return Err(Kind::Waiting.because("somebody has just tagged it"));
        }
        self.address.api.set_tags(&ip.address, &self.after(ip)).await
    }

    fn planned(&self, found: Option<Ip>) -> Ip {
        found.unwrap_or_else(|| self.address.seen.clone())
    }
}
