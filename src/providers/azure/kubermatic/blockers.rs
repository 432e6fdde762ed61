//! What keeps a cluster's resources from being deleted.

use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value;
use trowel_api::{json::text_at, v1::Blocker};
use trowel_cloud::{Error, Kind, Result, resource::Resource};

use super::{CLOUD, Context, Item, Part};

const MAX_NAMED: usize = 20;

/// The lists in which a resource names its users, and what each holds.
const USERS: [(&str, &str); 7] = [
    ("subnets", "subnet"),
    ("ipConfigurations", "IP configuration"),
    ("networkInterfaces", "network interface"),
    ("virtualMachines", "virtual machine"),
    ("privateEndpoints", "private endpoint"),
    ("serviceAssociationLinks", "service link"),
    ("applicationGatewayIPConfigurations", "application gateway"),
];

/// Azure names one cause at a time. This adds all that hangs on any of the cluster's resources, so
/// that their owner can clear the way in one go.
pub async fn add_to(cx: &Context<'_>, error: Error) -> Error {
    if error.kind != Kind::Blocked {
        return error;
    }
    let blockers = join_all(Part::ALL.map(|part| of_part(cx, part))).await;
    // What cannot be read is left out: the error stands without it.
    error.with_blockers(blockers.into_iter().flatten().flatten().unique_by(|it| it.id.to_lowercase()).collect())
}

/// What other clusters have inside this part. Azure would delete it along with the part.
pub async fn of_other_clusters(cx: &Context<'_>, item: &Item<'_>, found: &Value) -> Result<Vec<Blocker>> {
    let inside = match item.part {
        Part::Vnet => list(found, "subnets").cloned().collect(),
        Part::ResourceGroup => contents(cx, item).await?,
        _ => Vec::new(),
    };
    let own_names = Part::ALL.map(|part| Item::new(cx, part).name);
    let blocker = |resource: &Value| {
        let name = text_at(resource, "/name");
        let part = if item.part == Part::Vnet { Part::Subnet } else { Part::of(resource)? };
        let by_name = name.strip_prefix("kubernetes-");
        let by_tag = resource["tags"]["cluster"].as_str();
        let cluster = match part {
            _ if own_names.iter().any(|own| own == name) => None,
            // It has no tags, but every cluster gives its own a route table.
            Part::Subnet => by_name.filter(|_| resource["properties"]["routeTable"].is_object()),
            // The only part that is made under a name of the user's.
            Part::AvailabilitySet => by_tag.filter(|cluster| *cluster != cx.input.cluster.name()),
            _ => by_name.filter(|cluster| by_tag == Some(cluster)),
        }?;
        Some(Blocker::new(part.kind(), text_at(resource, "/id"), format!("cluster {cluster}")))
    };
    Ok(inside.iter().filter_map(blocker).collect())
}

/// For a plan: names what would go with the cluster's resource group, beside its own parts.
pub async fn warn_of_contents(cx: &Context<'_>, group: &Item<'_>) {
    let pass = cx.input.pass;
    let mut others = pass.foresee("what else is in the resource group", contents(cx, group).await).unwrap_or_default();
    // As the Cluster was sent, since the plan has released the other parts by now.
    let claims = cx.input.cluster.claims(CLOUD);
    let is_own = |part: Part, name: &str| {
        (claims.contains(&part.claim()) || cx.input.is_manifest())
            && Item::new(cx, part).name.eq_ignore_ascii_case(name)
    };
    others.retain(|it| !Part::of(it).is_some_and(|part| is_own(part, text_at(it, "/name"))));
    if !others.is_empty() {
        let named =
            others.iter().take(MAX_NAMED).map(|it| format!("{} {}", text_at(it, "/type"), text_at(it, "/name")));
        let count = others.len();
        let named = named.sorted().join(", ");
        pass.warn(format!("{} takes {count} more resource(s) with it, among them: {named}", group.label()));
    }
}

async fn contents(cx: &Context<'_>, group: &Item<'_>) -> Result<Vec<Value>> {
    match cx.session.list(&["resourceGroups", &group.name, "resources"], "2021-04-01").await {
        // Kubermatic does not need the right to list them.
        Err(error) if error.kind == Kind::Unauthorized => Ok(Vec::new()),
        // The group has just been read, so this may be the stale answer.
        Err(error) if error.kind == Kind::Gone => Err(Error { kind: Kind::Waiting, ..error }),
        listed => listed,
    }
}

async fn of_part(cx: &Context<'_>, part: Part) -> Result<Vec<Blocker>> {
    let item = Item::new(cx, part);
    if !item.is_own() {
        return Ok(Vec::new());
    }
    let Some(found) = item.find().await? else { return Ok(Vec::new()) };
    let mut blockers = of_other_clusters(cx, &item, &found).await?;
    if part == Part::Vnet {
        // Its subnets are its children, and go with it unless they are in use.
        blockers.extend(list(&found, "subnets").flat_map(users));
    } else {
        blockers.extend(users(&found));
    }
    let subnet = Item::new(cx, Part::Subnet);
    if subnet.is_own() {
        let own_subnet = subnet.address()?.id;
        blockers.retain(|blocker| !blocker.id.eq_ignore_ascii_case(&own_subnet));
    }
    Ok(blockers)
}

fn users(resource: &Value) -> Vec<Blocker> {
    // An ID goes on, after the provider, with the type and the name of the resource that it is part of.
    let owner = |id: &str| id.split('/').skip(7).take(2).join(" ");
    let mut users = Vec::new();
    for (property, kind) in USERS {
        let ids = list(resource, property).map(|user| text_at(user, "/id"));
        users.extend(ids.map(|id| Blocker::new(kind, id, owner(id))));
    }
    users
}

fn list<'a>(resource: &'a Value, property: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    resource["properties"][property].as_array().into_iter().flatten()
}
