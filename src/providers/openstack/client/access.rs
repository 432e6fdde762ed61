//! Who logs in, and where.

use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use trowel_cloud::{Error, Kind, http::Trust};
use url::Url;

/// Everything that a login needs.
pub struct Access {
    pub keystone: Url,
    pub region: String,
    /// Whether a service that the region lacks may be taken from another region, as when one Neutron spans them all.
    pub any_region: bool,
    pub trust: Trust,
    /// The field that `trust` came from, for error messages.
    pub trust_source: String,
    pub identity: Identity,
    pub secret: SecretString,
    /// What to check if Keystone refuses the credentials. Its own answer is the same whichever value is wrong.
    pub advice: String,
}

pub enum Identity {
    Password { domain: String, project: Project, user: String },
    CredentialId(String),
    CredentialName { domain: String, user: String, name: String },
    Token,
}

pub enum Project {
    /// The name of a project in the user's domain.
    Name(String),
    Id(String),
}

impl Access {
    /// The body of a login request. It holds the secret.
    pub fn login(&self) -> Value {
        let secret = self.secret.expose_secret();
        let user = |name: &str, domain: &str| json!({"name": name, "domain": {"name": domain}});
        let credential = match &self.identity {
            Identity::Password { domain, project, user } => {
                let domain = json!({"name": domain});
                let password = json!({"user": {"name": user, "password": secret, "domain": domain}});
                let scope = match project {
                    Project::Name(name) => json!({"project": {"name": name, "domain": domain}}),
                    Project::Id(id) => json!({"project": {"id": id}}),
                };
                return json!({"auth": {"identity": {"methods": ["password"], "password": password}, "scope": scope}});
            }
            Identity::Token => return json!({"auth": {"identity": {"methods": ["token"], "token": {"id": secret}}}}),
            Identity::CredentialId(id) => json!({"id": id, "secret": secret}),
            Identity::CredentialName { domain, user: owner, name } => {
                json!({"name": name, "secret": secret, "user": user(owner, domain)})
            }
        };
        // Keystone refuses a scope here: the credential has its own.
        json!({"auth": {"identity": {"methods": ["application_credential"], "application_credential": credential}}})
    }

    /// Says where an unusable CA bundle came from. The cluster's owner is blamed only for one in the Secret.
    pub fn blame_trust(&self, error: Error) -> Error {
        let kind = if self.trust_source.starts_with("Secret ") { error.kind } else { Kind::Platform };
        Error { kind, ..error.context(&self.trust_source) }
    }

    pub fn uses_application_credential(&self) -> bool {
        matches!(self.identity, Identity::CredentialId(_) | Identity::CredentialName { .. })
    }

    /// The token, if that is what the user has given.
    pub fn token(&self) -> Option<HeaderValue> {
        if !matches!(self.identity, Identity::Token) {
            return None;
        }
        let mut token = HeaderValue::from_str(self.secret.expose_secret()).ok()?;
        token.set_sensitive(true);
        Some(token)
    }

    /// Everything that tells one login from another. It holds the secret.
    pub fn account_key(&self) -> Value {
        json!([self.keystone.as_str(), format!("{:?}", self.trust), self.login()])
    }
}
