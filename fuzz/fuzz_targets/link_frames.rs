//! What an authenticated peer sends on a link.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_transports::fuzzing::link_frames(input));
