//! Whether a connection is faster than the compressor.
//!
//! Socket and QUIC buffers take megabytes without blocking, so the sender cannot tell by writing. It times a
//! *sample* instead: a run of uncompressed bytes and then a mark, which the peer acknowledges on arrival.
//! Compressed bytes would not do, since they leave no faster than the compressor makes them.
//!
//! On a fast connection every large message is a sample. On a slow one a sample costs time, so it is short and rare.

use std::time::{Duration, Instant};

/// About what the compressor takes in, in bytes a second.
const FAST: f64 = 50e6;
/// The length of a sample on a slow connection, and the least on a fast one.
const SHORT_SAMPLE: usize = 64 << 10;
const LONG_SAMPLE: usize = 1 << 20;
/// After a slow sample, the next waits this many times as long as that one took. So they cost at most 1%.
const PAUSE: u32 = 100;
/// Slow samples in a row that it takes to disbelieve a long run of fast ones. One may be a busy processor.
const MAX_CONFIDENCE: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Speed {
    /// How many slow samples it would take to start compressing. A new connection counts as slow.
    confidence: u8,
    sample: Option<Sample>,
    /// On a slow connection, when the next sample may begin. `None` before the first large message.
    next_sample: Option<Instant>,
    least_round_trip: Option<Duration>,
}

#[derive(Debug)]
struct Sample {
    began: Instant,
    length: usize,
    /// At zero, the mark has been sent.
    unsent: usize,
}

impl Speed {
    pub fn assume_fast(&mut self) {
        self.confidence = MAX_CONFIDENCE;
    }

    /// How many of the next `length` bytes, all of one message, go uncompressed. With none, all are compressed.
    pub fn plan(&mut self, length: usize, now: Instant) -> usize {
        let is_fast = self.confidence > 0;
        if self.sample.is_none() && length >= SHORT_SAMPLE {
            // The first large message is not held up by a sample.
            let is_due = self.next_sample.is_some_and(|at| at <= now);
            self.next_sample.get_or_insert(now);
            let length = length.min(if is_fast { LONG_SAMPLE } else { SHORT_SAMPLE });
            self.sample = (is_fast || is_due).then_some(Sample { began: now, length, unsent: length });
        }
        match &self.sample {
            Some(sample) if sample.unsent > 0 => sample.unsent,
            _ if is_fast => length,
            _ => 0,
        }
    }

    /// Counts uncompressed bytes that were sent. Returns whether a mark is to follow them.
    pub fn handle_sent(&mut self, count: usize) -> bool {
        self.sample.as_mut().filter(|sample| sample.unsent > 0).is_some_and(|sample| {
            sample.unsent = sample.unsent.saturating_sub(count);
            sample.unsent == 0
        })
    }

    /// A ping may have waited behind data, so only the least round trip is the path's own.
    pub fn handle_round_trip(&mut self, round_trip: Option<Duration>) {
        self.least_round_trip = self.least_round_trip.into_iter().chain(round_trip).min();
    }

    pub fn handle_mark_ack(&mut self, now: Instant) {
        let Some(sample) = self.sample.take_if(|sample| sample.unsent == 0) else { return };
        let elapsed = now - sample.began;
        // The round trip may have been measured while the peer was busy. If it seems to explain nearly all of the
        // time, the rest is noise, which must not pass for speed.
        let took = elapsed.saturating_sub(self.least_round_trip.unwrap_or_default()).max(elapsed / 8);
        if sample.length as f64 >= FAST * took.as_secs_f64() {
            self.confidence = (self.confidence + 1).min(MAX_CONFIDENCE);
        } else {
            self.confidence = self.confidence.saturating_sub(1);
            self.next_sample = Some(now + took * PAUSE);
        }
    }
}
