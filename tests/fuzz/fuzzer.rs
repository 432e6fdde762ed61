#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| trowel_cloud::fuzz::run(input));
