//! The static IPs that the firewall's egress rules name. Trowel allocates none, and only tags them.

use std::{collections::BTreeMap, net::IpAddr};

use futures::future::join_all;
use serde_json::json;
use trowel_api::json::FieldError;
use trowel_cloud::{
    pass::{self, Label, StepResult},
    resource::Resource,
};

use super::{
    address::Address,
    tags::{Edit, claim_label, retag},
};
use crate::{
    client::{Api, Ip},
    gardener::config::Firewall,
};

pub struct Egress {
    /// The IPs that have the cluster's egress tag.
    tagged: Vec<Ip>,
    /// The IPs that the rules name, sorted by address.
    wanted: Vec<Ip>,
}

impl Egress {
    /// Fails unless every IP of the rules is fit for use.
    pub async fn read(api: &Api<'_>, config: &Firewall) -> StepResult<Self> {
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

        let listed = &tagged;
        let tag = &tag;
        let lookups = named.iter().map(|(address, (field, network))| {
            let label = Label { kind: "IP", name: address };
            let lookup = async move {
                if let Some(ip) = listed.iter().find(|ip| ip.address == *address) {
                    return Ok(ip.clone());
                }
                let found = api.pass.look_until_sure(label, || api.ip(address)).await?;
                Ok(available(found, network, tag).map_err(|fault| FieldError::new(field.as_str(), fault))?)
            };
            api.pass.read(label, lookup, Address::id)
        });
        let wanted = join_all(Vec::from_iter(lookups)).await.into_iter().collect::<StepResult<_>>()?;
        Ok(Self { tagged, wanted })
    }

    pub async fn apply(&self, api: &Api<'_>) -> StepResult<()> {
        let tag = api.owner.egress_tag();
        for ip in self.tagged.iter().chain(&self.wanted).filter(|ip| ip.tags.contains(&tag)) {
            api.pass.pending_creates().resolve(claim_label(ip));
        }
        // One at a time and in order, or two clusters that name the same two IPs could each get one.
        for ip in self.wanted.iter().filter(|ip| !ip.tags.contains(&tag)) {
            retag(api, ip, Edit::Claim).await?;
        }
        let unwanted = self.tagged.iter().filter(|ip| self.wanted.iter().all(|wanted| wanted.address != ip.address));
        pass::all(unwanted.map(|ip| retag(api, ip, Edit::RemoveEgress)).collect()).await
    }
}

/// Whether the IP may become an egress IP.
fn available(ip: Option<Ip>, network: &str, own_tag: &String) -> Result<Ip, String> {
    match ip {
        None => Err("the project has no such IP; allocate it as a static one".to_owned()),
        Some(ip) if ip.tags.contains(own_tag) => Ok(ip),
        Some(ip) if ip.network != network => Err(format!("it is in the network {:?}, not in {network:?}", ip.network)),
        Some(ip) if ip.is_ephemeral() => Err("it is ephemeral, and must be static".to_owned()),
        Some(ip) if !ip.tags.is_empty() => Err(format!("it is in use, with the tags {}", ip.tags.join(", "))),
        Some(ip) => Ok(ip),
    }
}
