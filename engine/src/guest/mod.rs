//! One client and its server: everything that the engine knows and decides about the pair.

mod calls;
mod catalog;
mod elicitation;
mod from_client;
mod from_server;
mod lifecycle;
mod listing;
mod output;
mod recovery;
mod requests;
mod rounds;
mod tasks;
mod watch;

use std::time::Duration;

use bytes::Bytes;

use self::calls::Held;
use self::catalog::Catalog;
use self::lifecycle::{Client, Server};
use self::recovery::Recovery;
use self::requests::Requests;
use self::rounds::Rounds;
use self::tasks::Tasks;
use crate::context::Context;
use crate::engine::Role;
use crate::event::{Closure, GuestEvent};
use crate::framing::{Frame, Framer};
use crate::record::{Ending, Fact, GuestId, Side, Stream};

/// The most requests that one guest may have unanswered, those awaiting approval included.
pub const MAX_HELD_REQUESTS: usize = 1024;
/// The most bytes of those requests that are kept for one guest.
pub const MAX_HELD_BYTES: usize = 128 << 20;
const MAX_STDERR_LINE: usize = 64 << 10;

pub(crate) struct Guest {
    id: GuestId,
    client: Client,
    server: Server,
    /// Why this pair is ending, once that is known.
    ending: Option<Ending>,
    client_lines: Framer,
    server_lines: Framer,
    stderr_lines: Framer,
    /// The client's requests that the server has yet to answer.
    client_requests: Requests,
    /// The server's requests that the client has yet to answer.
    server_requests: Requests,
    /// Calls that wait for the tool list or for approval, oldest first.
    held: Vec<Held>,
    catalog: Catalog,
    rounds: Rounds,
    tasks: Tasks,
    recovery: Recovery,
    /// Whether the client's `initialize` said that it can show a form.
    can_elicit: bool,
}

impl Guest {
    pub fn new(id: GuestId, cx: &Context) -> Self {
        let max_message = cx.policy.max_message;
        Self {
            id,
            client: Client::Open { silent_since: None },
            server: if cx.role == Role::Join { Server::AwaitingLink } else { Server::Up },
            ending: None,
            client_lines: Framer::new(max_message),
            server_lines: Framer::new(max_message),
            stderr_lines: Framer::new(MAX_STDERR_LINE),
            client_requests: Requests::default(),
            server_requests: Requests::default(),
            held: Vec::new(),
            catalog: Catalog::default(),
            rounds: Rounds::default(),
            tasks: Tasks::default(),
            recovery: Recovery::default(),
            can_elicit: false,
        }
    }

    pub fn handle_event(&mut self, cx: &mut Context, event: GuestEvent) {
        match event {
            GuestEvent::Bytes(Side::Client, mut bytes) => {
                while let Some(frame) = self.client_lines.next(&mut bytes) {
                    self.client_frame(cx, frame);
                }
            }
            GuestEvent::Bytes(Side::Server, mut bytes) => {
                self.client.keep_waiting(cx.now.steady);
                while let Some(frame) = self.server_lines.next(&mut bytes) {
                    self.server_frame(cx, frame);
                }
            }
            GuestEvent::Stderr(mut bytes) => {
                while let Some(frame) = self.stderr_lines.next(&mut bytes) {
                    self.log_output(cx, Stream::Stderr, frame);
                }
            }
            GuestEvent::ClientFinished => self.client_finished(cx),
            GuestEvent::ClientLeft(reason) => self.close(cx, Closure::ClientLeft(reason)),
            GuestEvent::Path(path) => self.path_changed(cx, path),
            GuestEvent::Disconnect => self.close(cx, Closure::Disconnected),
            GuestEvent::Connected { max_message } => self.connected(cx, max_message),
            GuestEvent::ServerEnded(loss) => self.server_ended(cx, loss),
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut Context) {
        if self.catalog.deadline().is_some_and(|deadline| deadline <= cx.now.steady) {
            self.fail_listing(cx, "the server did not answer in time");
        }
    }

    pub fn poll_timeout(&self, cx: &Context) -> Option<Duration> {
        let owed_until = cx.allowance.is_spent().then(|| self.owed_until()).flatten();
        let owed_until = owed_until.filter(|&until| until > cx.now.steady);
        [self.lifecycle_deadline(), self.catalog.deadline(), owed_until].into_iter().flatten().min()
    }

    pub fn is_waiting(&self) -> bool {
        !self.held.is_empty() || self.client_requests.awaits_answers()
    }

    /// Whether a call that the budget has paid for is still under way.
    pub fn is_owed_a_result(&self, now: Duration) -> bool {
        self.is_present()
            && (self.client_requests.has_live_call()
                || self.held.iter().any(Held::is_paid_for)
                || self.owed_until().is_some_and(|until| until > now))
    }

    /// Until when the client may come back for another round, or for a task's result.
    fn owed_until(&self) -> Option<Duration> {
        self.rounds.paid_until().max(self.tasks.running_until())
    }

    fn requests_of(&mut self, side: Side) -> &mut Requests {
        match side {
            Side::Client => &mut self.client_requests,
            Side::Server => &mut self.server_requests,
        }
    }

    fn log_output(&self, cx: &mut Context, stream: Stream, frame: Frame) {
        let line = match frame {
            Frame::Line(line) => line.slice(..line.trim_ascii_end().len()),
            // Not its start either: that could cut a secret short of being recognised.
            Frame::TooLarge { size, .. } => Bytes::from(format!("[a line of {size} bytes was left out]")),
        };
        if !line.is_empty() {
            cx.record(Some(self.id), Fact::ServerOutput(stream, line));
        }
    }
}
