//! A `providerConfig` as text, the way the API server sends it.

use std::sync::LazyLock;

use regex_lite::Regex;
use trowel_gardener::worker::{Pool, hash::as_served};

use crate::gardener::worker::config::WorkerConfig;

/// Each pattern with what takes its place. The Go extension cuts the text and does not parse it, so the last cut also
/// reaches into strings.
static CUTS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
    [
        // A node template that has nothing else.
        (r#""nodeTemplate":\{"virtualCapacity":\{[^{}]*\}\},?"#, ""),
        // After the capacity.
        (r#","virtualCapacity":\{[^{}]*\}"#, ""),
        // The comma that the first cut leaves if the template was the last field.
        (r", *\}", "}"),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("the pattern is fixed, and tested"), replacement))
});

/// One item, or none for a pool without a `providerConfig`.
pub fn whole(pool: &Pool) -> Vec<String> {
    if pool.provider_config.is_null() { Vec::new() } else { vec![as_served(&pool.provider_config)] }
}

/// Virtual capacity only informs the autoscaler, so it must not roll the pool.
pub fn without_virtual_capacity(pool: &Pool, config: &WorkerConfig) -> Vec<String> {
    let whole = whole(pool);
    if config.virtual_capacity().is_some() { whole.into_iter().map(cut).collect() } else { whole }
}

fn cut(text: String) -> String {
    CUTS.iter().fold(text, |text, (pattern, replacement)| pattern.replace_all(&text, *replacement).into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, option, prelude::*};
    use serde_json::json;
    use trowel_api::patch::without_nulls;

    use super::*;

    #[test]
    fn as_in_go_the_last_cut_reaches_into_strings_and_a_brace_in_a_key_stops_the_others() {
        assert_eq!(cut(r#"{"description":"a, }"}"#.to_owned()), r#"{"description":"a}"}"#);
        let odd = r#"{"nodeTemplate":{"virtualCapacity":{"a{":"1"}}}"#;
        assert_eq!(cut(odd.to_owned()), odd);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_cuts_give_the_text_of_the_config_that_never_had_a_virtual_capacity(
            capacity in option::of(btree_map("[a-z./]{1,9}", "[0-9]{1,3}(Gi)?", 0..3)),
            virtual_capacity in btree_map("[a-z./<\"]{1,9}", "[0-9]{1,3}", 0..3),
            before in option::of("[a-z,:\"\\\\]{0,9}|,\"virtualCapacity\":\\{\\}"),
            after in option::of(0..9000),
        ) {
            let text = |template| {
                let volume = after.map(|iops| json!({"iops": iops}));
                as_served(&without_nulls(&json!({"kind": before, "nodeTemplate": template, "volume": volume})))
            };
            let with = text(json!({"capacity": capacity, "virtualCapacity": virtual_capacity}));
            let without = text(json!(capacity.map(|capacity| json!({"capacity": capacity}))));
            prop_assert_eq!(cut(with), without);
        }
    }
}
