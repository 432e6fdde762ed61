//! The replies that list resources and their usage.

use serde_json::{Value, json};

use super::call::Call;
use super::ids::{is_within, same};
use super::state::Azure;
use crate::json::{Fields, pick};
use crate::reply::{Outcome, Reply};

impl Azure {
    /// Like the real list, it leaves out children and properties.
    pub(super) fn list_group(&self, name: &str) -> Outcome {
        Ok(self.list_within(self.group(name)?.id()))
    }

    pub(super) fn list_within(&self, outer: &str) -> Reply {
        let held = self.resources.iter().filter(|resource| is_within(resource.id(), outer));
        list(held.map(|resource| pick(resource, &["id", "name", "type", "location", "sku", "tags"])))
    }

    pub(super) fn usages(&self, call: &Call, namespace: &str) -> Reply {
        let names: &[&str] = match namespace {
            "microsoft.compute" => &["availabilitySets"],
            _ => &["VirtualNetworks", "NetworkSecurityGroups", "RouteTables"],
        };
        list(names.iter().map(|name| {
            let is_counted = |resource: &&Value| same(resource.text("type"), &format!("{namespace}/{name}"));
            let used = self.resources.iter().filter(is_counted).count();
            json!({"name": {"value": name}, "unit": "Count", "currentValue": used, "limit": call.options.quota})
        }))
    }
}

/// The sandbox never splits a list into pages.
pub fn list(items: impl Iterator<Item = Value>) -> Reply {
    Reply::ok(json!({"value": items.collect::<Value>()}))
}
