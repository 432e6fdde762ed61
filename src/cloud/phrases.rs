//! What a failed machine's description means. MCM passes on only text, so words must decide.

use crate::Kind;

/// The first row with a phrase in the description decides. A passing fault comes first, so that
/// whatever else its text holds cannot fail the Shoot. Phrases are in lower case.
pub struct Phrases(pub(crate) &'static [(Kind, &'static [&'static str])]);

impl Phrases {
    /// `None` if the description says nothing that we know.
    pub fn classify(&self, description: &str, cluster_name: &str) -> Option<Kind> {
        // URLs and names are anybody's words.
        let words = description.split_whitespace().filter(|word| !word.contains("://"));
        let text = Vec::from_iter(words).join(" ").replace(cluster_name, "").to_lowercase();
        self.0.iter().find(|(_, phrases)| phrases.iter().any(|phrase| text.contains(phrase))).map(|(kind, _)| *kind)
    }
}
