//! The address blocks of a VPC: further IPv4 blocks, and IPv6 blocks from Amazon or from the IPAM pool.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::delays::Change;
use super::kinds::{IPAM_POOL, ROUTE_TABLE, VPC};
use super::routes::local_route;
use super::validation::{invalid_combination, invalid_value, parsed};
use super::{Region, new_id};
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Outcome, bad_request};
use crate::aws::{IPAM_POOL_CIDR, IPAM_POOL_ID};
use crate::json::Fields;

pub struct Ipv6Block {
    cidr: Ipv6Net,
    /// As `ipv6Pool` shows it.
    pool: &'static str,
}

impl Region {
    pub(super) fn add_ipam_pool(&mut self) {
        let pool = json!({
            "ipamPoolId": IPAM_POOL_ID, "ownerId": self.account, "addressFamily": "ipv6", "locale": self.name,
            "state": "create-complete", "awsService": "ec2",
        });
        self.resources.insert(IPAM_POOL_ID.into(), Arc::new(pool));
    }

    pub(super) fn associate_vpc_block(&mut self, form: &Form) -> Outcome {
        let (id, _) = self.named(&VPC, form)?;
        match (parsed(form, "CidrBlock")?, self.requested_ipv6_block(form)?) {
            (Some(cidr), None) => self.associate_ipv4_block(id, checked_vpc_range(cidr)?),
            (None, Some(block)) => {
                // A VPC may have five blocks, but only one of them from Amazon.
                let present = self.stored(id).items("ipv6CidrBlockAssociationSet");
                let is_second = block.pool == "Amazon" && present.iter().any(|other| other["ipv6Pool"] == "Amazon");
                if is_second || present.len() >= 5 {
                    return Err(bad_request("CidrLimitExceeded", format!("{id} has met its limit of IPv6 blocks.")));
                }
                Ok(json!({"vpcId": id, "ipv6CidrBlockAssociation": self.add_ipv6_block(id, block)}))
            }
            (Some(_), Some(_)) => Err(invalid_combination("Only one block can be associated at a time.")),
            (None, None) => Err(missing("CidrBlock, AmazonProvidedIpv6CidrBlock or Ipv6IpamPoolId")),
        }
    }

    fn associate_ipv4_block(&mut self, vpc: &str, cidr: Ipv4Net) -> Outcome {
        if blocks(self.stored(vpc)).any(|other| overlap(other, cidr.into())) {
            return Err(bad_request("CidrConflict", format!("The CIDR '{cidr}' conflicts with a block of the VPC.")));
        }
        let association = ipv4_association(cidr);
        self.edit_list(vpc, "cidrBlockAssociationSet", |blocks| blocks.push(association.clone()));
        self.add_local_routes(vpc, cidr.into());
        Ok(json!({"vpcId": vpc, "cidrBlockAssociation": association}))
    }

    /// Picks the IPv6 block that a request asks for, if it asks for one.
    pub(super) fn requested_ipv6_block(&mut self, form: &Form) -> Outcome<Option<Ipv6Block>> {
        let cidr = parsed::<Ipv6Net>(form, "Ipv6CidrBlock")?;
        let length = parsed::<u8>(form, "Ipv6NetmaskLength")?;
        match (form.flag("AmazonProvidedIpv6CidrBlock")?, form.get("Ipv6IpamPoolId"), cidr, length) {
            (false, None, None, None) => Ok(None),
            (true, None, None, None) => {
                // These stay below the IPAM pool's block.
                self.ipv6_blocks = self.ipv6_blocks % 0xefff + 1;
                let start = Ipv6Addr::new(0x2001, 0xdb8, self.ipv6_blocks, 0x100, 0, 0, 0, 0);
                Ok(Some(Ipv6Block { cidr: Ipv6Net::new_assert(start, 56), pool: "Amazon" }))
            }
            (false, Some(pool), Some(cidr), None) => self.allocate(pool, Some(cidr.trunc()), cidr.prefix_len()),
            (false, Some(pool), None, Some(length)) => self.allocate(pool, None, length),
            _ => Err(invalid_combination("An IPv6 block is Amazon's, or has a pool and either a CIDR or a length.")),
        }
    }

    fn allocate(&self, pool: &str, wanted: Option<Ipv6Net>, length: u8) -> Outcome<Option<Ipv6Block>> {
        self.get(&IPAM_POOL, pool)?;
        if !(44..=60).contains(&length) || !length.is_multiple_of(4) {
            return Err(invalid_value("The netmask length of a VPC's IPv6 block is 44 to 60, in steps of 4."));
        }
        let taken: BTreeSet<_> = self.all(&VPC).flat_map(blocks).collect();
        let is_free = |cidr: &Ipv6Net| {
            let cidr = IpNet::from(*cidr);
            !taken.contains(&cidr) && !taken.iter().any(|&other| overlap(other, cidr))
        };
        let candidates = IPAM_POOL_CIDR.parse::<Ipv6Net>().ok().and_then(|whole| whole.subnets(length).ok());
        let mut candidates = candidates.into_iter().flatten().filter(|&cidr| wanted.is_none_or(|it| it == cidr));
        let cidr = candidates.find(is_free).ok_or_else(|| invalid_value(format!("{pool} has no such free block.")))?;
        Ok(Some(Ipv6Block { cidr, pool: "IPAM Managed" }))
    }

    /// Returns the association.
    pub(super) fn add_ipv6_block(&mut self, vpc: &str, Ipv6Block { cidr, pool }: Ipv6Block) -> Value {
        let association = json!({
            "associationId": new_id("vpc-cidr-assoc-"), "ipv6CidrBlock": cidr.to_string(), "ipv6Pool": pool,
            "ipv6CidrBlockState": {"state": "associating"}, "networkBorderGroup": self.name,
        });
        self.edit_list(vpc, "ipv6CidrBlockAssociationSet", |blocks| blocks.push(association.clone()));
        self.begin(Change::Ipv6Association(vpc.into()));
        self.add_local_routes(vpc, cidr.into());
        self.allow_ipv6_egress(vpc);
        association
    }

    fn add_local_routes(&mut self, vpc: &str, cidr: IpNet) {
        for table in self.ids(&ROUTE_TABLE, |table| table["vpcId"] == vpc) {
            self.edit_list(&table, "routeSet", |routes| routes.push(local_route(cidr)));
        }
    }
}

pub fn checked_vpc_range(cidr: Ipv4Net) -> Outcome<Ipv4Net> {
    if !(16..=28).contains(&cidr.prefix_len()) {
        return Err(bad_request("InvalidVpc.Range", format!("The CIDR '{cidr}' is invalid.")));
    }
    Ok(cidr.trunc())
}

pub fn ipv4_association(cidr: Ipv4Net) -> Value {
    json!({
        "associationId": new_id("vpc-cidr-assoc-"), "cidrBlock": cidr.to_string(),
        "cidrBlockState": {"state": "associated"},
    })
}

/// All the blocks of a VPC or a subnet, in both families.
pub fn blocks(resource: &Value) -> impl Iterator<Item = IpNet> {
    // A VPC lists its IPv4 blocks, whereas a subnet has one in a field of its own.
    let listed = resource["cidrBlockAssociationSet"].as_array();
    let ipv4 = listed.map_or(std::slice::from_ref(resource), Vec::as_slice).iter().map(|it| it.text("cidrBlock"));
    let ipv6 = resource.items("ipv6CidrBlockAssociationSet").iter().map(|it| it.text("ipv6CidrBlock"));
    ipv4.chain(ipv6).filter_map(|cidr| cidr.parse().ok())
}

pub fn has_ipv6(resource: &Value) -> bool {
    !resource.items("ipv6CidrBlockAssociationSet").is_empty()
}

pub fn overlap(one: IpNet, other: IpNet) -> bool {
    one.contains(&other) || other.contains(&one)
}
