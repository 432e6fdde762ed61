//! What the service may touch for one Cluster: its credentials, the CA bundle, and its own cloud's
//! entries in the Cluster itself.

use std::collections::BTreeSet;

use serde_json::Value;
use trowel_api::{finalizers, patch};
use trowel_kubermatic::{CA_BUNDLE, Cloud, Cluster, REVISION_ANNOTATION};

use crate::{
    kinds::{CONFIG_MAP, KUBERMATIC_CLUSTER, Kind, SECRET},
    policy::{Policy, Rule, Scope, Verb, has_only},
};

/// `namespace` is Kubermatic's.
pub fn policy(cluster: Cluster<'_>, cloud: Option<Cloud>, namespace: &str) -> Policy {
    let at = |kind: Kind, namespace: &str, name: &str, allows| Rule {
        kind,
        scope: Scope::At(namespace.to_owned(), name.to_owned()),
        allows,
    };
    let amend = Verb::Amend(Box::new(move |object, merge| is_its_own(cloud, object, merge)));
    let mut rules = vec![at(
        KUBERMATIC_CLUSTER,
        "",
        cluster.name(),
        vec![Verb::RecordPendingCreates, amend, Verb::PatchStatus(&["cloudMigrationRevision"])],
    )];
    if let Some(secret) = cloud.and_then(|cloud| cluster.credentials_query(cloud)) {
        rules.push(at(SECRET, &secret.namespace, &secret.name, vec![Verb::ReadKeys(secret.keys)]));
    }
    if cloud.is_some_and(Cloud::uses_ca_bundle) {
        rules.push(at(CONFIG_MAP, namespace, CA_BUNDLE, vec![Verb::Read]));
    }
    Policy { namespace: String::new(), rules }
}

/// Whether the patch touches only the cloud's own finalizers, annotations and fields.
/// A `null` for a whole section is no map, and so fails `has_only`.
fn is_its_own(cloud: Option<Cloud>, before: &Value, merge: &Value) -> bool {
    let mut after = before.clone();
    patch::apply(&mut after, merge);
    let foreign = |object| -> BTreeSet<&str> {
        let is_foreign = |name: &&str| cloud.is_none_or(|cloud| Cluster::finalizer_suffix(cloud, name).is_none());
        finalizers(object).into_iter().filter(is_foreign).collect()
    };
    let annotations = [cloud.map_or(&[][..], Cloud::written_annotations), &[REVISION_ANNOTATION]].concat();
    let key = cloud.map_or("", Cloud::key);
    let allowed: [(&str, &[&str]); 6] = [
        ("", &["metadata", "spec"]),
        ("/metadata", &["annotations", "finalizers"]),
        ("/metadata/annotations", &annotations),
        ("/spec", &["cloud"]),
        ("/spec/cloud", &[key]),
        (&format!("/spec/cloud/{key}"), cloud.map_or(&[], Cloud::written_fields)),
    ];
    foreign(before) == foreign(&after)
        && allowed.iter().all(|(place, keys)| merge.pointer(place).is_none_or(|part| has_only(part, keys)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trowel_api::v1::{Change, Query};

    use super::*;

    const NODES: &str = "kubermatic.k8c.io/delete-nodes";
    const OWN: &str = "kubermatic.k8c.io/cleanup-aws";

    fn cluster(name: &str) -> Value {
        json!({
            "apiVersion": KUBERMATIC_CLUSTER.api_version, "kind": "Cluster",
            "metadata": {"name": name, "uid": "1", "resourceVersion": "7", "finalizers": [NODES]},
            "spec": {"cloud": {"aws": {"credentialsReference": {"namespace": "n", "name": "s"}}}},
        })
    }

    fn allows(change: Change) -> bool {
        let own = cluster("own");
        let policy = policy(Cluster(&own), Some(Cloud::Aws), "kubermatic");
        policy.target(&change).is_ok() && policy.write(&change, &own).is_ok()
    }

    #[test]
    fn only_the_clouds_own_entries_of_the_one_cluster_can_be_written() {
        let patches = |merge: &Value| allows(Change::patch(&cluster("own"), "", merge, ""));
        let aws = |fields| json!({"spec": {"cloud": {"aws": fields}}});
        let metadata = |fields| json!({"metadata": fields});
        let allowed = [
            aws(json!({"vpcID": "v"})),
            metadata(json!({"finalizers": [OWN, NODES], "annotations": {"kubermatic.io/aws-region": "r"}})),
        ];
        assert!(allowed.iter().all(patches));
        for denied in [
            aws(json!({"credentialsReference": {"name": "other"}})),
            aws(Value::Null),
            json!({"spec": {"cloud": {"dc": "other"}}}),
            json!({"spec": {"pause": true}}),
            metadata(json!({"finalizers": [OWN]})),
            metadata(json!({"finalizers": null})),
            metadata(json!({"finalizers": [NODES, "kubermatic.k8c.io/cleanup-azure-vnet"]})),
            metadata(json!({"annotations": {"trowel/cloud-inputs": ""}})),
            metadata(json!({"annotations": null})),
            metadata(json!({"labels": {"worker-name": "other"}})),
        ] {
            assert!(!patches(&denied), "{denied}");
        }
        let other_version = json!({"metadata": {"resourceVersion": "8"}});
        assert!(!allows(Change::patch(&cluster("own"), "", &allowed[1], "").if_unchanged(&other_version)));
        assert!(!allows(Change::patch(&cluster("other"), "", &allowed[0], "")));
        assert!(!allows(Change::patch(&cluster("own"), "status", &json!({"status": {"address": {}}}), "")));
        assert!(!allows(Change::delete(&cluster("own"), "")));
    }

    #[test]
    fn only_the_clouds_keys_of_the_named_secret_can_be_read() {
        let own = cluster("own");
        let reads = |query: Query| policy(Cluster(&own), Some(Cloud::Aws), "kubermatic").read(&query).is_ok();
        let query = || Cluster(&own).credentials_query(Cloud::Aws).unwrap();
        assert!(reads(query()));
        assert!(
            !reads(Query { keys: Vec::new(), ..query() }) && !reads(Query { keys: vec!["token".into()], ..query() })
        );
        assert!(!reads(query().named("other")) && !reads(query().named("")));
        assert!(!reads(Query { namespace: "kubermatic".to_owned(), ..query() }));
        assert!(!reads(Query::all(KUBERMATIC_CLUSTER.api_version, "Cluster", "").named("own")));
    }
}
