//! What the service may touch for one object: the rules of `policy.yaml` that apply to the call.

mod file;
mod shape;
#[cfg(test)]
mod tests;
mod variables;

use file::{Allow, FILE, Objects, When};
use shape::Shape;
use trowel_api::{Actuator, Operation, json::text_at};
use trowel_gardener::{Cluster, Extension};
use variables::Variables;

use crate::{
    kinds::Kind,
    policy::{Check, Policy, Rule, Scope, Verb},
};

pub fn policy(actuator: Actuator, object: &Extension, cluster: Cluster<'_>, operation: Operation) -> Policy {
    let namespace = &object.metadata.namespace;
    let (secret_namespace, secret_name) = object.secret();
    let matches = |when: &When| {
        when.actuator.is_none_or(|wanted| wanted == Kind::from(actuator).kind)
            && when.r#type.is_none_or(|wanted| wanted == object.spec.r#type)
            && when.operations.as_ref().is_none_or(|operations| operations.iter().any(|listed| listed.0 == operation))
            && when.forced.is_none_or(|wanted| wanted == cluster.force_deletion())
            && when.hibernating.is_none_or(|wanted| wanted == cluster.hibernation_enabled())
            && when.local_secret.is_none_or(|wanted| wanted == (secret_namespace == namespace))
    };
    let of_call = Variables::default().with([
        ("<namespace>", namespace),
        ("<name>", &object.metadata.name),
        ("<secret.namespace>", secret_namespace),
        ("<secret.name>", secret_name),
        ("<cluster>", cluster.technical_id().unwrap_or(namespace)),
    ]);
    let of_pool = |pool| {
        let name = text_at(pool, "/userDataSecretRef/name");
        let key = text_at(pool, "/userDataSecretRef/key");
        of_call.with([("<userData.name>", name), ("<userData.key>", key)])
    };
    let of_pools: Vec<_> = object.spec.pools.as_array().into_iter().flatten().map(of_pool).collect();

    let mut rules = Vec::new();
    for rule in
        FILE.sections.iter().filter(|section| section.when.iter().any(matches)).flat_map(|section| &section.rules)
    {
        let variable_sets = if rule.per_pool { &of_pools } else { std::slice::from_ref(&of_call) };
        for variables in variable_sets {
            rules.extend(rule.kinds.iter().filter_map(|name| FILE.kind(name)).map(|kind| Rule {
                kind,
                scope: scope(&rule.objects, variables),
                allows: rule.allow.iter().map(|allow| verb(allow, variables)).collect(),
            }));
        }
    }
    Policy { namespace: namespace.clone(), rules }
}

/// The further kinds whose changes this object must hear of. Only a Worker has any.
pub fn followed_kinds(object: &Extension) -> Vec<Kind> {
    let is_worker = object.spec.pools.is_array();
    if is_worker { FILE.followed_kinds(&object.spec.r#type) } else { Vec::new() }
}

/// Whether the admission policy lets the Go extension send an empty patch of such an object's status.
pub fn admits_empty_patches(actuator: Actuator, r#type: &str) -> bool {
    actuator == Actuator::Worker || FILE.worker_patches_infrastructure.iter().any(|listed| listed == r#type)
}

fn scope(objects: &Objects, variables: &Variables) -> Scope {
    match objects {
        Objects::Any => Scope::Any,
        Objects::Named(name) => Scope::Named(variables.expand(name)),
        Objects::ClusterScoped(name) => Scope::At(String::new(), variables.expand(name)),
        Objects::Labelled(labels) => {
            Scope::Labelled(labels.iter().map(|(key, value)| (key.clone(), variables.expand(value))).collect())
        }
    }
}

fn verb(allow: &'static Allow, variables: &Variables) -> Verb {
    match allow {
        Allow::Read => Verb::Read,
        Allow::ReadMetadata => Verb::ReadMetadata,
        Allow::ReadKeys(keys) => Verb::ReadKeys(keys.iter().map(|key| variables.expand(key)).collect()),
        Allow::Create { name_prefix, finalizer: None, body } => Verb::Create(check(name_prefix, body, variables)),
        Allow::Create { name_prefix, finalizer: Some(finalizer), body } => {
            Verb::CreateHeld(finalizer, check(name_prefix, body, variables))
        }
        Allow::Patch(shape) => Verb::Patch(check("", shape, variables)),
        Allow::PatchStatus(fields) => Verb::PatchStatus(fields),
        Allow::RecordPendingCreates => Verb::RecordPendingCreates,
        Allow::Scale => Verb::Scale,
        Allow::RemoveFinalizers(finalizers) => Verb::RemoveFinalizers(finalizers),
        Allow::SwapFinalizer { from, to } => Verb::SwapFinalizer(from, to),
        Allow::RemoveAllFinalizers => Verb::RemoveAllFinalizers,
        Allow::Disown => Verb::Disown,
        Allow::Delete => Verb::Delete,
    }
}

fn check(name_prefix: &str, shape: &'static Shape, variables: &Variables) -> Check {
    let prefix = variables.expand(name_prefix);
    let variables = variables.clone();
    Box::new(move |name, body| {
        name.starts_with(&prefix) && shape.fits(Some(body), &variables.with([("<target>", name)]))
    })
}
