//! A Cluster's credentials. Field by field, a value in the spec wins over the Secret's.
//!
//! Read by hand, because serde's errors quote values. An empty value counts as absent.

use itertools::Itertools;
use serde_json::Value;
use trowel_api::v1::Secret;
use trowel_cloud::{Kind, Result};
use trowel_kubermatic::{Cloud, Cluster};

#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    pub cluster: Cluster<'a>,
    pub cloud: Cloud,
    /// The one that `credentialsReference` names, if it exists.
    pub secret: Option<&'a Secret>,
}

impl<'a> Credentials<'a> {
    pub fn inline(self, field: &str) -> Result<Option<&'a str>> {
        match self.cluster.field(self.cloud, field) {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => Err(Kind::Configuration.in_field(&self.path(field), "must be a string; put it in quotes")),
        }
    }

    pub fn in_secret(self, key: &str) -> Result<Option<&'a str>> {
        let value = self.secret.and_then(|secret| secret.value(key)).filter(|value| !value.is_empty());
        let not_text =
            |_| Kind::Configuration.because(format!("{} has a value for {key} that is not text", self.name()));
        value.map(str::from_utf8).transpose().map_err(not_text)
    }

    pub fn optional(self, field: &str) -> Result<Option<&'a str>> {
        self.inline(field)?.map_or_else(|| self.in_secret(self.cloud.secret_key(field)), |text| Ok(Some(text)))
    }

    pub fn required(self, field: &str) -> Result<&'a str> {
        if let Some(value) = self.optional(field)? {
            return Ok(value);
        }
        if self.cluster.credentials_query(self.cloud).is_none() {
            let cause = "is required, or else a credentialsReference with a name and a namespace";
            return Err(Kind::Configuration.in_field(&self.path(field), cause));
        }
        if self.secret.is_none() {
            return Err(Kind::Configuration
                .in_field(&self.path("credentialsReference"), format!("there is no {}", self.name())));
        }
        Err(Kind::Configuration.because(format!(
            "{} lacks the key {}, or it is empty",
            self.name(),
            self.cloud.secret_key(field)
        )))
    }

    /// What to check if the cloud refuses these fields. It answers alike whichever is wrong.
    pub fn advice(self, fields: &[&str]) -> String {
        let place = |field: &&str| match self.inline(field) {
            Ok(Some(_)) => self.path(field),
            _ => format!("{} in {}", self.cloud.secret_key(field), self.name()),
        };
        let is_padded = |field: &&&str| self.optional(field).is_ok_and(|it| it.is_some_and(|it| it.trim() != it));
        if let Some(padded) = fields.iter().find(is_padded) {
            return format!("the value of {} begins or ends with a space or a line break", place(padded));
        }
        match fields.iter().any(|field| self.inline(field).is_ok_and(|it| it.is_some())) {
            true => format!("check {}", fields.iter().map(place).join(", ")),
            false => {
                format!("check {} in {}", fields.iter().map(|it| self.cloud.secret_key(it)).join(", "), self.name())
            }
        }
    }

    fn path(self, field: &str) -> String {
        format!("spec.cloud.{}.{}", self.cloud.key(), self.cluster.spelling(self.cloud, field))
    }

    fn name(self) -> String {
        let query = self.cluster.credentials_query(self.cloud).unwrap_or_default();
        format!("Secret {}/{}", query.namespace, query.name)
    }
}
