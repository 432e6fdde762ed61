//! For an Infrastructure: its status, and what Terraformer has left.

use trowel_gardener::{Extension, terraformer};

use super::named;
use crate::{
    policy::{Rule, Scope, Verb},
    seed::{CONFIG_MAP, INFRASTRUCTURE, POD, SECRET},
};

/// Not `resources`: gardenlet would copy whatever that names to the garden cluster.
const STATUS_FIELDS: &[&str] = &["state", "providerStatus", "networking", "egressCIDRs", "nodesCIDR"];

/// The provider types whose Go extension once ran Terraformer.
const TERRAFORMED: [&str; 1] = ["openstack"];

pub fn rules(infrastructure: &Extension) -> Vec<Rule> {
    let name = &infrastructure.metadata.name;
    let mut rules = vec![named(INFRASTRUCTURE, name, vec![Verb::PatchStatus(STATUS_FIELDS)])];
    if TERRAFORMED.contains(&infrastructure.spec.r#type.as_str()) {
        let leftover = |kind, name, read| {
            named(kind, name, vec![read, Verb::RemoveFinalizers(&[terraformer::FINALIZER]), Verb::Delete])
        };
        let [(_, state), (_, variables), (_, config)] = terraformer::objects(name);
        let pods = Scope::Labelled(terraformer::pod_labels(name).into());
        rules.extend([
            leftover(CONFIG_MAP, &state, Verb::Read),
            leftover(SECRET, &variables, Verb::ReadMetadata),
            leftover(CONFIG_MAP, &config, Verb::ReadMetadata),
            Rule { kind: POD, scope: pods, allows: vec![Verb::ReadMetadata, Verb::Delete] },
        ]);
    }
    rules
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};
    use trowel_api::{
        Actuator, Operation,
        v1::{Change, Query},
    };

    use super::*;
    use crate::policy::{Policy, Write};

    fn infrastructure(r#type: &str) -> Value {
        json!({
            "apiVersion": INFRASTRUCTURE.api_version, "kind": "Infrastructure",
            "metadata": {"namespace": "own", "name": "a", "uid": "1"},
            "spec": {"type": r#type, "region": "r", "secretRef": {"name": "cloudprovider"}},
        })
    }

    fn policy(r#type: &str) -> Policy {
        let object = Extension::deserialize(infrastructure(r#type)).unwrap();
        super::super::policy(
            Actuator::Infrastructure,
            &object,
            trowel_gardener::Cluster(&Value::Null),
            Operation::Reconcile,
        )
    }

    fn core(kind: &str, namespace: &str, name: &str) -> Value {
        let metadata = json!({
            "namespace": namespace, "name": name, "uid": "2", "resourceVersion": "7",
            "finalizers": ["example.com/backup", terraformer::FINALIZER],
        });
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
    }

    fn judge(change: Change, live: &Value) -> Option<Write> {
        super::super::judge(&policy("openstack"), &change, live)
    }

    #[test]
    fn only_the_named_secret_of_the_own_namespace_can_be_read() {
        let reads = |namespace, name| policy("openstack").read(&Query::core("Secret", namespace, name)).is_ok();
        assert!(reads("own", "cloudprovider"));
        for (namespace, name) in [("other", "cloudprovider"), ("", "cloudprovider"), ("own", "ca"), ("own", "")] {
            assert!(!reads(namespace, name), "{namespace}/{name}");
        }
    }

    #[test]
    fn terraformers_variables_are_seen_without_their_data_and_only_for_its_providers() {
        let whole = Query::core("Secret", "own", "a.infra.tf-vars");
        let metadata = Query { metadata_only: true, ..whole.clone() };
        assert!(policy("openstack").read(&metadata).is_ok());
        assert!(policy("openstack").read(&whole).is_err());
        assert!(policy("other").read(&metadata).is_err());
        assert!(policy("openstack").read(&Query { metadata_only: true, ..Query::core("Pod", "own", "") }).is_err());
    }

    #[test]
    fn the_status_is_writable_except_for_what_gardenlet_acts_on() {
        let own = infrastructure("openstack");
        let patch = |subresource, merge| judge(Change::patch(&own, subresource, &merge, ""), &own);
        let merge = json!({"metadata": {"uid": "1"}, "status": {"state": {"data": null}}});
        assert_eq!(
            patch("status", json!({"status": merge["status"]})),
            Some(Write::Patch { subresource: "status", merge })
        );
        let denied = [
            ("status", json!({"status": {"lastOperation": {"state": "Succeeded"}}})),
            ("status", json!({"status": {"resources": []}})),
            ("status", json!({"status": null})),
            ("status", json!({"status": {}, "metadata": {"labels": {}}})),
            ("", json!({"status": {"state": {}}})),
            ("", json!({"spec": {"secretRef": {"name": "ca"}}})),
            ("", json!({"metadata": {"finalizers": []}})),
        ];
        for (subresource, merge) in denied {
            assert_eq!(patch(subresource, merge.clone()), None, "{merge}");
        }
        assert_eq!(judge(Change::delete(&own, ""), &own), None);
    }

    #[test]
    fn only_terraformers_own_finalizer_comes_off() {
        let live = core("ConfigMap", "own", "a.infra.tf-state");
        let patch = |merge| judge(Change::patch(&live, "", &merge, ""), &live);
        let merge = json!({"metadata": {"finalizers": ["example.com/backup"], "uid": "2", "resourceVersion": "7"}});
        assert_eq!(
            patch(json!({"metadata": {"finalizers": ["example.com/backup"]}})),
            Some(Write::Patch { subresource: "", merge })
        );
        assert_eq!(patch(json!({"metadata": {"finalizers": []}})), None);
        assert_eq!(patch(json!({"metadata": {"finalizers": ["example.com/backup"]}, "data": {}})), None);
    }

    #[test]
    fn a_pod_is_judged_by_its_live_labels_and_nothing_can_be_created() {
        let mut pod = core("Pod", "own", "kube-apiserver");
        assert_eq!(judge(Change::delete(&pod, ""), &pod), None);
        pod["metadata"]["labels"] = Value::from_iter(terraformer::pod_labels("a"));
        assert!(judge(Change::delete(&pod, ""), &pod).is_some());
        assert_eq!(judge(Change::create(&pod, ""), &pod), None);

        for live in [core("Secret", "own", "cloudprovider"), core("ConfigMap", "other", "a.infra.tf-state")] {
            assert_eq!(judge(Change::delete(&live, ""), &live), None);
        }
    }
}
