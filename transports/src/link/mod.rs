//! The link protocol: one session's bytes, delivered once and in order over a series of connections.
//!
//! Each end numbers the bytes that it sends, and keeps them until the peer acknowledges them. When a
//! connection fails, the guest dials another and claims the session with its secret. Each end then says how
//! much it has received, and the other sends again from there. Nothing here does I/O or reads a clock.
//!
//! ```text
//!            close()              close ack, or the peer stops reading
//!   Open ─────────────► Closing ───────────────────────────────────────► Ended
//!     └──── the peer's close, a violation, or the resume window ends ──────┘
//!
//! While it is open or closing:
//!                 a ping goes unanswered, or the connection breaks
//!   connected ──────────────────────────────────────────────────────► silent
//!       ▲────────── any frame arrives, or the guest resumes ────────────┘
//! ```

mod compress;
#[cfg(test)]
mod compress_tests;
mod data;
mod frame;
mod hello;
mod keepalive;
mod queues;
mod reason;
mod speed;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};

use data::{DataCodec, Windows};
pub use frame::{Decoder, Frame, Violation};
pub use hello::{DeviceProof, Hello, Resume, Secret, VERSION, Welcome};
use keepalive::Keepalive;
pub use queues::WINDOW;
use queues::{Inbox, Outbox};
pub use reason::CloseReason;

/// Once this fraction of a window is consumed, an ack is sent at once. Otherwise it goes with data, or after
/// the delay.
const ACKS_PER_WINDOW: u64 = 16;
const ACK_DELAY: Duration = Duration::from_millis(500);
/// How long a close waits for the peer's close ack.
pub(crate) const CLOSE_ACK_TIMEOUT: Duration = Duration::from_secs(1);

/// Which end of a session this is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// It waits for the guest to come back.
    Host,
    /// It redials.
    Guest,
}

impl Side {
    /// How long a closing end waits for its peer to take more of what is queued. A guest wants to exit.
    fn linger(self) -> Duration {
        Duration::from_secs(if self == Self::Host { 30 } else { 1 })
    }
}

/// One end of a session.
///
/// After any `handle_*` call or other change, call [`poll_transmit`](Self::poll_transmit) until it adds
/// nothing, and arrange for [`handle_timeout`](Self::handle_timeout) at [`poll_timeout`](Self::poll_timeout).
#[derive(Debug)]
pub struct Link {
    side: Side,
    resume_window: Duration,
    phase: Phase,
    outbox: Outbox,
    inbox: Inbox,
    keepalive: Keepalive,
    /// Present if compression was agreed.
    windows: Option<Windows>,
    /// What has been said on the current connection, if there is one.
    wire: Option<Wire>,
    /// The number of the guest's latest hello.
    attempt: u64,
}

#[derive(Debug)]
enum Phase {
    Open,
    /// We closed. What is queued goes first, for as long as the peer keeps taking it.
    Closing {
        reason: CloseReason,
        give_up: Instant,
    },
    /// The session is over. One frame may remain to be sent: a close, or the ack of the peer's.
    Ended {
        reason: CloseReason,
        final_frame: Option<Frame>,
    },
}

#[derive(Debug, Default)]
struct Wire {
    data: DataCodec,
    acked: u64,
    ack_at: Option<Instant>,
    ack_due: bool,
    pong_due: bool,
    mark_ack_due: bool,
    sent_close: bool,
    sent_final_frame: bool,
}

impl Link {
    /// A new session, on a connection that has just carried `welcome`.
    pub fn new(side: Side, welcome: &Welcome, now: Instant) -> Self {
        let to_host = welcome.receive_window.min(WINDOW);
        let (send_window, receive_window) = match side {
            Side::Host => (WINDOW, to_host),
            Side::Guest => (to_host, WINDOW),
        };
        let windows = welcome.compression.then(|| Windows::new(side, to_host));
        Self {
            side,
            resume_window: welcome.resume_window,
            phase: Phase::Open,
            outbox: Outbox::new(send_window),
            inbox: Inbox::new(receive_window),
            keepalive: Keepalive::new(now, false),
            windows,
            wire: Some(Wire { data: DataCodec::new(windows), ..Wire::default() }),
            attempt: 0,
        }
    }

    /// Queues a message for the peer, which is compressed apart from all others. It is dropped once this end has
    /// closed.
    pub fn send(&mut self, bytes: Bytes) {
        if matches!(self.phase, Phase::Open) {
            self.outbox.push(bytes);
        }
    }

    /// Guest: counts the first message as sent, since it went out behind the hello.
    pub fn handle_sent_early(&mut self, bytes: Bytes) {
        let length = bytes.len();
        self.outbox.push(bytes);
        self.outbox.send(length, |_| {});
    }

    /// Ends the session after what is queued.
    pub fn close(&mut self, reason: CloseReason, now: Instant) {
        if matches!(self.phase, Phase::Open) {
            self.phase = Phase::Closing { reason, give_up: now + self.side.linger() };
        }
    }

    /// Ends the session at once, without telling the peer.
    pub fn abandon(&mut self, reason: CloseReason) {
        self.end(reason, None);
    }

    /// Says whether somebody is waiting for the peer, in which case 3 s of silence is too much.
    pub fn set_urgent(&mut self, urgent: bool) {
        self.keepalive.urgent = urgent;
    }

    /// Takes the current connection for faster than the compressor, until it is measured.
    pub fn assume_fast(&mut self) {
        if let Some(wire) = &mut self.wire {
            wire.data.speed.assume_fast();
        }
    }

    /// Takes the next bytes from the peer, which lets it send as many more.
    pub fn poll_data(&mut self) -> Option<Bytes> {
        self.inbox.pop()
    }

    /// Takes a frame from the current connection. A frame against the rules ends the session.
    pub fn handle_frame(&mut self, frame: Frame, now: Instant) {
        if let Err(violation) = self.apply(frame, now) {
            self.handle_violation(violation);
        }
    }

    /// Ends the session, and tells the peer what it did.
    pub fn handle_violation(&mut self, violation: Violation) {
        let reason = CloseReason::Protocol(violation.to_string());
        self.end(reason.clone(), Some(Frame::Close(reason)));
    }

    /// The current connection is gone.
    pub fn handle_disconnect(&mut self, now: Instant) {
        self.wire = None;
        self.keepalive.silent_since.get_or_insert(now);
    }

    /// Guest: gives up the current connection, and claims the session on a new one.
    pub fn claim(&mut self, secret: Secret, now: Instant) -> Resume {
        self.handle_disconnect(now);
        self.attempt += 1;
        Resume { secret, attempt: self.attempt, received: self.inbox.received }
    }

    /// Host: moves to the connection that carried `claim`, unless a later claim came first. Returns what
    /// the welcome must say was received.
    pub fn handle_claim(&mut self, claim: &Resume, now: Instant) -> Option<u64> {
        (claim.attempt > self.attempt).then(|| {
            self.attempt = claim.attempt;
            self.handle_resumed(claim.received, now);
            self.inbox.received
        })
    }

    /// Guest: the host welcomed the latest claim, having `received` that much.
    pub fn handle_resumed(&mut self, received: u64, now: Instant) {
        self.wire = Some(Wire { ack_due: true, data: DataCodec::new(self.windows), ..Wire::default() });
        self.keepalive = Keepalive::new(now, self.keepalive.urgent);
        if let Err(violation) = self.outbox.rewind(received) {
            self.handle_violation(violation);
        }
    }

    /// Acts on whatever is due. Harmless when nothing is.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.keepalive.handle_timeout(now);
        if let Some(wire) = &mut self.wire {
            wire.ack_due |= wire.ack_at.take_if(|at| *at <= now).is_some();
        }
        let lost = self.keepalive.silent_since.is_some_and(|since| now >= since + self.resume_window);
        let (connected, is_out_of_reach) = (self.wire.is_some(), self.is_silent());
        match &mut self.phase {
            Phase::Open if lost => self.abandon(CloseReason::SessionLost),
            // If the guest is offline, the result of its last allowed call is kept for the resume window.
            Phase::Closing { reason: CloseReason::BudgetSpent, give_up }
                if is_out_of_reach && !lost && self.outbox.is_owing() =>
            {
                *give_up = now + self.side.linger();
            }
            Phase::Closing { give_up, .. } if now >= *give_up && connected && self.outbox.backlog() > 0 => {
                // The peer has stopped taking data. Drop the rest, so that the close frame can go out.
                self.outbox.discard_unsent();
                *give_up = now + CLOSE_ACK_TIMEOUT;
            }
            Phase::Closing { reason, give_up }
                if now >= *give_up || lost || (self.side == Side::Guest && !connected) =>
            {
                let reason = reason.clone();
                self.abandon(reason);
            }
            _ => {}
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` once the session has ended.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let give_up = match self.phase {
            Phase::Open => None,
            Phase::Closing { give_up, .. } => Some(give_up),
            Phase::Ended { .. } => return None,
        };
        let keepalive =
            self.keepalive.silent_since.map_or(self.keepalive.deadline(), |since| since + self.resume_window);
        let ack = self.wire.as_ref().and_then(|wire| wire.ack_at);
        [Some(keepalive), ack, give_up].into_iter().flatten().min()
    }

    /// Appends the next bytes for the current connection to `out`, if there are any.
    pub fn poll_transmit(&mut self, now: Instant, out: &mut VecDeque<Bytes>) {
        let owes_credit = self.owes_credit();
        let Some(wire) = &mut self.wire else { return };
        let mut buffer = BytesMut::new();
        if let Phase::Ended { final_frame, .. } = &mut self.phase {
            if let Some(frame) = final_frame
                && !std::mem::replace(&mut wire.sent_final_frame, true)
            {
                frame.encode(&mut buffer);
                out.push_back(buffer.freeze());
            }
            return;
        }
        let count = self.outbox.sendable();
        if count > 0 {
            buffer.reserve(32 + count.min(data::INLINE));
            self.keepalive.refresh(now);
        }
        if wire.ack_due || owes_credit || (count > 0 && wire.acked < self.inbox.taken) {
            Frame::Ack(self.inbox.taken).encode(&mut buffer);
            (wire.acked, wire.ack_at, wire.ack_due) = (self.inbox.taken, None, false);
        }
        if std::mem::take(&mut wire.pong_due) {
            Frame::Pong.encode(&mut buffer);
        }
        if std::mem::take(&mut wire.mark_ack_due) {
            Frame::MarkAck.encode(&mut buffer);
        }
        if std::mem::take(&mut self.keepalive.ping_due) {
            Frame::Ping.encode(&mut buffer);
        }
        if count > 0 {
            wire.data.transmit(&mut self.outbox, now, &mut buffer, out);
        }
        if let Phase::Closing { reason, .. } = &self.phase
            && self.outbox.backlog() == 0
            && !std::mem::replace(&mut wire.sent_close, true)
        {
            Frame::Close(reason.clone()).encode(&mut buffer);
        }
        out.extend((!buffer.is_empty()).then(|| buffer.freeze()));
    }

    /// Bytes queued that have not been transmitted.
    pub fn backlog(&self) -> usize {
        self.outbox.backlog()
    }

    /// Whether [`poll_data`](Self::poll_data) has something.
    pub fn has_data(&self) -> bool {
        !self.inbox.is_empty()
    }

    /// Whether enough was consumed that the peer should hear of it now.
    pub fn owes_credit(&self) -> bool {
        self.wire.as_ref().is_some_and(|wire| self.inbox.is_worth_an_ack(wire.acked))
    }

    /// Whether there is no connection, or none that answers.
    pub fn is_silent(&self) -> bool {
        self.keepalive.silent_since.is_some()
    }

    /// Why the session ended, once it has.
    pub fn ended(&self) -> Option<&CloseReason> {
        match &self.phase {
            Phase::Ended { reason, .. } => Some(reason),
            _ => None,
        }
    }

    /// Whether the session ended with a frame of ours, which the connection should stay to deliver.
    pub fn owes_final_frame(&self) -> bool {
        matches!(self.phase, Phase::Ended { final_frame: Some(_), .. })
    }

    /// The latest measurement on this connection.
    pub fn round_trip(&self) -> Option<Duration> {
        self.keepalive.round_trip
    }

    fn apply(&mut self, frame: Frame, now: Instant) -> Result<(), Violation> {
        let (Some(wire), Phase::Open | Phase::Closing { .. }) = (&mut self.wire, &self.phase) else {
            return Ok(());
        };
        self.keepalive.hear(now);
        if matches!(frame, Frame::Data(_) | Frame::Compressed(_)) {
            // Ack even if nothing is consumed. The peer's ping may be queued behind its data, and
            // without a frame from us it would take the link for silent.
            wire.ack_at.get_or_insert(now + ACK_DELAY);
        }
        match frame {
            Frame::Data(bytes) => self.inbox.push(bytes)?,
            Frame::Compressed(bytes) => wire.data.expand(&bytes, &mut self.inbox)?,
            Frame::Mark => wire.mark_ack_due = true,
            Frame::MarkAck => wire.data.speed.handle_mark_ack(now),
            Frame::Ack(taken) => {
                if self.outbox.acknowledge(taken)?
                    && let Phase::Closing { give_up, .. } = &mut self.phase
                {
                    *give_up = now + self.side.linger();
                }
            }
            Frame::Ping => {
                wire.pong_due = true;
                wire.ack_due |= wire.acked < self.inbox.taken;
            }
            Frame::Pong => {
                self.keepalive.handle_pong(now);
                wire.data.speed.handle_round_trip(self.keepalive.round_trip);
            }
            Frame::Close(reason) => self.end(reason, Some(Frame::CloseAck)),
            Frame::CloseAck => match &self.phase {
                Phase::Closing { reason, .. } if wire.sent_close => self.abandon(reason.clone()),
                _ => return Err(Violation("a close ack out of turn")),
            },
            Frame::Hello(_) | Frame::Welcome(_) => return Err(Violation("a second hello or welcome")),
        }
        Ok(())
    }

    /// If we were already closing, our own reason is kept in place of `reason`.
    fn end(&mut self, reason: CloseReason, final_frame: Option<Frame>) {
        let reason = match &self.phase {
            Phase::Open => reason,
            Phase::Closing { reason, .. } => reason.clone(),
            Phase::Ended { .. } => return,
        };
        self.phase = Phase::Ended { reason, final_frame };
        self.outbox = Outbox::default();
    }
}
