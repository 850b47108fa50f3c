//! The server's messages, and the errors that take the place of those that will not come.

use std::time::Duration;

use mcpwire_engine::wire::json::Value;
use mcpwire_engine::wire::{Id, META_SUBSCRIPTION, compose};

use super::{Job, Output, Phase, Purpose, Role, Session, Transport};
use crate::client::Audience;
use crate::client::failure::Failure;
use crate::client::handshake::{Handshake, revision_of};
use crate::client::reply::Rejection;
use crate::message::{CALL_TOOL, CANCELLED, CANCELLED_ID, INITIALIZE, LIST_TOOLS, LISTEN, Message};

const MAX_PAGES: usize = 100;
/// ChatGPT's way to put a `WWW-Authenticate` challenge inside a tool's result.
const INNER_CHALLENGE: &str = "mcp/www_authenticate";

impl Session {
    /// Takes a message from the body of a successful exchange. An error with no id is about the request that the
    /// exchange is for. If there is no such request, only the operator can be told.
    pub(super) fn receive_in(&mut self, purpose: &Purpose, message: Message, generation: u64) {
        if message.id.is_some() || message.method.is_some() || message.error_code.is_none() {
            return self.receive(message, generation);
        }
        let failure = Failure::Error(message.error_text());
        match purpose {
            Purpose::Request(id) | Purpose::Resumption(id) if self.pending.contains_key(id) => {
                match message.as_error_for(id) {
                    Some(response) => self.receive(response, generation),
                    None => {
                        let exchange = self.pending.get(id).and_then(|job| job.exchange);
                        exchange.into_iter().for_each(|exchange| self.abort(exchange));
                        self.fail(id, &failure);
                    }
                }
            }
            _ => self.warn(&failure),
        }
    }

    /// Takes a message from a stream of the session numbered `generation`. A response is matched by its id,
    /// wherever it arrives.
    pub(super) fn receive(&mut self, mut message: Message, generation: u64) {
        if message.method.is_some() {
            self.note_cancelled_listen(&message);
            if !self.is_repeated_acknowledgement(&message) && self.note_question(&mut message, generation) {
                self.outputs.push_back(Output::Deliver(message.line));
            }
            return;
        }
        // Anything else was cancelled, or has been answered before its stream was resumed.
        let Some(job) = message.response_id().and_then(|id| self.pending.remove(id)) else { return };
        if let Some(exchange) = job.exchange.filter(|exchange| self.exchanges.remove(exchange).is_some()) {
            self.outputs.push_back(Output::Release(exchange));
        }
        if job.message.is(LIST_TOOLS) && job.message.revision.is_some() {
            self.learn_tools(&mut message);
        }
        match job.role {
            Role::Client => self.answer_client(&job.message, message),
            Role::Renewal => self.finish_renewal(&message),
            Role::Restore | Role::Probe => {}
            Role::Check { call, rejection } => self.pass_on(*call, &rejection),
            Role::Relist { call, page } => match message.json_at(&["result", "nextCursor"]) {
                Some(cursor) if cursor != "null" && page < MAX_PAGES => {
                    self.relist(*call, Some(cursor), page + 1)
                }
                _ => self.enqueue_first(*call),
            },
        }
    }

    /// A `subscriptions/listen` that we repeated is acknowledged again, which the client does not expect.
    fn is_repeated_acknowledgement(&mut self, message: &Message) -> bool {
        let id = message.is("notifications/subscriptions/acknowledged").then_some(message);
        let id = id.and_then(|message| message.id_at(&["params", "_meta", META_SUBSCRIPTION]));
        let listen = id.and_then(|id| self.pending.get_mut(&id)).filter(|job| job.message.is(LISTEN));
        listen.is_some_and(|listen| std::mem::replace(&mut listen.is_acknowledged, true))
    }

    /// A server cancels a `subscriptions/listen` to end it. The client then takes it for over, so it is not repeated.
    fn note_cancelled_listen(&mut self, message: &Message) {
        let id = message.is(CANCELLED).then(|| message.id_at(CANCELLED_ID)).flatten();
        if let Some(listen) = id.and_then(|id| self.pending.get_mut(&id)) {
            listen.is_acknowledged = false;
        }
    }

    /// Answers a call with the rejection that it got.
    pub(super) fn pass_on(&mut self, call: Job, rejection: &Rejection) {
        match call.message.request_id().and_then(|id| rejection.response_to(id)) {
            Some(error) => self.answer_client(&call.message, error),
            None => self.fail_job(call, &rejection.failure()),
        }
    }

    fn answer_client(&mut self, request: &Message, mut response: Message) {
        if request.is(INITIALIZE) {
            self.phase = Phase::Ready;
            self.handshake = Handshake::new(request, &response);
        } else if response.error_code.is_none() {
            self.handshake.note(request);
        }
        // An escape can spell the key too.
        let holds = |text: &str| memchr::memmem::find(&response.line, text.as_bytes()).is_some();
        if self.settings.audience == Audience::Guests && (holds("www_authenticate") || holds("\\u00")) {
            response.edit(|root, edits| {
                let places = [&["result", "_meta"][..], &["error", "data", "_meta"]];
                for meta in places.into_iter().filter_map(|keys| root.at(keys)) {
                    edits.retain_members(meta, |member| !member.key.is(INNER_CHALLENGE));
                }
            });
        }
        self.outputs.push_back(Output::Deliver(response.line));
    }

    fn finish_renewal(&mut self, response: &Message) {
        let cause = match (response.error_code, revision_of(response)) {
            (Some(code), _) => format!("it refuses a new one (error {code}: {})", response.error_text()),
            (None, revision) if revision != self.handshake.revision => {
                "it now speaks another protocol revision; restart the client".into()
            }
            _ => {
                self.phase = Phase::Ready;
                let handshake = std::mem::take(&mut self.handshake);
                for message in handshake.sequel(|| self.own_id()).into_iter().rev() {
                    // If a refusal of one of these ended the session, the next would repeat it, without end.
                    self.enqueue_first(Job { is_second_try: true, ..Job::new(message, Role::Restore) });
                }
                self.outputs.extend(handshake.announcements().map(Output::Deliver));
                self.handshake = handshake;
                return;
            }
        };
        self.fail_renewal(&Failure::NotRenewed(cause));
    }

    /// Fails what waited for the new session. The next message tries again.
    fn fail_renewal(&mut self, failure: &Failure) {
        self.expire();
        self.queued_bytes = 0;
        std::mem::take(&mut self.queue).into_iter().for_each(|job| self.fail_job(job, failure));
    }

    /// Notes which arguments travel as headers, and hides the tools for which that cannot be done.
    fn learn_tools(&mut self, listing: &mut Message) {
        listing.edit(|root, edits| {
            let Some(tools) = root.at(&["result", "tools"]) else { return };
            edits.retain_items(tools, |tool| {
                let Err(fault) = self.parameters.learn(tool) else { return true };
                let name = tool.get("name").and_then(Value::as_str).unwrap_or_default();
                let warning = format!("The tool '{name}' is hidden: an x-mcp-header in its schema {fault}.");
                self.outputs.push_back(Output::Warn(warning));
                false
            });
        });
    }

    /// Lists the tools as the sender of `call` would, and then posts that again.
    pub(super) fn relist(&mut self, call: Job, cursor: Option<String>, page: usize) {
        let meta = call.message.find(|root| {
            let members =
                root.at(&["params", "_meta"])?.members().filter(|member| !member.key.is("progressToken"));
            Some(members.map(|it| [it.key.raw(), it.value.raw()].join(&b':')).collect::<Vec<_>>().join(&b','))
        });
        let cursor = cursor.map(|cursor| format!(r#""cursor":{cursor},"#)).unwrap_or_default();
        let params =
            format!(r#"{{{cursor}"_meta":{{{}}}}}"#, String::from_utf8_lossy(&meta.unwrap_or_default()));
        let listing = Message::own(compose::request(Some(&self.own_id()), LIST_TOOLS, &params));
        self.post(Job::new(listing, Role::Relist { call: Box::new(call), page }), Duration::ZERO);
    }

    pub(super) fn fail(&mut self, id: &Id, failure: &Failure) {
        self.pending.remove(id).into_iter().for_each(|job| self.fail_job(job, failure));
    }

    pub(super) fn fail_job(&mut self, job: Job, failure: &Failure) {
        let id = match (job.role, job.message.request_id()) {
            (Role::Client, Some(id)) => id,
            (Role::Renewal, _) => return self.fail_renewal(failure),
            (Role::Relist { call, .. }, _) => return self.fail_job(*call, failure),
            (Role::Check { call, rejection }, _) => return self.pass_on(*call, &rejection),
            _ => return,
        };
        if job.message.is(INITIALIZE) {
            self.expire();
            (self.phase, self.transport) = (Phase::Ready, Transport::Streamable);
        }
        // The host sees only what its guest was told, which leaves out the cure.
        if self.settings.audience == Audience::Guests {
            self.warn(failure);
        }
        let error = failure.to_json(self.settings.audience, job.may_have_run && job.message.is(CALL_TOOL));
        self.outputs.push_back(Output::Deliver(compose::error(Some(id), &error)));
    }

    pub(super) fn warn(&mut self, failure: &Failure) {
        self.outputs.push_back(Output::Warn(format!("The remote server failed: {failure}")));
    }
}
