//! Checks that the parts of a Cluster that are read have the right types.
//!
//! A lookup in a section of the wrong type finds nothing, and "nothing" has a meaning: no finalizer,
//! no subnet yet, node ports that are open to everybody. No error here quotes a value, which may be a secret.

use serde_json::Value;
use trowel_api::json::FieldError;

use crate::{Cloud, Cluster};

/// The sections that lead to the fields which only a reconcile reads, outer ones first.
pub(crate) const SECTIONS: [&str; 4] =
    ["spec.clusterNetwork", "spec.componentsOverride", "spec.componentsOverride.apiserver", "status"];

impl Cluster<'_> {
    /// Checks the finalizers and annotations, which say who owns the resources. Every operation reads them.
    pub fn check_metadata(self) -> Result<(), FieldError> {
        let metadata = &self.0["metadata"];
        let finalizers = &metadata["finalizers"];
        let is_list_of_strings = finalizers.as_array().is_some_and(|names| names.iter().all(Value::is_string));
        if !finalizers.is_null() && !is_list_of_strings {
            return Err(FieldError::new("metadata.finalizers", "must be a list of strings"));
        }
        check_map("metadata.annotations", &metadata["annotations"])?;
        for (key, value) in metadata["annotations"].as_object().into_iter().flatten() {
            check_string(&format!("metadata.annotations.{key}"), value)?;
        }
        Ok(())
    }

    /// Checks the fields that name the credentials and the resources. Every operation on that cloud reads them.
    pub fn check_cloud(self, cloud: Cloud) -> Result<(), FieldError> {
        let root = format!("spec.cloud.{}", cloud.key());
        check_map(&root, &self.0["spec"]["cloud"][cloud.key()])?;
        for field in cloud.written_fields() {
            check_string(&format!("{root}.{}", self.spelling(cloud, field)), self.field(cloud, field))?;
        }
        let reference = self.field(cloud, "credentialsReference");
        check_map(&format!("{root}.credentialsReference"), reference)?;
        for key in ["name", "namespace"] {
            check_string(&format!("{root}.credentialsReference.{key}"), &reference[key])?;
        }
        let uses_token = self.field(cloud, "useToken");
        if !uses_token.is_null() && !uses_token.is_boolean() {
            return Err(FieldError::new(format!("{root}.useToken"), "must be true or false"));
        }
        Ok(())
    }

    /// Checks the sections that only a reconcile reads.
    pub fn check_sections(self) -> Result<(), FieldError> {
        SECTIONS.into_iter().try_for_each(|path| check_map(path, self.section(path)))
    }

    pub(crate) fn section(&self, path: &str) -> &Value {
        path.split('.').fold(self.0, |value, key| &value[key])
    }
}

pub(crate) fn check_map(field: &str, value: &Value) -> Result<(), FieldError> {
    if value.is_null() || value.is_object() { Ok(()) } else { Err(FieldError::new(field, "must be a map")) }
}

fn check_string(field: &str, value: &Value) -> Result<(), FieldError> {
    if value.is_null() || value.is_string() {
        return Ok(());
    }
    Err(FieldError::new(field, "must be a string; put it in quotes"))
}
