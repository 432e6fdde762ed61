//! What a cluster with a firewall adds to the rules for its Infrastructure and its Worker.

use serde_json::{Value, json};
use trowel_api::{Actuator, Operation};
use trowel_gardener::{
    Cluster, Extension,
    firewall::{
        self, CLASS_SECRET_LABEL, CONTROLLER, DISOWNING_FINALIZER, FINALIZER, MAINTAIN_ANNOTATION, SSH_LABELS,
        SSH_PUBLIC_KEY,
    },
    machine,
};

use super::{labelled, named, only, only_spec};
use crate::{
    policy::{Rule, Scope, Verb},
    seed::{DEPLOYMENT, FIREWALL, FIREWALL_DEPLOYMENT, FIREWALL_SET, INFRASTRUCTURE, SECRET, WEBHOOKS},
};

pub fn rules(actuator: Actuator, object: &Extension, operation: Operation, cluster: Cluster<'_>) -> Vec<Rule> {
    use Operation::{Delete, Migrate, Reconcile, Restore};

    // With no labels: all of a kind, each judged by the live object.
    let all_kinds = |allows: fn() -> Vec<Verb>| {
        [FIREWALL_DEPLOYMENT, FIREWALL_SET, FIREWALL].map(|kind| labelled(kind, &[], allows()))
    };
    let deployment = |allows| named(FIREWALL_DEPLOYMENT, firewall::DEPLOYMENT, allows);
    let class_secrets = |allows| labelled(SECRET, &[CLASS_SECRET_LABEL], allows);
    let webhooks = |verb: fn() -> Verb| {
        let own = || Scope::At(String::new(), firewall::webhooks(&object.metadata.namespace));
        WEBHOOKS.map(|kind| Rule { kind, scope: own(), allows: vec![verb()] })
    };
    let without_fcm = cluster.force_deletion() || cluster.hibernation_enabled();
    let letting_go = operation == Migrate || (operation == Delete && without_fcm);

    let mut rules = vec![named(DEPLOYMENT, CONTROLLER, vec![Verb::Read])];
    rules.extend(webhooks(|| Verb::ReadMetadata));
    if letting_go || (actuator, operation) == (Actuator::Infrastructure, Delete) {
        rules.extend(webhooks(|| Verb::Delete));
    }
    if actuator == Actuator::Infrastructure {
        let maintain =
            |_: &str, merge: &Value| *merge == json!({"metadata": {"annotations": {MAINTAIN_ANNOTATION: "true"}}});
        rules.extend(all_kinds(|| vec![Verb::ReadMetadata]));
        rules.extend(match operation {
            Reconcile => Some(deployment(vec![Verb::Patch(Box::new(maintain))])),
            Migrate => Some(class_secrets(vec![Verb::ReadMetadata, Verb::RemoveFinalizers(&machine::FINALIZERS)])),
            Delete | Restore => None,
        });
        return rules;
    }
    rules.extend(all_kinds(|| vec![Verb::Read]));
    rules.extend([
        named(INFRASTRUCTURE, &object.metadata.name, vec![Verb::Read, Verb::PatchStatus(&["state"])]),
        labelled(SECRET, &SSH_LABELS, vec![Verb::ReadKeys(vec![SSH_PUBLIC_KEY.to_owned()])]),
        class_secrets(vec![Verb::Read, Verb::Patch(only(&["data"])), Verb::Delete]),
    ]);
    match operation {
        Reconcile | Restore => rules.extend([
            deployment(vec![Verb::CreateHeld(FINALIZER, only_spec()), Verb::Patch(only_spec())]),
            labelled(FIREWALL, &[], vec![Verb::Create(only(&["apiVersion", "kind", "metadata", "distance", "spec"]))]),
        ]),
        Delete | Migrate => rules.extend(all_kinds(|| vec![Verb::Delete])),
    }
    if letting_go {
        rules.extend(all_kinds(|| {
            let release = Verb::RemoveFinalizers(&[FINALIZER, DISOWNING_FINALIZER]);
            vec![release, Verb::SwapFinalizer(FINALIZER, DISOWNING_FINALIZER), Verb::Disown]
        }));
        rules.push(class_secrets(vec![Verb::RemoveAllFinalizers]));
    }
    rules
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use trowel_api::v1::{Change, Query};

    use super::{super::judge, *};
    use crate::{policy::Policy, seed::Kind};

    fn policy(r#type: &str, actuator: Actuator, operation: Operation) -> Policy {
        let spec = json!({"type": r#type, "region": "r", "secretRef": {"name": "cloudprovider"}});
        let object = Extension::deserialize(json!({"metadata": {"namespace": "own", "name": "a"}, "spec": spec}));
        super::super::policy(actuator, &object.unwrap(), Cluster(&Value::Null), operation)
    }

    fn object(kind: Kind, metadata: Value) -> Value {
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata})
    }

    /// In a Worker's Reconcile, Delete and Migrate.
    fn verdicts(change: &Change, live: &Value) -> [bool; 3] {
        [Operation::Reconcile, Operation::Delete, Operation::Migrate]
            .map(|operation| judge(&policy("metal", Actuator::Worker, operation), change, live).is_some())
    }

    #[test]
    fn of_all_cluster_scoped_objects_only_the_clusters_own_webhooks_can_be_deleted() {
        let deletes = |r#type, operation, name| {
            let live = object(WEBHOOKS[1], json!({"name": name}));
            judge(&policy(r#type, Actuator::Infrastructure, operation), &Change::delete(&live, ""), &live).is_some()
        };
        assert!(deletes("metal", Operation::Delete, "firewall-controller-manager-own"));
        assert!(!deletes("metal", Operation::Reconcile, "firewall-controller-manager-own"));
        assert!(!deletes("metal", Operation::Delete, "firewall-controller-manager-other"));
        assert!(!deletes("openstack", Operation::Delete, "firewall-controller-manager-own"));
    }

    #[test]
    fn a_firewall_is_never_deleted_in_a_reconcile_and_loses_only_fcms_finalizer() {
        let live = object(FIREWALL, json!({"namespace": "own", "name": "f", "finalizers": [FINALIZER, "orphan"]}));
        assert_eq!(verdicts(&Change::delete(&live, ""), &live), [false, true, true]);
        assert_eq!(verdicts(&Change::release(&live, &[FINALIZER], "").unwrap(), &live), [false, false, true]);
        let swap = |added| verdicts(&Change::refinalize(&live, &[FINALIZER], Some(added), "").unwrap(), &live);
        assert_eq!([DISOWNING_FINALIZER, "foregroundDeletion"].map(swap), [[false, false, true], [false; 3]]);
        assert_eq!(verdicts(&Change::release(&live, &[FINALIZER, "orphan"], "").unwrap(), &live), [false; 3]);
    }

    #[test]
    fn of_the_ssh_key_pair_only_the_public_half_can_be_read() {
        let reads = |keys: &[&str]| {
            let query = SSH_LABELS.into_iter().fold(Query::core("Secret", "own", ""), Query::labelled);
            let query = Query { keys: keys.iter().map(ToString::to_string).collect(), ..query };
            policy("metal", Actuator::Worker, Operation::Reconcile).read(&query).is_ok()
        };
        assert_eq!([&["id_rsa.pub"][..], &["id_rsa"], &[]].map(reads), [true, false, false]);
    }
}
