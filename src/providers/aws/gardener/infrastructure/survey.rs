//! Everything in an account and region that bears a Shoot's tag or, in IAM, its name.

use trowel_api::v1::Resource;
use trowel_cloud::{
    Kind, Result,
    inventory::{made_within, marked},
    pass::Label,
};

use super::{
    context::{CLUSTER_TAG, Context, means_owned},
    delete,
};
use crate::client::{
    Address, DhcpOptions, EgressOnlyGateway, InstanceProfile, InternetGateway, KeyPair, List, NatGateway, Placed, Role,
    RouteTable, SecurityGroup, Service, Subnet, Tag, Vpc, VpcEndpoint, account_of,
};

/// Other installers of Kubernetes use the same tag.
const SHOOT_PREFIX: &str = "shoot-";

pub async fn search(cx: &Context<'_>) {
    let scope = async {
        let actor = cx.session.actor().await?;
        Ok(format!("the Shoots of account {} in {}", account_of(&actor).unwrap_or_default(), cx.session.region.name))
    };
    let search = async {
        let (a, b, c, d, e, f, g, h, i, j, k, l) = futures::try_join!(
            of_kind::<Vpc>(cx),
            of_kind::<DhcpOptions>(cx),
            of_kind::<InternetGateway>(cx),
            of_kind::<EgressOnlyGateway>(cx),
            of_kind::<VpcEndpoint>(cx),
            of_kind::<Subnet>(cx),
            of_kind::<Address>(cx),
            of_kind::<NatGateway>(cx),
            of_kind::<RouteTable>(cx),
            of_kind::<SecurityGroup>(cx),
            outside_the_network(cx),
            balancers(cx),
        )?;
        Ok([a, b, c, d, e, f, g, h, i, j, k, l].concat())
    };
    cx.pass.survey(scope, search).await;
}

fn owners(tags: &List<Tag>) -> Vec<&str> {
    let owning = tags.items.iter().filter(|tag| means_owned(&tag.value));
    owning.filter_map(|tag| tag.key.strip_prefix(CLUSTER_TAG)).filter(|name| name.starts_with(SHOOT_PREFIX)).collect()
}

async fn of_kind<T: Placed>(cx: &Context<'_>) -> Result<Vec<Resource>> {
    let all: Vec<T> = cx.session.describe(T::DESCRIBE, &[]).await?;
    let found = all.iter().filter(|object| object.is_alive()).filter_map(|object| {
        let owners = owners(object.tags());
        let is_gardeners = owners.iter().any(|owner| object.name().starts_with(owner));
        let resource = marked(Label { kind: T::KIND, name: object.name() }, object.id(), owners)?;
        Some(if is_gardeners { resource } else { made_within(resource) })
    });
    Ok(found.collect())
}

async fn balancers(cx: &Context<'_>) -> Result<Vec<Resource>> {
    let all = delete::Balancer::list(cx, |_| true).await?;
    Ok(all
        .iter()
        .filter_map(|it| marked(Label { kind: it.kind(), name: &it.name }, &it.id, owners(&it.tags)))
        .map(made_within)
        .collect())
}

/// The rights that Gardener asks for allow no list of roles, profiles or file systems, so a refusal is passed over.
async fn outside_the_network(cx: &Context<'_>) -> Result<Vec<Resource>> {
    fn if_allowed<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
        listed.or_else(|error| if error.kind == Kind::Unauthorized { Ok(Vec::new()) } else { Err(error) })
    }
    let (pairs, roles, profiles, file_systems) = futures::join!(
        cx.session.list::<KeyPair>(Service::Ec2, "DescribeKeyPairs", Vec::new()),
        cx.session.list::<Role>(Service::Iam, "ListRoles", Vec::new()),
        cx.session.list::<InstanceProfile>(Service::Iam, "ListInstanceProfiles", Vec::new()),
        cx.session.file_systems(),
    );
    let named = |kind, name: &str, id: &str, suffix| {
        marked(Label { kind, name }, id, name.strip_suffix(suffix).filter(|shoot| shoot.starts_with(SHOOT_PREFIX)))
    };
    let mut found = Vec::from_iter(
        pairs?.iter().filter_map(|it| named("key pair", &it.key_name, &it.key_pair_id, "-ssh-publickey")),
    );
    found.extend(if_allowed(roles)?.iter().filter_map(|it| named("role", &it.name, &it.arn, "-nodes")));
    found.extend(if_allowed(profiles)?.iter().filter_map(|it| named("instance profile", &it.name, &it.arn, "-nodes")));
    for file_system in if_allowed(file_systems)? {
        let tags = file_system.tags();
        found.extend(marked(
            Label { kind: "file system", name: tags.value("Name").unwrap_or_default() },
            &file_system.id,
            owners(&tags),
        ));
    }
    Ok(found)
}
