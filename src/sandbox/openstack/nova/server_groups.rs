//! Nova's server groups. They belong to a project, and their names need not be unique.

use serde_json::{Value, json};

use super::{DEFAULT_QUOTA, Nova, invalid};
use crate::json::{Fields, new_uuid};
use crate::openstack::call::{Call, Caller};
use crate::reply::{Outcome, Reply};

/// The two soft policies need microversion 2.15.
const POLICIES: [&str; 4] = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"];

impl Nova {
    /// `path` follows `os-server-groups`.
    pub(super) fn server_groups(&mut self, call: &Call, caller: &Caller, path: &[&str]) -> Outcome {
        let quota = self.quotas.get(&(caller.project_id.clone(), "server_groups".into())).copied();
        let groups = self.server_groups.entry(caller.project_id.clone()).or_default();
        let position = |groups: &[Value], id: &str| {
            let found = groups.iter().position(|group| group.id() == id);
            found.ok_or_else(|| Reply::fault(404, format!("Instance group {id} could not be found.")))
        };
        match (call.method(), path) {
            // Nova cuts the list off, and gives no link to the rest.
            ("GET", []) => {
                let offset = call.parameter("offset").and_then(|offset| offset.parse().ok()).unwrap_or(0);
                let page: Vec<_> = groups.iter().skip(offset).take(call.page_size().unwrap_or(usize::MAX)).collect();
                Ok(Reply::ok(json!({"server_groups": page})))
            }
            ("POST", []) => {
                let group = new_group(call)?;
                if usize::try_from(quota.unwrap_or(DEFAULT_QUOTA)).is_ok_and(|quota| groups.len() >= quota) {
                    return Err(Reply::fault(403, "Quota exceeded, too many server groups."));
                }
                groups.push(group.clone());
                Ok(Reply::ok(json!({"server_group": group})))
            }
            ("GET", [id]) => Ok(Reply::ok(json!({"server_group": groups[position(groups, id)?]}))),
            ("DELETE", [id]) => {
                groups.remove(position(groups, id)?);
                Ok(Reply::empty(204))
            }
            _ => Err(Reply::no_such_path()),
        }
    }
}

fn new_group(call: &Call) -> Outcome<Value> {
    let minor = minor_version(call);
    let fields = &call.body()["server_group"];
    let known = if minor >= Some(15) { &POLICIES } else { &POLICIES[..2] };
    let name = fields.text("name");
    if !(1..=255).contains(&name.len()) {
        return Err(invalid("name"));
    }
    let policy =
        known.iter().find(|policy| fields["policies"] == json!([policy])).ok_or_else(|| invalid("policies"))?;
    Ok(json!({"id": new_uuid(), "name": name, "policies": [policy], "metadata": {}, "members": []}))
}

/// The minor number of the microversion that was asked for. Only the `/v2.1` endpoint has microversions.
fn minor_version(call: &Call) -> Option<i32> {
    if !call.request.path.starts_with("/v2.1/") {
        return None;
    }
    call.header("x-openstack-nova-api-version")?.strip_prefix("2.")?.parse().ok()
}
