//! What a reconcile removes at its end: replaced NAT gateways, endpoints that are no longer listed, and removed zones.

use futures::join;
use trowel_cloud::StepResult;

use super::{
    config::Config,
    context::Context,
    delete::{self, Network, remove_all},
    keys,
    status::Built,
    zones,
};
use crate::client::{Address, NatGateway, NetworkInterface, Object, Placed, RouteTable, Subnet, VpcEndpoint};

/// Returns the NAT gateways that have the cluster's tag and stay, although no zone uses them.
pub async fn remove(cx: &Context<'_>, config: &Config, built: &Built) -> StepResult<Vec<NatGateway>> {
    if cx.pass.has_created(&built.vpc) {
        return Ok(Vec::new());
    }
    let mut others: Vec<NatGateway> = cx.pass.check(cx.within(&built.vpc).await)?;
    let removed = if config.has_users_subnets() { Vec::new() } else { remove_unwanted(cx, config, built).await? };
    let shares_an_address =
        |one: &NatGateway, other: &NatGateway| one.public_ips().any(|ip| other.public_ips().any(|it| it == ip));
    others.retain(|it| it.state == "available" && it.tags.value(&cx.cluster_tag).is_some());
    others.retain(|it| !built.gateways.iter().chain(&removed).any(|known| shares_an_address(known, it)));
    Ok(others)
}

/// Returns the NAT gateways among them.
async fn remove_unwanted(cx: &Context<'_>, config: &Config, built: &Built) -> StepResult<Vec<NatGateway>> {
    // The pass has read all of these already.
    let mut endpoints: Vec<VpcEndpoint> = cx.pass.check(cx.within(&built.vpc).await)?;
    let mut gateways: Vec<NatGateway> = cx.pass.check(cx.within(&built.vpc).await)?;
    let mut tables: Vec<RouteTable> = cx.pass.check(cx.within(&built.vpc).await)?;
    let mut subnets: Vec<Subnet> = cx.pass.check(cx.within(&built.vpc).await)?;
    let addresses: Vec<Address> = cx.pass.check(cx.tagged().await)?;
    let state = cx.pass.recall_all();
    let is_wanted_zone = |zone: &str| config.zones.iter().any(|wanted| wanted.name == zone);
    let is_wanted_key = |key: &str| match (key.strip_prefix(keys::ENDPOINTS), key.strip_prefix(keys::ZONES)) {
        (Some(name), _) => config.vpc.gateway_endpoints.iter().any(|wanted| wanted == name),
        (_, Some(rest)) => {
            rest.split_once('/').is_none_or(|(zone, last_part)| is_wanted_zone(zone) || last_part == keys::SUFFIX)
        }
        _ => true,
    };
    let is_kept = |id: &str| state.iter().any(|(key, value)| value == id && is_wanted_key(key));

    endpoints
        .retain(|it| cx.owns(&it.tags) && it.name().starts_with(&cx.named("gw-")) && it.is_alive() && !is_kept(&it.id));
    gateways
        .retain(|it| delete::is_own_gateway(cx, it) && (it.is_alive() || it.is_being_deleted()) && !is_kept(&it.id));
    subnets.retain(|it| cx.owns(&it.tags) && zones::subnet_number(cx, it.name()).is_some() && !is_kept(&it.id));
    let public_table =
        tables.iter().find(|it| state.get(keys::PUBLIC_TABLE) == Some(&it.id)).cloned().unwrap_or_default();
    tables.retain(|it| {
        cx.owns(&it.tags) && it.name().strip_prefix(&cx.named("private-")).is_some_and(|zone| !is_wanted_zone(zone))
    });

    // An address goes only if the state has it, since the user may once have taken a tagged one over.
    let mut released = Vec::new();
    for (key, id) in state.iter().filter(|(key, _)| key.ends_with(keys::ADDRESS)) {
        let zone = config.zones.iter().find(|zone| *key == keys::of_zone(&zone.name, keys::ADDRESS));
        if config.zones.iter().any(|zone| zone.address.as_ref() == Some(id)) {
            cx.pass.forget(key);
        } else if zone.is_none_or(|zone| zone.address.is_some()) {
            let listed = addresses.iter().find(|address| address.id == *id).cloned();
            released.extend(if listed.is_some() { listed } else { delete::recorded(cx, id).await? });
        }
    }

    released.retain(|address| {
        let is_free = address.association_id.is_empty() || gateways.iter().any(|gateway| gateway.holds(&address.id));
        if !is_free {
            cx.pass.warn(format!(
                "the cluster no longer needs the elastic IP {}, but it is in use, so it stays",
                address.id
            ));
        }
        is_free
    });

    let is_busy = has_workloads(cx, built, &subnets).await?;
    if is_busy {
        let is_left = |gateway: &NatGateway| subnets.iter().any(|subnet| subnet.id == gateway.subnet_id);
        released.retain(|address| !gateways.iter().any(|gateway| is_left(gateway) && gateway.holds(&address.id)));
        gateways.retain(|gateway| !is_left(gateway));
        (subnets, tables) = (Vec::new(), Vec::new());
    }
    let network = Network { tables, gateways, addresses: released, subnets };
    network.disassociate_from(cx, &public_table).await?;
    let mounts = delete::unmount(cx, &built.file_system, &network.subnets).await.map(drop);
    let (endpoints, zones) = join!(remove_all(cx, &endpoints), network.remove(cx, async { mounts }, async { Ok(()) }));
    endpoints.and(zones)?;
    // A released address has been forgotten already, and one that is in use is for a later pass.
    for key in state.keys().filter(|key| !is_wanted_key(key) && !is_busy && !key.ends_with(keys::ADDRESS)) {
        cx.pass.forget(key);
    }
    Ok(network.gateways)
}

/// A subnet that the configuration lacks may still have nodes, which its route table and its NAT gateway serve.
async fn has_workloads(cx: &Context<'_>, built: &Built, subnets: &[Subnet]) -> StepResult<bool> {
    let mut is_busy = false;
    for subnet in subnets {
        let gateways: Vec<NatGateway> = cx.pass.check(cx.within(&built.vpc).await)?;
        let mut mounts = Vec::new();
        if !built.file_system.is_empty() && !cx.pass.has_created(&built.file_system) {
            mounts = cx.pass.check(cx.session.mount_targets(&built.file_system).await)?;
        }
        let mut interfaces = cx.pass.check(delete::interfaces(cx, "subnet-id", &subnet.id).await)?;
        interfaces.retain(|NetworkInterface { network_interface_id: id, .. }| {
            !gateways.iter().any(|it| it.has_interface(id)) && !mounts.iter().any(|it| it.network_interface_id == *id)
        });
        // These outlive what they belong to.
        interfaces.retain(|it| it.mount_target().is_none() && it.nat_gateway().is_none());
        if let Some(interface) = interfaces.first() {
            let (name, id) = (subnet.name(), &interface.network_interface_id);
            cx.pass.warn(format!(
                "the subnet {name} is not in the configuration, but it stays with its zone, since {id} is in it"
            ));
            is_busy = true;
        }
    }
    Ok(is_busy)
}
