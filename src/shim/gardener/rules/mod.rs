//! What the service may touch for one object.

mod firewall;
mod infrastructure;
mod worker;

use trowel_api::{Actuator, Operation};
use trowel_gardener::{Cluster, Extension};

use crate::{
    policy::{Check, Policy, Rule, Scope, Verb, has_only},
    seed::{Kind, SECRET},
};

pub fn policy(actuator: Actuator, object: &Extension, cluster: Cluster<'_>, operation: Operation) -> Policy {
    let mut rules = match actuator {
        Actuator::Worker => {
            worker::rules(object, cluster.technical_id().unwrap_or(&object.metadata.namespace), operation)
        }
        _ => infrastructure::rules(object),
    };
    if object.spec.r#type == trowel_gardener::firewall::PROVIDER {
        rules.extend(firewall::rules(actuator, object, operation, cluster));
    }
    if object.secret().0 == object.metadata.namespace {
        rules.push(named(SECRET, object.secret().1, vec![Verb::Read]));
    }
    Policy { namespace: object.metadata.namespace.clone(), rules }
}

fn named(kind: Kind, name: &str, allows: Vec<Verb>) -> Rule {
    Rule { kind, scope: Scope::Named(name.to_owned()), allows }
}

fn labelled(kind: Kind, labels: &[(&str, &str)], allows: Vec<Verb>) -> Rule {
    let labels = labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    Rule { kind, scope: Scope::Labelled(labels.collect()), allows }
}

fn only(fields: &'static [&'static str]) -> Check {
    Box::new(move |_, body| has_only(body, fields))
}

fn only_spec() -> Check {
    only(&["apiVersion", "kind", "metadata", "spec"])
}

/// As the shim judges a change, given the object that it would read.
#[cfg(test)]
fn judge(policy: &Policy, change: &trowel_api::v1::Change, live: &serde_json::Value) -> Option<crate::policy::Write> {
    let (_, judged) = policy.target(change).ok()?;
    policy.write(change, judged.as_ref().unwrap_or(live)).ok()
}
