//! `-l`: a label selector, written as for kubectl.

use std::str::FromStr;

use serde_json::Value;

/// All of its requirements must hold. An empty one matches everything.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    text: String,
    requirements: Vec<(String, Test)>,
}

#[derive(Clone, Debug)]
enum Test {
    Exists,
    IsAbsent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.requirements.iter().all(|(key, test)| test.holds(&object["metadata"]["labels"][key]))
    }

    pub fn matches_nothing(&self) -> anyhow::Error {
        anyhow::anyhow!("no Infrastructure, Worker or Kubermatic Cluster matches -l {}", self.text)
    }
}

impl Test {
    fn holds(&self, label: &Value) -> bool {
        // In a file, a label such as `tier: 1` may lack its quotes.
        let text = match label {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let number = text.as_ref().and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::Exists => text.is_some(),
            Self::IsAbsent => text.is_none(),
            Self::In(values) => text.is_some_and(|text| values.contains(&text)),
            Self::NotIn(values) => text.is_none_or(|text| !values.contains(&text)),
            Self::Above(limit) => number.is_some_and(|number| number > *limit),
            Self::Below(limit) => number.is_some_and(|number| number < *limit),
        }
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut is_in_set = false;
        let parts = text.split(|c| {
            is_in_set = c == '(' || (is_in_set && c != ')');
            c == ',' && !is_in_set
        });
        let requirements = parts.map(str::trim).map(|part| {
            requirement(part).ok_or_else(|| {
                format!("{part:?} is none of key, !key, key=value, key!=value, key in (a,b) and key notin (a,b)")
            })
        });
        Ok(Self { text: text.to_owned(), requirements: requirements.collect::<Result<_, _>>()? })
    }
}

fn requirement(text: &str) -> Option<(String, Test)> {
    let is_negated = text.starts_with('!');
    let text = text.strip_prefix('!').unwrap_or(text).trim_start();
    let (key, rest) = text.split_at(text.find(|c| !is_label_character(c) && c != '/').unwrap_or(text.len()));
    let rest = rest.trim_start();
    if key.is_empty() || (is_negated && !rest.is_empty()) {
        return None;
    }
    let test = if is_negated {
        Test::IsAbsent
    } else if rest.is_empty() {
        Test::Exists
    } else if let Some(text) = rest.strip_prefix("!=") {
        Test::NotIn(vec![value(text)?])
    } else if let Some(text) = rest.strip_prefix("==").or(rest.strip_prefix('=')) {
        Test::In(vec![value(text)?])
    } else if let Some(text) = rest.strip_prefix('>') {
        Test::Above(text.trim().parse().ok()?)
    } else if let Some(text) = rest.strip_prefix('<') {
        Test::Below(text.trim().parse().ok()?)
    } else if let Some(text) = rest.strip_prefix("notin") {
        Test::NotIn(set(text)?)
    } else {
        Test::In(set(rest.strip_prefix("in")?)?)
    };
    Some((key.to_owned(), test))
}

fn set(text: &str) -> Option<Vec<String>> {
    text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect()
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    text.chars().all(is_label_character).then(|| text.to_owned())
}

fn is_label_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn matches(selector: &str, labels: &Value) -> bool {
        selector.parse::<Selector>().unwrap().matches(&json!({"metadata": {"labels": labels}}))
    }

    #[test]
    fn each_form_means_what_it_means_to_kubectl() {
        let labels = json!({"example.com/env": "prod", "tier": "2", "empty": ""});
        for selector in ["", "tier", "!zone", "example.com/env==prod", "zone!=a", "tier in (1, 2), empty=", "tier>1"] {
            assert!(matches(selector, &labels), "{selector}");
        }
        for selector in ["zone", "! tier", "zone=", "tier = 2,zone", "tier notin(2,3)", "tier<2", "empty>0"] {
            assert!(!matches(selector, &labels), "{selector}");
        }
        for selector in ["=a", "a,", "a b", "!a=b", "a in (b", "a in b", "a=b c", "a:b", "a>b", "a===b"] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_requirement_and_its_opposite_never_agree(
            labels in prop::collection::btree_map("[ab]", "[xy]?", 0..3), key in "[ab]", set in "[xy](,[xy])?",
            junk in "[a!=(), éin<]{0,10}",
        ) {
            let labels = json!(labels);
            prop_assert_ne!(matches(&format!("{key} in ({set})"), &labels), matches(&format!("{key} notin ({set})"), &labels));
            prop_assert_ne!(matches(&key, &labels), matches(&format!("!{key}"), &labels));
            prop_assert!(junk.parse::<Selector>().err().is_none_or(|error| error.contains("is none of")));
        }
    }
}
