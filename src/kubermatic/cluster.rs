//! A Cluster: where it lives, what it owns, and how far it has been migrated.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trowel_api::{
    finalizers, is_deleting,
    json::{self, FieldError, text_at},
    names, patch,
    v1::Query,
};

use crate::{API_VERSIONS, Cloud, DatacenterKind};

/// The last of the numbered migrations.
pub const CURRENT_REVISION: u64 = 2;
/// Stands in for `status.cloudMigrationRevision`, which today's CRD prunes.
pub const REVISION_ANNOTATION: &str = "trowel/cloud-migration-revision";

/// Today's prefix, and that of 2020.
const FINALIZER_PREFIXES: [&str; 2] = ["kubermatic.k8c.io/", "kubermatic.io/"];

/// Kubermatic's finalizers for what lives in the cloud's network and so must go before it, each with a name for users.
const OCCUPANTS: [(&str, &str); 3] =
    [("cleanup-in-cluster-lb", "load balancers"), ("cleanup-in-cluster-pv", "volumes"), ("delete-nodes", "nodes")];

/// Today's name of a provider's field, and that of 2020.
const RENAMED: [(&str, &str); 6] = [
    ("accessKeyID", "accessKeyId"),
    ("vpcID", "vpcId"),
    ("routeTableID", "routeTableId"),
    ("project", "tenant"),
    ("projectID", "tenantID"),
    ("floatingIPPool", "floatingIpPool"),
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

    /// The provider that the Cluster itself names. The datacenter's provider overrules it.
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
        let Some((_, old)) = RENAMED.iter().find(|(today, _)| *today == name) else { return name };
        if !has(name) && (has(old) || self.is_of_2020()) { old } else { name }
    }

    /// The query for the keys that are read of the credentials Secret, if the Cluster names one.
    pub fn credentials_query(self, cloud: Cloud) -> Option<Query> {
        let reference = self.field(cloud, "credentialsReference");
        let namespace = text_at(reference, "/namespace");
        let name = text_at(reference, "/name");
        if namespace.is_empty() || name.is_empty() {
            return None;
        }
        let keys = cloud.secret_keys().iter().map(ToString::to_string).collect();
        Some(Query { keys, ..Query::core("Secret", namespace, name) })
    }

    /// A Cluster called `name`, in the same datacenter and with the same credentials. It names none of this one's
    /// resources.
    pub fn lending_to(self, name: &str, cloud: Cloud) -> Value {
        let section = &self.0["spec"]["cloud"][cloud.key()];
        let fields = cloud.secret_keys().iter().chain(cloud.access_fields());
        let kept = Value::from_iter(fields.filter_map(|field| Some((*field, section.get(field)?.clone()))));
        json!({
            "apiVersion": self.0["apiVersion"],
            "kind": self.0["kind"],
            "metadata": {"name": name},
            "spec": {"cloud": {"dc": self.datacenter(), cloud.key(): kept}},
        })
    }

    /// The full name of the finalizer `cleanup-<cloud><suffix>`.
    pub fn finalizer(self, cloud: Cloud, suffix: &str) -> String {
        let [today, of_2020] = FINALIZER_PREFIXES;
        let prefix = if self.is_of_2020() { of_2020 } else { today };
        format!("{prefix}cleanup-{}{suffix}", cloud.key())
    }

    /// What follows `cleanup-<cloud>` in a finalizer's name, if it is one of that cloud's.
    pub fn finalizer_suffix(cloud: Cloud, finalizer: &str) -> Option<&str> {
        let suffix = unprefixed(finalizer)?.strip_prefix("cleanup-")?.strip_prefix(cloud.key())?;
        (suffix.is_empty() || suffix.starts_with('-')).then_some(suffix)
    }

    /// The suffixes of the cloud's finalizers. Each one claims a resource as the cluster's own.
    pub fn claims(self, cloud: Cloud) -> Vec<&'a str> {
        finalizers(self.0).into_iter().filter_map(|name| Self::finalizer_suffix(cloud, name)).collect()
    }

    /// It is being deleted, and owns nothing in any cloud.
    pub fn is_released(self) -> bool {
        is_deleting(self.0) && Cloud::ALL.into_iter().all(|cloud| self.claims(cloud).is_empty())
    }

    /// What Kubermatic has yet to remove, each as its finalizer and its name for users.
    pub fn occupants(self) -> Vec<(&'a str, &'static str)> {
        let held = |wanted| finalizers(self.0).into_iter().find(|name| unprefixed(name) == Some(wanted));
        OCCUPANTS.into_iter().filter_map(|(finalizer, words)| Some((held(finalizer)?, words))).collect()
    }

    /// The lowest migration revision that the status or the annotation states. An absent one does not mean 0, because
    /// the first migration would cut the traffic between the nodes of today's Azure clusters.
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

    fn is_of_2020(self) -> bool {
        self.0["apiVersion"] == API_VERSIONS[1]
    }
}

fn unprefixed(finalizer: &str) -> Option<&str> {
    FINALIZER_PREFIXES.iter().find_map(|prefix| finalizer.strip_prefix(prefix))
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
}
