//! The Secret of each MachineClass, which holds a copy of its pool's user data.
//!
//! User data can be a megabyte, and a Worker can have hundreds of classes. So the copies are read only
//! while they are sure to fit in a message. Otherwise a checksum beside each tells whether it is current.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use trowel_api::{
    MAX_MESSAGE_BYTES,
    json::{FieldError, text_at, to_struct},
    text::{from_base64, sha256, sha256_of_bytes},
    v1::{Change, Query, Secret},
};
use trowel_cloud::Kind;
use trowel_gardener::{machine::CLASS_LABEL, worker::Pool};

use super::{context::WorkerContext, flow::Flow, objects::MachineQuery, quirks::Quirks, wanted::Wanted};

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

struct ClassSecret<'a> {
    name: &'a str,
    /// Its type and metadata.
    object: &'a Value,
    values: &'a Secret,
}

/// For [`Contents`] and [`refresh_credentials`]. Which are needed shows only as the earlier ones are answered.
pub fn queries(cx: &WorkerContext<'_>, pools: &[Pool]) -> Vec<Query> {
    let mut queries = user_data_queries(cx, pools);
    queries.push(cx.objects.query(MachineQuery::Classes));
    if !cx.has_seen(queries.clone()) {
        return queries;
    }
    if copies_fit_in_a_message(cx, pools) {
        queries.extend(cx.objects.queries(&[MachineQuery::ClassSecrets]));
    } else {
        queries.extend(queries_without_user_data(cx));
    }
    queries.extend(credentials_query(cx));
    queries
}

fn copies_fit_in_a_message(cx: &WorkerContext<'_>, pools: &[Pool]) -> bool {
    let classes = cx.objects.classes.len();
    if classes * MAX_SECRET_BYTES <= MAX_COPIED_BYTES {
        return true;
    }
    // Whoever wrote copies that are too large to read has added checksums, so those are looked for first.
    if !cx.has_seen(queries_without_user_data(cx)) || has_checksums(cx) {
        return false;
    }
    // Copies without checksums may be far larger than today's user data, and be why the last call failed.
    if cx.call.subject.status.last_error.is_some() && classes * MAX_SECRET_BYTES > MAX_MESSAGE_BYTES / 2 {
        return false;
    }
    let sizes = pools.iter().filter_map(|pool| user_data_of(cx, pool).ok()).map(|bytes| bytes.len());
    classes * sizes.max().unwrap_or(0) <= MAX_COPIED_BYTES
}

pub fn queries_without_user_data(cx: &WorkerContext<'_>) -> Vec<Query> {
    let keys: Vec<String> = always_read_keys(cx).map(str::to_owned).collect();
    cx.objects
        .queries(&[MachineQuery::ClassSecrets])
        .into_iter()
        .map(|query| Query { keys: keys.clone(), ..query })
        .collect()
}

/// Goes on once it is known which class Secrets there are, and `other` has been run too.
pub fn need_names(cx: &WorkerContext<'_>, other: Query) -> Flow {
    let whole = cx.objects.queries(&[MachineQuery::ClassSecrets]);
    if cx.has_seen(whole.clone()) || cx.has_seen(queries_without_user_data(cx)) {
        return cx.need([other]);
    }
    cx.need(whole.into_iter().map(Query::metadata).chain([other]))
}

/// For [`refresh_credentials`], if there is anything to refresh.
pub fn credentials_query(cx: &WorkerContext<'_>) -> Option<Query> {
    with_own_credentials(cx).first().map(|_| cx.objects.query(MachineQuery::Credentials))
}

impl<'a> Contents<'a> {
    /// Fails unless each of `pools` that `is_needed` has user data.
    pub fn read(cx: &WorkerContext<'_>, pools: &'a [Pool], is_needed: impl Fn(&Pool) -> bool) -> Flow<Self> {
        let mut user_data = BTreeMap::new();
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| is_needed(pool)) {
            // gardenlet writes it, so the Shoot's owner is not to blame.
            let bytes = user_data_of(cx, pool).map_err(|fault| {
                Kind::Platform.in_field(&format!("spec.pools[{index}].{}", fault.field), fault.cause)
            })?;
            user_data.insert(pool.name.as_str(), bytes);
        }
        Ok(Self { user_data, copies_are_read: cx.has_seen(cx.objects.queries(&[MachineQuery::ClassSecrets])) })
    }

    /// Whether a later call may have to do without the copies, once these classes exist too.
    pub fn need_checksums<'n>(&self, cx: &WorkerContext<'n>, written: impl Iterator<Item = &'n str>) -> bool {
        let classes: HashSet<&str> =
            cx.objects.classes.iter().map(|class| class.metadata.name.as_str()).chain(written).collect();
        let largest = self.user_data.values().map(Vec::len).max().unwrap_or(0);
        !self.copies_are_read || has_checksums(cx) || classes.len() * largest > MAX_COPIED_BYTES
    }

    /// Creates the Secret of a class, or brings it up to date.
    pub fn change(
        &self,
        cx: &WorkerContext<'_>,
        class: &str,
        zone: &Wanted<'_>,
        with_checksum: bool,
    ) -> Option<Change> {
        let pool = zone.blueprint.pool.name.as_str();
        let reason = format!("pool {pool} needs it");
        let user_data = self.user_data.get(pool)?;
        let mut values = zone.blueprint.secret_values.clone();
        values.insert(USER_DATA.to_owned(), user_data.clone());
        let is_always_read = |key: &str| always_read_keys(cx).any(|read| read == key);
        if with_checksum {
            let others = values.iter().filter(|(key, _)| !is_always_read(key));
            let sums: BTreeMap<_, _> = others.map(|(key, value)| (key, sha256_of_bytes(value))).collect();
            let checksum = sha256(&json!(sums).to_string());
            values.insert(CHECKSUM.to_owned(), checksum.into_bytes());
        }
        let Some((object, live)) = cx.objects.secret_object(class).zip(cx.objects.secret(class)) else {
            let labels = Value::from_iter([CLASS_LABEL].into_iter().chain(cx.quirks().class_secret_label));
            let metadata = json!({"namespace": cx.objects.namespace, "name": class, "labels": labels});
            let secret = Secret { metadata: Some(to_struct(&metadata)), data: values, ..Secret::default() };
            return Some(Change::create_secret(secret, &reason));
        };
        if !self.copies_are_read && live.value(CHECKSUM) == values.get(CHECKSUM).map(Vec::as_slice) {
            values.retain(|key, _| is_always_read(key));
        }
        if !zone.is_held {
            return replace_values(object, live, values, |key| key != USER_DATA, &reason);
        }
        // New user data would give new nodes the very change that is being held back.
        if !follows_a_rotation(object, zone) {
            return None;
        }
        values.retain(|key, _| [USER_DATA, CHECKSUM].contains(&key.as_str()));
        replace_values(object, live, values, |_| false, "new machines could not join with the old credentials")
    }
}

/// A Secret is created before its class. If that is then refused, edit after edit, the Secrets pile up unseen.
pub fn remove_unused(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) {
    let objects = cx.objects;
    // A Secret with credentials of its own may serve a class of an older kind, which Trowel does not list.
    let with_credentials = with_own_credentials(cx);
    let mut used: HashSet<&str> = wanted.iter().map(|zone| zone.class_name.as_str()).collect();
    used.extend(objects.classes.iter().map(|class| class.secret_ref.name.as_str()));
    used.extend(objects.sets.iter().map(|set| set.class()));
    used.extend(with_credentials.iter().map(|secret| secret.name));
    let unused = objects
        .class_secrets
        .iter()
        .filter(|secret| !used.contains(secret.metadata.name.as_str()) && secret.metadata.finalizers.is_empty());
    cx.delete(unused.map(|secret| secret.raw), "no pool needs it");
}

/// After a rotation, MCM could otherwise no longer delete the machines of an older class.
pub fn refresh_credentials(cx: &mut WorkerContext<'_>, wanted: &[Wanted<'_>]) {
    let Some(credentials) = cx.objects.credentials() else { return };
    let Quirks { identity_keys, endpoint_keys, .. } = cx.quirks();
    let keys = identity_keys.iter().chain(*endpoint_keys);
    let values: HashMap<_, _> =
        keys.filter_map(|key| Some(((*key).to_owned(), credentials.value(key)?.to_vec()))).collect();
    // Credentials that say nothing would wipe out those that may still work.
    if identity_keys.iter().all(|key| !values.contains_key(*key)) {
        return;
    }
    let written_anew: HashSet<&str> =
        wanted.iter().filter(|zone| !zone.is_held).map(|zone| zone.class_name.as_str()).collect();
    let mut changes = Vec::new();
    for secret in with_own_credentials(cx).into_iter().filter(|secret| !written_anew.contains(secret.name)) {
        // An empty value is no credential, so removing it would be a write for nothing.
        let is_identity =
            |key: &str| identity_keys.contains(&key) && secret.values.value(key).is_some_and(|value| !value.is_empty());
        changes.extend(replace_values(
            secret.object,
            secret.values,
            values.clone(),
            is_identity,
            "the credentials have changed",
        ));
    }
    cx.change(changes);
}

pub fn user_data_queries<'p>(cx: &WorkerContext<'_>, pools: impl IntoIterator<Item = &'p Pool>) -> Vec<Query> {
    let references = pools.into_iter().filter_map(|pool| pool.user_data_secret_ref.as_ref());
    let query =
        |name, key: &String| Query { keys: vec![key.clone()], ..Query::core("Secret", cx.objects.namespace, name) };
    references.filter(|secret| !secret.name.is_empty()).map(|secret| query(&secret.name, &secret.key)).collect()
}

/// The error's field is relative to the pool.
fn user_data_of(cx: &WorkerContext<'_>, pool: &Pool) -> Result<Vec<u8>, FieldError> {
    match (&pool.user_data_secret_ref, &pool.user_data) {
        (Some(reference), _) => {
            let name = &reference.name;
            let key = &reference.key;
            // A query with no name would match any Secret.
            let secret = if name.is_empty() { None } else { cx.objects.secret(name) };
            let secret =
                secret.ok_or_else(|| FieldError::new("userDataSecretRef", format!("there is no Secret {name:?}")))?;
            let bytes = secret.value(key).filter(|bytes| !bytes.is_empty()).map(<[u8]>::to_vec);
            bytes.ok_or_else(|| {
                FieldError::new("userDataSecretRef", format!("the Secret {name} has nothing under the key {key:?}"))
            })
        }
        (None, Some(inline)) => {
            let bytes = from_base64(inline).filter(|bytes| !bytes.is_empty());
            bytes.ok_or_else(|| FieldError::new("userData", "is empty or not base64"))
        }
        (None, None) => Err(FieldError::new("userDataSecretRef", "is required")),
    }
}

/// Whether a held class needs the user data of a rotation that began after its Secret was made. Gardener lets
/// a node read only the node-agent Secret that its Machine names, so user data for another one is of no use.
fn follows_a_rotation(object: &Value, zone: &Wanted<'_>) -> bool {
    let created: Option<Timestamp> = text_at(object, "/metadata/creationTimestamp").parse().ok();
    zone.hashes.last_rotation() > created && !zone.reads_another_agent_secret()
}

/// The checksum stands for the values of all other keys.
fn always_read_keys(cx: &WorkerContext<'_>) -> impl Iterator<Item = &'static str> + use<> {
    let quirks = cx.quirks();
    quirks.identity_keys.iter().chain(quirks.endpoint_keys).copied().chain([CHECKSUM])
}

fn has_checksums(cx: &WorkerContext<'_>) -> bool {
    class_secrets(cx).iter().any(|secret| secret.values.value(CHECKSUM).is_some())
}

/// The class Secrets that hold credentials which their class does not overrule.
fn with_own_credentials<'a>(cx: &WorkerContext<'a>) -> Vec<ClassSecret<'a>> {
    let with_credentials = cx.objects.classes.iter().filter(|class| class.credentials_secret_ref.is_some());
    let overruled: HashSet<&str> = with_credentials.map(|class| class.secret_ref.name.as_str()).collect();
    let has_credentials = |values: &Secret| cx.quirks().identity_keys.iter().any(|key| values.value(key).is_some());
    let mut secrets = class_secrets(cx);
    secrets.retain(|secret| has_credentials(secret.values) && !overruled.contains(secret.name));
    secrets
}

fn class_secrets<'a>(cx: &WorkerContext<'a>) -> Vec<ClassSecret<'a>> {
    let mut secrets = Vec::new();
    for live in cx.objects.class_secrets.iter() {
        if let Some(values) = cx.objects.secret(&live.metadata.name) {
            secrets.push(ClassSecret { name: &live.metadata.name, object: live.raw, values });
        }
    }
    secrets
}

/// Sets the values that differ, and removes the other keys that are `ours`.
fn replace_values(
    object: &Value,
    live: &Secret,
    mut values: HashMap<String, Vec<u8>>,
    ours: impl Fn(&str) -> bool,
    reason: &str,
) -> Option<Change> {
    let stale: Vec<_> = live.keys().into_iter().filter(|key| ours(key) && !values.contains_key(*key)).collect();
    values.retain(|key, value| live.value(key) != Some(value));
    (!stale.is_empty() || !values.is_empty()).then(|| Change::patch_secret(object, values, &stale, reason))
}
