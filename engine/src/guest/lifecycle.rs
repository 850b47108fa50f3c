//! How a client and its server end, so that every request is answered first.

use std::time::Duration;

use super::Guest;
use super::catalog::Catalog;
use crate::context::Context;
use crate::engine::Role;
use crate::event::{Action, Closure, Loss};
use crate::message::Id;
use crate::record::{Ending, Fact, Side, Stream};
use crate::refusal::Refusal;

/// Most servers drop their running calls when their input ends, so it stays open until they have
/// answered, or have been silent for this long.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);
/// A client learns why a share is gone only from an error, so we wait this long for a request to answer.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) enum Client {
    Open {
        silent_since: Option<Duration>,
    },
    /// It sends no more, and waits for its answers.
    Finished {
        until: Duration,
    },
    Closed,
}

#[derive(Debug)]
pub(super) enum Server {
    Up,
    /// The host is being dialled.
    AwaitingLink,
    /// A new session is being told what the client told the last one.
    AwaitingHandshake {
        id: Id,
        until: Duration,
    },
    /// The host was lost. It is dialled no sooner than `at`, and unless `eager` only for a request.
    AwaitingRetry {
        at: Duration,
        eager: bool,
    },
    /// It was told to end, for this reason.
    AwaitingExit(Option<Refusal>),
    /// Until `linger` has passed, requests are answered with `cause`.
    Ended {
        cause: Refusal,
        linger: Option<Duration>,
    },
}

impl Client {
    pub fn can_answer(&self) -> bool {
        matches!(self, Self::Open { .. })
    }

    pub fn keep_waiting(&mut self, now: Duration) {
        if let Self::Finished { until } = self {
            *until = now + DRAIN_PATIENCE;
        }
    }
}

impl Server {
    /// Whether it is there, or may yet be.
    pub fn is_expected(&self) -> bool {
        !matches!(self, Self::AwaitingExit(_) | Self::Ended { .. })
    }
}

impl Guest {
    pub fn is_present(&self) -> bool {
        !matches!(self.client, Client::Closed)
    }

    pub fn silent_since(&self) -> Option<Duration> {
        if let Client::Open { silent_since } = self.client { silent_since } else { None }
    }

    pub(super) fn path_changed(&mut self, cx: &mut Context, path: Option<String>) {
        if let Client::Open { silent_since } = &mut self.client {
            *silent_since = path.is_none().then(|| silent_since.unwrap_or(cx.now.steady));
        }
        cx.record(Some(self.id), Fact::PathChanged(path));
    }

    pub(super) fn check_server_is_expected(&self) -> Result<(), Refusal> {
        match &self.server {
            Server::AwaitingExit(Some(cause)) | Server::Ended { cause, .. } => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn client_finished(&mut self, cx: &mut Context) {
        if let Some(frame) = self.client_lines.finish() {
            self.client_frame(cx, frame);
        }
        if self.client.can_answer() {
            self.client = Client::Finished { until: cx.now.steady + DRAIN_PATIENCE };
            self.deny_elicitations(cx);
            for (id, pending) in self.server_requests.take_all() {
                self.fail(cx, Side::Server, &id, &pending, &Refusal::Gone(Ending::ClientLeft.to_string()));
            }
        }
    }

    /// Ends this pair because everything is ending.
    pub fn stop(&mut self, cx: &mut Context, ending: Ending) {
        self.ending.get_or_insert(ending.clone());
        // The user's own server gets to finish what it can while it shuts down.
        if cx.role == Role::Wrap {
            self.refuse_held(cx, &refusal_for(&ending));
            return self.close_server(cx, Closure::Ended(ending));
        }
        self.close(cx, Closure::Ended(ending));
    }

    /// Ends this pair at once.
    pub fn close(&mut self, cx: &mut Context, reason: Closure) {
        let refusal = match &reason {
            Closure::Ended(ending) => refusal_for(ending),
            other => Refusal::Gone(other.to_string()),
        };
        self.ending.get_or_insert(Ending::ClientLeft);
        self.fail_all(cx, &refusal);
        self.close_client(cx, reason.clone());
        self.close_server(cx, reason);
    }

    pub(super) fn server_ended(&mut self, cx: &mut Context, loss: Loss) {
        if let Some(frame) = self.stderr_lines.finish() {
            self.log_output(cx, Stream::Stderr, frame);
        }
        // What a lost link leaves of a line is not the whole of it.
        if let Some(frame) = self.server_lines.finish().filter(|_| cx.role != Role::Join) {
            self.server_frame(cx, frame);
        }
        let Loss { cause, ending } = loss;
        let (was_asked, given_reason) = match &self.server {
            Server::Ended { .. } => return,
            Server::AwaitingExit(reason) => (true, reason.clone()),
            _ => (false, None),
        };
        let is_lost_host = cx.role == Role::Join && !was_asked;
        if is_lost_host && ending.is_none() && self.recovery.has_connected() {
            return self.lost(cx, cause);
        }
        if cx.role != Role::Join || is_lost_host {
            cx.record(Some(self.id), Fact::ServerEnded(cause.clone()));
        }
        let refusal = match (given_reason, &ending) {
            (Some(reason), _) => reason,
            (None, Some(Ending::BudgetSpent)) => Refusal::BudgetSpent,
            (None, _) => Refusal::Gone(cause.clone()),
        };
        self.ending.get_or_insert(ending.unwrap_or(Ending::ServerGone(cause.clone())));
        self.fail_all(cx, &refusal);
        self.server =
            Server::Ended { cause: refusal, linger: is_lost_host.then_some(cx.now.steady + LINGER) };
        if !is_lost_host {
            self.close_client(cx, Closure::ServerEnded(cause));
        }
    }

    fn fail_all(&mut self, cx: &mut Context, refusal: &Refusal) {
        self.catalog = Catalog::default();
        let unsent = self.recovery.drop_queue();
        self.refuse_held(cx, refusal);
        for (id, pending) in self.client_requests.take_all() {
            self.fail(cx, Side::Client, &id, &pending, &pending.failure(refusal, !unsent.contains(&id)));
        }
    }

    fn close_client(&mut self, cx: &mut Context, reason: Closure) {
        if self.is_present() {
            self.client = Client::Closed;
            cx.act(Action::Close { guest: self.id, side: Side::Client, reason: reason.clone() });
            cx.record(Some(self.id), Fact::GuestLeft(reason.to_string()));
        }
    }

    fn close_server(&mut self, cx: &mut Context, reason: Closure) {
        if self.server.is_expected() {
            let cause = if let Closure::Ended(ending) = &reason { Some(refusal_for(ending)) } else { None };
            self.server = Server::AwaitingExit(cause);
            cx.act(Action::Close { guest: self.id, side: Side::Server, reason });
        }
    }

    /// Takes the steps that the last event, or the time, has made due. `Some` once both sides are gone.
    pub fn settle(&mut self, cx: &mut Context) -> Option<Ending> {
        let now = cx.now.steady;
        if let Client::Finished { until } = self.client {
            let is_answered = !self.is_waiting();
            if self.server.is_expected()
                && (is_answered || (until <= now && matches!(self.server, Server::Up)))
            {
                self.ending.get_or_insert(Ending::ClientLeft);
                self.close_server(cx, Closure::ClientLeft(Ending::ClientLeft.to_string()));
            }
        }
        match self.server {
            Server::AwaitingRetry { at, eager }
                if at <= now && (eager || self.recovery.queued_bytes() > 0) =>
            {
                self.server = Server::AwaitingLink;
                cx.act(Action::Open(self.id));
            }
            Server::AwaitingHandshake { until, .. } if until <= now => {
                self.give_up(cx, "the new session did not answer the handshake");
            }
            Server::Ended { linger, .. }
                if !self.client.can_answer() || linger.is_none_or(|until| until <= now) =>
            {
                let ending = self.ending.clone().unwrap_or(Ending::ClientLeft);
                self.close_client(cx, Closure::Ended(ending.clone()));
                return Some(ending);
            }
            _ => {}
        }
        None
    }

    /// Ends a session that is up but of no use.
    pub(super) fn give_up(&mut self, cx: &mut Context, cause: &str) {
        let ending = Ending::ServerGone(cause.to_owned());
        self.ending.get_or_insert(ending.clone());
        self.close_server(cx, Closure::Ended(ending));
    }

    pub(super) fn lifecycle_deadline(&self) -> Option<Duration> {
        match (&self.server, &self.client) {
            (Server::Up, Client::Finished { until }) | (Server::AwaitingHandshake { until, .. }, _) => {
                Some(*until)
            }
            (Server::AwaitingRetry { at, eager }, _) => {
                (*eager || self.recovery.queued_bytes() > 0).then_some(*at)
            }
            (Server::Ended { linger, .. }, _) => *linger,
            _ => None,
        }
    }
}

fn refusal_for(ending: &Ending) -> Refusal {
    match ending {
        Ending::BudgetSpent => Refusal::BudgetSpent,
        other => Refusal::Gone(other.to_string()),
    }
}
