//! A whole share against the model of what always holds.

#![no_main]

#[path = "../../engine/tests/model/invariants.rs"]
mod invariants;
#[path = "../../engine/tests/model/script.rs"]
mod script;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| invariants::check(choices));
