//! Logging in, and checking tokens.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::errors::{error, not_found, unauthorized};
use super::state::{ApplicationCredential, Keystone, Project, Token, User};
use crate::endpoint::Endpoint;
use crate::json::{Fields, new_hex_id, time};
use crate::openstack::call::{Call, Caller};
use crate::reply::{Outcome, Reply};

const REGION: &str = "RegionOne";

/// What a login has proved.
struct Grant<'a> {
    user: &'a User,
    project: Option<&'a Project>,
    credential: Option<&'a ApplicationCredential>,
}

impl Keystone {
    pub fn authenticate(&self, call: &Call) -> Outcome<Caller> {
        let token = call.header("x-auth-token").and_then(|token| self.tokens.get(token));
        let caller = token.filter(|token| token.is_current()).and_then(|token| {
            let user = self.users.get(&token.user_id).filter(|user| user.enabled)?;
            let project = self.projects.get(token.project_id.as_ref()?).filter(|found| found.enabled)?;
            Some(Caller::new(&user.id, &project.id, &self.roles(user, project)))
        });
        caller.ok_or_else(unauthorized)
    }

    pub fn revoke_tokens(&mut self) {
        self.tokens.retain(|_, token| token.endpoint == Endpoint::BackDoor);
    }

    pub(super) fn log_in(&mut self, call: &Call) -> Outcome {
        let identity = &call.body()["auth"]["identity"];
        let scope = &call.body()["auth"]["scope"];
        let method = identity["methods"][0].as_str();
        let grant = match method.map(|method| (method, &identity[method])) {
            None | Some((_, Value::Null)) => Err(error(400, "Invalid input for field identity.")),
            Some(("password", proof)) => self.check_password(&proof["user"], scope),
            Some(("application_credential", proof)) => self.check_credential(proof, scope),
            Some(_) => Err(unauthorized()),
        }?;

        let issued_at = Timestamp::now();
        let full_term = issued_at.checked_add(call.options.token_lifetime).unwrap_or(Timestamp::MAX);
        // Keystone omits the time zone when the application credential's expiry has shortened the token's.
        let (expires_at, zone) = match grant.credential.and_then(|found| found.expires_at) {
            Some(sooner) if sooner < full_term => (sooner, ""),
            _ => (full_term, ".000000Z"),
        };
        let mut body = self.describe(&grant, call);
        body["methods"] = json!([method]);
        body["issued_at"] = json!(time(issued_at, ".000000Z"));
        body["expires_at"] = json!(time(expires_at, zone));

        let token = Token {
            user_id: grant.user.id.clone(),
            credential_id: grant.credential.map(|credential| credential.id.clone()),
            project_id: grant.project.map(|project| project.id.clone()),
            expires_at,
            endpoint: call.endpoint,
            body: body.clone(),
        };
        let secret = format!("gAAAAA{}", new_hex_id());
        self.tokens.retain(|_, token| token.is_current());
        self.tokens.insert(secret.clone(), token);
        Ok(Reply::new(201, json!({"token": body})).header("x-subject-token", secret))
    }

    pub(super) fn show_token(&self, call: &Call) -> Outcome {
        let secret = call.header("x-subject-token").unwrap_or_default();
        let token = self.tokens.get(secret).filter(|token| token.is_current());
        let token = token.ok_or_else(|| error(404, "Could not recognize Fernet token"))?;
        Ok(Reply::ok(json!({"token": token.body})).header("x-subject-token", secret))
    }

    fn check_password(&self, proof: &Value, scope: &Value) -> Outcome<Grant<'_>> {
        let user = self.user(proof)?;
        if user.password.as_deref() != Some(proof.text("password")) {
            return Err(unauthorized());
        }
        if scope.is_null() {
            return Ok(Grant { user, project: None, credential: None });
        }
        let project = (self.projects.values())
            .find(|project| refers_to(&scope["project"], &project.id, &project.name))
            .filter(|project| project.enabled && !self.roles(user, project).is_empty())
            .ok_or_else(unauthorized)?;
        Ok(Grant { user, project: Some(project), credential: None })
    }

    fn check_credential(&self, proof: &Value, scope: &Value) -> Outcome<Grant<'_>> {
        let credential = match proof["id"].as_str() {
            Some(id) => self.credentials.get(id).ok_or_else(|| not_found("Application Credential", id)),
            None => {
                let user = self.user(&proof["user"])?;
                self.credential_named(&user.id, proof.text("name")).ok_or_else(unauthorized)
            }
        }?;
        if !scope.is_null() {
            let message = "Error authenticating with application credential: \
                           Application credentials cannot request a scope.";
            return Err(error(401, message));
        }
        let has_expired = credential.expires_at.is_some_and(|at| at <= Timestamp::now());
        if has_expired || credential.secret != proof.text("secret") {
            return Err(unauthorized());
        }
        let user = self.user(&json!({"id": credential.user_id}))?;
        let id = &credential.project_id;
        let project = self
            .projects
            .get(id)
            .filter(|project| project.enabled)
            .ok_or_else(|| error(404, format!("Unable to validate token because project {id} is disabled")))?;
        Ok(Grant { user, project: Some(project), credential: Some(credential) })
    }

    fn user(&self, reference: &Value) -> Outcome<&User> {
        let user = self.users.values().find(|user| refers_to(reference, &user.id, &user.name));
        user.filter(|user| user.enabled).ok_or_else(unauthorized)
    }

    fn roles(&self, user: &User, project: &Project) -> Vec<&str> {
        let roles = self.assignments.get(&(user.id.clone(), project.id.clone()));
        roles.into_iter().flatten().map(String::as_str).collect()
    }

    fn describe(&self, grant: &Grant, call: &Call) -> Value {
        let Grant { user, project, credential } = grant;
        let domain = json!({"id": "default", "name": "Default"});
        let mut token = json!({
            "user": {
                "id": user.id,
                "name": user.name,
                "domain": domain,
                "password_expires_at": null,
            },
            "audit_ids": [new_hex_id()],
        });
        if let Some(project) = project {
            let roles = self.roles(user, project).into_iter();
            token["roles"] = roles.map(|role| json!({"id": role, "name": role})).collect();
            token["project"] = json!({"id": project.id, "name": project.name, "domain": domain});
            token["is_domain"] = json!(false);
            token["catalog"] = catalog(call, &project.id);
        }
        if let Some(ApplicationCredential { id, name, .. }) = credential {
            token["application_credential"] = json!({"id": id, "name": name, "restricted": true});
        }
        token
    }
}

/// A reference is an ID, or a name within a domain.
fn refers_to(reference: &Value, id: &str, name: &str) -> bool {
    let domain = &reference["domain"];
    let in_domain = domain["id"] == "default" || domain.text("name").eq_ignore_ascii_case("Default");
    reference["id"] == id || (in_domain && reference["name"] == name)
}

fn catalog(call: &Call, project_id: &str) -> Value {
    let services = call.options.catalog.iter().map(|(service, path)| {
        let url = format!("{}{}", call.origin, path.replace("{project_id}", project_id));
        let endpoint = json!({
            "id": format!("{service}-public"),
            "interface": "public",
            "region": REGION,
            "region_id": REGION,
            "url": url,
        });
        json!({"id": service, "type": service, "name": service, "endpoints": [endpoint]})
    });
    services.collect()
}
