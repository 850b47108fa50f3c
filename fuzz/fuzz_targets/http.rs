//! What a remote server answers, and what a client sends to `--listen`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_http::fuzzing::check(input));
