//! serde's complaints about a value, in the words of the people who write YAML and JSON.

/// What serde calls a type, and what a value of it must be.
const EXPECTED: [(&str, &str); 20] = [
    ("u8", "a whole number from 0 to 255"),
    ("u16", "a whole number from 0 to 65535"),
    ("u32", "a whole number from 0 to 4294967295"),
    ("u64", "a whole number of 0 or more"),
    ("usize", "a whole number of 0 or more"),
    ("i8", "a whole number from -128 to 127"),
    ("i16", "a whole number from -32768 to 32767"),
    ("i32", "a whole number from -2147483648 to 2147483647"),
    ("i64", "a whole number"),
    ("f32", "a number"),
    ("f64", "a number"),
    ("a boolean", "true or false"),
    ("a string", TEXT),
    ("a borrowed string", TEXT),
    ("string or map", TEXT),
    ("variant identifier", TEXT),
    ("a sequence", "a list"),
    ("a map", OBJECT),
    ("map with a single key", TEXT),
    ("unit", TEXT),
];
const TEXT: &str = "text";
const OBJECT: &str = "an object";

/// Rewords one of serde's messages. A message of any other form is returned as it is, because Trowel's own types
/// already write plain words.
pub fn plain(message: &str) -> String {
    // The value may hold anything, so the message is taken apart from its end.
    let Some((complaint, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    if let Some(value) = complaint.strip_prefix("unknown variant ") {
        return format!("must be {}, not {value}", expected.replace('`', ""));
    }
    let expected = expectation(expected);
    if complaint.starts_with("invalid length ") {
        return format!("must be {expected}, not a list");
    }
    let Some(value) = complaint.strip_prefix("invalid type: ").or(complaint.strip_prefix("invalid value: ")) else {
        return message.to_owned();
    };
    let is_unquoted = ["integer", "floating point", "boolean"].iter().any(|kind| value.starts_with(kind));
    let advice = if is_unquoted && expected == TEXT { "; put it in quotes" } else { "" };
    format!("must be {expected}, not {}{advice}", found(value))
}

fn expectation(expected: &str) -> &str {
    if let Some((_, words)) = EXPECTED.iter().find(|(name, _)| *name == expected) {
        words
    } else if expected.starts_with("a nonzero u") {
        "a whole number of 1 or more"
    } else if expected.starts_with("struct ") {
        OBJECT
    } else if expected.starts_with("enum ") {
        TEXT
    } else if expected.starts_with("a tuple") || expected.starts_with("an array") {
        "a list"
    } else {
        expected
    }
}

fn found(value: &str) -> String {
    if let Some(quoted) = value.strip_prefix("string ") {
        return format!("the text {quoted}");
    }
    match value {
        "sequence" => "a list",
        "map" => OBJECT,
        "null" | "unit value" => "empty",
        // As in "integer `3`".
        _ => value.split('`').nth(1).unwrap_or(value),
    }
    .to_owned()
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, num::NonZeroUsize};

    use proptest::{prelude::*, test_runner::RngSeed};
    use serde::Deserialize;
    use serde_json::{Value, json};

    use crate::json::{decode, tests::objects};

    #[derive(Debug, Deserialize)]
    enum Strategy {
        Roll,
        Stay,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is only decoded")]
    struct Pool {
        a: u32,
        b: Option<Strategy>,
        c: BTreeMap<String, Vec<bool>>,
    }

    fn cause<T: serde::de::DeserializeOwned + std::fmt::Debug>(value: Value) -> String {
        decode::<T>("", &value).unwrap_err().cause
    }

    #[test]
    fn a_cause_says_what_the_value_must_be_and_what_it_is() {
        let whole = "must be a whole number from 0 to 4294967295, not";
        assert_eq!(cause::<u32>(json!("two, expected u8")), format!("{whole} the text \"two, expected u8\""));
        assert_eq!(cause::<u32>(json!(-1)), format!("{whole} -1"));
        assert_eq!(cause::<NonZeroUsize>(json!(0)), "must be a whole number of 1 or more, not 0");
        assert_eq!(cause::<String>(json!(24.4)), "must be text, not 24.4; put it in quotes");
        assert_eq!(cause::<Vec<String>>(json!({})), "must be a list, not an object");
        assert_eq!(cause::<Pool>(json!([])), "must be an object, not a list");
        assert_eq!(cause::<bool>(Value::Null), "must be true or false, not empty");
        assert_eq!(cause::<Strategy>(json!("Rol")), "must be Roll or Stay, not `Rol`");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_cause_speaks_of_rusts_types(object in objects()) {
            let causes = [
                decode::<Pool>("", &object).err(),
                decode::<Pool>("", &object["a"]).err(),
                decode::<Strategy>("", &object["b"]).err(),
                decode::<BTreeMap<String, Vec<bool>>>("", &object["c"]).err(),
            ];
            for error in causes.into_iter().flatten() {
                let words = ["u32", "struct", "Pool", "enum", "variant", "sequence", "expected", "unit value"];
                prop_assert!(!words.iter().any(|word| error.cause.contains(word)), "{}", error);
            }
        }
    }
}
