//! What a stranger says to a relay.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_transports::fuzzing::relay_hello(input));
