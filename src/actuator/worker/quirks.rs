//! The facts about a provider's machine objects that the generic code goes by.

use serde_json::Value;
use trowel_cloud::Kind;

pub struct Quirks {
    /// The keys of a credentials Secret that say who logs in. Older class Secrets hold a copy of them.
    pub identity_keys: &'static [&'static str],
    /// The keys that say where to log in. A credentials Secret may lack them.
    pub endpoint_keys: &'static [&'static str],
    /// The label that the Go extension's class Secrets have in place of the usual one.
    pub class_secret_label: Option<(&'static str, &'static str)>,
    pub failures: Phrases,
    /// Each field of a pool that can roll it, with a JSON pointer to where it shows in a MachineClass.
    /// This only names the causes in a plan. The pool hash decides whether a pool rolls.
    pub rolling_fields: &'static [(&'static str, &'static str)],
    /// The same for the fields that are spread over a MachineClass, so that no pointer leads to them.
    pub spread_rolling_fields: &'static [(&'static str, ReadFromClass)],
}

/// Gathers one field's value from a MachineClass.
pub type ReadFromClass = fn(&Value) -> Value;

/// What a failed machine's description means. MCM passes on only the cloud's text, so its words must decide.
///
/// The first row with a phrase in the description wins. Passing faults come first, so that nothing else in their
/// text can fail the Shoot. Phrases are in lower case.
pub struct Phrases(pub &'static [(Kind, &'static [&'static str])]);

impl Phrases {
    /// `None` if the description has none of the phrases.
    pub fn classify(&self, description: &str, cluster_name: &str) -> Option<Kind> {
        // A URL or the cluster's name may hold any word, so both are left out.
        let words = description.split_whitespace().filter(|word| !word.contains("://"));
        let text = Vec::from_iter(words).join(" ").replace(cluster_name, "").to_lowercase();
        self.0.iter().find(|(_, phrases)| phrases.iter().any(|phrase| text.contains(phrase))).map(|(kind, _)| *kind)
    }
}
