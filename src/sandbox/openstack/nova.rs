//! Nova at microversion 2.1, plus the soft policies of 2.15. Key pairs belong to a user, not to a project.

mod server_groups;
mod ssh;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::{Call, Caller};
use crate::json::{Fields, now, pick};
use crate::reply::{Outcome, Reply};

const DEFAULT_QUOTA: i64 = 1000;

#[derive(Clone, Default)]
pub struct Nova {
    /// By user ID, then by name.
    key_pairs: BTreeMap<String, BTreeMap<String, Value>>,
    /// By project ID.
    server_groups: BTreeMap<String, Vec<Value>>,
    /// By project ID and resource. Key pairs are counted for each of its users.
    quotas: BTreeMap<(String, String), i64>,
    last_id: u64,
}

impl Nova {
    pub fn answer(&mut self, call: &Call, caller: Outcome<Caller>) -> Outcome {
        let path = call.path();
        let path = match (call.method(), path.as_slice()) {
            ("GET", []) => return Ok(Reply::ok(json!({"versions": [version(call)]}))),
            ("GET", ["v2.1"]) => return Ok(Reply::ok(json!({"version": version(call)}))),
            (_, ["v2.1" | "v2", path @ ..]) => path,
            _ => return Err(Reply::no_such_path()),
        };
        let caller = caller?;
        match (call.method(), without_project_id(path, &caller)?) {
            ("GET", ["os-keypairs"]) => Ok(self.list(&caller)),
            ("POST", ["os-keypairs"]) => self.create(&caller, &call.body()["keypair"]),
            ("GET", ["os-keypairs", name]) => {
                let pair = self.pairs_of(&caller).get(*name).ok_or_else(|| not_found(&caller, name))?;
                Ok(Reply::ok(json!({"keypair": pair})))
            }
            ("DELETE", ["os-keypairs", name]) => {
                self.pairs_of(&caller).remove(*name).ok_or_else(|| not_found(&caller, name))?;
                Ok(Reply::empty(202))
            }
            (_, ["os-server-groups", rest @ ..]) => self.server_groups(call, &caller, rest),
            ("GET", ["servers", "detail"]) => Ok(Reply::ok(json!({"servers": []}))),
            ("GET", ["limits"]) => Ok(self.limits(&caller)),
            ("PUT", ["os-quota-sets", project_id]) => self.set_quota(&caller, project_id, &call.body()["quota_set"]),
            _ => Err(Reply::no_such_path()),
        }
    }

    /// The sandbox has no servers, so no instance, core or memory counts as used.
    fn limits(&self, caller: &Caller) -> Reply {
        let quota = |name: &str| self.quotas.get(&(caller.project_id.clone(), name.into())).copied();
        let absolute = json!({
            "maxTotalInstances": quota("instances").unwrap_or(-1),
            "maxTotalCores": quota("cores").unwrap_or(-1),
            "maxTotalRAMSize": quota("ram").unwrap_or(-1),
            "maxTotalKeypairs": quota("key_pairs").unwrap_or(DEFAULT_QUOTA),
            "maxServerGroups": quota("server_groups").unwrap_or(DEFAULT_QUOTA),
            "totalInstancesUsed": 0,
            "totalCoresUsed": 0,
            "totalRAMUsed": 0,
            "totalServerGroupsUsed": self.server_groups.get(&caller.project_id).map_or(0, Vec::len),
        });
        Reply::ok(json!({"limits": {"rate": [], "absolute": absolute}}))
    }

    fn pairs_of(&mut self, caller: &Caller) -> &mut BTreeMap<String, Value> {
        self.key_pairs.entry(caller.user_id.clone()).or_default()
    }

    fn list(&mut self, caller: &Caller) -> Reply {
        let brief = |pair| json!({"keypair": pick(pair, &["name", "public_key", "fingerprint"])});
        let pairs: Vec<_> = self.pairs_of(caller).values().map(brief).collect();
        Reply::ok(json!({"keypairs": pairs}))
    }

    fn create(&mut self, caller: &Caller, fields: &Value) -> Outcome {
        check_schema(fields)?;
        let quota = self.quotas.get(&(caller.project_id.clone(), "key_pairs".into())).copied().unwrap_or(DEFAULT_QUOTA);
        if usize::try_from(quota).is_ok_and(|quota| self.pairs_of(caller).len() >= quota) {
            return Err(Reply::fault(403, "Quota exceeded, too many key pairs."));
        }
        let (public_key, private_key) = match fields["public_key"].as_str() {
            Some(public_key) => (public_key.to_owned(), None),
            None => {
                let pair = ssh::generate().ok_or_else(|| Reply::fault(500, "Unexpected API Error."))?;
                (format!("{} Generated-by-Nova", pair.public_key), Some(pair.private_key))
            }
        };
        let fingerprint = ssh::fingerprint(&public_key)
            .ok_or_else(|| Reply::fault(400, "Keypair data is invalid: failed to generate fingerprint"))?;
        let name = fields.text("name");
        if self.pairs_of(caller).contains_key(name) {
            return Err(Reply::fault(409, format!("Key pair '{name}' already exists.")));
        }

        self.last_id += 1;
        let pair = json!({
            "id": self.last_id,
            "name": name,
            "public_key": public_key,
            "fingerprint": fingerprint,
            "user_id": caller.user_id,
            "created_at": now(".000000"),
            "updated_at": null,
            "deleted_at": null,
            "deleted": false,
        });
        let mut shown = pick(&pair, &["name", "public_key", "fingerprint", "user_id"]);
        if let Some(private_key) = private_key {
            shown["private_key"] = json!(private_key);
        }
        self.pairs_of(caller).insert(name.into(), pair);
        Ok(Reply::ok(json!({"keypair": shown})))
    }

    fn set_quota(&mut self, caller: &Caller, project_id: &str, limits: &Value) -> Outcome {
        if !caller.is_admin {
            let message = "Policy doesn't allow os_compute_api:os-quota-sets:update to be performed.";
            return Err(Reply::fault(403, message));
        }
        for (resource, limit) in limits.as_object().ok_or_else(|| invalid("quota_set"))? {
            self.quotas.insert((project_id.into(), resource.clone()), limit.as_i64().ok_or_else(|| invalid(resource))?);
        }
        Ok(Reply::ok(json!({"quota_set": limits})))
    }
}

/// Older catalogs put the project's ID after the version. Nova and Manila take both forms.
pub fn without_project_id<'a>(path: &'a [&'a str], caller: &Caller) -> Outcome<&'a [&'a str]> {
    match path {
        [id, rest @ ..] if *id == caller.project_id => Ok(rest),
        [id, _, ..] if id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') => {
            let message = format!(
                "Malformed request URL: URL's project_id '{id}' doesn't match Context's \
                 project_id '{}'",
                caller.project_id
            );
            Err(Reply::fault(400, message))
        }
        _ => Ok(path),
    }
}

fn check_schema(fields: &Value) -> Outcome<()> {
    for (name, value) in fields.as_object().ok_or_else(|| invalid("keypair"))? {
        if !matches!(name.as_str(), "name" | "public_key") || !value.is_string() {
            return Err(invalid(name));
        }
    }
    let name = fields.text("name");
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_- ".contains(c);
    if !(1..=255).contains(&name.len()) || !name.chars().all(is_allowed) {
        let message = "An invalid 'name' value was provided. \
                       The name must be: Only expected characters: [_- 0-9a-zA-Z]";
        return Err(Reply::fault(400, message));
    }
    Ok(())
}

fn version(call: &Call) -> Value {
    json!({
        "id": "v2.1",
        "status": "CURRENT",
        "version": "2.15",
        "min_version": "2.1",
        "updated": "2013-07-23T11:33:21Z",
        "links": [{"rel": "self", "href": call.url("/v2.1/")}],
    })
}

fn invalid(field: &str) -> Reply {
    Reply::fault(400, format!("Invalid input for field/attribute {field}."))
}

fn not_found(caller: &Caller, name: &str) -> Reply {
    Reply::fault(404, format!("Keypair {name} not found for user {}", caller.user_id))
}
