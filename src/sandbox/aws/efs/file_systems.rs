//! File systems. They hold no files.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::tags::with_requested_tags;
use super::{Efs, invalid, required};
use crate::aws::call::Call;
use crate::aws::wire::{Outcome, Refusal};
use crate::json::{Fields, new_hex_id, overlay};

impl Efs {
    pub(super) fn file_system(&self, id: &str) -> Outcome<&Value> {
        let unknown = || Refusal::new(404, "FileSystemNotFound", format!("File system '{id}' does not exist."));
        self.file_systems.get(id).ok_or_else(unknown)
    }

    /// A token that is in use is an error, which names the file system that has it.
    pub(super) fn create_file_system(&mut self, call: &Call) -> Outcome {
        let body = &call.request.body;
        let token = required(body, "CreationToken")?;
        if token.len() > 64 {
            return Err(invalid("CreationToken has at most 64 characters."));
        }
        let tags = with_requested_tags(&[], body)?;
        if let Some((id, _)) = self.file_systems.iter().find(|(_, other)| other["CreationToken"] == token) {
            let message = format!("File system '{id}' already exists with creation token '{token}'");
            return Err(Refusal::new(409, "FileSystemAlreadyExists", message).with_details(json!({"FileSystemId": id})));
        }
        let id = format!("fs-{:.17}", new_hex_id());
        let file_system = json!({
            "FileSystemId": id, "FileSystemArn": call.regional_arn(call.api, &format!("file-system/{id}")),
            "OwnerId": call.key.account, "CreationToken": token, "CreationTime": Timestamp::now().as_second(),
            "Encrypted": body.flag("Encrypted"), "SizeInBytes": {"Value": 0}, "Tags": tags,
            "PerformanceMode": body["PerformanceMode"].as_str().unwrap_or("generalPurpose"),
            "ThroughputMode": body["ThroughputMode"].as_str().unwrap_or("bursting"),
        });
        self.file_systems.insert(id.clone(), file_system);
        self.begin(&id, "creating");
        Ok(shown(self.file_system(&id)?, 0))
    }

    pub(super) fn describe_file_systems(&self, call: &Call) -> Outcome {
        let id = call.form.get("FileSystemId");
        let token = call.form.get("CreationToken");
        id.map(|id| self.file_system(id)).transpose()?;
        let found = self.file_systems.iter().filter(|(own_id, file_system)| {
            id.is_none_or(|id| id == *own_id) && token.is_none_or(|token| file_system["CreationToken"] == token)
        });
        let mut counts = BTreeMap::new();
        for target in self.mount_targets.values() {
            *counts.entry(target.text("FileSystemId")).or_default() += 1;
        }
        call.page_shown("FileSystems", found.map(|(id, file_system)| (id.clone(), file_system)), |file_system| {
            shown(file_system, counts.get(file_system.text("FileSystemId")).copied().unwrap_or_default())
        })
    }

    /// Even a mount target that is being deleted keeps it.
    pub(super) fn delete_file_system(&mut self, id: &str) -> Outcome {
        self.file_system(id)?;
        if self.mount_targets_of(id).next().is_some() {
            let message = format!("File system '{id}' has mount targets created in it.");
            return Err(Refusal::new(409, "FileSystemInUse", message));
        }
        self.begin(id, "deleting");
        Ok(Value::Null)
    }
}

fn shown(file_system: &Value, mount_targets: usize) -> Value {
    let name = file_system.items("Tags").iter().find(|tag| tag["Key"] == "Name").map(|tag| &tag["Value"]);
    overlay(file_system.clone(), &json!({"Name": name, "NumberOfMountTargets": mount_targets}))
}
