//! Runs the fuzzer's checks on its seeds, so that they hold without libFuzzer too.

#[path = "../fuzz/parsers.rs"]
mod parsers;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_seed_with_a_byte_changed_shows_a_fault(place in any::<Index>(), byte in any::<u8>()) {
        for seed in include_str!("../fuzz/seeds.txt").lines() {
            let mut input = seed.as_bytes().to_vec();
            parsers::run(&input);
            input[1 + place.index(seed.len() - 1)] = byte;
            parsers::run(&input);
        }
    }
}
