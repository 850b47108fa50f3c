//! The framer against `split`, and the JSON reader against `serde_json`.

#![no_main]

#[path = "../../engine/tests/model/framing.rs"]
mod framing;

libfuzzer_sys::fuzz_target!(|input: &[u8]| framing::check(input));
