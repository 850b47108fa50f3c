//! Compression between two links, on connections of a given speed.

use fastrand::Rng;

use super::compress::{Compressor, Effort};
use super::tests::{GUEST, HOST, Pair};
use super::*;

const MEGABYTE: usize = 1 << 20;
/// In bytes a second.
const SLOW: f64 = 2.5e6;
const FAST: f64 = 1e9;

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn text() -> Vec<u8> {
    b"Sixteen letters\n".repeat(MEGABYTE / 16)
}

/// Carries `message` to the guest at `rate`, and returns how many bytes that took.
fn carry(pair: &mut Pair, message: &[u8], rate: f64) -> usize {
    pair.link(HOST).send(Bytes::copy_from_slice(message));
    let mut total = 0;
    while let count @ 1.. = pair.transmit(HOST) {
        total += count;
        pair.now += Duration::from_secs_f64(count as f64 / rate);
        pair.deliver(GUEST, usize::MAX);
        pair.read(GUEST);
        pair.transmit(GUEST);
        pair.deliver(HOST, usize::MAX);
    }
    assert!(std::mem::take(&mut pair.ends[GUEST].got) == message);
    total
}

fn violation(pair: &mut Pair, compressed: Bytes) -> String {
    pair.ends[HOST].link.handle_frame(Frame::Compressed(compressed), pair.now);
    pair.link(HOST).ended().expect("the session ended").to_string()
}

#[test]
fn a_slow_connection_is_compressed_from_the_first_message_and_seldom_sampled() {
    let mut pair = Pair::compressing(WINDOW);
    // With the noise, it takes the connection some time even when it is compressed.
    let message = [text(), noise(MEGABYTE)].concat();
    let is_sampled = |pair: &mut Pair| carry(pair, &message, SLOW) > MEGABYTE + 60_000;
    assert_eq!([(); 5].map(|()| is_sampled(&mut pair)), [false; 5]);
    pair.now += Duration::from_secs(60);
    assert_eq!([(); 3].map(|()| is_sampled(&mut pair)), [true, false, false]);
}

#[test]
fn compression_follows_the_speed_of_the_connection() {
    let mut pair = Pair::compressing(WINDOW);
    let compressed = |pair: &mut Pair, rate| [(); 5].map(|()| carry(pair, &text(), rate) < MEGABYTE / 2);
    assert_eq!(compressed(&mut pair, FAST), [true, false, false, false, false]);
    assert_eq!(compressed(&mut pair, SLOW), [false, false, false, true, true]);
    assert_eq!(compressed(&mut pair, FAST), [true; 5]);
    pair.now += Duration::from_secs(60);
    assert_eq!(compressed(&mut pair, FAST), [false; 5]);
}

#[test]
fn only_a_connection_that_falls_far_behind_gets_thorough_compression() {
    let mut pair = Pair::compressing(WINDOW);
    let efforts = [SLOW, 30e6, 30e6, SLOW].map(|rate| {
        carry(&mut pair, &noise(MEGABYTE), rate);
        pair.link(HOST).wire.as_ref().unwrap().data.speed.effort()
    });
    assert_eq!(efforts, [Effort::Thorough, Effort::Quick, Effort::Quick, Effort::Thorough]);
}

#[test]
fn a_round_trip_that_was_measured_too_long_does_not_make_a_slow_connection_fast() {
    let mut pair = Pair::compressing(WINDOW);
    let speed = &mut pair.link(HOST).wire.as_mut().unwrap().data.speed;
    *speed = speed::Speed::default();
    speed.handle_round_trip(Some(Duration::from_millis(100)));
    assert!((0..4).all(|_| carry(&mut pair, &text(), SLOW) < MEGABYTE / 15));
}

#[test]
fn nothing_is_compressed_on_loopback_or_without_agreement() {
    let mut pair = Pair::compressing(WINDOW);
    pair.link(HOST).assume_fast();
    assert!(carry(&mut pair, &text(), FAST) > MEGABYTE);

    let mut pair = Pair::granting(WINDOW);
    assert!(carry(&mut pair, &text(), SLOW) > MEGABYTE);
    assert!(
        violation(&mut pair, Compressor::new(1, 10, Effort::Quick).compress(b"a")).contains("not agreed")
    );
}

#[test]
fn incompressible_data_grows_by_less_than_a_thousandth() {
    assert!(carry(&mut Pair::compressing(WINDOW), &noise(MEGABYTE), SLOW) < MEGABYTE + MEGABYTE / 1000);
}

#[test]
fn a_file_that_is_twice_in_one_message_is_sent_once() {
    for length in [100_000, 3 * MEGABYTE] {
        let size = carry(&mut Pair::compressing(WINDOW), &noise(length).repeat(2), SLOW);
        assert!(size < length + length / 50, "{size} for {length}");
    }
    for length in [100_000, MEGABYTE / 2, 3 * MEGABYTE] {
        let size = Compressor::new(2 * length, 23, Effort::Quick).compress(&noise(length).repeat(2)).len();
        assert!(size < length + length / 50, "{size} for {length}, quickly");
    }
}

#[test]
fn messages_that_are_queued_together_share_no_history() {
    let (mut pair, secret) = (Pair::compressing(WINDOW), Bytes::from(noise(10_000)));
    for message in [secret.slice(..1000), secret.clone(), secret.clone()] {
        pair.link(HOST).send(message);
    }
    assert!((0..5).map(|_| pair.transmit(HOST)).sum::<usize>() > 21_000);
}

#[test]
fn a_message_larger_than_the_credit_waits_for_it() {
    let mut pair = Pair::compressing(32 << 10);
    pair.link(GUEST).send(text().into());
    pair.settle();
    assert_eq!(pair.link(GUEST).backlog(), MEGABYTE - (32 << 10));
    pair.drain();
    assert!(pair.ends[HOST].got == text());
}

#[test]
fn nothing_expands_past_the_credit_or_the_window() {
    let zeros = vec![0; 16 * MEGABYTE];
    let compressed = |window_log| Compressor::new(zeros.len(), window_log, Effort::Quick).compress(&zeros);
    for (compressed, cause) in [
        (compressed(18), "more data than its credit"),
        (compressed(19), "too large a window"),
        (Bytes::from_static(b"not Zstandard"), "damaged"),
        (Compressor::new(1, 10, Effort::Quick).compress(b"a").repeat(2).into(), "bytes after"),
    ] {
        let mut pair = Pair::compressing(MEGABYTE as u64);
        assert!(violation(&mut pair, compressed).contains(cause), "{cause}");
        pair.read(HOST);
        assert!(pair.ends[HOST].got.len() <= MEGABYTE);
    }
}
