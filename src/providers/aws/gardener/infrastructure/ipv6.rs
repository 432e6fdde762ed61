//! The IPv6 ranges of the subnets, and the reservation that keeps the Services' range free of other addresses.

use std::net::Ipv6Addr;

use ipnet::Ipv6Net;
use serde::Deserialize;
use trowel_api::{UNKNOWN, v1::cloud_change::Action};
use trowel_cloud::{Kind, Result, StepResult, pass::Label};

use super::{
    context::{Context, as_lag, difference},
    keys,
    validate::lies_in,
};
use crate::client::{Service, Subnet, parameters};

#[derive(Deserialize)]
struct Reservation {
    cidr: String,
}

/// The range with this number and length within a block. In a dry run the block may be unknown, and so is the range.
pub fn nth(block: &str, length: u8, number: usize) -> Option<String> {
    if block == UNKNOWN {
        return Some(UNKNOWN.to_owned());
    }
    let block = block.parse::<Ipv6Net>().ok()?.trunc();
    let offset = (number as u128).checked_mul(1u128.checked_shl(128u32.checked_sub(length.into())?)?)?;
    let range = Ipv6Net::new(Ipv6Addr::from(u128::from(block.network()).checked_add(offset)?), length).ok()?;
    block.contains(&range).then(|| range.to_string())
}

/// A /64 for each of these numbers: its own, or else the next that is free, since Shoots may share a VPC.
pub fn allocate(block: &str, numbers: &[usize], taken: &[&str]) -> Vec<Option<String>> {
    let is_free =
        |range: &String| range == UNKNOWN || !taken.iter().any(|other| lies_in(range, other) || lies_in(other, range));
    let mut ranges = Vec::from_iter(numbers.iter().map(|number| nth(block, 64, *number).filter(is_free)));
    for (place, number) in numbers.iter().enumerate() {
        if ranges[place].is_none() {
            let mut candidates = (*number..256).chain(0..*number).filter_map(|number| nth(block, 64, number));
            ranges[place] = candidates.find(|range| is_free(range) && !ranges.contains(&Some(range.clone())));
        }
    }
    ranges
}

/// Returns the Services' range. It never moves, since every Service has its address from it.
pub async fn ensure_service_range(cx: &Context<'_>, mut workers: Vec<&Subnet>) -> StepResult<String> {
    let label = Label { kind: "reservation of the Service range", name: cx.name };
    workers.sort_by_key(|subnet| &subnet.id);
    let range_in = |subnet: &Subnet| nth(subnet.ipv6_blocks.taken().next()?, 108, 1);
    let mut candidates = Vec::from_iter(workers.iter().filter_map(|subnet| Some((*subnet, range_in(subnet)?))));
    if let Some(recorded) = cx.pass.recall(keys::SERVICE_RANGE) {
        candidates.retain(|(_, range)| *range == recorded);
        if candidates.is_empty() {
            cx.pass.warn(format!("the Services keep their range {recorded}, although no subnet has it any more"));
            return Ok(recorded);
        }
    }
    let checks = candidates.iter().map(|(subnet, range)| is_reserved(cx, subnet, range));
    let are_reserved = cx.pass.about(label, futures::future::try_join_all(checks).await)?;
    let reserved = are_reserved.iter().position(|is_reserved| *is_reserved);
    let chosen = candidates.get(reserved.unwrap_or(0)).ok_or_else(|| Kind::Waiting.because("no subnet has IPv6 yet"));
    let (subnet, range) = cx.pass.about(label, chosen)?;
    cx.pass.remember(keys::SERVICE_RANGE, range);
    if reserved.is_none() {
        let asked = parameters([("SubnetId", subnet.id.as_str()), ("Cidr", range), ("ReservationType", "explicit")]);
        let reserve = async {
            match cx.write(Service::Ec2, "CreateSubnetCidrReservation", asked).await {
                // A reservation that no read shows yet is the cluster's own, from an earlier pass.
                Err(error) if error.kind == Kind::Configuration => {
                    let is_foreign =
                        reservations(cx, subnet).await?.iter().any(|it| it.cidr != *range && lies_in(&it.cidr, range));
                    Err(if is_foreign { error } else { Kind::Waiting.because(error.message) })
                }
                result => result.map(drop),
            }
        };
        cx.adjust(label, Action::Create, &subnet.id, vec![difference("cidr", "", range)], reserve).await?;
    }
    Ok(range.clone())
}

async fn is_reserved(cx: &Context<'_>, subnet: &Subnet, range: &str) -> Result<bool> {
    if range == UNKNOWN || cx.pass.has_created(&subnet.id) {
        return Ok(false);
    }
    Ok(reservations(cx, subnet).await?.iter().any(|reservation| lies_in(range, &reservation.cidr)))
}

async fn reservations(cx: &Context<'_>, subnet: &Subnet) -> Result<Vec<Reservation>> {
    let asked = parameters([("SubnetId", subnet.id.as_str())]);
    cx.session.list(Service::Ec2, "GetSubnetCidrReservations", asked).await.map_err(as_lag)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    const BLOCK: &str = "2001:db8:1:100::/56";

    #[test]
    fn ranges_are_numbered_from_the_start_of_the_block() {
        assert_eq!(nth(BLOCK, 64, 3).unwrap(), "2001:db8:1:103::/64");
        assert_eq!(nth("2001:db8:1:103::/64", 108, 1).unwrap(), "2001:db8:1:103::10:0/108");
        assert_eq!([nth(BLOCK, 64, 256), nth(BLOCK, 48, 0), nth("nonsense", 64, 0)], [None, None, None]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_subnet_gets_its_own_range_if_that_is_free_and_never_a_taken_one(
            taken in prop::collection::btree_set(0..24usize, 0..20),
            count in 1..12usize,
        ) {
            let ranges = Vec::from_iter(taken.iter().map(|number| nth(BLOCK, 64, *number).unwrap()));
            let given = allocate(BLOCK, &Vec::from_iter(0..count), &Vec::from_iter(ranges.iter().map(String::as_str)));
            prop_assert_eq!(BTreeSet::from_iter(given.iter().flatten()).len(), count);
            for (number, range) in given.iter().flatten().enumerate() {
                prop_assert!(!ranges.contains(range));
                prop_assert!(taken.contains(&number) || Some(range) == nth(BLOCK, 64, number).as_ref());
            }
        }
    }
}
