//! For a Worker: the machine objects of its namespace, and the few things around them.

use serde_json::{Value, json};
use trowel_api::{Operation, json::text_at};
use trowel_gardener::{
    Extension,
    firewall::CLASS_SECRET_LABEL,
    machine::{CLASS_LABEL, CONTROLLER, CONTROLLER_POD_LABEL, FINALIZERS, FORCE_DELETION_LABEL},
};

use super::{labelled, named, only, only_spec};
use crate::{
    policy::{Check, Rule, Scope, Verb, has_only},
    seed::{DEPLOYMENT, MACHINE, MACHINE_CLASS, MACHINE_DEPLOYMENT, MACHINE_SET, POD, SECRET, WORKER},
};

/// `state` is gardenlet's, except in the older Migrate.
const STATUS_FIELDS: &[&str] =
    &["providerStatus", "machineDeployments", "machineDeploymentsLastUpdateTime", "inPlaceUpdates"];

pub fn rules(worker: &Extension, cluster_name: &str, operation: Operation) -> Vec<Rule> {
    let any = |kind, allows| Rule { kind, scope: Scope::Any, allows };
    let class_secrets = |allows| labelled(SECRET, &[CLASS_LABEL], allows);
    let force_deletion = Box::new(|_: &str, merge: &Value| {
        *merge == json!({"metadata": {"labels": {FORCE_DELETION_LABEL.0: FORCE_DELETION_LABEL.1}}})
    });
    let mut rules = vec![
        named(WORKER, &worker.metadata.name, vec![Verb::PatchStatus(STATUS_FIELDS)]),
        any(MACHINE_DEPLOYMENT, vec![Verb::Read, Verb::Create(only_spec()), Verb::Patch(only_spec()), Verb::Delete]),
        any(
            MACHINE_CLASS,
            vec![
                Verb::Read,
                Verb::Create(named_for(cluster_name, own_secrets(worker))),
                Verb::Patch(own_secrets(worker)),
                Verb::Delete,
            ],
        ),
        any(MACHINE_SET, vec![Verb::Read, Verb::Delete]),
        any(MACHINE, vec![Verb::Read, Verb::Patch(force_deletion)]),
        class_secrets(vec![
            Verb::Read,
            Verb::Create(named_for(cluster_name, Box::new(is_inert))),
            Verb::Patch(only(&["data"])),
            Verb::Delete,
        ]),
        named(DEPLOYMENT, CONTROLLER, vec![Verb::Read, Verb::Scale]),
        labelled(POD, &[CONTROLLER_POD_LABEL], vec![Verb::ReadMetadata, Verb::Delete]),
    ];
    for pool in worker.spec.pools.as_array().into_iter().flatten() {
        let [name, key] = ["name", "key"].map(|field| text_at(&pool["userDataSecretRef"], &format!("/{field}")));
        rules.push(named(SECRET, name, vec![Verb::ReadKeys(vec![key.to_owned()])]));
    }
    match operation {
        Operation::Reconcile => {}
        Operation::Restore => {
            rules.extend([MACHINE_SET, MACHINE].map(|kind| any(kind, vec![Verb::Create(only_spec())])))
        }
        Operation::Delete => rules.push(any(MACHINE, vec![Verb::Delete])),
        Operation::Migrate => {
            let kinds = [MACHINE_DEPLOYMENT, MACHINE_CLASS, MACHINE_SET, MACHINE];
            rules.extend(kinds.map(|kind| any(kind, vec![Verb::RemoveAllFinalizers, Verb::Delete])));
            rules.push(class_secrets(vec![Verb::RemoveAllFinalizers]));
            rules.push(named(SECRET, worker.secret().1, vec![Verb::RemoveFinalizers(&FINALIZERS)]));
            rules.push(named(WORKER, &worker.metadata.name, vec![Verb::PatchStatus(&["state"])]));
        }
    }
    rules
}

/// A class's name is that of its Secret, so it must not be free to be any Secret's.
fn named_for(cluster_name: &str, check: Check) -> Check {
    let prefix = format!("{cluster_name}-");
    Box::new(move |name, body| name.starts_with(&prefix) && check(name, body))
}

/// MCM reads whatever Secret a class names, and puts it into a server.
fn own_secrets(worker: &Extension) -> Check {
    let (namespace, credentials) =
        (worker.metadata.namespace.clone(), json!({"namespace": worker.secret().0, "name": worker.secret().1}));
    Box::new(move |name, body| {
        let allowed =
            [("secretRef", &json!({"namespace": namespace, "name": name})), ("credentialsSecretRef", &credentials)];
        let is_part_of = |given: &Value, whole: &Value| {
            given.as_object().is_some_and(|given| given.iter().all(|(key, value)| whole.get(key) == Some(value)))
        };
        allowed.iter().all(|(field, reference)| body.get(field).is_none_or(|given| is_part_of(given, reference)))
    })
}

/// Another type, label or annotation could make some controller fill the Secret with a token.
fn is_inert(_: &str, secret: &Value) -> bool {
    let metadata = &secret["metadata"];
    secret["type"] == "Opaque"
        && metadata["annotations"].is_null()
        && has_only(&metadata["labels"], &[CLASS_LABEL.0, CLASS_SECRET_LABEL.0])
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use trowel_api::{
        Actuator, patch,
        v1::{Change, Query, Secret},
    };

    use super::{super::judge, *};
    use crate::{policy::Policy, seed::Kind};

    fn policy(operation: Operation) -> Policy {
        let pools = json!([{"userDataSecretRef": {"name": "user-data", "key": "cloud_config"}}]);
        let spec = json!({"type": "t", "region": "r", "secretRef": {"name": "cloudprovider"}, "pools": pools});
        let worker =
            Extension::deserialize(json!({"metadata": {"namespace": "own", "name": "a"}, "spec": spec})).unwrap();
        super::super::policy(Actuator::Worker, &worker, trowel_gardener::Cluster(&Value::Null), operation)
    }

    fn object(kind: Kind, more: Value) -> Value {
        let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"namespace": "own", "name": "own-x"}});
        patch::apply(&mut object, &more);
        object
    }

    fn allows(operation: Operation, change: Change, live: &Value) -> bool {
        judge(&policy(operation), &change, live).is_some()
    }

    #[test]
    fn of_the_user_data_secret_only_the_named_key_can_be_read() {
        let reads = |name, keys: &[&str]| {
            let query =
                Query { keys: keys.iter().map(ToString::to_string).collect(), ..Query::core("Secret", "own", name) };
            policy(Operation::Reconcile).read(&query).is_ok()
        };
        assert!(reads("user-data", &["cloud_config"]));
        assert!(
            !reads("user-data", &[])
                && !reads("user-data", &["cloud_config", "more"])
                && !reads("ca", &["cloud_config"])
                && !reads("", &[])
        );
    }

    #[test]
    fn a_class_names_only_its_own_secret_and_the_workers_credentials() {
        let verdicts = |body: Value| {
            let class = object(MACHINE_CLASS, body.clone());
            [Change::create(&class, ""), Change::patch(&class, "", &body, "")]
                .map(|change| allows(Operation::Reconcile, change, &class))
        };
        assert_eq!(
            verdicts(
                json!({"secretRef": {"namespace": "own", "name": "own-x"}, "credentialsSecretRef": {"name": "cloudprovider"}})
            ),
            [true; 2]
        );
        let denied = [
            json!({"secretRef": {"name": "ca"}}),
            json!({"secretRef": {"namespace": "garden", "name": "own-x"}}),
            json!({"credentialsSecretRef": {"namespace": "other", "name": "cloudprovider"}}),
            json!({"metadata": {"finalizers": ["a"]}}),
            json!({"metadata": {"ownerReferences": []}}),
            json!({"metadata": {"namespace": "other"}}),
            json!({"metadata": {"name": "../../secrets/ca"}}),
        ];
        let of_the_ca = object(MACHINE_CLASS, json!({"metadata": {"name": "ca"}, "secretRef": {"name": "ca"}}));
        assert!(!allows(Operation::Reconcile, Change::create(&of_the_ca, ""), &Value::Null));
        for body in denied {
            assert_eq!(verdicts(body.clone()), [false; 2], "{body}");
        }
    }

    #[test]
    fn only_inert_class_secrets_are_written() {
        let labelled = object(SECRET, json!({"metadata": {"labels": {CLASS_LABEL.0: CLASS_LABEL.1}}}));
        let creates = |more: Value| {
            let mut secret = labelled.clone();
            patch::apply(&mut secret, &more);
            allows(Operation::Reconcile, Change::create_secret(Secret::from_object(&secret).unwrap(), ""), &Value::Null)
        };
        assert!(creates(json!({})));
        for more in [
            json!({"type": "kubernetes.io/service-account-token"}),
            json!({"metadata": {"labels": null}}),
            json!({"metadata": {"labels": {"a": "b"}}}),
            json!({"metadata": {"annotations": {"a": "b"}}}),
        ] {
            assert!(!creates(more.clone()), "{more}");
        }
        let patches = |live: &Value| {
            allows(Operation::Reconcile, Change::patch_secret(&labelled, Default::default(), &["a"], ""), live)
        };
        assert!(patches(&labelled) && !patches(&object(SECRET, json!({}))));
    }

    #[test]
    fn machines_are_made_only_in_a_restore_and_let_go_only_in_a_migration() {
        let machine = object(MACHINE, json!({}));
        let permitted = |change: Change| {
            [Operation::Reconcile, Operation::Restore, Operation::Delete, Operation::Migrate]
                .map(|operation| allows(operation, change.clone(), &machine))
        };
        assert_eq!(permitted(Change::create(&machine, "")), [false, true, false, false]);
        assert_eq!(permitted(Change::delete(&machine, "")), [false, false, true, true]);
        assert_eq!(
            permitted(Change::patch(&machine, "", &json!({"metadata": {"finalizers": null}}), "")),
            [false, false, false, true]
        );
        assert_eq!(permitted(Change::patch(&machine, "", &json!({"spec": {"providerID": "x"}}), "")), [false; 4]);
    }

    #[test]
    fn no_deployment_but_mcms_is_scaled_and_none_is_edited() {
        let patches = |name, subresource, replicas| {
            let live = object(DEPLOYMENT, json!({"metadata": {"name": name}}));
            allows(
                Operation::Reconcile,
                Change::patch(&live, subresource, &json!({"spec": {"replicas": replicas}}), ""),
                &live,
            )
        };
        assert!(patches(CONTROLLER, "scale", 0));
        assert!(
            !patches(CONTROLLER, "scale", 9) && !patches(CONTROLLER, "", 0) && !patches("kube-apiserver", "scale", 0)
        );
    }
}
