//! The parsers of outside bytes, wrapped in the claims that must hold for any input. The fuzz target and the seeded
//! test both call [`check`].
//!
//! An input is a series of packets with `--` on a line between them. A packet is a first line, headers, an empty line
//! and a body. Each is read as a remote server's response, and as a client's request to the listener.

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

use crate::Address;
use crate::message::Message;
use crate::oauth::Challenge;

pub(crate) struct Packet<'a> {
    /// A status, a path or a URL.
    pub start: String,
    pub headers: HeaderMap,
    pub body: &'a [u8],
}

/// Panics if a claim does not hold.
pub fn check(input: &[u8]) {
    let (mut packets, mut rest) = (Vec::new(), input);
    while !rest.is_empty() && packets.len() < 16 {
        let packet;
        (packet, rest) = split(rest, b"\n--\n");
        packets.push(Packet::read(packet));
    }
    for packet in &packets {
        check_address(&packet.start);
        // People paste these flags into a shell.
        assert!(!Challenge::read(&packet.headers).as_flag().contains(|it| "$`\\!%;&<>()'\n".contains(it)));
        Message::read_body(packet.body.into()).iter().flatten().for_each(|it| drop(check_line(&it.line)));
    }
    crate::client::fuzzing::check(&packets);
    crate::listener::fuzzing::check(&packets);
}

/// Whatever is passed on is one message on one line, so nobody can slip a second one past the engine.
pub(crate) fn check_line(line: &[u8]) -> Message {
    assert_eq!(memchr::memchr2(b'\n', b'\r', line), Some(line.len() - 1));
    let [message] =
        Message::read_line(line.to_vec().into()).expect("it is JSON-RPC").try_into().expect("no batch");
    message
}

fn check_address(text: &str) {
    assert!(
        Address::named_secrets(text)
            .into_iter()
            .all(|value| text[..value.start].ends_with('=') && text.get(value).is_some())
    );
    if let Ok(address) = Address::new(text, &[]) {
        address.secrets();
        assert!(address.url.username().is_empty() && address.url.password().is_none());
    }
}

impl<'a> Packet<'a> {
    fn read(text: &'a [u8]) -> Self {
        let (head, body) = split(text, b"\n\n");
        let mut lines = head.split(|byte| *byte == b'\n');
        let start = String::from_utf8_lossy(lines.next().unwrap_or_default()).into_owned();
        let header = |line| {
            let (name, value) = split(line, b": ");
            HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok())
        };
        Self { start, headers: lines.filter_map(header).take(100).collect(), body }
    }
}

fn split<'a>(text: &'a [u8], separator: &[u8]) -> (&'a [u8], &'a [u8]) {
    memchr::memmem::find(text, separator)
        .map_or((text, &[]), |at| (&text[..at], &text[at + separator.len()..]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn damaged_input_breaks_no_claim() {
        for seed in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/corpus/http")).unwrap()
        {
            let (sample, mut random) =
                (std::fs::read(seed.unwrap().path()).unwrap(), fastrand::Rng::with_seed(1));
            for _ in 0..300 {
                let mut damaged = sample.clone();
                for _ in 0..random.usize(..4) {
                    let bytes = [random.u8(..), b'\n', b'\r', sample[random.usize(..sample.len())]];
                    damaged[random.usize(..sample.len())] = bytes[random.usize(..bytes.len())];
                }
                super::check(&damaged);
            }
        }
    }
}
