//! Resource groups. Writing one is immediate; deleting one is an operation that takes all it holds.

use serde_json::{Value, json};

use super::errors::{bad_request, refusal};
use super::kind::{set_property, state};
use super::operations::Work;
use super::resources::list;
use super::{Azure, Call, SUBSCRIPTION, body, is_within, same};
use crate::json::{Fields, overlay, pick};
use crate::reply::{Outcome, Reply};

impl Azure {
    pub(super) fn group(&self, name: &str) -> Outcome<&Value> {
        let group = self.groups.iter().find(|group| same(group.text("name"), name));
        group.ok_or_else(|| {
            refusal(404, "ResourceGroupNotFound", format!("Resource group '{name}' could not be found."))
        })
    }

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

    pub(super) fn put_group(&mut self, call: &Call, name: &str) -> Outcome {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.()".contains(it);
        if !(1..=90).contains(&name.len()) || name.ends_with('.') || !name.chars().all(is_allowed) {
            return Err(bad_request("InvalidResourceGroup", format!("The resource group name '{name}' is invalid.")));
        }
        let body = body::decode(&call.request.body)?;
        let fields = json!({
            "id": format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{name}"),
            "name": name,
            "type": "Microsoft.Resources/resourceGroups",
            "location": body::location(&body)?,
            "properties": {"provisioningState": "Succeeded"},
        });
        let group = overlay(pick(&body, &["tags", "managedBy"]), &fields);
        let Some(old) = self.groups.iter_mut().find(|old| same(old.id(), group.id())) else {
            self.groups.push(group.clone());
            return Ok(Reply::new(201, group));
        };
        check_open(old)?;
        if old["location"] != group["location"] {
            let message = format!("The resource group already exists in location '{}'.", old.text("location"));
            return Err(refusal(409, "InvalidResourceGroupLocation", message));
        }
        *old = overlay(group, &pick(old, &["id", "name"]));
        Ok(Reply::ok(old.clone()))
    }

    pub(super) fn delete_group(&mut self, call: &Call, name: &str) -> Outcome {
        let id = self.group(name)?.id().to_owned();
        self.set_group_state(&id, "Deleting");
        let operation = self.start(Work::DeleteGroup, &id);
        let url = call.url(&format!("operationresults/{operation}"));
        Ok(call.come_back(Reply::empty(202).header("location", url)))
    }

    /// Returns the error if the group has to stay. Azure would delete what it can; here all stays.
    pub(super) fn finish_group_deletion(&mut self, id: &str, failure: Option<Value>) -> Option<Value> {
        let Some(cause) = failure.or_else(|| self.check_unused(id).err().map(|it| it.body["error"].clone())) else {
            self.resources.retain(|resource| !is_within(resource.id(), id));
            self.groups.retain(|group| group.id() != id);
            return None;
        };
        self.set_group_state(id, "Succeeded");
        let message = format!("Deletion of resource group '{id}' failed, as resources in it could not be deleted.");
        Some(json!({"code": "ResourceGroupDeletionBlocked", "message": message, "details": [cause]}))
    }

    fn set_group_state(&mut self, id: &str, state: &str) {
        if let Some(group) = self.groups.iter_mut().find(|group| group.id() == id) {
            set_property(group, "provisioningState", state.into());
        }
    }
}

pub fn check_open(group: &Value) -> Outcome<()> {
    if state(group) != "Deleting" {
        return Ok(());
    }
    let name = group.text("name");
    let message = format!("The resource group '{name}' is in deprovisioning state and cannot perform this operation.");
    Err(refusal(409, "ResourceGroupBeingDeleted", message))
}
