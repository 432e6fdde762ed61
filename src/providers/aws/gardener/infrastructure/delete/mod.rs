//! The order of a deletion. It goes by the tags as well as by the state, so it needs no state.

mod balancers;
mod blockers;
mod holdings;
mod network;
mod role;

pub use balancers::Balancer;
pub use blockers::{goes_with_the_cluster, interfaces};
use futures::{FutureExt, join};
pub use holdings::{Holdings, is_own_gateway, is_state_lost, own_places, recorded};
pub use network::{Network, remove, remove_all};
pub use role::{explain_role, remove_from_iam};
use trowel_api::{
    UNKNOWN,
    v1::{Blocker, cloud_change::Action},
};
use trowel_cloud::{
    Kind, StepResult,
    pass::{Label, all},
    resource::Resource,
};
use trowel_gardener::Cluster;

use super::{
    context::{Context, difference},
    file_system::{OwnFileSystem, OwnMountTarget},
    iam::Nodes,
    key_pair::OwnKeyPair,
    keys,
    rules::{self, Rule},
    supplied::Supplied,
    users_subnets,
};
use crate::client::{InternetGateway, MountTarget, Object, Placed, SecurityGroup, Service, Subnet, parameters};

/// On the Shoot: other people's policies and profiles may be taken off the nodes' role.
const FORCE_DETACH: &str = "aws.provider.extensions.gardener.cloud/force-detach-role-policies";

pub async fn delete(cx: &Context<'_>, supplied: &Supplied, cluster: Cluster<'_>) -> StepResult<()> {
    let nodes = Nodes::of(cx);
    let key_pair = OwnKeyPair::new(cx, &[]);
    let stored = cx.pass.recall_all();
    let (holdings, account, ..) =
        join!(Box::pin(Holdings::read(cx, supplied)), cx.check_account(), nodes.read_ahead(), key_pair.find());
    cx.pass.check(account)?;
    let holdings = holdings?;
    // Or else a later call would wait for a young resource to show, which this one has deleted.
    if cx.pass.recall_all() != stored {
        cx.pass.checkpoint();
    }
    let may_detach = cluster.annotation(FORCE_DETACH).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let (iam, region) = join!(
        Box::pin(remove_from_iam(&nodes, may_detach)),
        Box::pin(remove_from_region(cx, supplied, &holdings, cluster.shoot_uid().unwrap_or_default())),
    );
    iam.and(region)?;
    cx.pass.recall_all().keys().for_each(|key| cx.pass.forget(key));
    Ok(())
}

pub async fn remove_from_region(
    cx: &Context<'_>,
    supplied: &Supplied,
    holdings: &Holdings,
    shoot_uid: &str,
) -> StepResult<()> {
    let key_pair = OwnKeyPair::new(cx, &[]);
    let (key_pair, subnets, tables, addresses, vpc) = join!(
        cx.pass.find_and_remove(&key_pair),
        untag_all(cx, &holdings.shared_subnets),
        untag_all(cx, &holdings.shared_tables),
        untag_all(cx, &holdings.users_addresses),
        Box::pin(remove_vpc(cx, supplied, holdings, shoot_uid))
    );
    key_pair.and(subnets).and(tables).and(addresses).and(vpc)
}

async fn untag_all(cx: &Context<'_>, objects: &[impl Object]) -> StepResult<()> {
    all(Vec::from_iter(objects.iter().map(|object| users_subnets::untag(cx, object)))).await
}

async fn remove_vpc(cx: &Context<'_>, supplied: &Supplied, holdings: &Holdings, shoot_uid: &str) -> StepResult<()> {
    // These have interfaces in the subnets and the groups.
    let workloads = async {
        let (balancers, file_systems) =
            join!(balancers::remove_all(cx, &holdings.scope), remove_file_systems(cx, supplied, holdings, shoot_uid));
        balancers.and(file_systems)
    };
    let workloads = workloads.boxed().shared();
    let groups = async {
        workloads.clone().await?;
        remove_groups(cx, &holdings.groups).await
    };
    // EC2 detaches no internet gateway while anything in the VPC has a public address.
    let internet_gateways =
        all(Vec::from_iter(holdings.internet_gateways.iter().map(|gateway| remove_internet_gateway(cx, gateway))));
    let (network, groups, endpoints, egress_only) = join!(
        holdings.network.remove(cx, workloads.clone(), internet_gateways),
        groups,
        remove_all(cx, &holdings.endpoints),
        remove_all(cx, &holdings.egress_only_gateways),
    );
    network.and(groups).and(endpoints).and(egress_only)?;
    remove_all(cx, &holdings.vpcs).await?;
    remove_all(cx, &holdings.dhcp_options).await
}

/// A group cannot go while a rule of another group names it, so those rules are revoked first.
async fn remove_groups(cx: &Context<'_>, groups: &[SecurityGroup]) -> StepResult<()> {
    let untie = async |group: &SecurityGroup| {
        let rules = Rule::all_of(group);
        let names_another = |rule: &&Rule| rule.peer != group.id && groups.iter().any(|other| other.id == rule.peer);
        rules::change(cx, group, &[], &Vec::from_iter(rules.iter().filter(names_another))).await
    };
    all(Vec::from_iter(groups.iter().map(untie))).await?;
    remove_all(cx, groups).await
}

async fn remove_internet_gateway(cx: &Context<'_>, gateway: &InternetGateway) -> StepResult<()> {
    let vpc = gateway.vpc();
    let detach = async {
        let asked = parameters([("InternetGatewayId", gateway.id.as_str()), ("VpcId", vpc)]);
        match cx.session.change(Service::Ec2, "DetachInternetGateway", asked).await {
            Err(error) if error.kind == Kind::Blocked => Err(blockers::explain(cx, "vpc-id", vpc, error).await),
            Err(error) if error.kind != Kind::Gone => Err(error),
            _ => Ok(()),
        }
    };
    let differences = Vec::from_iter((!vpc.is_empty()).then(|| difference("VPC", vpc, "")));
    cx.adjust(
        Label { kind: "attachment of internet gateway", name: cx.name },
        Action::Delete,
        &gateway.id,
        differences,
        detach,
    )
    .await?;
    remove(cx, gateway).await
}

/// The user's file system loses only its mount targets in the cluster's subnets.
async fn remove_file_systems(
    cx: &Context<'_>,
    supplied: &Supplied,
    holdings: &Holdings,
    shoot_uid: &str,
) -> StepResult<()> {
    let subnets = &holdings.network.subnets;
    unmount(cx, supplied.file_system.as_deref().unwrap_or_default(), subnets).await?;
    let is_expected = supplied.has_file_system || cx.pass.recall(keys::FILE_SYSTEM).is_some();
    // The credentials of a cluster without a file system need not have any right to EFS.
    let may_look = is_expected || (holdings.is_of_prune && cx.session.file_systems().await.is_ok());
    if !may_look {
        return Ok(());
    }
    let own = OwnFileSystem { cx, token: if shoot_uid.is_empty() { cx.name } else { shoot_uid } };
    let found = cx.pass.find(&own).await?.filter(|found| !supplied.mentions(&found.id));
    if let Some(found) = &found {
        let elsewhere = unmount(cx, &found.id, subnets).await?;
        if !elsewhere.is_empty() {
            return Err(cx
                .pass
                .stop_step(own.label(), Kind::Blocked.because("it is in use by").with_blockers(elsewhere)));
        }
    }
    cx.pass.remove(&own, found.as_ref()).await
}

/// Deletes a file system's mount targets in these subnets, and returns those in others.
pub async fn unmount(cx: &Context<'_>, file_system: &str, subnets: &[Subnet]) -> StepResult<Vec<Blocker>> {
    if file_system.is_empty() || file_system == UNKNOWN {
        return Ok(Vec::new());
    }
    let mut targets = match cx.session.mount_targets(file_system).await {
        Err(error) if error.kind == Kind::Gone => Vec::new(),
        listed => cx.pass.check(listed)?,
    };
    targets.retain(|target| target.state != "deleted");
    let (own, others): (Vec<_>, Vec<_>) =
        targets.iter().partition(|it| subnets.iter().any(|subnet| subnet.id == it.subnet_id));
    let remove = async |target: &MountTarget| {
        let own = OwnMountTarget { cx, file_system, subnet: &target.subnet_id, group: "", address_type: "" };
        cx.pass.remove(&own, Some(target)).await?;
        cx.forget_id(&target.id);
        Ok(())
    };
    all(Vec::from_iter(own.into_iter().map(remove))).await?;
    Ok(others.into_iter().map(MountTarget::blocker).collect())
}
