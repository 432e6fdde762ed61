//! Resource groups. Writing one is immediate. Deleting one is an operation that also deletes its resources.

use serde_json::{Value, json};

use super::body;
use super::call::Call;
use super::errors::{bad_request, refusal};
use super::ids::{SUBSCRIPTION, is_within, same};
use super::kind::{set_property, state};
use super::state::{Azure, Work};
use crate::json::{Fields, overlay, pick};
use crate::reply::{Outcome, Reply};

impl Azure {
    pub(super) fn group(&self, name: &str) -> Outcome<&Value> {
        let group = self.groups.iter().find(|group| same(group.text("name"), name));
        group.ok_or_else(|| {
            refusal(404, "ResourceGroupNotFound", format!("Resource group '{name}' could not be found."))
        })
    }

    pub(super) fn put_group(&mut self, call: &Call, name: &str) -> Outcome {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.()".contains(c);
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
        Ok(call.with_retry_after(Reply::empty(202).header("location", url)))
    }

    /// Returns the error if the group cannot be deleted. Azure would then delete what it can, but the sandbox keeps
    /// all.
    pub(super) fn finish_group_deletion(&mut self, id: &str, failure: Option<Value>) -> Option<Value> {
        let Some(cause) = failure.or_else(|| self.check_unused(id).err().map(|refusal| refusal.body["error"].clone()))
        else {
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
