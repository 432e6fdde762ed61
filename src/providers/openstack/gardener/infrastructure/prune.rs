//! Prune: works out what the Infrastructure of a Shoot that is gone must have said, and then deletes as for that.

use reqwest::Method;
use serde_json::Value;
use trowel_actuator::infrastructure::Input;
use trowel_api::{json::text_at, v1::Blocker};
use trowel_cloud::{Kind, Pass, Result, pass::StepResult};

use super::{
    config::Supplied, context::Context, delete::remove_from_project, key_pair::OwnKeyPair, load_balancer,
    purpose::Purpose,
};
use crate::{
    client::{Access, Mark, Object, OpenStack, SecurityGroup, ServerGroup, Service, Session, Share, ShareNetwork},
    gardener::worker::server_group,
    leftovers::{Leftovers, named},
    survey::of_server_group,
};

pub async fn prune(cloud: &OpenStack, access: Access, gone: &Input<'_>, pass: &Pass<'_>) -> StepResult<()> {
    let nothing_supplied = Supplied::default();
    let cx = pass.check(Context::open(cloud, access, gone, &nothing_supplied, pass).await)?;
    // The start of a Shoot's UID names only its server groups.
    let is_whole_name = cx.name.starts_with("shoot--");
    if !is_whole_name {
        pass.check(check_start_of_uid(&cx).await)?;
    }
    let leftovers = pass.check(find(&cx).await)?;
    let uid = shoot_uid(cx.name, &leftovers);
    pass.require_no_life(cx.name, || signs_of_life(&cx, uid)).await?;

    for group in pass.check(server_groups(&cx, uid).await)? {
        server_group::remove(pass, &cx.session, &group).await?;
    }
    if !is_whole_name {
        return Ok(());
    }
    let supplied = supplied(&leftovers);
    let cx = &Context { supplied: &supplied, mark: Mark::of(cx.name, uid), ..cx };
    // A key pair is the same in all of its user's projects, so only the rest shows that this is the project in which
    // the Shoot would live. It goes first, so that a prune that is interrupted still has that proof.
    if leftovers.is_empty() {
        let name = cx.name;
        pass.warn(format!("no network resource of this project is {name}'s, so it may be alive in another, and a key pair is left alone"));
    } else {
        pass.find_and_remove(&OwnKeyPair { cx }).await?;
    }
    Box::pin(remove_from_project(cx, &[])).await
}

/// A server group with no members may be that of an empty pool, so the whole Shoot is judged where it is known.
async fn check_start_of_uid(cx: &Context<'_>) -> Result<()> {
    let groups: Vec<SecurityGroup> = cx.session.list(&Vec::new()).await?;
    let mut marks = groups.iter().filter_map(|group| Mark::read(&group.identity().description));
    if let Some((shoot, _)) = marks.find(|(_, uid)| uid.starts_with(cx.name)) {
        return Err(
            Kind::Blocked.because(format!("{} is the start of the UID of {shoot}; prune it by that name", cx.name))
        );
    }
    cx.pass.warn(format!("only the members of its server groups show whether the Shoot {}… is alive", cx.name));
    Ok(())
}

async fn find(cx: &Context<'_>) -> Result<Leftovers> {
    Leftovers::find(&cx.session, cx.name, &Purpose::ALL.map(Purpose::suffix)).await
}

/// Empty unless Trowel has made one of the resources, and so has marked it.
fn shoot_uid<'a>(name: &str, leftovers: &'a Leftovers) -> &'a str {
    let networks = leftovers.networks.iter().map(Object::identity);
    let routers = leftovers.routers.iter().map(Object::identity);
    let all = networks.chain(routers).chain(leftovers.security_groups.iter().map(Object::identity));
    let mut marks = all.filter_map(|identity| Mark::read(&identity.description));
    marks.find(|(cluster, _)| *cluster == name).map_or("", |(_, uid)| uid)
}

/// A network or a router that the cluster's subnet is in or on, and that has another name, was the user's.
fn supplied(leftovers: &Leftovers) -> Supplied {
    let mut networks = leftovers.subnets.iter().map(|subnet| &subnet.network_id);
    let mut routers = leftovers.interfaces.iter().map(|port| &port.device_id);
    let network = networks.find(|id| leftovers.networks.iter().all(|own| own.id() != *id)).cloned();
    let router = routers.find(|id| leftovers.routers.iter().all(|own| own.id() != *id)).cloned();
    let mentioned = network.iter().chain(&router).cloned().collect();
    Supplied { network, router, wants_share_network: true, mentioned, ..Supplied::default() }
}

async fn signs_of_life(cx: &Context<'_>, uid: &str) -> Result<Vec<Blocker>> {
    let is_left_over = |balancer: &_| load_balancer::is_ours(cx, balancer);
    let mut signs = find(cx).await?.signs_of_life(&cx.session, |_| false, is_left_over).await?;
    signs.certain.extend(servers(&cx.session, cx.name).await?);
    for group in server_groups(cx, uid).await? {
        let owner = format!("in the server group {}", group.name());
        signs.certain.extend(group.members.iter().map(|id| Blocker::new("server", id, &owner)));
    }
    signs.certain.extend(shares(cx).await?);
    signs.into_blockers(cx.pass.is_dry_run())
}

/// In the user's network and security group, a node has no port that would show whose it is.
async fn servers(session: &Session<'_>, cluster: &str) -> Result<Vec<Blocker>> {
    if !session.offers(Service::Nova)? {
        return Ok(Vec::new());
    }
    // The name has only letters, digits and dashes. Nova takes it for a pattern, so other clusters' servers come too.
    let request = session.request(Service::Nova, Method::GET, &["servers", "detail"])?;
    let servers: Vec<Value> = request.query(&format!("name={cluster}-")).reply("servers").await?;
    let tag = format!("kubernetes.io-cluster-{cluster}");
    let own = servers.iter().filter(|server| server["metadata"].get(&tag).is_some());
    Ok(own.map(|server| Blocker::new("server", text_at(server, "/id"), text_at(server, "/name"))).collect())
}

/// The groups whose names can stand for no other cluster.
async fn server_groups(cx: &Context<'_>, uid: &str) -> Result<Vec<ServerGroup>> {
    if !cx.session.offers(Service::Nova)? {
        return Ok(Vec::new());
    }
    let mut groups: Vec<ServerGroup> = cx.session.list(&Vec::new()).await?;
    groups.retain(|group| match of_server_group(group.name()).as_slice() {
        [only] => only == cx.name || uid.starts_with(only.as_str()),
        _ => false,
    });
    Ok(groups)
}

async fn shares(cx: &Context<'_>) -> Result<Vec<Blocker>> {
    let mut blockers = Vec::new();
    if cx.session.offers(Service::Manila)? {
        for network in named::<ShareNetwork>(&cx.session, &[cx.name.to_owned()]).await? {
            let shares: Vec<Share> = cx.session.list(&vec![("share_network_id", network.id().to_owned())]).await?;
            let own = shares.iter().filter(|share| share.share_network_id.as_deref() == Some(network.id()));
            blockers.extend(own.map(Object::blocker));
        }
    }
    Ok(blockers)
}
