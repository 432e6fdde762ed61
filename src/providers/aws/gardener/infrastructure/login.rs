//! Who logs in for a Shoot: static keys, or a workload identity.

use serde::Deserialize;
use trowel_api::{names, v1::Secret};
use trowel_cloud::{Kind, Result};

use crate::client::{AssumedRole, Login, Proof};

/// A WorkloadIdentityConfig has only a few lines.
const MAX_CONFIG_BYTES: usize = 16 << 10;

/// The Secret's values. An empty one counts as absent.
pub struct Credentials<'a> {
    secret: &'a Secret,
    name: String,
    role_in_config: Option<String>,
}

#[derive(Deserialize)]
struct WorkloadIdentityConfig {
    #[serde(rename = "roleARN")]
    role_arn: String,
}

impl<'a> Credentials<'a> {
    pub fn of(secret: &'a Secret) -> Self {
        let config = secret.value("config").filter(|config| config.len() <= MAX_CONFIG_BYTES);
        let config = config.and_then(|config| serde_saphyr::from_slice::<WorkloadIdentityConfig>(config).ok());
        Self {
            secret,
            name: format!("Secret {}", names(&secret.shell()).1),
            role_in_config: config.map(|it| it.role_arn),
        }
    }

    pub fn login(&self) -> Result<Login<'_>> {
        let lacks = |what: &str| Kind::Configuration.because(format!("{} lacks {what}", self.name));
        if let Some(access_key_id) = self.text("accessKeyID")? {
            let secret_access_key = self.text("secretAccessKey")?.ok_or_else(|| lacks("the key secretAccessKey"))?;
            let advice = format!("check the keys accessKeyID and secretAccessKey of {}", self.name);
            return Ok(Login { proof: Proof::Keys { access_key_id, secret_access_key }, role: None, advice });
        }
        let token =
            self.text("token")?.ok_or_else(|| lacks("the key accessKeyID, or else a workload identity's token"))?;
        let arn = self.text("roleARN")?.or(self.role_in_config.as_deref()).filter(|arn| !arn.is_empty());
        let arn = arn.ok_or_else(|| lacks("the key roleARN, or else a key config with the field roleARN"))?;
        let role = Some(AssumedRole { arn, external_id: None, source: "the WorkloadIdentity" });
        let advice = "check that the role trusts the garden's issuer, and the WorkloadIdentity's audience".to_owned();
        Ok(Login { proof: Proof::WebIdentity(token), role, advice })
    }

    /// Without the line break that `echo` leaves at the end.
    fn text(&self, key: &str) -> Result<Option<&'a str>> {
        let text = std::str::from_utf8(self.secret.value(key).unwrap_or_default());
        let text =
            text.map_err(|_| Kind::Configuration.because(format!("{}: the key {key} is not text", self.name)))?;
        Ok(Some(text.trim()).filter(|text| !text.is_empty()))
    }
}
