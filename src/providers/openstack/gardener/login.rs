//! Who logs in for a Shoot, and where: the credentials Secret, overruled by the CloudProfile.

use trowel_api::{names, v1::Secret};
use trowel_cloud::{Error, Kind, Result, guard, http::Trust};

use super::profile::{self, Profile};
use crate::client::{
    access::{Access, Identity, Project},
    catalog,
};

/// The Secret's values. An empty one counts as absent, and none is trimmed.
struct Keys<'a> {
    secret: &'a Secret,
    name: String,
}

impl Access {
    /// The Secret is tenant input, so its `authURL` and `insecure` are not read.
    pub fn for_shoot(secret: &Secret, profile: &Profile, region: &str) -> Result<Self> {
        let object = secret.shell();
        let (_, secret_name) = names(&object);
        let keys = Keys { secret, name: format!("Secret {secret_name}") };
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
            any_region: false,
            trust,
            trust_source,
            advice: keys.advice(&identity),
            identity,
            secret: password.into(),
        })
    }
}

impl Keys<'_> {
    /// Returns who logs in, and the password or the application credential's secret.
    fn identity(&self) -> Result<(Identity, String)> {
        const SECRET: &str = "applicationCredentialSecret";
        let domain = self.required("domainName", "")?;
        let project = self.required("tenantName", "")?;
        match (self.optional("password")?, self.optional(SECRET)?) {
            (Some(_), Some(_)) => Err(self.error(format!("has both password and {SECRET}; remove one"))),
            (None, None) => Err(self.error(format!("lacks the key password, or else {SECRET}"))),
            (Some(password), None) => {
                let user = self.required("username", ", which password needs")?;
                Ok((Identity::Password { domain, project: Project::Name(project), user }, password))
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
            Identity::Password { .. } | Identity::Token => &["username", "password", "domainName", "tenantName"],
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
