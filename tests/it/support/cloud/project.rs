//! A user's view of one project.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use trowel_sandbox::Service::{self, Compute, Identity, Network};

use super::{Api, Reply, random_name, text};

#[derive(Clone)]
pub struct Project {
    pub id: String,
    pub name: String,
    pub user: String,
    pub user_id: String,
    /// A test that changes the password sets it here too, to go on calling.
    pub password: String,
    api: Api,
    token: Arc<Mutex<String>>,
}

pub struct ApplicationCredential {
    pub id: String,
    pub name: String,
    pub secret: String,
}

impl Project {
    pub(super) async fn admin(api: &Api) -> Project {
        let [name, user, password] = ["project", "user", "password"].map(|key| text(&api.admin[key]));
        Project::log_in(api, &name, &user, &password).await
    }

    /// Creates a user who is a member of the given project. `self` must be the administrator.
    pub(super) async fn add_member(&self, project_id: &str, project_name: &str) -> Project {
        self.add_user(project_id, project_name, &["member", "load-balancer_member"]).await
    }

    async fn add_user(&self, project_id: &str, project_name: &str, roles: &[&str]) -> Project {
        let user = random_name("user");
        let password = random_name("password");
        let body = json!({"user": {"name": user, "password": password}});
        let user_id = text(&self.ok(Identity, "POST", "users", body).await["user"]["id"]);
        for role in roles {
            let found = self.ok(Identity, "GET", &format!("roles?name={role}"), Value::Null).await;
            let grant = format!("projects/{project_id}/users/{user_id}/roles/{}", text(&found["roles"][0]["id"]));
            self.ok(Identity, "PUT", &grant, Value::Null).await;
        }
        Project::log_in(&self.api, project_name, &user, &password).await
    }

    async fn log_in(api: &Api, name: &str, user: &str, password: &str) -> Project {
        let domain = json!({"name": "Default"});
        let proof = json!({"user": {"name": user, "password": password, "domain": domain}});
        let body = json!({"auth": {
            "identity": {"methods": ["password"], "password": proof},
            "scope": {"project": {"name": name, "domain": domain}},
        }});
        let reply = api.send(Identity, "POST", "auth/tokens", &[], &body).await;
        assert_eq!(reply.status, 201, "logging in as {user}: {}", reply.body);
        Project {
            id: text(&reply.body["token"]["project"]["id"]),
            name: name.into(),
            user: user.into(),
            user_id: text(&reply.body["token"]["user"]["id"]),
            password: password.into(),
            api: api.clone(),
            token: Arc::new(Mutex::new(reply.headers["x-subject-token"].to_str().unwrap().into())),
        }
    }

    pub fn token(&self) -> String {
        self.token.lock().unwrap().clone()
    }

    /// `path` follows the service's version, as in `routers?name=x`. A `Null` body is none.
    pub async fn call(&self, service: Service, method: &str, path: &str, body: Value) -> Reply {
        let reply = self.api.send(service, method, path, &[("x-auth-token", &self.token())], &body).await;
        if reply.status != 401 {
            return reply;
        }
        // A password change revokes the user's tokens, up to the end of that second.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let token = Project::log_in(&self.api, &self.name, &self.user, &self.password).await.token();
        self.token.lock().unwrap().clone_from(&token);
        self.api.send(service, method, path, &[("x-auth-token", &token)], &body).await
    }

    /// The body of a call that must succeed.
    pub async fn ok(&self, service: Service, method: &str, path: &str, body: Value) -> Value {
        let Reply { status, body, .. } = self.call(service, method, path, body).await;
        assert!((200..300).contains(&status), "{method} {path}: {status} {body}");
        body
    }

    /// `kind` is Neutron's singular, as in `security_group_rule`.
    pub async fn create(&self, kind: &str, fields: Value) -> Value {
        self.ok(Network, "POST", &collection(kind), json!({kind: fields})).await[kind].take()
    }

    pub async fn update(&self, kind: &str, id: &str, fields: Value) -> Value {
        let path = format!("{}/{id}", collection(kind));
        self.ok(Network, "PUT", &path, json!({kind: fields})).await[kind].take()
    }

    pub async fn delete(&self, kind: &str, id: &str) {
        self.ok(Network, "DELETE", &format!("{}/{id}", collection(kind)), Value::Null).await;
    }

    /// Lists the project's own resources of a Neutron kind, except the `default` security group.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        let mut found = Vec::new();
        let mut next = Some(format!("project_id={}", self.id));
        while let Some(query) = next {
            let page = self.ok(Network, "GET", &format!("{}?{query}", collection(kind)), Value::Null).await;
            found.extend(page[format!("{kind}s")].as_array().unwrap().iter().cloned());
            let mut links = page[format!("{kind}s_links")].as_array().into_iter().flatten();
            let link = links.find(|link| link["rel"] == "next");
            next = link.map(|link| text(&link["href"]).split_once('?').unwrap().1.into());
        }
        found.retain(|found| kind != "security_group" || found["name"] != "default");
        if kind == "security_group_rule" {
            let groups = Box::pin(self.list("security_group")).await;
            found.retain(|rule| groups.iter().any(|group| group["id"] == rule["security_group_id"]));
        }
        found
    }

    pub async fn key_pairs(&self) -> Vec<Value> {
        let listed = self.ok(Compute, "GET", "os-keypairs", Value::Null).await;
        listed["keypairs"].as_array().unwrap().iter().map(|pair| pair["keypair"].clone()).collect()
    }

    /// The same project, as a new member sees it.
    pub async fn another_user(&self) -> Project {
        Project::admin(&self.api).await.add_member(&self.id, &self.name).await
    }

    /// The same project, as a user sees it who has only the role `reader`.
    pub async fn reader(&self) -> Project {
        Project::admin(&self.api).await.add_user(&self.id, &self.name, &["reader"]).await
    }

    /// The same project, as a member sees it who lacks Octavia's own role.
    pub async fn plain_member(&self) -> Project {
        Project::admin(&self.api).await.add_user(&self.id, &self.name, &["member"]).await
    }

    pub async fn application_credential(&self) -> ApplicationCredential {
        let path = format!("users/{}/application_credentials", self.user_id);
        let body = json!({"application_credential": {"name": random_name("credential")}});
        let created = self.ok(Identity, "POST", &path, body).await;
        let [id, name, secret] = ["id", "name", "secret"].map(|key| text(&created["application_credential"][key]));
        ApplicationCredential { id, name, secret }
    }

    /// `resource` is a Neutron kind, or one of Nova's quotas.
    pub async fn set_quota(&self, resource: &str, limit: i64) {
        let (service, collection, wrapper) = match resource {
            "key_pairs" | "server_groups" | "instances" | "cores" => (Compute, "os-quota-sets", "quota_set"),
            _ => (Network, "quotas", "quota"),
        };
        let path = format!("{collection}/{}", self.id);
        Project::admin(&self.api).await.ok(service, "PUT", &path, json!({wrapper: {resource: limit}})).await;
    }
}

/// The path of a Neutron kind.
pub fn collection(kind: &str) -> String {
    format!("{}s", kind.replace('_', "-"))
}
