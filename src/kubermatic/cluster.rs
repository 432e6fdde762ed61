//! A Cluster: where it lives, what it owns, and how far it has been migrated.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trowel_api::{
    LAST_APPLIED, finalizers, is_deleting,
    json::{self, FieldError, text_at},
    names, patch,
    v1::Query,
};

use crate::{API_VERSIONS, Cloud, DatacenterKind, shape};

/// The last of the numbered migrations.
pub const CURRENT_REVISION: u64 = 2;
/// Stands in for `status.cloudMigrationRevision`, which today's CRD prunes.
pub const REVISION_ANNOTATION: &str = "trowel/cloud-migration-revision";

/// Today's, and that of 2020.
const FINALIZER_PREFIXES: [&str; 2] = ["kubermatic.k8c.io/", "kubermatic.io/"];

/// What lives in the cloud's network, and so must go before it.
const OCCUPANTS: [(&str, &str); 3] =
    [("cleanup-in-cluster-lb", "load balancers"), ("cleanup-in-cluster-pv", "volumes"), ("delete-nodes", "nodes")];

const READ: [&str; 4] = [
    "spec.cloud",
    "spec.clusterNetwork.pods",
    "spec.componentsOverride.apiserver.nodePortRange",
    "status.cloudMigrationRevision",
];

/// Today's name of a provider's field, and that of 2020.
const RENAMED: [(&str, &str); 6] = [
    ("accessKeyID", "accessKeyId"),
    ("vpcID", "vpcId"),
    ("routeTableID", "routeTableId"),
    ("project", "tenant"),
    ("projectID", "tenantID"),
    ("floatingIPPool", "floatingIpPool"),
];

/// Of every provider, served or not: a Cluster may be printed before that is known.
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

#[derive(Clone, Copy)]
pub struct Cluster<'a>(pub &'a Value);

impl<'a> Cluster<'a> {
    pub fn name(self) -> &'a str {
        names(self.0).1
    }

    /// What its resources are called, unless the user names them.
    pub fn default_name(self) -> String {
        format!("kubernetes-{}", self.name())
    }

    pub fn worker_name(self) -> &'a str {
        text_at(self.0, "/metadata/labels/worker-name")
    }

    pub fn is_paused(self) -> bool {
        self.0["spec"]["pause"] == true
    }

    pub fn annotation(self, key: &str) -> &'a str {
        self.0["metadata"]["annotations"][key].as_str().unwrap_or_default()
    }

    pub fn datacenter(self) -> &'a str {
        text_at(self.0, "/spec/cloud/dc")
    }

    /// By its own account. The datacenter has the last word.
    pub fn provider(self) -> Option<DatacenterKind> {
        DatacenterKind::among(&self.0["spec"]["cloud"])
    }

    /// `spec.cloud.<cloud>`, by today's names. `T` must hold no secret, since the error may quote a value.
    pub fn spec<T: DeserializeOwned>(self, cloud: Cloud) -> Result<T, FieldError> {
        let root = format!("spec.cloud.{}", cloud.key());
        let section = &self.0["spec"]["cloud"][cloud.key()];
        if !section.is_object() {
            return Err(FieldError::new(root, format!("is required in the datacenter {:?}", self.datacenter())));
        }
        let mut section = section.clone();
        for (today, _) in RENAMED {
            section[today] = self.field(cloud, today).clone();
        }
        json::decode(&root, &patch::pruned(&section))
    }

    /// One field of `spec.cloud.<cloud>`, by today's name.
    pub fn field(self, cloud: Cloud, name: &str) -> &'a Value {
        &self.0["spec"]["cloud"][cloud.key()][self.spelling(cloud, name)]
    }

    /// The field's name in this object.
    pub fn spelling(self, cloud: Cloud, name: &str) -> &str {
        let has = |name: &str| self.0["spec"]["cloud"][cloud.key()].get(name).is_some();
        let old = RENAMED.iter().find(|(today, _)| *today == name && !has(name)).map(|(_, old)| *old);
        old.filter(|old| has(old) || self.is_of_2020()).unwrap_or(name)
    }

    /// For the keys that are read of the Secret that it names, if it names one.
    pub fn credentials_query(self, cloud: Cloud) -> Option<Query> {
        let reference = self.field(cloud, "credentialsReference");
        let namespace = text_at(reference, "/namespace");
        let name = text_at(reference, "/name");
        let keys = cloud.secret_keys().iter().map(ToString::to_string).collect();
        (!namespace.is_empty() && !name.is_empty()).then(|| Query { keys, ..Query::core("Secret", namespace, name) })
    }

    /// The full name of the finalizer `cleanup-<cloud><suffix>`.
    pub fn finalizer(self, cloud: Cloud, suffix: &str) -> String {
        format!("{}cleanup-{}{suffix}", FINALIZER_PREFIXES[usize::from(self.is_of_2020())], cloud.key())
    }

    /// What follows `cleanup-<cloud>` in a finalizer's name, if it is one of that cloud's.
    pub fn finalizer_suffix(cloud: Cloud, finalizer: &str) -> Option<&str> {
        let suffix = unprefixed(finalizer)?.strip_prefix("cleanup-")?.strip_prefix(cloud.key())?;
        (suffix.is_empty() || suffix.starts_with('-')).then_some(suffix)
    }

    /// The suffixes of the cloud's finalizers.
    pub fn claims(self, cloud: Cloud) -> Vec<&'a str> {
        finalizers(self.0).into_iter().filter_map(|name| Self::finalizer_suffix(cloud, name)).collect()
    }

    /// It is being deleted, and owns nothing in any cloud.
    pub fn is_released(self) -> bool {
        is_deleting(self.0) && Cloud::ALL.into_iter().all(|cloud| self.claims(cloud).is_empty())
    }

    /// What Kubermatic has yet to remove: its finalizer, and in words.
    pub fn occupants(self) -> Vec<(&'a str, &'static str)> {
        let held = |wanted| finalizers(self.0).into_iter().find(|name| unprefixed(name) == Some(wanted));
        OCCUPANTS.into_iter().filter_map(|(finalizer, words)| Some((held(finalizer)?, words))).collect()
    }

    /// The lowest that is stated. An absent one does not mean 0: the first migration would cut the
    /// traffic between the nodes of today's Azure clusters.
    pub fn revision(self) -> Result<u64, FieldError> {
        let in_status: Option<u64> =
            json::decode("status.cloudMigrationRevision", &self.0["status"]["cloudMigrationRevision"])?;
        let annotated = match &self.0["metadata"]["annotations"][REVISION_ANNOTATION] {
            Value::Null => None,
            value => Some(value.as_str().and_then(|text| text.trim().parse().ok()).ok_or_else(|| {
                FieldError::new(format!("metadata.annotations.{REVISION_ANNOTATION}"), r#"must be "0", "1" or "2""#)
            })?),
        };
        Ok(in_status.into_iter().chain(annotated).min().unwrap_or(CURRENT_REVISION))
    }

    /// The merge patch that raises the revision wherever a lower one is stated.
    pub fn raising(self, revision: u64) -> Value {
        let mut merge = json!({});
        if self.0["status"]["cloudMigrationRevision"].as_u64().is_some_and(|stated| stated < revision) {
            merge["status"] = json!({"cloudMigrationRevision": revision});
        }
        if self.annotation(REVISION_ANNOTATION).trim().parse().is_ok_and(|stated: u64| stated < revision) {
            merge["metadata"] = json!({"annotations": {REVISION_ANNOTATION: revision.to_string()}});
        }
        merge
    }

    /// With no more than its cloud work reads. The rest holds the cluster's admin token, for one.
    pub fn excerpt(self) -> Value {
        let mut excerpt = Query::default().only(&READ).trim(self.0);
        if let Some(Value::Object(annotations)) = excerpt.pointer_mut("/metadata/annotations") {
            annotations.remove(LAST_APPLIED);
        }
        // A section of the wrong type must be refused, and not arrive as one that is absent.
        for path in shape::SECTIONS {
            if shape::check_map(path, self.section(path)).is_err() {
                patch::apply(
                    &mut excerpt,
                    &path.rsplit('.').fold(json!("not a map"), |inner, key| json!({key: inner})),
                );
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

    /// For the words of an admission webhook, which may quote the spec that it refuses.
    pub fn redact(self, message: &str) -> String {
        let mut message = message.to_owned();
        visit_secrets(&mut self.0["spec"]["cloud"].clone(), &mut |secret| {
            if let Some(secret) = secret.as_str().filter(|secret| !secret.is_empty()) {
                message = message.replace(secret, "(hidden)");
            }
        });
        message
    }

    fn is_of_2020(self) -> bool {
        self.0["apiVersion"] == API_VERSIONS[1]
    }
}

fn unprefixed(finalizer: &str) -> Option<&str> {
    FINALIZER_PREFIXES.iter().find_map(|prefix| finalizer.strip_prefix(prefix))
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
    fn only_a_stated_revision_counts() {
        let revision = |status: Value, annotation: Value| {
            let annotations = json!({REVISION_ANNOTATION: annotation});
            let object =
                json!({"metadata": {"annotations": annotations}, "status": {"cloudMigrationRevision": status}});
            Cluster(&object).revision().map_err(|error| error.field)
        };
        assert_eq!(revision(Value::Null, Value::Null), Ok(2));
        assert_eq!([revision(json!(0), Value::Null), revision(json!(2), json!("1"))], [Ok(0), Ok(1)]);
        assert_eq!(revision(json!(-1), Value::Null), Err("status.cloudMigrationRevision".to_owned()));
        assert_eq!(revision(Value::Null, json!("one")), Err(format!("metadata.annotations.{REVISION_ANNOTATION}")));
    }

    #[test]
    fn a_finalizer_is_a_clouds_only_by_its_whole_name() {
        let suffix = |name| Cluster::finalizer_suffix(Cloud::Aws, name);
        assert_eq!(suffix("kubermatic.k8c.io/cleanup-aws"), Some(""));
        assert_eq!(suffix("kubermatic.io/cleanup-aws-tags"), Some("-tags"));
        assert_eq!([suffix("kubermatic.k8c.io/cleanup-awstats"), suffix("example.com/cleanup-aws")], [None, None]);
    }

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
