//! Whether the peer can still be heard.
//!
//! Silence counts only while a ping is unanswered, so waking from sleep never makes a good connection look dead.

use std::time::{Duration, Instant};

/// Quiet before a ping, and the wait for its answer, while somebody is waiting for the peer.
const URGENT: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(2));
/// The same otherwise. These pings also hold NAT mappings open.
const IDLE: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(5));

#[derive(Debug)]
pub(super) struct Keepalive {
    heard: Instant,
    pinged: Instant,
    awaiting_pong: bool,
    pub ping_due: bool,
    pub urgent: bool,
    pub silent_since: Option<Instant>,
    pub round_trip: Option<Duration>,
}

impl Keepalive {
    /// For a new connection. Its first ping is due at once, to measure the round trip.
    pub fn new(now: Instant, urgent: bool) -> Self {
        Self {
            heard: now,
            pinged: now,
            awaiting_pong: true,
            ping_due: true,
            urgent,
            silent_since: None,
            round_trip: None,
        }
    }

    pub fn hear(&mut self, now: Instant) {
        self.heard = now;
        self.silent_since = None;
    }

    pub fn handle_pong(&mut self, now: Instant) {
        if std::mem::take(&mut self.awaiting_pong) {
            self.round_trip = Some(now - self.pinged);
        }
    }

    /// A busy link is never quiet, so its round trip is measured by a ping that rides on data.
    pub fn refresh(&mut self, now: Instant) {
        if !self.awaiting_pong && now >= self.pinged + IDLE.0 {
            self.ping(now);
        }
    }

    /// When to ping or, if one is out, when to call the peer silent.
    pub fn deadline(&self) -> Instant {
        let (quiet, timeout) = if self.urgent { URGENT } else { IDLE };
        match self.awaiting_pong {
            true => self.pinged.max(self.heard + quiet) + timeout,
            false => self.heard + quiet,
        }
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.silent_since.is_some() || now < self.deadline() {
            return;
        }
        match self.awaiting_pong {
            true => self.silent_since = Some(now),
            false => self.ping(now),
        }
    }

    fn ping(&mut self, now: Instant) {
        self.pinged = now;
        self.awaiting_pong = true;
        self.ping_due = true;
    }
}
