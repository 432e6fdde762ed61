//! What the service may touch for one object.

mod infrastructure;
mod worker;

use trowel_api::{Actuator, Operation};
use trowel_gardener::{Cluster, Extension};

use crate::{
    policy::{Policy, Rule, Scope, Verb},
    seed::{Kind, SECRET},
};

pub fn policy(actuator: Actuator, object: &Extension, cluster: Cluster<'_>, operation: Operation) -> Policy {
    let mut rules = match actuator {
        Actuator::Infrastructure => infrastructure::rules(object),
        Actuator::Worker => {
            worker::rules(object, cluster.technical_id().unwrap_or(&object.metadata.namespace), operation)
        }
    };
    if object.secret().0 == object.metadata.namespace {
        rules.push(named(SECRET, object.secret().1, vec![Verb::Read]));
    }
    Policy { namespace: object.metadata.namespace.clone(), rules }
}

fn named(kind: Kind, name: &str, allows: Vec<Verb>) -> Rule {
    Rule { kind, scope: Scope::Named(name.to_owned()), allows }
}

/// As the shim judges a change, given the object that it would read.
#[cfg(test)]
fn judge(policy: &Policy, change: &trowel_api::v1::Change, live: &serde_json::Value) -> Option<crate::policy::Write> {
    let (_, judged) = policy.target(change).ok()?;
    policy.write(change, judged.as_ref().unwrap_or(live)).ok()
}
