//! Keystone v3, with one domain: who may log in, and to which project.

mod directory;
mod errors;
mod state;
mod tokens;

use serde_json::{Value, json};

use super::call::{Call, Caller};
use crate::reply::{Outcome, Reply};
use errors::forbidden;
pub use state::Keystone;

impl Keystone {
    pub fn answer(&mut self, call: &Call, caller: Outcome<Caller>) -> Outcome {
        let body = call.body();
        match (call.method(), call.path().as_slice()) {
            ("GET", []) => {
                let versions = json!({"versions": {"values": [version(call)]}});
                Ok(Reply::new(300, versions).header("location", call.url("/v3/")))
            }
            ("GET", ["v3"]) => Ok(Reply::ok(json!({"version": version(call)}))),
            ("POST", ["v3", "auth", "tokens"]) => self.log_in(call),
            ("GET", ["v3", "auth", "tokens"]) => caller.and_then(|_| self.show_token(call)),
            ("GET", ["v3", "roles"]) => {
                require_admin(caller, "list_roles")?;
                Ok(directory::list_roles(call.parameter("name")))
            }
            ("POST", ["v3", "projects"]) => {
                require_admin(caller, "create_project")?;
                self.create_project(&body["project"])
            }
            ("PATCH", ["v3", "projects", id]) => {
                require_admin(caller, "update_project")?;
                self.update_project(id, &body["project"])
            }
            ("PUT", ["v3", "projects", project_id, "users", user_id, "roles", role]) => {
                require_admin(caller, "create_grant")?;
                self.assign_role(user_id, project_id, role)
            }
            ("POST", ["v3", "users"]) => {
                require_admin(caller, "create_user")?;
                self.create_user(&body["user"])
            }
            ("PATCH", ["v3", "users", id]) => {
                require_admin(caller, "update_user")?;
                self.update_user(id, &body["user"])
            }
            ("POST", ["v3", "users", id, "password"]) => self.change_password(id, &body["user"]),
            ("POST", ["v3", "users", user_id, "application_credentials"]) => {
                let caller = caller?;
                if caller.user_id != *user_id {
                    return Err(forbidden("create_application_credential"));
                }
                self.create_credential(&caller, &body["application_credential"])
            }
            ("DELETE", ["v3", "users", user_id, "application_credentials", id]) => {
                if !caller.map(|caller| caller.is_admin || caller.user_id == *user_id)? {
                    return Err(forbidden("delete_application_credential"));
                }
                self.delete_credential(user_id, id)
            }
            _ => Err(Reply::no_such_path()),
        }
    }
}

fn version(call: &Call) -> Value {
    json!({
        "id": "v3.14",
        "status": "stable",
        "updated": "2020-04-07T00:00:00Z",
        "links": [{"rel": "self", "href": call.url("/v3/")}],
        "media-types": [
            {"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"},
        ],
    })
}

fn require_admin(caller: Outcome<Caller>, action: &str) -> Outcome<()> {
    if caller?.is_admin { Ok(()) } else { Err(forbidden(action)) }
}
