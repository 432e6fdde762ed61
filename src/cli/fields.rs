//! Finds the misspelt fields of a manifest. On a seed the API server does that, but a file has nobody else.

use std::sync::LazyLock;

use serde_json::{Map, Value};
use trowel_api::{
    Actuator, KUBERMATIC_API_VERSIONS,
    json::{FieldError, text_at},
};

use super::{documents::Document, terminal::warn};

/// The known fields of each kind. The file explains its own form.
static FIELDS: LazyLock<Value> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("fields.yaml")).expect("fields.yaml is YAML"));

const ANY_OTHER: &str = "*";
/// Only so many mistakes are named, because finding the line of each one parses its file again.
const MAX_NAMED: usize = 10;

/// The fields of one object that are not in `fields.yaml`.
#[derive(Default)]
struct Unknown {
    mistakes: Vec<FieldError>,
    /// Those that are probably real, but of another version of Gardener or Kubermatic.
    of_other_versions: Vec<FieldError>,
}

struct Search<'a> {
    provider: &'a str,
    may_be_of_another_version: bool,
    unknown: Unknown,
}

/// Names several misspelt fields at once, so that they can be mended in one go.
pub fn check(documents: &[Document]) -> anyhow::Result<()> {
    let mut mistakes = Vec::new();
    for document in documents {
        let unknown = unknown(&document.value);
        for error in unknown.mistakes.iter().take(MAX_NAMED - mistakes.len()) {
            mistakes.push(format!("{}: {error}", document.locate(&error.field)));
        }
        for error in &unknown.of_other_versions {
            warn(&format!("{}: {error}", document.source));
        }
    }
    anyhow::ensure!(mistakes.is_empty(), "{}", mistakes.join("; "));
    Ok(())
}

fn unknown(object: &Value) -> Unknown {
    let [todays_version, older_version] = KUBERMATIC_API_VERSIONS;
    let kind = text_at(object, "/kind");
    let is_checked = match kind {
        "Secret" | "ControllerConfiguration" => true,
        "Shoot" | "CloudProfile" => object["apiVersion"] == trowel_gardener::garden::API_VERSION,
        "Seed" => object["apiVersion"] == todays_version,
        _ => Actuator::of(object).is_some(),
    };
    // Only an API server gives a resourceVersion, and it has checked the fields against its own version.
    let is_from_a_seed = object["metadata"]["resourceVersion"].is_string();
    let mut search = Search {
        provider: text_at(object, "/spec/type"),
        may_be_of_another_version: is_from_a_seed || object["apiVersion"] == older_version,
        unknown: Unknown::default(),
    };
    if is_checked {
        search.visit("", object, &FIELDS[kind]);
    }
    search.unknown
}

/// The name that was probably meant, if one is within a typing mistake or two.
pub fn nearest<'a>(written: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let length = written.chars().count();
    let most_slips = if length > 6 { 2 } else { 1 };
    let written = written.to_lowercase();
    let candidates = names.filter(|name| name.len().abs_diff(length) <= most_slips);
    let (slips, name) = candidates.map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name)).min()?;
    (slips <= most_slips).then_some(name)
}

impl Search<'_> {
    fn visit(&mut self, path: &str, value: &Value, known: &Value) {
        let Some(known_fields) = known.as_object() else { return };
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.visit(&format!("{path}[{index}]"), item, known);
        }
        for (name, inner) in value.as_object().into_iter().flatten() {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            self.visit_field(path, name, inner, known_fields);
        }
    }

    fn visit_field(&mut self, path: String, name: &str, value: &Value, known: &Map<String, Value>) {
        let names = || known.keys().map(String::as_str).filter(|name| *name != ANY_OTHER && !name.contains(' '));
        if names().any(|known| known == name) {
            let below = known.get(&format!("{name} {}", self.provider)).unwrap_or(&known[name]);
            self.visit(&path, value, below);
        } else if let Some(meant) = nearest(name, names()) {
            self.unknown.mistakes.push(FieldError::new(path, format!("is not a known field (did you mean {meant}?)")));
        } else if let Some(below) = known.get(ANY_OTHER) {
            self.visit(&path, value, below);
        } else if self.may_be_of_another_version {
            self.unknown.of_other_versions.push(FieldError::new(path, "is not a known field, and has no effect here"));
        } else {
            self.unknown.mistakes.push(FieldError::new(path, "is not a known field"));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_pools_field_with_one_more_letter_is_named(choice: prop::sample::Index, at: prop::sample::Index, letter in "[qxzé]") {
            let known = FIELDS["Worker"]["spec"]["pools"].as_object().unwrap();
            let mut name = choice.get(&Vec::from_iter(known.keys().filter(|name| !name.contains(' ')))).to_string();
            name.insert_str(at.index(name.len()), &letter);
            let worker = json!({"kind": "Worker", "metadata": {"resourceVersion": "1"}, "spec": {"pools": [{&name: 1}]}});
            let named = Vec::from_iter(unknown(&worker).mistakes.into_iter().map(|mistake| mistake.field));
            prop_assert_eq!(named, [format!("spec.pools[0].{name}")]);
        }
    }
}
