//! What the service may touch for one Infrastructure.

use trowel_gardener::{Extension, terraformer};

use crate::{
    policy::{Policy, Rule, Scope, Verb},
    seed::{CONFIG_MAP, INFRASTRUCTURE, POD, SECRET},
};

/// Not `resources`: gardenlet would copy whatever that names to the garden cluster.
const STATUS_FIELDS: &[&str] = &["state", "providerStatus", "networking", "egressCIDRs", "nodesCIDR"];

/// The provider types whose Go extension once ran Terraformer.
const TERRAFORMED: [&str; 1] = ["openstack"];

pub fn for_infrastructure(infrastructure: &Extension) -> Policy {
    let name = &infrastructure.metadata.name;
    let named = |kind, name: &str, allows| Rule { kind, scope: Scope::Named(name.to_owned()), allows };
    let mut rules = vec![named(INFRASTRUCTURE, name, &[Verb::PatchStatus(STATUS_FIELDS)])];
    if infrastructure.secret().0 == infrastructure.metadata.namespace {
        rules.push(named(SECRET, infrastructure.secret().1, &[Verb::Read]));
    }
    if TERRAFORMED.contains(&infrastructure.spec.r#type.as_str()) {
        const RELEASE: Verb = Verb::RemoveFinalizer(terraformer::FINALIZER);
        let [(_, state), (_, variables), (_, config)] = terraformer::objects(name);
        let pods = Scope::Labelled(terraformer::pod_labels(name).into());
        rules.extend([
            named(CONFIG_MAP, &state, &[Verb::Read, RELEASE, Verb::Delete]),
            named(SECRET, &variables, &[Verb::ReadMetadata, RELEASE, Verb::Delete]),
            named(CONFIG_MAP, &config, &[Verb::ReadMetadata, RELEASE, Verb::Delete]),
            Rule { kind: POD, scope: pods, allows: &[Verb::ReadMetadata, Verb::Delete] },
        ]);
    }
    Policy { namespace: infrastructure.metadata.namespace.clone(), rules }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};
    use trowel_api::v1::{Change, Create, Query, change::Action};

    use super::*;
    use crate::policy::Write;

    fn infrastructure(r#type: &str) -> Value {
        json!({
            "apiVersion": INFRASTRUCTURE.api_version, "kind": "Infrastructure",
            "metadata": {"namespace": "own", "name": "a", "uid": "1"},
            "spec": {"type": r#type, "region": "r", "secretRef": {"name": "cloudprovider"}},
        })
    }

    fn policy(r#type: &str) -> Policy {
        for_infrastructure(&Extension::deserialize(infrastructure(r#type)).unwrap())
    }

    fn core(kind: &str, namespace: &str, name: &str) -> Value {
        let metadata = json!({
            "namespace": namespace, "name": name, "uid": "2", "resourceVersion": "7",
            "finalizers": ["example.com/backup", terraformer::FINALIZER],
        });
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
    }

    fn judge(change: Change, live: &Value) -> Option<Write> {
        let policy = policy("openstack");
        policy.target(&change).and_then(|_| policy.write(&change, live)).ok()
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
        assert_eq!(
            judge(Change { action: Some(Action::Create(Create::default())), ..Change::delete(&pod, "") }, &pod),
            None
        );

        for live in [core("Secret", "own", "cloudprovider"), core("ConfigMap", "other", "a.infra.tf-state")] {
            assert_eq!(judge(Change::delete(&live, ""), &live), None);
        }
    }
}
