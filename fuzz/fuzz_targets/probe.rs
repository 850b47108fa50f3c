//! A datagram that reaches the QUIC socket and is not QUIC.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_transports::fuzzing::probe(input));
