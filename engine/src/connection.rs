//! One client and its server, from admission until both are gone.
//!
//! A connection cuts both streams into lines for its [`Firewall`], which judges them, and sees to it that every
//! request is answered before either side is closed. Its [`Upstream`] has the server's states. These are the client's:
//!
//! ```text
//!        end of input               all answered, or the server silent for 10 s
//! Open ───────────────► Finished ─────────────────────────────────────────────► the server is closed
//!   │                      │                                                            │
//!   └──────────────────────┴── it leaves, or we close it ──► closed ◄── the server has ended
//! ```
//!
//! It is forgotten once the client is closed and the server has reported its end.

use std::sync::Arc;
use std::time::Duration;

use crate::event::ConnectionEvent;
use crate::firewall::{Access, Context, Firewall, Operator, PinState, QuotaState};
use crate::memory::{Footprint, Meter};
use crate::output::{Address, Outbox, Output};
use crate::reason::{CloseReason, ExitReason, UpstreamError};
use crate::record::{RecordKind, Stream};
use crate::refusal::Refusal;
use crate::rules::Rules;
use crate::settings::Settings;
use crate::upstream::{Loss, Upstream};
use crate::wire::framing::{Frame, Framer};
use crate::wire::message::Known;
use crate::wire::{LARGEST_MAX_MESSAGE, Side};

/// Most servers drop their running calls when their input ends, so it stays open until they have
/// answered, or have been silent for this long.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STDERR_LINE: usize = 64 << 10;

pub(crate) struct Connection {
    pub rules: Arc<Rules>,
    pub address: Address,
    client: Client,
    /// Why it is ending, unless the upstream gave a reason first.
    exit_reason: Option<ExitReason>,
    client_lines: Framer,
    server_lines: Framer,
    stderr_lines: Framer,
    firewall: Firewall,
    upstream: Upstream,
}

#[derive(Clone, Copy)]
enum Client {
    Open {
        silent_since: Option<Duration>,
    },
    /// It sends no more, and waits for its answers.
    Finished {
        until: Duration,
    },
}

/// The state that a connection shares with others, lent to it for one event.
pub(crate) struct Shared<'a> {
    pub settings: &'a Settings,
    pub outbox: &'a mut Outbox,
    pub quota: &'a mut QuotaState,
    pub access: &'a mut Access,
    pub pins: Option<&'a mut PinState>,
    pub operator: &'a mut Operator,
}

impl Connection {
    pub fn new(rules: Arc<Rules>, address: Address, settings: &Settings) -> Self {
        Self {
            rules,
            address,
            client: Client::Open { silent_since: None },
            exit_reason: None,
            client_lines: Framer::new(settings.max_message),
            server_lines: Framer::new(settings.max_message),
            stderr_lines: Framer::new(MAX_STDERR_LINE),
            firewall: Firewall::default(),
            upstream: Upstream::new(settings),
        }
    }

    /// The firewall, and all that it works with.
    pub fn firewall<'a>(&'a mut self, shared: &'a mut Shared<'_>) -> (&'a mut Firewall, Context<'a>) {
        let context = Context {
            can_client_answer: self.can_client_answer(),
            settings: shared.settings,
            rules: &self.rules,
            out: Output { outbox: shared.outbox, address: &mut self.address },
            upstream: &mut self.upstream,
            quota: shared.quota,
            access: shared.access,
            pins: shared.pins.as_deref_mut(),
            operator: shared.operator,
        };
        (&mut self.firewall, context)
    }

    pub fn record(&mut self, shared: &mut Shared<'_>, kind: RecordKind) {
        Output { outbox: shared.outbox, address: &mut self.address }.record(kind);
    }

    pub fn handle_event(&mut self, shared: &mut Shared<'_>, event: ConnectionEvent) {
        let now = shared.outbox.now.steady;
        match event {
            ConnectionEvent::Bytes(from, mut bytes) => {
                if from == Side::Server {
                    self.keep_draining(now);
                }
                while let Some(frame) = self.framer(from).next(&mut bytes) {
                    self.handle_frame(shared, from, frame);
                }
            }
            ConnectionEvent::Stderr(mut bytes) => {
                while let Some(frame) = self.stderr_lines.next(&mut bytes) {
                    self.log_stderr(shared, frame);
                }
            }
            ConnectionEvent::Confined(explainer) => self.upstream.explainer = Some(explainer),
            ConnectionEvent::ClientFinished => self.client_finished(shared),
            ConnectionEvent::ClientLeft(how) => self.close(shared, CloseReason::ClientLeft(how)),
            ConnectionEvent::Disconnect => self.close(shared, CloseReason::Disconnected),
            ConnectionEvent::Path(path) => {
                if let Client::Open { silent_since } = &mut self.client {
                    *silent_since = path.is_none().then(|| silent_since.unwrap_or(now));
                }
                self.record(shared, RecordKind::PathChanged(path));
            }
            ConnectionEvent::RoundTrip(time) => self.record(shared, RecordKind::RoundTrip(time)),
            ConnectionEvent::Connected { max_message } => {
                if self.upstream.connected(&mut Output { outbox: shared.outbox, address: &mut self.address })
                {
                    // Redaction can make a message longer than it was when the host measured it.
                    self.server_lines = Framer::new(max_message.saturating_mul(4).min(LARGEST_MAX_MESSAGE));
                    self.client_lines.set_limit(max_message.min(LARGEST_MAX_MESSAGE));
                    self.keep_draining(now);
                }
            }
            ConnectionEvent::ServerEnded(error) => self.server_ended(shared, error),
        }
    }

    fn framer(&mut self, side: Side) -> &mut Framer {
        if side == Side::Client { &mut self.client_lines } else { &mut self.server_lines }
    }

    fn handle_frame(&mut self, shared: &mut Shared<'_>, from: Side, frame: Frame) {
        if from == Side::Server || self.is_open() {
            let limit = self.framer(from).limit();
            let (firewall, mut cx) = self.firewall(shared);
            firewall.handle_frame(&mut cx, from, frame, limit);
            if shared.outbox.rations.is_flooding(self.address.connection) {
                self.close(shared, CloseReason::Flooding);
            }
        }
    }

    fn log_stderr(&mut self, shared: &mut Shared<'_>, frame: Frame) {
        let line = match frame {
            Frame::Line(line) => line,
            // Not even its start is kept: a secret that was cut short might no longer be recognised, and so not masked.
            Frame::TooLarge { size, .. } => format!("[a line of {size} bytes was left out]").into(),
        };
        self.firewall(shared).1.log(Stream::Stderr, &line);
    }

    fn keep_draining(&mut self, now: Duration) {
        if let Client::Finished { until } = &mut self.client {
            *until = now + DRAIN_TIMEOUT;
        }
    }

    fn client_finished(&mut self, shared: &mut Shared<'_>) {
        if let Some(frame) = self.client_lines.finish() {
            self.handle_frame(shared, Side::Client, frame);
        }
        if self.can_client_answer() {
            self.client = Client::Finished { until: shared.outbox.now.steady + DRAIN_TIMEOUT };
            let (firewall, mut cx) = self.firewall(shared);
            firewall.client_finished(&mut cx, &Refusal::Gone(ExitReason::ClientLeft.to_string()));
        }
    }

    /// Ends it because the run is ending, or its principal's quota is.
    pub fn stop(&mut self, shared: &mut Shared<'_>, reason: ExitReason) {
        self.end_for(reason.clone());
        let reason = CloseReason::Ended(reason);
        if !shared.settings.is_local() {
            return self.close(shared, reason);
        }
        // The user's own server gets to finish what it can while it shuts down.
        let (firewall, mut cx) = self.firewall(shared);
        firewall.refuse_held(&mut cx, &Refusal::closed(&reason));
        self.close_server(shared, reason);
    }

    /// Ends it at once.
    pub fn close(&mut self, shared: &mut Shared<'_>, reason: CloseReason) {
        self.end_for(ExitReason::ClientLeft);
        let (firewall, mut cx) = self.firewall(shared);
        firewall.server_lost(&mut cx, &Refusal::closed(&reason), false);
        self.close_client(shared, reason.clone());
        self.close_server(shared, reason);
    }

    fn end_for(&mut self, reason: ExitReason) {
        self.exit_reason.get_or_insert(self.upstream.exit_reason().unwrap_or(reason));
    }

    fn close_client(&mut self, shared: &mut Shared<'_>, reason: CloseReason) {
        if std::mem::take(&mut self.address.is_client_open) {
            // Nothing more is read from it, so an unfinished line would only hold memory.
            self.client_lines.finish();
            Output { outbox: shared.outbox, address: &mut self.address }.close(Side::Client, reason.clone());
            self.record(shared, RecordKind::Closed(reason));
        }
    }

    fn close_server(&mut self, shared: &mut Shared<'_>, reason: CloseReason) {
        let error = UpstreamError::lost(reason.to_string());
        if self.upstream.close(&mut Output { outbox: shared.outbox, address: &mut self.address }, reason) {
            self.server_ended(shared, error);
        }
    }

    fn server_ended(&mut self, shared: &mut Shared<'_>, error: UpstreamError) {
        if let Some(frame) = self.stderr_lines.finish() {
            self.log_stderr(shared, frame);
        }
        // A process may end without a last line feed. What a lost link leaves of a line is not the whole of it.
        if let Some(frame) = self.server_lines.finish().filter(|_| !shared.settings.reconnect) {
            self.handle_frame(shared, Side::Server, frame);
        }
        let (firewall, mut cx) = self.firewall(shared);
        let Some(Loss { refusal, close }) = cx.upstream.ended(&mut cx.out, cx.settings, error) else {
            return;
        };
        let will_return = cx.upstream.is_expected();
        firewall.server_lost(&mut cx, &refusal, will_return);
        match close {
            Some(reason) => self.close_client(shared, reason),
            None => firewall.cancel_shown(&mut cx),
        }
    }

    /// Takes the steps that the last event, or the time, has made due. `Some` once both sides are gone.
    pub fn settle(&mut self, shared: &mut Shared<'_>) -> Option<ExitReason> {
        let now = shared.outbox.now.steady;
        let is_finished = self.is_open() && !self.can_client_answer() && self.upstream.is_expected();
        if is_finished && (!self.is_waiting() || self.drain_deadline().is_some_and(|until| until <= now)) {
            self.end_for(ExitReason::ClientLeft);
            self.close_server(shared, CloseReason::ClientLeft(ExitReason::ClientLeft.to_string()));
        }
        self.upstream.handle_timeout(&mut Output { outbox: shared.outbox, address: &mut self.address });
        if !self.upstream.is_over(now, self.can_client_answer()) {
            return None;
        }
        self.end_for(ExitReason::ClientLeft);
        let reason = self.exit_reason.clone()?;
        self.close_client(shared, CloseReason::Ended(reason.clone()));
        Some(reason)
    }

    fn drain_deadline(&self) -> Option<Duration> {
        if let Client::Finished { until } = self.client {
            self.upstream.is_up().then_some(until)
        } else {
            None
        }
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        [self.drain_deadline(), self.upstream.poll_timeout(), self.firewall.poll_timeout()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether its client has not been closed.
    pub fn is_open(&self) -> bool {
        self.address.is_client_open
    }

    fn can_client_answer(&self) -> bool {
        self.is_open() && matches!(self.client, Client::Open { .. })
    }

    pub fn silent_since(&self) -> Option<Duration> {
        if let Client::Open { silent_since } = self.client {
            silent_since.filter(|_| self.is_open())
        } else {
            None
        }
    }

    /// Whether its client waits for an answer. A `subscriptions/listen` stays unanswered while it lives.
    pub fn is_waiting(&self) -> bool {
        self.firewall.holds_requests()
            || self.upstream.pending.live().any(|(_, request)| !request.is(Known::Listen))
    }

    /// Whether a call that the budget has paid for is under way.
    pub fn has_paid_call(&self) -> bool {
        let mut requests = self.upstream.pending.live();
        self.firewall.holds_paid_call()
            || requests.any(|(_, request)| request.is(Known::CallTool) || request.is(Known::TaskResult))
    }

    /// Until when its client may come back with another round of such a call.
    pub fn paid_until(&self) -> Option<Duration> {
        self.firewall.paid_until()
    }

    pub fn footprint(&self) -> Footprint {
        let held = self.firewall.held_bytes() + self.upstream.held_bytes();
        Footprint {
            unfinished: self.client_lines.buffered() + self.server_lines.buffered(),
            in_transit: self.address.meter.as_ref().map_or(0, Meter::own).saturating_sub(held),
        }
    }
}
