//! The part of a Cluster that may be sent to the service, and the part that may be shown.

use serde_json::{Value, json};
use trowel_api::{LAST_APPLIED, patch, v1::Query};

use crate::{Cluster, shape};

/// The fields that the work in a cloud reads, beside the metadata.
const READ_FIELDS: [&str; 4] = [
    "spec.cloud",
    "spec.clusterNetwork.pods",
    "spec.componentsOverride.apiserver.nodePortRange",
    "status.cloudMigrationRevision",
];

/// The secret fields of every provider, served or not, because a Cluster may be printed before its provider is known.
const SECRET_FIELDS: [&str; 12] = [
    "accessKeySecret",
    "apiKey",
    "apiToken",
    "applicationCredentialSecret",
    "assumeRoleExternalID",
    "clientSecret",
    "csiKubeconfig",
    "kubeconfig",
    "password",
    "secretAccessKey",
    "serviceAccount",
    "token",
];

impl Cluster<'_> {
    /// The Cluster with only what the work in a cloud reads. The rest holds secrets such as the cluster's admin token.
    pub fn excerpt(self) -> Value {
        let mut excerpt = Query::default().only(&READ_FIELDS).trim(self.0);
        if let Some(Value::Object(annotations)) = excerpt.pointer_mut("/metadata/annotations") {
            annotations.remove(LAST_APPLIED);
        }
        // A section of the wrong type must be refused, and not arrive as one that is absent.
        for path in shape::SECTIONS {
            if shape::check_map(path, self.section(path)).is_err() {
                let marker = path.rsplit('.').fold(json!("not a map"), |inner, key| json!({key: inner}));
                patch::apply(&mut excerpt, &marker);
            }
        }
        excerpt
    }

    /// An excerpt that can be shown.
    pub fn without_secrets(self) -> Value {
        let mut excerpt = self.excerpt();
        visit_secrets(&mut excerpt["spec"], &mut |secret| *secret = json!(""));
        excerpt
    }

    /// Hides the Cluster's secrets in a message. An admission webhook may quote the spec that it refuses.
    pub fn redact(self, message: &str) -> String {
        let mut message = message.to_owned();
        visit_secrets(&mut self.0["spec"]["cloud"].clone(), &mut |secret| {
            if let Some(secret) = secret.as_str().filter(|secret| !secret.is_empty()) {
                message = message.replace(secret, "(hidden)");
            }
        });
        message
    }
}

fn visit_secrets(object: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    for (key, value) in object.as_object_mut().into_iter().flatten() {
        if SECRET_FIELDS.contains(&key.as_str()) { visit(value) } else { visit_secrets(value, visit) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_secrets_are_hidden_from_copies_and_from_messages() {
        let cloud = json!({"aws": {"accessKeyID": "id", "secretAccessKey": "hunter2"}, "x": {"user": {"password": 7}}});
        let spec = json!({"cloud": cloud, "encryptionConfiguration": {"secretbox": {"keys": [{"value": "hunter2"}]}}});
        let object = json!({"metadata": {"annotations": {LAST_APPLIED: "hunter2"}}, "spec": spec});
        let hidden = json!({"aws": {"accessKeyID": "id", "secretAccessKey": ""}, "x": {"user": {"password": ""}}});
        assert_eq!(
            Cluster(&object).without_secrets(),
            json!({"apiVersion": null, "kind": null, "metadata": {"annotations": {}}, "spec": {"cloud": hidden}})
        );
        assert_eq!(Cluster(&object).redact("invalid: {id hunter2}"), "invalid: {id (hidden)}");
    }
}
