//! Writing MachineClasses and their Secrets. Changing either under the same name rolls nothing.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use trowel_api::{
    json::to_struct,
    patch,
    text::from_base64,
    v1::{Change, Query, Secret},
};
use trowel_cloud::Kind;
use trowel_gardener::{
    machine::{self, CLASS_LABEL},
    worker::Pool,
};

use super::{
    objects::{Ask, name},
    provider::Quirks,
    step::{Flow, Step},
    wanted::Wanted,
};

const USER_DATA: &str = "userData";

/// By pool.
pub type UserData<'a> = BTreeMap<&'a str, Vec<u8>>;

/// For [`user_data`] and [`write`].
pub fn queries(step: &Step<'_>, pools: &[Pool]) -> Vec<Query> {
    let references =
        pools.iter().filter_map(|pool| pool.user_data_secret_ref.as_ref()).filter(|it| !it.name.is_empty());
    let user_data = references
        .map(|it| Query { keys: vec![it.key.clone()], ..Query::core("Secret", step.seen.namespace, &it.name) });
    user_data.chain(step.seen.queries(&[Ask::Classes, Ask::ClassSecrets])).collect()
}

pub fn user_data<'p>(step: &Step<'_>, pools: &'p [Pool]) -> Flow<UserData<'p>> {
    let of_pool = |(index, pool): (usize, &'p Pool)| {
        let (bytes, fault) = match (&pool.user_data_secret_ref, &pool.user_data) {
            (Some(reference), _) => {
                let secret = step.seen.secret(&reference.name).filter(|_| !reference.name.is_empty());
                let fault = match secret {
                    Some(_) => format!(
                        "userDataSecretRef: the Secret {} has nothing under the key {:?}",
                        reference.name, reference.key
                    ),
                    None => format!("userDataSecretRef: there is no Secret {:?}", reference.name),
                };
                (secret.and_then(|secret| secret.value(&reference.key)).map(<[u8]>::to_vec), fault)
            }
            (None, Some(inline)) => (from_base64(inline), "userData: is empty or not base64".to_owned()),
            (None, None) => (None, "userDataSecretRef: is required".to_owned()),
        };
        // gardenlet writes it, so the Shoot's owner is not to blame.
        let bytes = bytes
            .filter(|bytes| !bytes.is_empty())
            .ok_or_else(|| Kind::Platform.because(format!("spec.pools[{index}].{fault}")))?;
        Ok((pool.name.as_str(), bytes))
    };
    pools.iter().enumerate().map(of_pool).collect()
}

/// Writes a class and its Secret under each name.
pub fn write<'w>(
    step: &mut Step<'_>,
    classes: impl Iterator<Item = (&'w str, &'w Wanted<'w>)>,
    user_data: &UserData<'_>,
) {
    let (mut new_secrets, mut written, mut changed_secrets) = (Vec::new(), Vec::new(), Vec::new());
    for (class_name, wanted) in classes {
        let pool = wanted.blueprint.pool.name.as_str();
        let reason = format!("pool {pool} needs it");
        let labelled = |other: Option<(&str, &str)>| {
            let labels = Value::from_iter([CLASS_LABEL].into_iter().chain(other));
            json!({"namespace": step.seen.namespace, "name": class_name, "labels": labels})
        };
        let mut values = wanted.blueprint.secret_values.clone();
        values.insert(USER_DATA.to_owned(), user_data.get(pool).cloned().unwrap_or_default());
        match step.seen.named(Ask::ClassSecrets, class_name).zip(step.seen.secret(class_name)) {
            // Rewritten, either would give new nodes the very change that is being held back.
            Some(_) if wanted.is_held => {}
            Some((shell, live)) => changed_secrets.extend(replace_values(shell, live, values, |_| true, &reason)),
            None => {
                let metadata = Some(to_struct(&labelled(step.quirks.class_secret_label)));
                let secret = Secret { metadata, data: values, ..Secret::default() };
                new_secrets.push(Change::create_secret(secret, &reason));
            }
        }
        let class = manifest(step, wanted, &labelled(None));
        let live = step.seen.named(Ask::Classes, class_name);
        if wanted.is_held && live.is_none() {
            step.warn(format!("the held class {class_name} is gone, and is made again from the pool's new spec"));
        }
        written.extend(match live {
            Some(_) if wanted.is_held => None,
            Some(live) => update(live, &class).map(|merge| Change::patch(live, "", &merge, &reason)),
            None => Some(Change::create(&class, &reason)),
        });
    }
    // A class never lacks its Secret, and a Secret keeps its credentials until its class names others.
    for changes in [new_secrets, written, changed_secrets] {
        step.change(changes);
    }
}

/// For [`refresh_credentials`].
pub fn need_credentials(step: &Step<'_>) -> Flow {
    step.need(with_own_credentials(step).first().map(|_| step.seen.query(Ask::Credentials)))
}

/// After a rotation, MCM could otherwise no longer delete the machines of an older class.
pub fn refresh_credentials(step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
    let Some(credentials) = step.seen.credentials() else { return };
    let Quirks { identity_keys, endpoint_keys, .. } = step.quirks;
    let keys = identity_keys.iter().chain(*endpoint_keys);
    let values: HashMap<_, _> =
        keys.filter_map(|key| Some(((*key).to_owned(), credentials.value(key)?.to_vec()))).collect();
    // Credentials that say nothing would wipe out those that may still work.
    if identity_keys.iter().all(|key| !values.contains_key(*key)) {
        return;
    }
    let older = with_own_credentials(step)
        .into_iter()
        .filter(|(shell, _)| wanted.iter().all(|it| it.class_name != name(shell) || it.is_held));
    let is_identity = |key: &str| identity_keys.contains(&key);
    step.change(older.filter_map(|(shell, live)| {
        replace_values(shell, live, values.clone(), is_identity, "the credentials have changed")
    }));
}

/// The class Secrets that hold credentials which their class does not overrule.
fn with_own_credentials<'a>(step: &Step<'a>) -> Vec<(&'a Value, &'a Secret)> {
    let classes = step.seen.find(Ask::Classes);
    let is_overruled = |shell: &Value| {
        classes
            .iter()
            .any(|class| class["secretRef"]["name"] == name(shell) && class["credentialsSecretRef"].is_object())
    };
    let secrets = step.seen.find(Ask::ClassSecrets).into_iter().filter(|shell| !is_overruled(shell));
    let secrets = secrets.filter_map(|shell| Some((shell, step.seen.secret(name(shell))?)));
    secrets.filter(|(_, secret)| step.quirks.identity_keys.iter().any(|key| secret.value(key).is_some())).collect()
}

/// Sets the values that differ, and removes the other keys that are `ours`.
fn replace_values(
    shell: &Value,
    live: &Secret,
    mut values: HashMap<String, Vec<u8>>,
    ours: impl Fn(&str) -> bool,
    reason: &str,
) -> Option<Change> {
    let stale: Vec<_> = live.keys().into_iter().filter(|key| ours(key) && !values.contains_key(*key)).collect();
    values.retain(|key, value| live.value(key) != Some(value));
    (!stale.is_empty() || !values.is_empty()).then(|| Change::patch_secret(shell, values, &stale, reason))
}

fn manifest(step: &Step<'_>, wanted: &Wanted<'_>, metadata: &Value) -> Value {
    let (namespace, credentials) = step.call.subject.secret();
    let mut class = wanted.blueprint.class.clone();
    let common = json!({
        "apiVersion": machine::API_VERSION,
        "kind": "MachineClass",
        "metadata": metadata,
        "secretRef": {"namespace": metadata["namespace"], "name": metadata["name"]},
        "credentialsSecretRef": {"namespace": namespace, "name": credentials},
    });
    patch::apply(&mut class, &common);
    patch::pruned(&class)
}

/// Others' labels stay; the rest is replaced.
fn update(live: &Value, class: &Value) -> Option<Value> {
    let mut updated = live.clone();
    patch::apply(&mut updated, &json!({"metadata": {"labels": class["metadata"]["labels"]}}));
    for field in ["provider", "providerSpec", "nodeTemplate", "secretRef", "credentialsSecretRef"] {
        updated[field] = class[field].clone();
    }
    patch::between(live, &updated)
}
