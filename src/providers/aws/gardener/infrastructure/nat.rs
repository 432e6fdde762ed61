//! A zone's NAT gateway and its elastic IP.
//!
//! A gateway's address cannot change. For another address a second gateway is made, the routes are pointed at it, and
//! only then does `surplus.rs` delete the first, so the zone is never cut off.

use trowel_api::UNKNOWN;
use trowel_cloud::{Error, Kind, StepResult, resource::Resource};

use super::{
    config::Zone,
    context::Context,
    delete, keys,
    own::{Own, Rank},
};
use crate::client::{Address, List, NatAddress, NatGateway, Placed};

pub fn address_name(cx: &Context<'_>, suffix: &str) -> String {
    cx.named(&format!("eip-natgw-{suffix}"))
}

/// Returns the ID of the address, which may be the user's. `gateways` are those in the cluster's VPC.
pub async fn ensure_address(
    cx: &Context<'_>,
    zone: &Zone,
    suffix: &str,
    gateways: &[NatGateway],
) -> StepResult<String> {
    if let Some(id) = &zone.address {
        return Ok(id.clone());
    }
    let rank = |address: &Address| {
        if gateways.iter().any(|it| it.is_alive() && it.holds(&address.id)) {
            Rank::Preferred
        } else if address.association_id.is_empty() {
            Rank::Spare
        } else {
            Rank::Other
        }
    };
    let own = Own::new(cx, address_name(cx, suffix), keys::of_zone(&zone.name, keys::ADDRESS));
    Ok(own.ranked(rank).with("Domain", "vpc").ensure().await?.id)
}

/// Returns the gateway once it is available. Until then the call ends with a wait, and so holds no slot.
pub async fn ensure_gateway(
    cx: &Context<'_>,
    zone: &Zone,
    suffix: &str,
    vpc: &str,
    subnet: &str,
    address: &str,
) -> StepResult<NatGateway> {
    let key = keys::of_zone(&zone.name, keys::NAT_GATEWAY);
    let addresses =
        vec![NatAddress { allocation_id: address.to_owned(), public_ip: UNKNOWN.to_owned(), ..NatAddress::default() }];
    let own = Own::new(cx, cx.named(&format!("natgw-{suffix}")), &key)
        .within(vpc)
        .only_if(|gateway: &NatGateway| gateway.subnet_id == subnet && gateway.holds(address))
        .with("SubnetId", subnet)
        .showing("elastic IP", "AllocationId", address)
        .planning(NatGateway {
            state: "available".to_owned(),
            addresses: List { items: addresses },
            ..NatGateway::default()
        });
    let label = own.label();

    let listed: Vec<NatGateway> =
        if cx.pass.has_created(vpc) { Vec::new() } else { cx.pass.about(label, cx.within(vpc).await)? };
    if let Some(failed) = listed.iter().find(|it| it.state == "failed" && own.recorded().as_ref() == Some(&it.id)) {
        return Err(report_failure(cx, &own, failed));
    }
    // An address that moves between zones must first be let go of. That zone then has no way out for a while.
    let is_in_the_way =
        |it: &&NatGateway| it.holds(address) && (it.is_being_deleted() || (it.is_alive() && it.subnet_id != subnet));
    for holder in listed.iter().filter(is_in_the_way).filter(|holder| cx.owns(&holder.tags)) {
        delete::remove(cx, holder).await?;
    }

    let mut gateway = own.ensure().await?;
    if gateway.state != "available" && cx.pass.has_created(&gateway.id) {
        gateway = cx.pass.about(label, cx.reread(&gateway.id).await)?.unwrap_or(gateway);
    }
    let is_ready = gateway.state == "available" && gateway.public_ips().next().is_some();
    if gateway.state == "failed" {
        return Err(report_failure(cx, &own, &gateway));
    }
    if !is_ready && !cx.pass.is_dry_run() {
        return Err(cx.pass.stop_step(label, Kind::Waiting.because(format!("{} is {}", gateway.id, gateway.state))));
    }
    Ok(gateway)
}

/// The next attempt makes another gateway. AWS removes a failed one by itself.
fn report_failure(cx: &Context<'_>, own: &Own<'_, NatGateway>, gateway: &NatGateway) -> trowel_cloud::pass::Stopped {
    cx.forget_id(&gateway.id);
    if !cx.pass.is_dry_run() {
        cx.pass.record_late_failure(own.label(), "create", &gateway.id);
    }
    cx.pass.stop_step(own.label(), failure(gateway))
}

fn failure(NatGateway { id, failure_code, failure_message, .. }: &NatGateway) -> Error {
    let kind = if failure_code == "InsufficientFreeAddressesInSubnet" { Kind::Blocked } else { Kind::Unavailable };
    kind.because(trowel_api::text::printable(&format!("{id} has failed with {failure_code}: {failure_message}"), 400))
}
