//! Finds the line of the field that a message is about. The file is parsed again for that, and only then.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// A value's fields or, by their numbers, its items. A scalar has none.
struct Node(BTreeMap<String, (u64, Node)>);

/// In the document that begins at `start`: the line of the field that the message names or, if that is
/// absent, of what should hold it.
pub fn of_field(text: &str, start: u64, message: &str) -> Option<u64> {
    let documents: Vec<Spanned<Node>> =
        serde_saphyr::from_multiple_with_options(text, super::documents::options()).ok()?;
    let (mut line, mut node) = (start, &documents.iter().find(|document| document.defined.line() == start)?.value);
    for key in field_in(message)?.split(['.', '[', ']']).filter(|key| !key.is_empty()) {
        let Some((below, inner)) = node.0.get(key) else { break };
        (line, node) = (*below, inner);
    }
    Some(line)
}

/// The first that is the object's own, and not one of its Shoot, Seed or CloudProfile.
fn field_in(message: &str) -> Option<&str> {
    let words = Vec::from_iter([""].into_iter().chain(message.split(' ')));
    words
        .windows(2)
        .filter(|pair| !["Shoot", "Seed", "CloudProfile"].iter().any(|other| pair[0].starts_with(other)))
        .find_map(|pair| {
            let word = pair[1].trim_end_matches([':', ',', ';']);
            let word = ["infrastructure.", "worker.", "cluster."]
                .iter()
                .find_map(|root| word.strip_prefix(root))
                .unwrap_or(word);
            ["spec.", "metadata.", "status."].iter().any(|root| word.starts_with(root)).then_some(word)
        })
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Node(BTreeMap::new()))
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?),)*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Node, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Node {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none(),
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Node, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Node>>()? {
            self.0.insert(self.0.len().to_string(), (item.defined.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Node, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Node>()? {
            self.0.insert(key.value, (key.defined.line(), value));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const TEXT: &str =
        "a: 1\n---\n# note\nkind: W\nspec:\n  pools:\n    - name: a\n    - name: b\n      maximum: ~\n  type: t\n";

    #[test]
    fn a_field_is_found_or_else_what_should_hold_it() {
        let messages = [
            "spec.pools[1].maximum: no",
            "x: worker.spec.type: no",
            "check spec.pools[1].zones",
            "Shoot spec.type: no",
        ];
        assert_eq!(messages.map(|message| of_field(TEXT, 4, message)), [Some(9), Some(10), Some(8), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_line_is_within_the_document(message in "(\\PC{0,5} )?spec\\.(pools|type|\\[[0-2]?\\]?|\\.|name|é){0,5}") {
            prop_assert!(of_field(TEXT, 4, &message).is_some_and(|line| (5..=10).contains(&line)));
        }
    }
}
