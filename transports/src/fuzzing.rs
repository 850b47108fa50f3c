//! The parsers of outside bytes, each wrapped in the claims that must hold for any input. The fuzz targets
//! and the seeded tests both call these.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};

use crate::discovery::bencode::Value;
use crate::discovery::krpc::Reply;
use crate::discovery::record::{MAX_ADDRESSES, Record};
use crate::discovery::rendezvous::{HostKeys, MAX_GUEST_ADDRESSES, PunchRequest, read_mailbox};
use crate::link::{Decoder, Frame, Link, Side, Violation, Welcome};
use crate::nat::HOP_LIMITS;
use crate::nat::probe::Prober;
use crate::relay::message::Message;
use crate::{Identity, Ticket};

static KEYS: LazyLock<HostKeys> = LazyLock::new(HostKeys::generate);
static TICKET: LazyLock<Ticket> = LazyLock::new(|| Identity::generate().ticket());
const WELCOME: Welcome = Welcome {
    secret: [0; 32],
    received: 0,
    max_message: 0,
    resume_window: Duration::from_secs(5),
    receive_window: 1000,
    compression: true,
};

/// A record is bounded, means the same when written again, and cannot be made up without the ticket.
pub fn record(input: &[u8]) {
    assert_eq!(Record::open(&TICKET, input), None);
    if let Some(record) = Record::decode(input) {
        assert!(record.addresses.len() <= MAX_ADDRESSES);
        assert_eq!(Record::decode(&record.encode()), Some(record));
    }
}

/// No datagram passes for a probe, a mailbox or a punch request without the keys. A request is bounded,
/// and means the same when written again.
pub fn probe(input: &[u8]) {
    assert_eq!(Prober::new(&KEYS.public, Side::Guest).recognise(input), None);
    assert!(read_mailbox(input).iter().all(|sealed| KEYS.open(sealed).is_none()));
    if let Some(request) = PunchRequest::decode(input) {
        assert!(request.addresses.len() <= MAX_GUEST_ADDRESSES && request.mappings.len() <= HOP_LIMITS.len());
        assert_eq!(PunchRequest::decode(&request.encode()), Some(request));
    }
    let reply = Reply(Value(input));
    let _ = (reply.is_success(), reply.is_conflict(), reply.seen_as(), reply.token());
    let _ = (reply.id(), reply.nodes().count());
    assert_eq!(reply.item(&KEYS.public.mailbox_key().verifying_key()), None);
}

/// A message to or from a relay means the same when written again.
pub fn relay_hello(input: &[u8]) {
    if let Some(message) = Message::decode(input) {
        assert_eq!(Message::decode(&message.encode()), Some(message));
    }
}

/// Frames do not depend on how their bytes were cut, and whatever they are, a link answers in valid frames.
pub fn link_frames(input: &[u8]) {
    let Some((cut, input)) = input.split_first() else { return };
    let frames = decode(input, usize::from(*cut).max(1));
    assert_eq!(frames, decode(input, usize::MAX));

    let mut now = Instant::now();
    let (mut link, mut out) = (Link::new(Side::Host, &WELCOME, now), VecDeque::new());
    for frame in frames {
        link.send(Bytes::from_static(b"answer"));
        link.poll_transmit(now, &mut out);
        match frame {
            Ok(Frame::Hello(hello)) => _ = hello.resume.map(|claim| link.handle_claim(&claim, now)),
            Ok(frame) => link.handle_frame(frame, now),
            Err(violation) => link.handle_violation(violation),
        }
        now += Duration::from_millis(u64::from(*cut) * 50);
        link.handle_timeout(now);
        assert!(link.poll_timeout().is_none_or(|deadline| deadline > now));
        link.poll_data();
    }
    assert!(decode(&Vec::from(out).concat(), usize::MAX).iter().all(Result::is_ok));
}

/// The frames of `input` when it arrives in pieces of `size`, with neighbouring data joined.
fn decode(input: &[u8], size: usize) -> Vec<Result<Frame, Violation>> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for mut piece in input.chunks(size).map(Bytes::copy_from_slice) {
        while let Some(frame) = decoder.next(&mut piece).transpose() {
            match (frames.last_mut(), frame) {
                (Some(Ok(Frame::Data(held))), Ok(Frame::Data(more)))
                | (Some(Ok(Frame::Compressed(held))), Ok(Frame::Compressed(more))) => {
                    let mut joined = BytesMut::from(std::mem::take(held));
                    joined.extend_from_slice(&more);
                    *held = joined.freeze();
                }
                (Some(Err(_)), _) => return frames,
                (_, frame) => frames.push(frame),
            }
        }
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CloseReason;

    #[test]
    fn damaged_input_breaks_no_claim() {
        let mut frames = BytesMut::from(&[3][..]);
        let close = Frame::Close(CloseReason::ServerEnded("status 1".into()));
        for frame in [
            Frame::Ping,
            Frame::Data("text".into()),
            // A Zstandard frame with one block: four times `z`.
            Frame::Compressed(Bytes::from_static(b"\x28\xb5\x2f\xfd\x20\x04\x23\0\0z")),
            Frame::Mark,
            Frame::Ack(6),
            Frame::Pong,
            close,
            Frame::Welcome(WELCOME),
        ] {
            frame.encode(&mut frames);
        }
        let addresses = vec!["192.0.2.1:9".parse().unwrap(), "[::1]:9".parse().unwrap()];
        let request = PunchRequest {
            guest: [7; 8],
            record_seq: 5,
            mappings: Vec::new(),
            addresses: Vec::clone(&addresses),
        };
        let samples = [
            (link_frames as fn(&[u8]), frames.to_vec()),
            (record, Record { addresses, relay: Some("relay:1".into()), ..Record::default() }.encode()),
            (probe, b"d2:ip6:abcdef1:rd2:id2:xx3:seqi1e3:sig1:s5:token1:t1:v1:ve1:t4:mark1:y1:re".to_vec()),
            (probe, request.encode()),
            (relay_hello, Message::Call { slot: [7; 32], signature: [8; 64] }.encode()),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for (check, sample) in samples {
            for _ in 0..3000 {
                let mut damaged = sample.clone();
                for _ in 0..random.usize(..4) {
                    damaged[random.usize(..sample.len())] = random.u8(..) >> random.u8(..8);
                }
                damaged.truncate(random.usize(..sample.len() * 3));
                check(&damaged);
            }
        }
    }
}
