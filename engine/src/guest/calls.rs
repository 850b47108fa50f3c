//! A tool call's way through the rules that may make it wait: definitions, allowance, approval.

use std::sync::Arc;

use bytes::Bytes;

use super::Guest;
use super::from_client::Accepted;
use super::rounds::Resumed;
use crate::approval::{Answer, Approval, ApprovalId};
use crate::context::Context;
use crate::engine::Role;
use crate::event::Action;
use crate::json::Value;
use crate::message::Id;
use crate::policy::Call;
use crate::record::{Fact, Severity, Side, Verdict};
use crate::refusal::Refusal;

#[derive(Debug)]
pub(super) struct ToolCall {
    pub accepted: Accepted,
    pub tool: Arc<str>,
    approved: bool,
    can_elicit: bool,
}

#[derive(Debug)]
pub(super) struct Held {
    call: ToolCall,
    awaits: Awaits,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Awaits {
    ToolList,
    Operator(ApprovalId),
    /// The client's answer to our own request with this id.
    Client(Id),
}

impl Held {
    pub fn has_id(&self, id: &Id) -> bool {
        self.call.accepted.request.id.as_ref() == Some(id)
    }

    pub fn size(&self) -> usize {
        self.call.accepted.request.line.len()
    }

    pub fn is_paid_for(&self) -> bool {
        self.call.accepted.round > 0
    }
}

impl Guest {
    /// Takes a call that `allow` and `deny` let through.
    pub(super) fn call(
        &mut self,
        cx: &mut Context,
        accepted: Accepted,
        arguments: Option<Value<'_>>,
        resumed: Option<Resumed>,
        can_elicit: bool,
    ) {
        let tool = accepted.request.tool.clone().unwrap_or_default();
        let checked = match resumed {
            Some(Resumed::Declined) => Err(Refusal::Denied(tool.clone())),
            _ => self.check_rules(cx, &tool, arguments),
        };
        if let Err(refusal) = checked {
            return self.refuse(cx, Side::Client, accepted.request, &refusal);
        }
        let call = ToolCall { accepted, tool, approved: resumed.is_some(), can_elicit };
        if cx.policy.judges_definitions() && !self.catalog.is_fresh(cx.now.steady) {
            self.fetch_tools(cx, &call.accepted);
            return self.hold(call, Awaits::ToolList);
        }
        self.proceed(cx, call);
    }

    fn check_rules(
        &self,
        cx: &mut Context,
        tool: &Arc<str>,
        arguments: Option<Value<'_>>,
    ) -> Result<(), Refusal> {
        if cx.policy.rules.is_empty() {
            return Ok(());
        }
        let call = Call::new(self.id, tool, arguments);
        cx.policy.rules.iter_mut().try_for_each(|rule| {
            rule.check(&call).map_err(|reason| Refusal::Rule {
                rule: rule.name(),
                tool: tool.clone(),
                reason,
            })
        })
    }

    /// Forwards a call, refuses it, or asks about it. The tool list is as fresh as it needs to be.
    fn proceed(&mut self, cx: &mut Context, call: ToolCall) {
        let checked = self.catalog.check(&cx.policy, &call.tool).and_then(|()| match call.accepted.round {
            0 => cx.allowance.check(cx.now.steady),
            _ => Ok(()),
        });
        if let Err(refusal) = checked {
            return self.refuse(cx, Side::Client, call.accepted.request, &refusal);
        }
        if call.approved || !cx.policy.needs_approval(&call.tool) || cx.always.contains(&call.tool) {
            self.forward(cx, call.accepted);
        } else if cx.operator_present {
            let (id, arguments) =
                (cx.approval_id(), Bytes::copy_from_slice(&call.accepted.request.arguments()));
            cx.act(Action::Prompt(Approval { id, guest: self.id, tool: call.tool.clone(), arguments }));
            self.hold(call, Awaits::Operator(id));
        } else if cx.role == Role::Wrap && call.can_elicit && self.client.can_answer() {
            self.elicit(cx, call);
        } else {
            self.explain_denial(cx);
            self.refuse(cx, Side::Client, call.accepted.request, &Refusal::Denied(call.tool));
        }
    }

    /// The refusal says that the operator denied the call, which would puzzle one who was never asked.
    fn explain_denial(&self, cx: &mut Context) {
        if !std::mem::replace(&mut cx.has_explained_denials, true) {
            let cause = match cx.role {
                Role::Wrap => "this client cannot show an approval form. Use one that supports elicitation",
                Role::Share | Role::Join => "there is no terminal to ask on. Run the share in one",
            };
            let text = format!("Calls that need approval are denied, since {cause}, or use --allow instead.");
            cx.record(Some(self.id), Fact::Notice(Severity::Warning, text));
        }
    }

    pub(super) fn hold(&mut self, mut call: ToolCall, awaits: Awaits) {
        // A copy, because a slice would keep alive all of the buffer that it was read into.
        let Accepted { request, outgoing, .. } = &mut call.accepted;
        let is_unedited = request.line.as_ptr() == outgoing.as_ptr();
        request.line = Bytes::copy_from_slice(&request.line);
        if is_unedited {
            *outgoing = request.line.clone();
        }
        self.held.push(Held { call, awaits });
    }

    fn release(&mut self, mut which: impl FnMut(&Held) -> bool) -> Vec<Held> {
        self.held.extract_if(.., |held| which(held)).collect()
    }

    /// Goes on with the calls that waited for the tool list, or refuses them if it could not be had.
    pub(super) fn tools_listed(&mut self, cx: &mut Context, listed: Result<(), Refusal>) {
        for Held { call, .. } in self.release(|held| held.awaits == Awaits::ToolList) {
            match &listed {
                Ok(()) => self.proceed(cx, call),
                Err(refusal) => self.refuse(cx, Side::Client, call.accepted.request, refusal),
            }
        }
    }

    pub fn answer_prompt(&mut self, cx: &mut Context, id: ApprovalId, answer: Answer) {
        self.decide(cx, &Awaits::Operator(id), answer);
    }

    pub(super) fn decide(&mut self, cx: &mut Context, question: &Awaits, answer: Answer) {
        let Some(Held { mut call, .. }) = self.release(|held| held.awaits == *question).pop() else { return };
        if answer == Answer::No {
            return self.refuse(cx, Side::Client, call.accepted.request, &Refusal::Denied(call.tool));
        }
        if answer == Answer::Always {
            cx.always.insert(call.tool.clone());
        }
        call.approved = true;
        if cx.policy.judges_definitions() && self.catalog.has_changed() {
            self.fetch_tools(cx, &call.accepted);
            return self.hold(call, Awaits::ToolList);
        }
        self.proceed(cx, call);
    }

    /// Settles the prompts that need no answer any more, or can get none.
    pub fn reconsider_prompts(&mut self, cx: &mut Context) {
        let settled = self.held.iter().filter_map(|held| match held.awaits {
            Awaits::Operator(id) if cx.always.contains(&held.call.tool) => Some((id, Answer::Yes)),
            Awaits::Operator(id) if !cx.operator_present => Some((id, Answer::No)),
            _ => None,
        });
        for (id, answer) in settled.collect::<Vec<_>>() {
            cx.act(Action::Withdraw(id));
            self.answer_prompt(cx, id, answer);
        }
    }

    /// Forgets a held call that the client has cancelled. False if none has this id.
    pub(super) fn withdraw(&mut self, cx: &mut Context, id: &Id) -> bool {
        let Some(held) = self.release(|held| held.has_id(id)).pop() else { return false };
        self.take_back_question(cx, &held.awaits);
        let verdict =
            Verdict::Blocked { rule: "cancelled", reason: "The client cancelled it while it waited.".into() };
        self.note(cx, held.call.accepted.request.into_record(Side::Client, verdict));
        true
    }

    pub(super) fn refuse_held(&mut self, cx: &mut Context, refusal: &Refusal) {
        for held in std::mem::take(&mut self.held) {
            self.take_back_question(cx, &held.awaits);
            self.refuse(cx, Side::Client, held.call.accepted.request, refusal);
        }
    }

    /// Denies the calls that wait for a client which can no longer answer.
    pub(super) fn deny_elicitations(&mut self, cx: &mut Context) {
        for Held { call, .. } in self.release(|held| matches!(held.awaits, Awaits::Client(_))) {
            self.refuse(cx, Side::Client, call.accepted.request, &Refusal::Denied(call.tool));
        }
    }

    fn take_back_question(&mut self, cx: &mut Context, awaits: &Awaits) {
        match awaits {
            Awaits::ToolList => {}
            Awaits::Operator(id) => cx.act(Action::Withdraw(*id)),
            Awaits::Client(id) => self.cancel_at_client(cx, id),
        }
    }
}
