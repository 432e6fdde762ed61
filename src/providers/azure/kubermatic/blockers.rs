//! What keeps a cluster's resources from being deleted.

use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value;
use trowel_api::{json::text_at, v1::Blocker};
use trowel_cloud::{Error, Kind, Result, pass::Label};

use super::{
    context::{CLOUD, Context},
    part::Part,
};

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
    error.with_blockers(
        blockers.into_iter().flatten().flatten().unique_by(|blocker| blocker.id.to_lowercase()).collect(),
    )
}

/// What other clusters have inside this part. Azure would delete it along with the part.
pub async fn of_other_clusters(cx: &Context<'_>, parent: Part, found: &Value) -> Result<Vec<Blocker>> {
    let inside = match parent {
        Part::Vnet => list(found, "subnets").cloned().collect(),
        Part::ResourceGroup => contents(cx).await?,
        _ => Vec::new(),
    };
    let own_names = Part::ALL.map(|part| cx.name_of(part));
    let blocker = |resource: &Value| {
        let name = text_at(resource, "/name");
        let part = if parent == Part::Vnet { Part::Subnet } else { Part::of(resource)? };
        let by_name = name.strip_prefix("kubernetes-");
        let by_tag = resource["tags"]["cluster"].as_str();
        if own_names.iter().any(|own| own == name) {
            return None;
        }
        let cluster = match part {
            // A subnet has no tags, but every cluster gives its own a route table.
            Part::Subnet if resource["properties"]["routeTable"].is_object() => by_name?,
            Part::Subnet => return None,
            // This is the only part that is made under a name that the user chose.
            Part::AvailabilitySet => by_tag.filter(|cluster| *cluster != cx.input.cluster.name())?,
            _ => by_name.filter(|cluster| by_tag == Some(cluster))?,
        };
        Some(Blocker::new(part.kind(), text_at(resource, "/id"), format!("cluster {cluster}")))
    };
    Ok(inside.iter().filter_map(blocker).collect())
}

/// For a plan: names what would go with the cluster's resource group, beside its own parts.
pub async fn warn_of_contents(cx: &Context<'_>) {
    let pass = cx.input.pass;
    let mut others = pass.foresee("what else is in the resource group", contents(cx).await).unwrap_or_default();
    // The claims are read from the Cluster as it was sent, since the plan has released the other parts by now.
    let claims = cx.input.cluster.claims(CLOUD);
    let is_own = |part: Part, name: &str| {
        (claims.contains(&part.claim()) || cx.input.is_manifest()) && cx.name_of(part).eq_ignore_ascii_case(name)
    };
    others.retain(|other| !Part::of(other).is_some_and(|part| is_own(part, text_at(other, "/name"))));
    if !others.is_empty() {
        let named = others
            .iter()
            .take(MAX_NAMED)
            .map(|other| format!("{} {}", text_at(other, "/type"), text_at(other, "/name")));
        let count = others.len();
        let named = named.sorted().join(", ");
        let group = Label { kind: Part::ResourceGroup.kind(), name: &cx.name_of(Part::ResourceGroup) };
        pass.warn(format!("{group} takes {count} more resource(s) with it, among them: {named}"));
    }
}

/// Lists what is in the cluster's resource group.
async fn contents(cx: &Context<'_>) -> Result<Vec<Value>> {
    match cx.session.list(&["resourceGroups", &cx.name_of(Part::ResourceGroup), "resources"], "2021-04-01").await {
        // Kubermatic does not need the right to list them.
        Err(error) if error.kind == Kind::Unauthorized => Ok(Vec::new()),
        // The group has just been read, so this may be the stale answer.
        Err(error) if error.kind == Kind::Gone => Err(Error { kind: Kind::Waiting, ..error }),
        listed => listed,
    }
}

/// What uses this part, if it is the cluster's own.
pub async fn of_part(cx: &Context<'_>, part: Part) -> Result<Vec<Blocker>> {
    if !cx.owns(part) {
        return Ok(Vec::new());
    }
    let Some(found) = cx.find(part, &cx.name_of(part)).await? else { return Ok(Vec::new()) };
    let mut blockers = of_other_clusters(cx, part, &found).await?;
    if part == Part::Vnet {
        // Its subnets are its children, and go with it unless they are in use.
        blockers.extend(list(&found, "subnets").flat_map(users));
    } else {
        blockers.extend(users(&found));
    }
    if cx.owns(Part::Subnet) {
        let own_subnet = cx.address(Part::Subnet, &cx.name_of(Part::Subnet))?.id;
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
