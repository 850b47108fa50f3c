//! The state machine: admission, time limits and the end.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::approval::{Answer, ApprovalId};
use crate::context::Context;
use crate::event::{Action, Closure, Event};
use crate::guest::Guest;
use crate::policy::Policy;
use crate::record::{Ending, Fact, GuestId, Side};
use crate::time::Now;

/// The steady clock may stop while the machine sleeps, so the wall clock is read this often.
const EXPIRY_CHECK: Duration = Duration::from_secs(1);
/// A server outlives its guest by seconds. So many may, or as many as there may be guests.
const MAX_DEPARTING: usize = 16;

/// Where an engine stands, which decides whom it trusts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Between other people's clients and our server. It outlasts its guests.
    Share,
    /// Between our client and someone else's share. It connects again when the share is lost.
    Join,
    /// Between our client and our server. Without rules it changes nothing.
    Wrap,
}

/// Decides what passes between MCP clients and their servers.
///
/// After each [`handle_event`](Self::handle_event), call [`poll_action`](Self::poll_action) until it
/// gives `None`, and carry the actions out in order. Then wait for input, or for
/// [`poll_timeout`](Self::poll_timeout). The [crate guide](crate) has a whole example.
pub struct Engine {
    cx: Context,
    guests: BTreeMap<GuestId, Guest>,
    started: Now,
    locked: bool,
    phase: Phase,
}

enum Phase {
    Running,
    AwaitingServers(Ending),
    Exited(Ending),
}

impl Engine {
    /// An engine whose time limit starts `now`. `seed` must be random: it names our own requests.
    pub fn new(role: Role, policy: Policy, seed: u128, now: Now) -> Self {
        let cx = Context::new(role, policy, seed, now);
        Self { cx, guests: BTreeMap::new(), started: now, locked: false, phase: Phase::Running }
    }

    /// Takes one event. An event about a guest that is gone is ignored.
    pub fn handle_event(&mut self, now: Now, event: Event) {
        self.cx.now = now;
        if self.time_left() == Some(Duration::ZERO) {
            self.stop(Ending::Expired);
        }
        match event {
            Event::Arrived { guest, fingerprint, path } => self.admit(guest, fingerprint, path),
            Event::Guest(id, event) => self.with_guest(id, |guest, cx| guest.handle_event(cx, event)),
            Event::Answered(id, answer) => self.answer(id, answer),
            Event::OperatorLeft => {
                self.cx.operator_present = false;
                self.with_each_guest(Guest::reconsider_prompts);
            }
            Event::Lock(locked) => self.locked = locked,
            Event::Stop(ending) => self.stop(ending),
            Event::Timeout => self.with_each_guest(Guest::handle_timeout),
        }
        if self.cx.allowance.is_spent()
            && !self.guests.values().any(|guest| guest.is_owed_a_result(now.steady))
        {
            self.stop(Ending::BudgetSpent);
        }
        self.exit_if_done();
    }

    /// The next thing to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.actions.pop_front()
    }

    /// When, on the steady clock, to hand in [`Event::Timeout`]. It does no harm to do so early.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let expiry = self.time_left().map(|left| self.cx.now.steady + left.min(EXPIRY_CHECK));
        self.guests.values().filter_map(|guest| guest.poll_timeout(&self.cx)).chain(expiry).min()
    }

    /// Whether this guest's client waits for an answer, so that silence on its link is urgent.
    pub fn is_waiting(&self, guest: GuestId) -> bool {
        self.guests.get(&guest).is_some_and(Guest::is_waiting)
    }

    fn time_left(&self) -> Option<Duration> {
        let ttl = self.cx.policy.ttl.filter(|_| matches!(self.phase, Phase::Running))?;
        Some(ttl.saturating_sub(self.elapsed()))
    }

    fn elapsed(&self) -> Duration {
        let (now, started) = (self.cx.now, self.started);
        now.steady.saturating_sub(started.steady).max(now.wall.saturating_sub(started.wall))
    }

    fn admit(&mut self, id: GuestId, fingerprint: String, path: String) {
        if let Err(reason) = self.make_room() {
            if matches!(self.phase, Phase::Running) {
                self.cx.record(None, Fact::GuestRefused(format!("{fingerprint} ({path}): {reason}")));
            }
            return self.cx.act(Action::Close { guest: id, side: Side::Client, reason });
        }
        self.cx.totals.guests += 1;
        self.cx.act(Action::Open(id));
        self.cx.record(Some(id), Fact::GuestJoined { fingerprint, path });
        self.guests.insert(id, Guest::new(id, &self.cx));
    }

    fn make_room(&mut self) -> Result<(), Closure> {
        match &self.phase {
            Phase::AwaitingServers(ending) | Phase::Exited(ending) => {
                return Err(Closure::Ended(ending.clone()));
            }
            Phase::Running if self.cx.allowance.is_spent() => {
                return Err(Closure::Ended(Ending::BudgetSpent));
            }
            Phase::Running if self.locked => return Err(Closure::Locked),
            Phase::Running => {}
        }
        let max_guests = self.cx.policy.max_guests;
        if self.guests.len() >= max_guests.saturating_add(max_guests.max(MAX_DEPARTING)) {
            return Err(Closure::Full);
        }
        if self.guests.values().filter(|guest| guest.is_present()).count() < max_guests {
            return Ok(());
        }
        let silent = self.guests.iter().filter_map(|(&id, guest)| Some((guest.silent_since()?, id)));
        let (_, longest_silent) = silent.min().ok_or(Closure::Full)?;
        self.with_guest(longest_silent, |guest, cx| guest.close(cx, Closure::Evicted));
        Ok(())
    }

    fn answer(&mut self, id: ApprovalId, answer: Answer) {
        self.with_each_guest(|guest, cx| guest.answer_prompt(cx, id, answer));
        if answer == Answer::Always {
            self.with_each_guest(Guest::reconsider_prompts);
        }
    }

    fn stop(&mut self, ending: Ending) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::AwaitingServers(ending.clone());
            self.with_each_guest(|guest, cx| guest.stop(cx, ending.clone()));
        }
    }

    fn exit_if_done(&mut self) {
        let Phase::AwaitingServers(ending) = &self.phase else { return };
        if self.guests.is_empty() {
            self.cx.totals.duration = self.elapsed();
            self.cx.record(None, Fact::Ended(ending.clone(), self.cx.totals));
            self.cx.act(Action::Exit(ending.clone()));
            self.phase = Phase::Exited(ending.clone());
        }
    }

    fn with_guest(&mut self, id: GuestId, change: impl FnOnce(&mut Guest, &mut Context)) {
        let Some(guest) = self.guests.get_mut(&id) else { return };
        change(guest, &mut self.cx);
        let Some(ending) = guest.settle(&mut self.cx) else { return };
        self.guests.remove(&id);
        if self.cx.role != Role::Share {
            self.stop(ending);
        }
    }

    fn with_each_guest(&mut self, mut change: impl FnMut(&mut Guest, &mut Context)) {
        for id in self.guests.keys().copied().collect::<Vec<_>>() {
            self.with_guest(id, &mut change);
        }
    }
}
