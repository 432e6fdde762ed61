//! What keeps a cluster's resources from being deleted.

use futures::future::join_all;
use itertools::Itertools;
use serde_json::Value;
use trowel_api::{json::text_at, v1::Blocker};

use super::{Context, Item, Part};
use crate::{Error, Kind, Result, resource::Resource};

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
        Part::ResourceGroup => {
            match cx.session.list(&["resourceGroups", &item.name, "resources"], "2021-04-01").await {
                Ok(resources) => resources,
                // Kubermatic does not need the right to list them.
                Err(error) if error.kind == Kind::Unauthorized => Vec::new(),
                // The group has just been read, so this may be the stale answer.
                Err(error) if error.kind == Kind::Gone => return Err(Error { kind: Kind::Waiting, ..error }),
                Err(error) => return Err(error),
            }
        }
        _ => Vec::new(),
    };
    let own_names = Part::ALL.map(|part| Item::new(cx, part).name);
    let blocker = |resource: &Value| {
        let name = text_at(resource, "/name");
        let cluster = name.strip_prefix("kubernetes-").filter(|_| !own_names.iter().any(|own| own == name))?;
        // A subnet has no tags.
        let part = if item.part == Part::Vnet { Part::Subnet } else { Part::of(resource)? };
        let is_marked = part == Part::Subnet || resource["tags"]["cluster"] == cluster;
        is_marked.then(|| Blocker::new(part.kind(), text_at(resource, "/id"), format!("cluster {cluster}")))
    };
    Ok(inside.iter().filter_map(blocker).collect())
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
