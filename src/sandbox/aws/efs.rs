//! One account's Elastic File System in one region. Unlike the other services, it is REST with JSON.
//!
//! File systems and mount targets go from `creating` to `available`, and from `deleting` to being gone.

mod file_systems;
mod mount_targets;
mod tags;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::call::Call;
use super::ec2::Region;
use super::options::Options;
use super::wire::{Outcome, Refusal, bad_request};
use crate::Request;
use crate::json::Fields;

/// Every path begins with the API's version.
pub const ROOT: &str = "/2015-02-01/";

const STATE: &str = "LifeCycleState";

/// Both kinds are kept by ID, as the JSON that the API shows.
#[derive(Clone, Default)]
pub struct Efs {
    file_systems: BTreeMap<String, Value>,
    mount_targets: BTreeMap<String, Value>,
    /// When each resource that is `creating` or `deleting` became so.
    changing: BTreeMap<String, Instant>,
}

/// The action that a method and a path stand for. It is empty if there is none.
pub fn action(request: &Request) -> &'static str {
    let segments: Vec<_> = request.path.strip_prefix(ROOT).unwrap_or_default().split('/').collect();
    match (request.method.as_str(), &segments[..]) {
        ("POST", ["file-systems"]) => "CreateFileSystem",
        ("GET", ["file-systems"]) => "DescribeFileSystems",
        ("DELETE", ["file-systems", _]) => "DeleteFileSystem",
        ("POST", ["mount-targets"]) => "CreateMountTarget",
        ("GET", ["mount-targets"]) => "DescribeMountTargets",
        ("DELETE", ["mount-targets", _]) => "DeleteMountTarget",
        ("GET", ["mount-targets", _, "security-groups"]) => "DescribeMountTargetSecurityGroups",
        ("PUT", ["mount-targets", _, "security-groups"]) => "ModifyMountTargetSecurityGroups",
        ("POST", ["resource-tags", _]) => "TagResource",
        ("GET", ["resource-tags", _]) => "ListTagsForResource",
        ("DELETE", ["resource-tags", _]) => "UntagResource",
        _ => "",
    }
}

impl Efs {
    pub fn act(&mut self, call: &Call, ec2: &mut Region) -> Outcome {
        let body = &call.request.body;
        let id = call.request.path.split('/').nth(3).unwrap_or_default();
        match call.action {
            "CreateFileSystem" => self.create_file_system(call),
            "DescribeFileSystems" => self.describe_file_systems(call),
            "DeleteFileSystem" => self.delete_file_system(id),
            "CreateMountTarget" => self.create_mount_target(call, ec2),
            "DescribeMountTargets" => self.describe_mount_targets(call),
            "DeleteMountTarget" => self.delete_mount_target(id),
            "DescribeMountTargetSecurityGroups" => self.describe_groups(id, ec2),
            "ModifyMountTargetSecurityGroups" => self.modify_groups(id, body, ec2),
            "TagResource" => self.tag(id, body),
            "ListTagsForResource" => self.list_tags(id, call),
            "UntagResource" => self.untag(id, &call.request.query),
            _ => Err(Refusal::new(404, "UnknownOperationException", "No operation has this method and path.")),
        }
    }

    /// Completes the changes that are due.
    pub fn settle(&mut self, options: &Options, ec2: &mut Region) {
        let delay = options.file_system_delay;
        let due: Vec<_> = self.changing.extract_if(.., |_, since| since.elapsed() >= delay).collect();
        for (id, since) in due {
            let resources = self.holder_of(&id);
            let Some(resource) = resources.get_mut(&id) else { continue };
            if resource[STATE] == "creating" {
                resource[STATE] = json!("available");
            } else if let Some(gone) = resources.remove(&id)
                && let Some(interface) = gone["NetworkInterfaceId"].as_str()
            {
                ec2.abandon_interface(interface, since + delay);
            }
        }
    }

    /// Makes a resource `creating` or `deleting`, unless it is already changing in that way.
    fn begin(&mut self, id: &str, state: &str) {
        if let Some(resource) = self.holder_of(id).get_mut(id).filter(|resource| resource[STATE] != state) {
            resource[STATE] = json!(state);
            self.changing.insert(id.into(), Instant::now());
        }
    }

    fn holder_of(&mut self, id: &str) -> &mut BTreeMap<String, Value> {
        if id.starts_with("fsmt-") { &mut self.mount_targets } else { &mut self.file_systems }
    }
}

fn required<'a>(body: &'a Value, name: &str) -> Outcome<&'a str> {
    Some(body.text(name)).filter(|text| !text.is_empty()).ok_or_else(|| invalid(format!("{name} is required.")))
}

fn invalid(message: impl Into<String>) -> Refusal {
    bad_request("BadRequest", message)
}
