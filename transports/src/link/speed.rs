//! Whether a connection is faster than the compressor.
//!
//! Socket and QUIC buffers take megabytes without blocking, so the sender cannot tell by writing. It times a
//! *sample* instead: a run of uncompressed bytes and then a mark, which the peer acknowledges on arrival.
//! Compressed bytes leave no faster than the compressor makes them, so they can show only that a connection is slow.
//! Large compressed messages are timed for that. It decides how hard the next are compressed, and spares a plainly
//! slow connection its first sample.
//!
//! On a fast connection every large message is a sample. On a slow one a sample costs time, so it is short and rare.

use std::time::{Duration, Instant};

use super::compress::Effort;

/// About what the compressor takes in, in bytes a second.
const FAST: f64 = 50e6;
/// The length of a sample on a slow connection, and the least on a fast one.
const SHORT_SAMPLE: usize = 64 << 10;
const LONG_SAMPLE: usize = 1 << 20;
/// A compressed message that arrives more slowly than this was held up by the connection, not by the compressor.
const PLAINLY_SLOW: f64 = FAST / 3.0;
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
    /// Whether the last compressed message was not [`PLAINLY_SLOW`]. `None` before the first.
    kept_up: Option<bool>,
}

#[derive(Debug)]
struct Sample {
    began: Instant,
    length: usize,
    /// At zero, the mark has been sent.
    unsent: usize,
    is_compressed: bool,
}

impl Speed {
    pub fn assume_fast(&mut self) {
        self.confidence = MAX_CONFIDENCE;
    }

    /// How many of the next `length` bytes, all of one message, go uncompressed. With none, all are compressed.
    pub fn plan(&mut self, length: usize, now: Instant) -> usize {
        let is_fast = self.confidence > 0;
        if self.sample.is_none() && length >= SHORT_SAMPLE {
            let sample = |length, is_compressed| Sample { began: now, length, unsent: length, is_compressed };
            self.sample = Some(match self.next_sample {
                _ if is_fast => sample(length.min(LONG_SAMPLE), false),
                Some(at) if at <= now => sample(SHORT_SAMPLE, false),
                _ => sample(length, true),
            });
            self.next_sample.get_or_insert(now);
        }
        match &self.sample {
            Some(sample) if sample.unsent > 0 && !sample.is_compressed => sample.unsent,
            _ if is_fast => length,
            _ => 0,
        }
    }

    /// How hard to compress the next message.
    pub fn effort(&self) -> Effort {
        if self.kept_up == Some(true) { Effort::Quick } else { Effort::Thorough }
    }

    /// Counts bytes of the session that were sent. Returns whether a mark is to follow them.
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
        let reached = |rate: f64| sample.length as f64 >= rate * took.as_secs_f64();
        if sample.is_compressed {
            // A slow processor looks the same, so later messages do not put the sample off again.
            if self.kept_up.replace(reached(PLAINLY_SLOW)).is_none() && !reached(PLAINLY_SLOW) {
                self.next_sample = Some(now + took * PAUSE);
            }
        } else if reached(FAST) {
            self.confidence = (self.confidence + 1).min(MAX_CONFIDENCE);
        } else {
            self.confidence = self.confidence.saturating_sub(1);
            self.next_sample = Some(now + took * PAUSE);
        }
    }
}
