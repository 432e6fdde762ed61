//! Projects, users, roles and application credentials.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::{Value, json};

use super::errors::{error, not_found, required, unauthorized};
use super::state::{ApplicationCredential, Keystone, Project, User};
use crate::json::new_hex_id;
use crate::openstack::call::Caller;
use crate::openstack::octavia;
use crate::reply::{Outcome, Reply};

/// A role's name doubles as its ID.
const ROLES: [&str; 4] = ["admin", "member", "reader", octavia::ROLE];

impl Keystone {
    /// Adds a user with these roles in a project of the same name.
    pub fn seed(&mut self, name: &str, password: &str, roles: &[&str]) -> Caller {
        let user_id = self.add_user(name, Some(password));
        let project_id = self.add_project(name);
        self.assignments
            .insert((user_id.clone(), project_id.clone()), roles.iter().map(|role| role.to_string()).collect());
        Caller::new(&user_id, &project_id, roles)
    }

    fn add_project(&mut self, name: &str) -> String {
        let id = new_hex_id();
        let project = Project { id: id.clone(), name: name.into(), enabled: true };
        self.projects.insert(id.clone(), project);
        id
    }

    fn add_user(&mut self, name: &str, password: Option<&str>) -> String {
        let id = new_hex_id();
        let password = password.map(String::from);
        self.users.insert(id.clone(), User { id: id.clone(), name: name.into(), password, enabled: true });
        id
    }

    pub(super) fn create_project(&mut self, fields: &Value) -> Outcome {
        let name = required(fields, "name")?;
        if self.projects.values().any(|project| project.name == name) {
            return Err(duplicate("project", name));
        }
        let id = self.add_project(name);
        Ok(Reply { status: 201, ..self.update_project(&id, fields)? })
    }

    pub(super) fn update_project(&mut self, id: &str, fields: &Value) -> Outcome {
        let project = self.projects.get_mut(id).ok_or_else(|| not_found("project", id))?;
        project.enabled = fields["enabled"].as_bool().unwrap_or(project.enabled);
        Ok(entry("project", id, &project.name, project.enabled))
    }

    pub(super) fn create_user(&mut self, fields: &Value) -> Outcome {
        let name = required(fields, "name")?;
        if self.users.values().any(|user| user.name == name) {
            return Err(duplicate("user", name));
        }
        let id = self.add_user(name, None);
        Ok(Reply { status: 201, ..self.update_user(&id, fields)? })
    }

    pub(super) fn update_user(&mut self, id: &str, fields: &Value) -> Outcome {
        let user = self.users.get_mut(id).ok_or_else(|| not_found("user", id))?;
        user.enabled = fields["enabled"].as_bool().unwrap_or(user.enabled);
        if let Some(password) = fields["password"].as_str() {
            user.password = Some(password.into());
            self.tokens.retain(|_, token| token.user_id != id);
        }
        Ok(entry("user", id, &user.name, user.enabled))
    }

    /// A user changes their own password. The old password authenticates the request, so it needs no token.
    pub(super) fn change_password(&mut self, id: &str, fields: &Value) -> Outcome {
        let old = required(fields, "original_password")?;
        let new = required(fields, "password")?;
        if self.users.get(id).and_then(|user| user.password.as_deref()) != Some(old) {
            return Err(unauthorized());
        }
        self.update_user(id, &json!({"password": new}))?;
        Ok(Reply::empty(204))
    }

    pub(super) fn assign_role(&mut self, user_id: &str, project_id: &str, role: &str) -> Outcome {
        self.users.get(user_id).ok_or_else(|| not_found("user", user_id))?;
        self.projects.get(project_id).ok_or_else(|| not_found("project", project_id))?;
        if !ROLES.contains(&role) {
            return Err(not_found("role", role));
        }
        self.assignments.entry((user_id.into(), project_id.into())).or_default().insert(role.into());
        Ok(Reply::empty(204))
    }

    pub(super) fn create_credential(&mut self, caller: &Caller, fields: &Value) -> Outcome {
        let name = required(fields, "name")?;
        if self.credential_named(&caller.user_id, name).is_some() {
            return Err(duplicate("application_credential", name));
        }
        let credential = ApplicationCredential {
            id: new_hex_id(),
            name: name.into(),
            secret: fields["secret"].as_str().map_or_else(new_hex_id, String::from),
            user_id: caller.user_id.clone(),
            project_id: caller.project_id.clone(),
            expires_at: fields["expires_at"].as_str().map(parse_expiry).transpose()?,
        };
        let body = json!({"application_credential": {
            "id": credential.id,
            "name": name,
            "secret": credential.secret,
            "user_id": credential.user_id,
            "project_id": credential.project_id,
            "expires_at": fields["expires_at"],
        }});
        self.credentials.insert(credential.id.clone(), credential);
        Ok(Reply::new(201, body))
    }

    pub(super) fn credential_named(&self, user_id: &str, name: &str) -> Option<&ApplicationCredential> {
        self.credentials.values().find(|found| found.user_id == user_id && found.name == name)
    }

    pub(super) fn delete_credential(&mut self, user_id: &str, id: &str) -> Outcome {
        if self.credentials.get(id).is_none_or(|credential| credential.user_id != user_id) {
            return Err(not_found("Application Credential", id));
        }
        self.credentials.remove(id);
        self.tokens.retain(|_, token| token.credential_id.as_deref() != Some(id));
        Ok(Reply::empty(204))
    }
}

pub fn list_roles(name: Option<&str>) -> Reply {
    let roles = ROLES.into_iter().filter(|role| name.is_none_or(|name| name == *role));
    let roles: Vec<_> = roles.map(|role| json!({"id": role, "name": role})).collect();
    Reply::ok(json!({"roles": roles}))
}

fn entry(kind: &str, id: &str, name: &str, enabled: bool) -> Reply {
    Reply::ok(json!({kind: {"id": id, "name": name, "domain_id": "default", "enabled": enabled}}))
}

fn duplicate(kind: &str, name: &str) -> Reply {
    error(409, format!("Conflict occurred attempting to store {kind} - Duplicate entry {name}."))
}

/// A time without a zone is in UTC.
fn parse_expiry(text: &str) -> Outcome<Timestamp> {
    text.parse()
        .or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?))
        .map_err(|_| error(400, "Timestamp not in expected format."))
}
