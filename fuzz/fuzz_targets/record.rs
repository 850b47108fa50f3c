//! A host's record, sealed or opened.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_transports::fuzzing::record(input));
