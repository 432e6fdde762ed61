//! libFuzzer's entry point, which feeds each input to the parsers.

#![no_main]

mod parsers;

libfuzzer_sys::fuzz_target!(|input: &[u8]| parsers::run(input));
