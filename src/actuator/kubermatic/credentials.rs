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
            Value::String(text) if text.is_empty() => Ok(None),
            Value::String(text) => Ok(Some(text)),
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
        if let Some(text) = self.inline(field)? {
            return Ok(Some(text));
        }
        self.in_secret(self.cloud.secret_key(field))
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

    /// Tells the user what to check if the cloud refuses these fields. The cloud answers alike whichever of them is
    /// wrong.
    pub fn advice(self, fields: &[&str]) -> String {
        let place = |field: &&str| match self.inline(field) {
            Ok(Some(_)) => self.path(field),
            _ => format!("{} in {}", self.cloud.secret_key(field), self.name()),
        };
        for field in fields {
            if let Ok(Some(value)) = self.optional(field)
                && value.trim() != value
            {
                return format!("the value of {} begins or ends with a space or a line break", place(field));
            }
        }
        if fields.iter().any(|field| matches!(self.inline(field), Ok(Some(_)))) {
            return format!("check {}", fields.iter().map(place).join(", "));
        }
        let keys = fields.iter().map(|field| self.cloud.secret_key(field)).join(", ");
        format!("check {keys} in {}", self.name())
    }

    fn path(self, field: &str) -> String {
        format!("spec.cloud.{}.{}", self.cloud.key(), self.cluster.spelling(self.cloud, field))
    }

    fn name(self) -> String {
        let query = self.cluster.credentials_query(self.cloud).unwrap_or_default();
        format!("Secret {}/{}", query.namespace, query.name)
    }
}
