//! The Firewalls that are saved in an Infrastructure's `status.state`, for a migration.
//!
//! The format is the Go extension's: `{"firewalls": [<one YAML document>, …]}`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trowel_api::{
    LAST_APPLIED, is_deleting,
    json::{MAX_DEPTH, within_limits},
    names, patch,
};

use super::firewall::API_VERSION;

/// The distance of a firewall that gets no traffic. A Firewall that is being deleted is saved with it.
const LONGEST_DISTANCE: u64 = 8;

/// The limit for all documents together. One document has a few KiB.
const MAX_BYTES: usize = 1 << 20;

/// The saved Firewall objects, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedFirewalls(BTreeMap<String, Value>);

impl SavedFirewalls {
    /// The error quotes nothing, since what Go saved holds tokens.
    pub fn open(state: &Value) -> Result<Self, String> {
        if !state.is_null() && !state.is_object() {
            return Err("status.state is not a map".to_owned());
        }
        let entries = match state.get("firewalls").unwrap_or(&Value::Null) {
            Value::Null => &[][..],
            Value::Array(entries) => entries,
            _ => return Err("status.state.firewalls is not a list".to_owned()),
        };
        if entries.iter().filter_map(Value::as_str).map(str::len).sum::<usize>() > MAX_BYTES {
            return Err(format!("status.state.firewalls is larger than the limit of {} MiB", MAX_BYTES >> 20));
        }
        let mut firewalls = BTreeMap::new();
        for (index, entry) in entries.iter().enumerate() {
            let firewall = entry.as_str().and_then(parse).filter(|firewall| !names(firewall).1.is_empty());
            let firewall =
                firewall.ok_or_else(|| format!("status.state.firewalls[{index}] is not a Firewall in YAML"))?;
            firewalls.insert(names(&firewall).1.to_owned(), firewall);
        }
        Ok(Self(firewalls))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The object to create.
    pub fn get(&self, name: &str) -> Option<Value> {
        self.0.get(name).map(portable)
    }

    /// Adds these Firewalls, replacing any of the same name.
    pub fn with(mut self, firewalls: &[&Value]) -> Self {
        self.0.extend(firewalls.iter().map(|firewall| (names(firewall).1.to_owned(), portable(firewall))));
        self
    }

    /// The value of `firewalls`. JSON is YAML too.
    pub fn to_value(&self) -> Value {
        self.0.values().map(|firewall| portable(firewall).to_string()).collect()
    }
}

/// YAML aliases are refused: Go writes none, and with them a short document could fill the memory.
fn parse(text: &str) -> Option<Value> {
    let options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_aliases: 0 } };
    match serde_json::from_str(text) {
        Ok(firewall) => within_limits(text.as_bytes()).ok().map(|()| firewall),
        Err(_) => serde_saphyr::from_str_with_options(text, options).ok(),
    }
}

/// Without what belongs to one API server, and without the user data: they hold tokens, and only
/// the allocation of a machine reads them.
fn portable(firewall: &Value) -> Value {
    let metadata = ["namespace", "name", "labels", "annotations", "finalizers"]
        .map(|key| (key, firewall["metadata"][key].clone()));
    let mut kept = json!({
        "apiVersion": API_VERSION,
        "kind": "Firewall",
        "metadata": Value::from_iter(metadata),
        "distance": if is_deleting(firewall) { LONGEST_DISTANCE } else { firewall["distance"].as_u64().unwrap_or(0) },
        "spec": firewall["spec"],
    });
    let annotations = json!({LAST_APPLIED: null});
    patch::apply(&mut kept, &json!({"metadata": {"annotations": annotations}, "spec": {"userdata": null}}));
    patch::pruned(&kept)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_saved_opens_unchanged_and_without_user_data(name in "[a-z]{1,5}", note in any::<String>()) {
            let firewall = json!({"metadata": {"name": name, "annotations": {"a": note}}, "spec": {"size": "s", "userdata": "TOKEN-1"}});
            let saved = SavedFirewalls::default().with(&[&firewall]);
            prop_assert!(!saved.to_value().to_string().contains("TOKEN-1"));
            prop_assert_eq!(SavedFirewalls::open(&json!({"firewalls": saved.to_value()})), Ok(saved));
        }

        #[test]
        fn any_text_opens_or_is_refused_without_a_quote(text in "(metadata: ?\\{name: ?a\\}\n)?[-a{}\\[\\]:,&*! \n]{0,16}") {
            match SavedFirewalls::open(&json!({"firewalls": [text]})) {
                Ok(saved) => prop_assert!(saved.get("a").is_some()),
                Err(error) => prop_assert_eq!(error, "status.state.firewalls[0] is not a Firewall in YAML"),
            }
        }
    }

    #[test]
    fn a_state_that_would_swell_or_not_cross_the_wire_is_refused() {
        let opens = |spec: &str, copies| {
            let document = format!(r#"{{"metadata": {{"name": "f"}}, "spec": {spec}}}"#);
            SavedFirewalls::open(&json!({"firewalls": vec![document; copies]})).is_ok()
        };
        assert!(opens("[a, a]", 1) && !opens("[&a a, *a]", 1));
        assert!(!opens(&("[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH)), 1));
        assert!(opens("1", 1000) && !opens("1", MAX_BYTES / 32));
    }
}
