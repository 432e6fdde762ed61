//! Finds everything in a project that is named or tagged as Gardener's and Kubermatic's resources are.

use futures::try_join;
use serde_json::Value;
use trowel_api::{json::text_at, plan::SURVEYED_AS, v1::Resource};
use trowel_cloud::{
    Pass, Result,
    inventory::{made_within, marked},
    pass::Label,
};

use crate::{
    client::{Network, Object, Router, SecurityGroup, ServerGroup, Service, Session, ShareNetwork, Subnet},
    preflight,
};

/// Checks the quotas and searches the project. This does anything only in a dry run, after its steps.
pub async fn check_and_search(session: &Session<'_>, pass: &Pass<'_>) {
    futures::join!(preflight::check(session, pass), search(session, pass));
}

async fn search(session: &Session<'_>, pass: &Pass<'_>) {
    let search = async {
        let tagged = |router: &Router| {
            let users = router.tags.iter().filter_map(|tag| tag.strip_prefix("cluster-id.k8c.io:"));
            users.map(str::to_owned).chain(by_name(router)).collect()
        };
        let (networks, subnets, routers, groups, shares, servers, balancers, pairs) = try_join!(
            list::<Network>(session, by_name),
            list::<Subnet>(session, by_name),
            list::<Router>(session, tagged),
            list::<SecurityGroup>(session, by_name),
            list::<ShareNetwork>(session, by_name),
            list::<ServerGroup>(session, |group| of_server_group(group.name())),
            load_balancers(session),
            key_pairs(session),
        )?;
        Ok([networks, subnets, routers, groups, shares, servers, balancers, pairs].concat())
    };
    // Key pairs belong to a user, so one user's search does not stand for another's.
    let scope = async { Ok(format!("{}{SURVEYED_AS}{}", session.scope(), session.user_id())) };
    pass.survey(scope, search).await;
}

async fn list<T: Object>(session: &Session<'_>, clusters: fn(&T) -> Vec<String>) -> Result<Vec<Resource>> {
    if !session.offers(T::SERVICE)? {
        return Ok(Vec::new());
    }
    let mut filter = Vec::new();
    if T::SERVICE == Service::Neutron {
        filter.push(("project_id", session.project().to_owned()));
    }
    Ok(of_clusters(session, &session.list(&filter).await?, clusters))
}

async fn load_balancers(session: &Session<'_>) -> Result<Vec<Resource>> {
    let all = session.load_balancers(&Vec::new()).await?;
    Ok(of_clusters(session, &all, |balancer| of_balancer(balancer.name())).into_iter().map(made_within).collect())
}

fn of_clusters<T: Object>(session: &Session<'_>, all: &[T], clusters: fn(&T) -> Vec<String>) -> Vec<Resource> {
    let own = all.iter().filter(|object| session.is_in_project(object.identity()));
    own.filter_map(|object| marked(Label { kind: T::KIND, name: object.name() }, object.id(), clusters(object)))
        .collect()
}

/// Key pairs belong to the user, whatever the project.
async fn key_pairs(session: &Session<'_>) -> Result<Vec<Resource>> {
    if !session.offers(Service::Nova)? {
        return Ok(Vec::new());
    }
    let pairs: Vec<Value> = session.get(Service::Nova, &["os-keypairs"], "keypairs").await?.unwrap_or_default();
    let names = pairs.iter().map(|pair| text_at(pair, "/keypair/name"));
    Ok(names
        .filter_map(|name| marked(Label { kind: "key pair", name }, name, is_shoots(name).then_some(name)))
        .collect())
}

fn is_shoots(name: &str) -> bool {
    name.starts_with("shoot--")
}

/// The clusters that an object may belong to, by its name. A subnet can give two, since its suffix `-ipv6` could be
/// part of a cluster's name too.
fn by_name<T: Object>(object: &T) -> Vec<String> {
    let name = if is_shoots(object.name()) { Some(object.name()) } else { object.name().strip_prefix("kubernetes-") };
    let Some(name) = name else { return Vec::new() };
    // The Go extension makes a bastion's security group, and removes it.
    if name.contains("-bastion-") && name.ends_with("-sg") {
        return Vec::new();
    }
    match name.rsplit_once("-ipv6") {
        Some((stem, _)) if T::KEY == Subnet::KEY => vec![stem.to_owned(), name.to_owned()],
        _ => vec![name.to_owned()],
    }
}

/// The clusters that a server group may belong to. Its name is `<18 characters of the Shoot's UID>-<8 of a hash>` or,
/// in the old style, `<cluster>-<pool>-<10 random characters>`.
pub fn of_server_group(name: &str) -> Vec<String> {
    let Some((start, end)) = name.rsplit_once('-') else { return Vec::new() };
    let is_hex = |text: &str| text.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-');
    match (start.len(), end.len()) {
        (18, 8) if is_hex(name) => vec![start.to_owned()],
        (_, 10) if is_shoots(name) => start
            .rmatch_indices('-')
            .map(|(at, _)| start[..at].to_owned())
            .filter(|cluster| cluster.matches("--").count() > 1)
            .collect(),
        _ => Vec::new(),
    }
}

/// Kubernetes names it `kube_service_<cluster>_<namespace>_<service>`.
fn of_balancer(name: &str) -> Vec<String> {
    let cluster = name.strip_prefix("kube_service_").and_then(|rest| rest.split('_').next());
    cluster.filter(|cluster| is_shoots(cluster)).map(str::to_owned).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_server_group_or_a_balancer_may_always_be_its_own_clusters(
            cluster in "shoot--[a-c]{1,3}--[a-c]{1,3}(-[a-c])?", pool in "[a-c]{1,3}(-[a-c])?", other in "\\PC{0,30}",
        ) {
            let group = format!("{cluster}-{pool}-a1b2c3d4e5");
            let balancer = format!("kube_service_{cluster}_{pool}_web");
            prop_assert!(of_server_group(&group).contains(&cluster));
            prop_assert_eq!(of_balancer(&balancer), [cluster]);
            prop_assert_eq!(of_server_group(&format!("x{other}")), [""; 0]);
        }
    }
}
