//! Cubic, spared the losses that are not congestion.
//!
//! Cubic takes every lost packet for an overflowing queue, so 1% of random loss on a 40 ms path holds it
//! to 0.4 MB/s. Here a loss counts only if a queue shows in the round trip, or if losses are frequent, as
//! they become at a short buffer or a policer. quinn's BBR would also do, but it is marked experimental, and
//! its window grows without bound under traffic that pauses as calls do.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

/// Bytes over which the share of losses is taken: about 500 packets.
const SPAN: u64 = 700_000;
const TOLERATED_PERCENT: u64 = 3;
/// What browsers start with.
const INITIAL_PACKETS: u64 = 32;

/// quinn paces a window over most of a round trip, so a window that only just fits a result adds that much
/// to its call. It may grow to this many times what was in flight, which paces about as Linux TCP does.
const HEADROOM: u64 = 3;

pub(super) struct Factory;

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = CubicConfig::default();
        config.initial_window(INITIAL_PACKETS * u64::from(mtu));
        Box::new(Tolerant { cubic: Arc::new(config).build(now, mtu), signs: Signs::new(), largest_flight: 0 })
    }
}

struct Tolerant {
    cubic: Box<dyn Controller>,
    signs: Signs,
    /// Since the last congestion.
    largest_flight: u64,
}

/// What the path has lately shown.
#[derive(Clone, Copy)]
struct Signs {
    queueing: bool,
    delivered: u64,
    lost: u64,
}

impl Signs {
    fn new() -> Self {
        Self { queueing: false, delivered: SPAN / 2, lost: 0 }
    }

    fn handle_ack(&mut self, bytes: u64, round_trip: Duration, shortest: Duration) {
        // Queues that are managed to stay short are 5 ms long.
        self.queueing = round_trip > shortest + (shortest / 4).min(Duration::from_millis(4));
        self.delivered += bytes;
        if self.delivered > SPAN {
            (self.delivered, self.lost) = (self.delivered / 2, self.lost / 2);
        }
    }

    /// Returns whether to slow down. No bytes means that a router marked a packet, which is no accident.
    fn handle_loss(&mut self, bytes: u64) -> bool {
        self.lost += bytes;
        bytes == 0 || self.queueing || self.lost * 100 > self.delivered * TOLERATED_PERCENT
    }
}

impl Controller for Tolerant {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.signs.handle_ack(bytes, rtt.get(), rtt.min());
        let wide_enough = self.window() >= self.largest_flight * HEADROOM;
        self.cubic.on_ack(now, sent, bytes, app_limited && wide_enough, rtt);
    }

    fn on_end_acks(&mut self, _: Instant, in_flight: u64, _: bool, _: Option<u64>) {
        self.largest_flight = self.largest_flight.max(in_flight);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost_bytes: u64) {
        if self.signs.handle_loss(lost_bytes) || persistent {
            self.largest_flight = 0;
            self.cubic.on_congestion_event(now, sent, persistent, lost_bytes);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window()
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self { cubic: self.cubic.clone_box(), ..*self })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether any loss slows a sender that loses one packet in `period` at this round trip, up from 40 ms.
    fn slows(period: u64, round_trip_ms: u64) -> bool {
        let mut signs = Signs::new();
        (1..10_000).any(|packet| {
            signs.handle_ack(1400, Duration::from_millis(round_trip_ms), Duration::from_millis(40));
            packet % period == 0 && signs.handle_loss(1400)
        })
    }

    #[test]
    fn only_rare_losses_on_a_path_with_no_queue_are_passed_over() {
        assert!(!slows(100, 41));
        assert!(slows(100, 45));
        assert!(slows(20, 41));
        assert!(Signs::new().handle_loss(0));
    }
}
