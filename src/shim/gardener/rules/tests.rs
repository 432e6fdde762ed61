//! Runs `policy-cases.yaml`, as the Go shim's tests do.

use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::{
    patch,
    v1::{Change, ObjectRef, Query, change::Action},
};

use super::{file::Listed, *};
use crate::policy::{Denied, Write};

#[derive(Deserialize)]
struct Cases {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    name: String,
    object: Value,
    #[serde(default)]
    cluster: Value,
    live: Option<Value>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    read: Option<Query>,
    change: Option<Change>,
    live: Option<Value>,
    #[serde(default)]
    allowed: Vec<Listed>,
    write: Option<Value>,
    denial: Option<String>,
}

/// As the shim judges it, given the object that it would read. A read writes `null`.
fn judge(policy: &Policy, case: &Case, live: &Value) -> Result<Value, Denied> {
    let Some(mut change) = case.change.clone() else {
        return policy.read(case.read.as_ref().unwrap()).map(|_| Value::Null);
    };
    let created = if let Some(Action::Create(create)) = &change.action { create.object() } else { None };
    change.target.get_or_insert(ObjectRef::of(created.as_ref().unwrap_or(live)));
    let (_, judged) = policy.target(&change)?;
    Ok(match policy.write(&change, judged.as_ref().unwrap_or(live))? {
        Write::Create(object) => json!({"create": object.parse::<Value>().unwrap()}),
        Write::Patch { subresource, merge } => json!({"patch": merge, "subresource": subresource}),
        Write::Delete(params) => {
            let options =
                json!({"preconditions": params.preconditions, "propagationPolicy": params.propagation_policy});
            json!({"delete": patch::pruned(&options)})
        }
    })
}

#[test]
fn every_shared_case_gets_its_verdict_and_its_write() {
    let cases: Value = serde_saphyr::from_str(include_str!("../policy-cases.yaml")).unwrap();
    for group in Cases::deserialize(cases).unwrap().groups {
        let actuator = Actuator::of(&group.object).unwrap();
        let object = Extension::deserialize(&group.object).unwrap();
        for operation in [Operation::Reconcile, Operation::Restore, Operation::Delete, Operation::Migrate] {
            let policy = policy(actuator, &object, Cluster(&group.cluster), operation);
            for (index, case) in group.cases.iter().enumerate() {
                let place = format!("{}: case {} in {operation:?}", group.name, index + 1);
                let live = case.live.as_ref().or(group.live.as_ref()).unwrap_or(&Value::Null);
                let verdict = judge(&policy, case, live);
                assert_eq!(verdict.is_ok(), case.allowed.iter().any(|listed| listed.0 == operation), "{place}");
                match (verdict, &case.write, &case.denial) {
                    (Ok(write), Some(wanted), _) => assert_eq!(write, *wanted, "{place}"),
                    (Err(denied), _, Some(wanted)) => assert_eq!(denied.to_string(), *wanted, "{place}"),
                    _ => {}
                }
            }
        }
    }
}

/// A misspelt one would quietly allow nothing.
#[test]
fn the_file_names_only_known_kinds_and_actuators() {
    for section in &FILE.sections {
        assert!(section.when.iter().all(|when| matches!(when.actuator, None | Some("Infrastructure" | "Worker"))));
        for name in section.rules.iter().flat_map(|rule| &rule.kinds) {
            assert!(FILE.kind(name).is_some(), "{name}");
        }
    }
}
