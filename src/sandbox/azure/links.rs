//! References between resources. A referenced resource must exist, and cannot be deleted while it is in use.

use serde_json::{Value, json};

use super::call::Call;
use super::errors::{bad_request, refusal, retryable};
use super::ids::{is_within, same};
use super::kind::{children, children_mut, parts, set_property, state};
use super::networks::prefixes;
use super::state::Azure;
use crate::json::Fields;
use crate::reply::{Outcome, Reply};

#[derive(Clone)]
pub struct Link {
    /// The last segment of the type that refers.
    from: &'static str,
    property: &'static str,
    to: &'static str,
    /// The read-only property in which the other end lists its users.
    pub back: &'static str,
}

pub const LINKS: [Link; 5] = [
    Link { from: "subnets", property: "routeTable", to: "routeTables", back: "subnets" },
    Link { from: "subnets", property: "networkSecurityGroup", to: "networkSecurityGroups", back: "subnets" },
    Link {
        from: "networkInterfaces",
        property: "networkSecurityGroup",
        to: "networkSecurityGroups",
        back: "networkInterfaces",
    },
    Link { from: "ipConfigurations", property: "subnet", to: "subnets", back: "ipConfigurations" },
    Link { from: "virtualMachines", property: "availabilitySet", to: "availabilitySets", back: "virtualMachines" },
];

impl Azure {
    /// Checks the references of the parts within `subject`, and reduces each to the ID as it is stored.
    pub(super) fn resolve_links(&self, call: &Call, resource: &mut Value, subject: &str) -> Outcome<()> {
        let location = resource.text("location").to_owned();
        let resolve = |part: &mut Value| -> Outcome<()> {
            if !is_within(part.id(), subject) {
                return Ok(());
            }
            let links: Vec<_> = links(part).map(|(link, _)| link).collect();
            for link in links {
                let id = self.resolve(call, part, link, &location)?;
                set_property(part, link.property, json!({"id": id}));
            }
            Ok(())
        };
        resolve(resource)?;
        for child in children_mut(resource).into_iter().flatten() {
            resolve(child)?;
        }
        Ok(())
    }

    /// Refuses if anything outside `scope` uses something within it.
    pub(super) fn check_unused(&self, scope: &str) -> Outcome<()> {
        let mut uses = self.uses().filter(|(user, _, used)| is_within(used, scope) && !is_within(user, scope));
        uses.next().map_or(Ok(()), |(user, link, used)| Err(in_use(user, link, used)))
    }

    /// A subnet that is left out of its network is deleted, and one in use may only grow.
    pub(super) fn check_users_keep_their_subnets(&self, new: &Value) -> Outcome<()> {
        for old in self.find(new.id()).map_or(&[][..], children) {
            let Err(refusal) = self.check_unused(old.id()) else { continue };
            let kept = prefixes(children(new).iter().find(|subnet| same(subnet.id(), old.id())).ok_or(refusal)?)?;
            if !prefixes(old)?.iter().all(|old| kept.iter().any(|kept| kept.contains(old))) {
                let message = format!("Subnet {} is in use and cannot be updated.", old.text("name"));
                return Err(bad_request("InUseSubnetCannotBeUpdated", message));
            }
        }
        Ok(())
    }

    pub(super) fn add_users(&self, part: &mut Value) {
        for link in &LINKS {
            let uses = self.uses().filter(|(_, by, used)| by.back == link.back && same(used, part.id()));
            let users: Vec<_> = uses.map(|(user, ..)| json!({"id": user})).collect();
            // An availability set shows its list even when it is empty.
            if !users.is_empty() || (link.to == "availabilitySets" && is_a(part, link.to)) {
                set_property(part, link.back, users.into());
            }
        }
    }

    fn resolve(&self, call: &Call, user: &Value, link: &Link, location: &str) -> Outcome<&str> {
        let id = user["properties"][link.property].id();
        let user = user.id();
        let is_near = self.holder(id).is_some_and(|holder| holder["location"] == location);
        let Some(used) = self.find(id).filter(|used| is_near && is_a(used, link.to)) else {
            let message = format!("Resource {id} referenced by resource {user} was not found in the same region.");
            return Err(bad_request("InvalidResourceReference", message));
        };
        let code = "ReferencedResourceNotProvisioned";
        let message = format!("Resource {id} used by resource {user} is in {} state.", state(used));
        match state(used) {
            "Updating" => Err(call.with_retry_after(retryable(code, message))),
            "Deleting" | "Failed" => Err(bad_request(code, message)),
            _ => Ok(used.id()),
        }
    }

    /// Every reference, as the IDs of its two ends.
    fn uses(&self) -> impl Iterator<Item = (&str, &'static Link, &str)> {
        let parts = self.resources.iter().flat_map(parts);
        parts.flat_map(|user| links(user).map(|(link, used)| (user.id(), link, used)))
    }
}

fn links(part: &Value) -> impl Iterator<Item = (&'static Link, &str)> {
    let links = LINKS.iter().filter(|link| is_a(part, link.from));
    links.filter_map(|link| Some((link, part["properties"].get(link.property)?.id())))
}

fn is_a(part: &Value, collection: &str) -> bool {
    part.text("type").rsplit('/').next() == Some(collection)
}

fn in_use(user: &str, link: &Link, used: &str) -> Reply {
    let name = used.rsplit('/').next().unwrap_or_default();
    let (code, noun) = match link.to {
        "subnets" => ("InUseSubnetCannotBeDeleted", "Subnet"),
        "routeTables" => ("InUseRouteTableCannotBeDeleted", "Route table"),
        "networkSecurityGroups" => ("InUseNetworkSecurityGroupCannotBeDeleted", "Network security group"),
        _ => {
            let message = format!("Availability Set '{name}' cannot be deleted while it contains a VM.");
            return refusal(409, "OperationNotAllowed", message);
        }
    };
    bad_request(code, format!("{noun} {name} is in use by {user} and cannot be deleted."))
}
