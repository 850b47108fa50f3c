//! The engine under any role and rules, against the model of what always holds.

#![no_main]

#[path = "../../engine/tests/model/invariants.rs"]
mod invariants;
#[path = "../../engine/tests/model/script.rs"]
mod script;
#[path = "../../engine/tests/model/spec.rs"]
mod spec;
#[path = "../../engine/tests/model/steps.rs"]
mod steps;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| drop(steps::check(choices)));
