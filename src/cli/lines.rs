//! Finds the line of a field in a manifest. The file is parsed again for that, and only then.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// A value's fields or, by their numbers, its items. A scalar has none.
struct Node(BTreeMap<String, Child>);

struct Child {
    line: u64,
    node: Node,
}

/// The line of a field, such as `spec.pools[0].name`, in the document that begins at line `start`. If the field is
/// absent, the line of what should hold it.
pub fn of_field(text: &str, start: u64, field: &str) -> Option<u64> {
    let documents: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(text, super::yaml::options()).ok()?;
    let mut node = &documents.iter().find(|document| document.defined.line() == start)?.value;
    let mut line = start;
    for key in field.split(['.', '[', ']']).filter(|key| !key.is_empty()) {
        let Some(child) = node.0.get(key) else { break };
        line = child.line;
        node = &child.node;
    }
    Some(line)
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
            self.0.insert(self.0.len().to_string(), Child { line: item.defined.line(), node: item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Node, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Node>()? {
            self.0.insert(key.value, Child { line: key.defined.line(), node: value });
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
        let fields = ["spec.pools[1].maximum", "spec.type", "spec.pools[1].zones", "status"];
        assert_eq!(fields.map(|field| of_field(TEXT, 4, field)), [Some(9), Some(10), Some(8), Some(4)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_line_is_within_the_document(field in "spec\\.(pools|type|\\[[0-2]?\\]?|\\.|name|é){0,5}") {
            prop_assert!(of_field(TEXT, 4, &field).is_some_and(|line| (5..=10).contains(&line)));
        }
    }
}
