//! The Secret of each MachineClass, which holds a copy of its pool's user data.
//!
//! User data can be a megabyte, and a Worker can have hundreds of classes. So the copies are read only
//! while they are sure to fit in a message. Otherwise a checksum beside each tells whether it is current.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    MAX_MESSAGE_BYTES, finalizers, is_deleting,
    json::{text_at, to_struct},
    text::{from_base64, sha256, sha256_of_bytes},
    v1::{Change, Query, Secret},
};
use trowel_cloud::Kind;
use trowel_gardener::{machine::CLASS_LABEL, worker::Pool};

use super::{
    objects::{Ask, class_of, name},
    provider::Quirks,
    step::{Flow, Step},
    wanted::Wanted,
};

const USER_DATA: &str = "userData";
const CHECKSUM: &str = "userDataChecksum";
/// How much of the copies one request or one reply may hold.
pub const MAX_COPIED_BYTES: usize = 8 << 20;
/// Kubernetes allows no larger Secret.
const MAX_SECRET_BYTES: usize = 1 << 20;

/// What the class Secrets should hold.
pub struct Contents<'a> {
    /// By pool.
    user_data: BTreeMap<&'a str, Vec<u8>>,
    /// Whether the caller has sent the copies of the user data.
    copies_are_read: bool,
}

/// For [`Contents`] and [`refresh_credentials`]. Which are needed shows only as the earlier ones are answered.
pub fn queries(step: &Step<'_>, pools: &[Pool]) -> Vec<Query> {
    let mut queries = user_data_queries(step, pools);
    queries.push(step.seen.query(Ask::Classes));
    if !step.has_seen(queries.clone()) {
        return queries;
    }
    let classes = step.seen.find(Ask::Classes).len();
    // Whoever wrote copies that are too large to read has added checksums.
    let are_small = || {
        let sizes = pools.iter().filter_map(|pool| user_data_of(step, pool).ok()).map(|bytes| bytes.len());
        // Copies from before checksums may be far larger than today's user data, and be why the last call failed.
        let may_have_overflowed =
            step.call.subject.status.last_error.is_some() && classes * MAX_SECRET_BYTES > MAX_MESSAGE_BYTES / 2;
        !has_checksums(step) && !may_have_overflowed && classes * sizes.max().unwrap_or(0) <= MAX_COPIED_BYTES
    };
    let fit_in_any_case = classes * MAX_SECRET_BYTES <= MAX_COPIED_BYTES;
    if fit_in_any_case || (step.has_seen(queries_without_user_data(step)) && are_small()) {
        queries.extend(step.seen.queries(&[Ask::ClassSecrets]));
    } else {
        queries.extend(queries_without_user_data(step));
    }
    queries.extend(credentials_query(step));
    queries
}

pub fn queries_without_user_data(step: &Step<'_>) -> Vec<Query> {
    let keys: Vec<String> = always_read_keys(step).map(str::to_owned).collect();
    step.seen.queries(&[Ask::ClassSecrets]).into_iter().map(|query| Query { keys: keys.clone(), ..query }).collect()
}

/// Goes on once it is known which class Secrets there are, and `other` has been run too.
pub fn need_names(step: &Step<'_>, other: Query) -> Flow {
    let whole = step.seen.queries(&[Ask::ClassSecrets]);
    if step.has_seen(whole.clone()) || step.has_seen(queries_without_user_data(step)) {
        return step.need([other]);
    }
    step.need(whole.into_iter().map(Query::metadata).chain([other]))
}

/// For [`refresh_credentials`], if there is anything to refresh.
pub fn credentials_query(step: &Step<'_>) -> Option<Query> {
    with_own_credentials(step).first().map(|_| step.seen.query(Ask::Credentials))
}

impl<'a> Contents<'a> {
    /// Fails unless each of `pools` that `is_needed` has user data.
    pub fn read(step: &Step<'_>, pools: &'a [Pool], is_needed: impl Fn(&Pool) -> bool) -> Flow<Self> {
        let mut user_data = BTreeMap::new();
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| is_needed(pool)) {
            // gardenlet writes it, so the Shoot's owner is not to blame.
            let bytes = user_data_of(step, pool)
                .map_err(|fault| Kind::Platform.because(format!("spec.pools[{index}].{fault}")))?;
            user_data.insert(pool.name.as_str(), bytes);
        }
        Ok(Self { user_data, copies_are_read: step.has_seen(step.seen.queries(&[Ask::ClassSecrets])) })
    }

    /// Whether a later call may have to do without the copies, once these classes exist too.
    pub fn need_checksums<'n>(&self, step: &Step<'n>, written: impl Iterator<Item = &'n str>) -> bool {
        let classes: HashSet<&str> = step.seen.find(Ask::Classes).into_iter().map(name).chain(written).collect();
        let largest = self.user_data.values().map(Vec::len).max().unwrap_or(0);
        !self.copies_are_read || has_checksums(step) || classes.len() * largest > MAX_COPIED_BYTES
    }

    /// Creates the Secret of a class, or brings it up to date.
    pub fn change(&self, step: &Step<'_>, class: &str, zone: &Wanted<'_>, with_checksum: bool) -> Option<Change> {
        let pool = zone.blueprint.pool.name.as_str();
        let reason = format!("pool {pool} needs it");
        let user_data = self.user_data.get(pool)?;
        let mut values = zone.blueprint.secret_values.clone();
        values.insert(USER_DATA.to_owned(), user_data.clone());
        let is_always_read = |key: &str| always_read_keys(step).any(|read| read == key);
        if with_checksum {
            let others = values.iter().filter(|(key, _)| !is_always_read(key));
            let sums: BTreeMap<_, _> = others.map(|(key, value)| (key, sha256_of_bytes(value))).collect();
            let checksum = sha256(&json!(sums).to_string());
            values.insert(CHECKSUM.to_owned(), checksum.into_bytes());
        }
        let Some((shell, live)) = step.seen.named(Ask::ClassSecrets, class).zip(step.seen.secret(class)) else {
            let labels = Value::from_iter([CLASS_LABEL].into_iter().chain(step.quirks.class_secret_label));
            let metadata = json!({"namespace": step.seen.namespace, "name": class, "labels": labels});
            let secret = Secret { metadata: Some(to_struct(&metadata)), data: values, ..Secret::default() };
            return Some(Change::create_secret(secret, &reason));
        };
        if !self.copies_are_read && live.value(CHECKSUM) == values.get(CHECKSUM).map(Vec::as_slice) {
            values.retain(|key, _| is_always_read(key));
        }
        if !zone.is_held {
            return replace_values(shell, live, values, |key| key != USER_DATA, &reason);
        }
        // New user data would give new nodes the very change that is being held back.
        if !follows_a_rotation(shell, zone) {
            return None;
        }
        values.retain(|key, _| [USER_DATA, CHECKSUM].contains(&key.as_str()));
        replace_values(shell, live, values, |_| false, "new machines could not join with the old credentials")
    }
}

/// A Secret is created before its class. If that is then refused, edit after edit, the Secrets pile up unseen.
pub fn remove_unused(step: &mut Step<'_>, wanted: &[Wanted<'_>]) {
    let classes = step.seen.find(Ask::Classes);
    let sets = step.seen.find(Ask::Sets);
    let is_used = |secret: &str| {
        wanted.iter().any(|zone| zone.class_name == secret)
            || classes.iter().any(|class| class["secretRef"]["name"] == secret)
            || sets.iter().any(|set| class_of(set) == secret)
    };
    let mut unused = step.seen.find(Ask::ClassSecrets);
    unused.retain(|shell| !is_used(name(shell)) && finalizers(shell).is_empty() && !is_deleting(shell));
    // One with credentials of its own may serve a class of an older kind.
    let older = with_own_credentials(step);
    unused.retain(|shell| older.iter().all(|(other, _)| name(other) != name(shell)));
    step.change(unused.into_iter().map(|shell| Change::delete(shell, "no pool needs it")));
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
    step.change(older.filter_map(|(shell, live)| {
        // An empty value is no credential, so removing it would be a write for nothing.
        let is_identity = |key: &str| identity_keys.contains(&key) && live.value(key).is_some_and(|it| !it.is_empty());
        replace_values(shell, live, values.clone(), is_identity, "the credentials have changed")
    }));
}

pub fn user_data_queries<'p>(step: &Step<'_>, pools: impl IntoIterator<Item = &'p Pool>) -> Vec<Query> {
    let references = pools.into_iter().filter_map(|pool| pool.user_data_secret_ref.as_ref());
    references
        .filter(|it| !it.name.is_empty())
        .map(|it| Query { keys: vec![it.key.clone()], ..Query::core("Secret", step.seen.namespace, &it.name) })
        .collect()
}

/// The error begins with the pool's field.
fn user_data_of(step: &Step<'_>, pool: &Pool) -> Result<Vec<u8>, String> {
    match (&pool.user_data_secret_ref, &pool.user_data) {
        (Some(reference), _) => {
            let (name, key) = (&reference.name, &reference.key);
            let secret = step.seen.secret(name).filter(|_| !name.is_empty());
            let secret = secret.ok_or_else(|| format!("userDataSecretRef: there is no Secret {name:?}"))?;
            let bytes = secret.value(key).filter(|bytes| !bytes.is_empty()).map(<[u8]>::to_vec);
            bytes.ok_or_else(|| format!("userDataSecretRef: the Secret {name} has nothing under the key {key:?}"))
        }
        (None, Some(inline)) => {
            let bytes = from_base64(inline).filter(|bytes| !bytes.is_empty());
            bytes.ok_or_else(|| "userData: is empty or not base64".to_owned())
        }
        (None, None) => Err("userDataSecretRef: is required".to_owned()),
    }
}

/// Whether a held class needs the user data of a rotation that began after its Secret was made. Gardener lets
/// a node read only the node-agent Secret that its Machine names, so user data for another one is of no use.
fn follows_a_rotation(shell: &Value, zone: &Wanted<'_>) -> bool {
    let created: Option<Timestamp> = text_at(shell, "/metadata/creationTimestamp").parse().ok();
    zone.hashes.last_rotation() > created && !zone.reads_another_agent_secret()
}

/// The checksum stands for the values of all other keys.
fn always_read_keys(step: &Step<'_>) -> impl Iterator<Item = &'static str> + use<> {
    let quirks: &'static Quirks = step.quirks;
    quirks.identity_keys.iter().chain(quirks.endpoint_keys).copied().chain([CHECKSUM])
}

fn has_checksums(step: &Step<'_>) -> bool {
    let mut secrets = step.seen.find(Ask::ClassSecrets).into_iter().filter_map(|shell| step.seen.secret(name(shell)));
    secrets.any(|secret| secret.value(CHECKSUM).is_some())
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
