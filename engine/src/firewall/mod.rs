//! Judging one connection's messages.
//!
//! A client's line is read strictly (`from_client`). A request then goes through the rules, and may be held for a
//! listing or an approval (`calls`). A server's line is read as leniently as clients read it (`from_server`), loses
//! what the rules hide (`definitions`, `resources`), and is redacted (`marker`, `restore`). Where both ends are the user's own and there
//! are no rules, lines pass as they are, and are only followed for the record (`transparent`).

mod approval;
mod calls;
mod catalog;
mod context;
mod definitions;
mod denial;
mod from_client;
mod from_server;
mod invisible;
mod listed;
mod marker;
mod pins;
mod quota;
mod resources;
mod restore;
mod rounds;
mod schema;
mod stray;
mod tasks;
mod transparent;

use std::time::Duration;

use bytes::Bytes;

pub(crate) use self::approval::Operator;
use self::calls::{Awaits, Calls};
pub(crate) use self::context::{Access, Context};
use self::definitions::Catalogs;
pub(crate) use self::pins::PinState;
pub(crate) use self::quota::QuotaState;
use self::stray::Strays;
use crate::action::ApprovalId;
use crate::event::Answer;
use crate::output::unreadable_record;
use crate::record::Message;
use crate::refusal::Refusal;
use crate::upstream::Requests;
use crate::wire::framing::Frame;
use crate::wire::message::List;
use crate::wire::{Id, Side};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Default)]
pub(crate) struct Firewall {
    calls: Calls,
    catalogs: Catalogs,
    /// The server's requests that the client was shown, and has yet to answer.
    shown: Requests,
    /// Whether the client has been shown a request of the present server's, even one that is over.
    has_asked: bool,
    /// How many lost servers had asked the client anything.
    earlier_askers: u64,
    strays: Strays,
    /// Whether the client's `initialize` said that it can show a form.
    can_show_forms: bool,
}

impl Firewall {
    /// Takes one line of that side's. `limit` is the longest that it may send.
    pub fn handle_frame(&mut self, cx: &mut Context<'_>, from: Side, frame: Frame, limit: usize) {
        let line = match frame {
            Frame::Line(line) => cx.out.track(line),
            Frame::TooLarge { size, envelope } => {
                let refusal = Refusal::TooLarge { size, limit };
                let record = unreadable_record(from, envelope.id.as_ref(), Bytes::new(), refusal.verdict());
                cx.out.record_message(Message { size, ..record });
                return match from {
                    Side::Client => self.answer_unread(cx, &envelope, &refusal),
                    Side::Server => self.server_line_too_large(cx, &envelope, &refusal),
                };
            }
        };
        // Some runtimes begin their output with one, and no client would read that line.
        let has_mark = from == Side::Server && line.starts_with(BYTE_ORDER_MARK);
        let line = if has_mark { line.slice(BYTE_ORDER_MARK.len()..) } else { line };
        match from {
            _ if cx.is_transparent() => transparent::pass(cx, &mut self.shown, &mut self.strays, from, line),
            Side::Client => self.client_line(cx, line),
            Side::Server => self.server_line(cx, &line),
        }
    }

    pub fn answer_prompt(&mut self, cx: &mut Context<'_>, id: ApprovalId, answer: Answer) {
        self.calls.decide(cx, &mut self.catalogs, &Awaits::Operator(id), answer);
    }

    /// Settles the prompts that need no answer any more, or can get none.
    pub fn reconsider_prompts(&mut self, cx: &mut Context<'_>) {
        self.calls.reconsider(cx, &mut self.catalogs, |cx, awaits, tool| {
            matches!(awaits, Awaits::Operator(_))
                && (!cx.operator.is_present || cx.access.always.contains(tool))
        });
    }

    /// Judges the held requests by the rules that `cx` now has, and tells the client that its lists may have changed.
    pub fn rules_replaced(&mut self, cx: &mut Context<'_>) {
        self.catalogs.invalidate();
        self.calls.reconsider(cx, &mut self.catalogs, |_, _, _| true);
        cx.upstream.announce_changes(&mut cx.out);
    }

    /// Settles whatever waits for an answer from a client that can no longer give one.
    pub fn client_finished(&mut self, cx: &mut Context<'_>, refusal: &Refusal) {
        self.calls.reconsider(cx, &mut self.catalogs, |_, awaits, _| matches!(awaits, Awaits::Client(_)));
        for (id, pending) in self.shown.take_all() {
            cx.fail(Side::Server, &id, &pending, refusal);
        }
    }

    pub fn refuse_held(&mut self, cx: &mut Context<'_>, refusal: &Refusal) {
        self.calls.refuse_where(cx, |_| true, refusal);
    }

    /// Forgets what belonged to a server that is gone, and answers every request of the client's with `refusal`.
    pub fn server_lost(&mut self, cx: &mut Context<'_>, refusal: &Refusal, may_return: bool) {
        self.catalogs = Catalogs::default();
        self.strays = Strays::default();
        self.refuse_held(cx, refusal);
        cx.upstream.fail_pending(&mut cx.out, refusal, may_return);
        cx.save_pins();
    }

    /// Takes back the lost server's requests. The next server will use the same ids, and must not get their answers.
    pub fn cancel_shown(&mut self, cx: &mut Context<'_>) {
        self.earlier_askers += u64::from(std::mem::take(&mut self.has_asked));
        self.shown.take_all().iter().for_each(|(id, _)| cx.out.cancel_at_client(id));
    }

    /// The id under which the client is shown the server's request. A client may ignore a cancellation, ours or
    /// the server's, and answer later, so no id of a lost server's is used again.
    fn shown_as(&self, id: &Id) -> Id {
        if self.earlier_askers == 0 {
            id.clone()
        } else {
            Id::Text(format!("mcpwire-{}:{id}", self.earlier_askers))
        }
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        let listings = [List::Tools, List::Prompts].map(|list| self.catalogs.get(list).deadline());
        listings.into_iter().chain([self.strays.deadline()]).flatten().min()
    }

    pub fn handle_timeout(&mut self, cx: &mut Context<'_>) {
        let now = cx.out.now();
        for list in [List::Tools, List::Prompts] {
            if self.catalogs.get(list).deadline().is_some_and(|deadline| deadline <= now) {
                let refusal = self.catalogs.get_mut(list).fail("the server did not answer in time");
                self.calls.refuse_where(cx, |awaits| *awaits == Awaits::Listing(list), &refusal);
            }
        }
        for id in self.strays.take_due(now) {
            self.fail_answered(cx, &id, &Refusal::Unreadable);
        }
    }

    pub fn holds_requests(&self) -> bool {
        self.calls.count() > 0
    }

    pub fn held_bytes(&self) -> usize {
        self.calls.bytes()
    }

    /// Whether a later round of a call that the budget has paid for is held.
    pub fn holds_paid_call(&self) -> bool {
        self.calls.has_paid_call()
    }

    /// Until when the client may come back with another round of such a call.
    pub fn paid_until(&self) -> Option<Duration> {
        self.calls.rounds.paid_until()
    }
}
