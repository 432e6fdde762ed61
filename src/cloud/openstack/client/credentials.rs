//! Who logs in, and where: the credentials Secret, overruled by the CloudProfile.

use aws_lc_rs::digest;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use trowel_api::{names, v1::Secret};
use url::Url;

use super::catalog;
use crate::{
    Error, Kind, Result, guard,
    http::Trust,
    openstack::profile::{self, Profile},
};

pub type Fingerprint = [u8; digest::SHA256_OUTPUT_LEN];

/// Everything that a login needs.
pub struct Access {
    pub(super) keystone: Url,
    pub(super) region: String,
    pub(super) trust: Trust,
    /// The field that `trust` came from.
    trust_source: String,
    identity: Identity,
    secret: SecretString,
    /// What to check if Keystone refuses them. It answers alike whichever value is wrong.
    pub(super) advice: String,
}

enum Identity {
    Password { domain: String, project: String, user: String },
    CredentialId(String),
    CredentialName { domain: String, user: String, name: String },
}

/// The Secret's values. An empty one counts as absent, and none is trimmed.
struct Keys<'a> {
    secret: &'a Secret,
    name: String,
}

impl Access {
    /// The Secret is tenant input, so its `authURL` and `insecure` are not read.
    pub(in crate::openstack) fn new(secret: &Secret, profile: &Profile, region: &str) -> Result<Self> {
        let keys = Keys { secret, name: format!("Secret {}", names(&secret.shell()).1) };
        let (identity, password) = keys.identity()?;
        let keystone = guard::endpoint(profile.keystone_url(region)?)
            .map_err(|cause| Kind::Platform.because(format!("{}: the Keystone URL {cause}", profile::FIELD)))?;
        let (trust, trust_source) = match (profile.ca_bundle(region), keys.optional("caCert")?) {
            _ if profile.keystone_force_insecure => (Trust::Anyone, "TLS".to_owned()),
            (Some(bundle), _) => (Trust::Only(bundle.to_owned()), format!("{}: the Keystone CA", profile::FIELD)),
            (None, Some(bundle)) => (Trust::Only(bundle), format!("{}: the key caCert", keys.name)),
            (None, None) => (Trust::SystemRoots, "the system's certificate authorities".to_owned()),
        };
        Ok(Self {
            keystone: catalog::keystone(keystone),
            region: region.to_owned(),
            trust,
            trust_source,
            advice: keys.advice(&identity),
            identity,
            secret: password.into(),
        })
    }

    /// The body of a login request. It holds the secret.
    pub(super) fn login(&self) -> Value {
        let secret = self.secret.expose_secret();
        let user = |name: &str, domain: &str| json!({"name": name, "domain": {"name": domain}});
        let credential = match &self.identity {
            Identity::Password { domain, project, user } => {
                let domain = json!({"name": domain});
                let password = json!({"user": {"name": user, "password": secret, "domain": domain}});
                let scope = json!({"project": {"name": project, "domain": domain}});
                return json!({"auth": {"identity": {"methods": ["password"], "password": password}, "scope": scope}});
            }
            Identity::CredentialId(id) => json!({"id": id, "secret": secret}),
            Identity::CredentialName { domain, user: owner, name } => {
                json!({"name": name, "secret": secret, "user": user(owner, domain)})
            }
        };
        // Keystone refuses a scope here: the credential has its own.
        json!({"auth": {"identity": {"methods": ["application_credential"], "application_credential": credential}}})
    }

    /// Only the Secret is the cluster owner's to correct.
    pub(super) fn blame_trust(&self, error: Error) -> Error {
        let kind = if self.trust_source.starts_with(profile::FIELD) { Kind::Platform } else { error.kind };
        Error { kind, ..error.context(&self.trust_source) }
    }

    pub(super) fn uses_application_credential(&self) -> bool {
        !matches!(self.identity, Identity::Password { .. })
    }

    /// Covers the secret, so that a wrong password never finds the right one's token.
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let whole = json!([self.keystone.as_str(), format!("{:?}", self.trust), self.login()]);
        let mut fingerprint = Fingerprint::default();
        fingerprint.copy_from_slice(digest::digest(&digest::SHA256, whole.to_string().as_bytes()).as_ref());
        fingerprint
    }
}

impl Keys<'_> {
    fn identity(&self) -> Result<(Identity, String)> {
        const SECRET: &str = "applicationCredentialSecret";
        let (domain, project) = (self.required("domainName", "")?, self.required("tenantName", "")?);
        match (self.optional("password")?, self.optional(SECRET)?) {
            (Some(_), Some(_)) => Err(self.error(format!("has both password and {SECRET}; remove one"))),
            (None, None) => Err(self.error(format!("lacks the key password, or else {SECRET}"))),
            (Some(password), None) => {
                let user = self.required("username", ", which password needs")?;
                Ok((Identity::Password { domain, project, user }, password))
            }
            (None, Some(secret)) => {
                if let Some(id) = self.optional("applicationCredentialID")? {
                    return Ok((Identity::CredentialId(id), secret));
                }
                let name = self.required("applicationCredentialName", ", or else applicationCredentialID")?;
                let user = self.required("username", ", which applicationCredentialName needs")?;
                Ok((Identity::CredentialName { domain, user, name }, secret))
            }
        }
    }

    fn advice(&self, identity: &Identity) -> String {
        let keys: &[&str] = match identity {
            Identity::Password { .. } => &["username", "password", "domainName", "tenantName"],
            Identity::CredentialId(_) => &["applicationCredentialID", "applicationCredentialSecret"],
            Identity::CredentialName { .. } => {
                &["applicationCredentialName", "applicationCredentialSecret", "username", "domainName"]
            }
        };
        let padded = |key: &&&str| self.secret.value(key).is_some_and(|value| value.trim_ascii() != value);
        match keys.iter().find(padded) {
            Some(key) => format!("the value of {key} in {} begins or ends with a space or a line break", self.name),
            None => format!("check {} in {}, and that the account is still valid", keys.join(", "), self.name),
        }
    }

    fn optional(&self, key: &str) -> Result<Option<String>> {
        let text = |value: &[u8]| {
            String::from_utf8(value.to_vec()).map_err(|_| self.error(format!("has a value for {key} that is not text")))
        };
        self.secret.value(key).filter(|value| !value.is_empty()).map(text).transpose()
    }

    fn required(&self, key: &str, reason: &str) -> Result<String> {
        self.optional(key)?.ok_or_else(|| self.error(format!("lacks the key {key}{reason}")))
    }

    fn error(&self, fault: String) -> Error {
        Kind::Configuration.because(format!("{} {fault}", self.name))
    }
}
