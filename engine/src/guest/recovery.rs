//! Starting a fresh session with a host, out of the client's sight, when the last one was lost.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;

use super::catalog::Catalog;
use super::lifecycle::Server;
use super::{Guest, MAX_HELD_BYTES, MAX_HELD_REQUESTS};
use crate::context::Context;
use crate::event::Action;
use crate::framing::Framer;
use crate::json::{Dialect, Document, Value};
use crate::message::{Id, Known, MAX_NAME, META_SUBSCRIPTION, Method};
use crate::policy::LARGEST_MAX_MESSAGE;
use crate::record::{Fact, Severity, Side};
use crate::refusal::{self, Refusal};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// A session that lasted this long was no part of a run of crashes.
const STEADY_SESSION: Duration = Duration::from_secs(60);
/// After this many losses in a row, only a request makes us dial.
const EAGER_RETRIES: u32 = 3;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(60);
const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

#[derive(Debug, Default)]
pub(super) struct Recovery {
    /// What waits for the link, with the ids of the client's requests.
    queue: Vec<(Option<Id>, Bytes)>,
    queued_bytes: usize,
    /// When the present or latest session began.
    connected_at: Option<Duration>,
    losses: u32,
    /// The `params` of the client's `initialize`, and the lists that the server then offered.
    handshake: Option<(String, Vec<&'static str>)>,
    /// The method and `params` of its log level and subscriptions, by what each is about.
    settings: BTreeMap<String, (Method, String)>,
    /// The listens that were sent again, and whose second acknowledgement the client must not see.
    repeated_listens: Vec<Id>,
}

/// Whether a request sets up state that a fresh session must be given too.
pub(super) fn is_repeated(method: &Method) -> bool {
    use Known::{Initialize, Listen, SetLevel, Subscribe, Unsubscribe};
    matches!(method.known, Some(Initialize | SetLevel | Subscribe | Unsubscribe | Listen))
}

impl Recovery {
    pub fn has_connected(&self) -> bool {
        self.connected_at.is_some()
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn queue(&mut self, id: Option<&Id>, line: &[u8]) {
        // Requests were refused before they came this far. Notifications cannot be, so they are dropped.
        if id.is_some() || (self.queue.len() < 4 * MAX_HELD_REQUESTS && self.queued_bytes < MAX_HELD_BYTES) {
            self.queued_bytes += line.len();
            self.queue.push((id.cloned(), Bytes::copy_from_slice(line)));
        }
    }

    /// Takes a request out of the queue. False if it is not there, so that it may have been sent.
    pub fn unqueue(&mut self, id: &Id) -> bool {
        let found = self.queue.iter().position(|(queued, _)| queued.as_ref() == Some(id));
        self.queued_bytes -= found.map_or(0, |at| self.queue.remove(at).1.len());
        found.is_some()
    }

    /// Empties the queue, and gives the ids of the requests that were never sent.
    pub fn drop_queue(&mut self) -> Vec<Id> {
        self.take_queue().into_iter().filter_map(|(id, _)| id).collect()
    }

    fn take_queue(&mut self) -> Vec<(Option<Id>, Bytes)> {
        self.queued_bytes = 0;
        std::mem::take(&mut self.queue)
    }

    /// Keeps what the request in `line`, which has succeeded, set up.
    pub fn remember(&mut self, method: &Method, line: &[u8], result: Value<'_>) {
        let Ok(document) = Document::parse(line, Dialect::Lenient) else { return };
        let Some(params) = document.root().get("params") else { return };
        let text = String::from_utf8_lossy(params.raw()).into_owned();
        let subject = params.get("uri").and_then(Value::as_str).unwrap_or_default().into_owned();
        match method.known {
            Some(Known::Initialize) => {
                let offered = |list: &&str| *list == "tools" || result.at(&["capabilities", list]).is_some();
                self.handshake = Some((text, LISTS.into_iter().filter(offered).collect()));
            }
            Some(Known::Unsubscribe) => drop(self.settings.remove(&subject)),
            Some(Known::SetLevel | Known::Subscribe)
                if self.settings.len() < MAX_HELD_REQUESTS && text.len() <= MAX_NAME =>
            {
                self.settings.insert(subject, (method.clone(), text));
            }
            _ => {}
        }
    }
}

impl Guest {
    pub(super) fn connected(&mut self, cx: &mut Context, max_message: usize) {
        if !matches!(self.server, Server::AwaitingLink) {
            return;
        }
        // Redaction can make a message longer than it was when the host measured it.
        self.server_lines = Framer::new(max_message.saturating_mul(4).min(LARGEST_MAX_MESSAGE));
        self.client_lines.set_limit(max_message.min(LARGEST_MAX_MESSAGE));
        self.client.keep_waiting(cx.now.steady);
        if self.recovery.connected_at.replace(cx.now.steady).is_some() {
            cx.record(Some(self.id), Fact::Notice(Severity::Info, "Started a fresh session.".into()));
        }
        let Some((params, _)) = &self.recovery.handshake else { return self.open_link(cx, Vec::new()) };
        let id = Id::Text(cx.own_name());
        let bytes = self.compose(cx, Side::Client, Some(&id), "initialize", params);
        cx.act(Action::Forward { guest: self.id, to: Side::Server, bytes });
        self.server = Server::AwaitingHandshake { id, until: cx.now.steady + HANDSHAKE_PATIENCE };
    }

    pub(super) fn handshake_answered(&mut self, cx: &mut Context, id: &Id, error: Option<i64>) {
        if !matches!(&self.server, Server::AwaitingHandshake { id: awaited, .. } if awaited == id) {
            return;
        }
        match error {
            // The host is ending this session, and will say whether to try another.
            Some(refusal::GONE) => return,
            Some(code) => {
                return self
                    .give_up(cx, &format!("the restarted server refused the handshake (error {code})"));
            }
            None => {}
        }
        let mut first = vec![self.compose(cx, Side::Client, None, "notifications/initialized", "{}")];
        for (method, params) in self.recovery.settings.values() {
            let id = Id::Text(cx.own_name());
            first.push(self.compose(cx, Side::Client, Some(&id), &method.name, params));
        }
        self.open_link(cx, first);
        let lists = self.recovery.handshake.as_ref().map(|(_, lists)| lists.clone());
        for list in lists.unwrap_or_default() {
            self.announce_change(cx, list, "{}");
        }
    }

    fn open_link(&mut self, cx: &mut Context, first: Vec<Bytes>) {
        self.server = Server::Up;
        for line in first.into_iter().chain(self.recovery.take_queue().into_iter().map(|(_, line)| line)) {
            self.send(cx, Side::Server, None, line);
        }
    }

    /// Takes the acknowledgement of a listen that we sent again, and says on it that the lists may have changed.
    pub(super) fn listen_acknowledged_again(&mut self, cx: &mut Context, params: Value<'_>) -> bool {
        let Some(id) = params.at(&["_meta", META_SUBSCRIPTION]).and_then(Id::read) else { return false };
        if self.recovery.repeated_listens.extract_if(.., |repeated| *repeated == id).count() == 0 {
            return false;
        }
        let meta = format!(r#"{{"_meta":{{{}:{id}}}}}"#, json!(META_SUBSCRIPTION));
        for list in LISTS {
            if params.at(&["notifications", &format!("{list}ListChanged")]).is_some_and(Value::is_true) {
                self.announce_change(cx, list, &meta);
            }
        }
        true
    }

    fn announce_change(&mut self, cx: &mut Context, list: &str, params: &str) {
        let line =
            self.compose(cx, Side::Server, None, &format!("notifications/{list}/list_changed"), params);
        self.send(cx, Side::Client, None, line);
    }

    /// Fails what the lost session, or the failed attempt at one, leaves unanswered, and plans the next.
    pub(super) fn lost(&mut self, cx: &mut Context, cause: String) {
        let now = cx.now.steady;
        let was_connected = !matches!(self.server, Server::AwaitingLink);
        if was_connected
            && self.recovery.connected_at.is_some_and(|at| now.saturating_sub(at) >= STEADY_SESSION)
        {
            self.recovery.losses = 0;
        }
        let backoff = FIRST_BACKOFF.saturating_mul(1 << self.recovery.losses.min(16)).min(LONGEST_BACKOFF);
        self.recovery.losses = self.recovery.losses.saturating_add(1);
        let eager = was_connected && self.recovery.losses <= EAGER_RETRIES;
        self.server = Server::AwaitingRetry { at: now + backoff, eager };
        cx.record(Some(self.id), Fact::ServerEnded(cause.clone()));

        self.catalog = Catalog::default();
        let refusal = Refusal::Gone(cause);
        self.refuse_held(cx, &refusal);
        let unsent = self.recovery.drop_queue();
        for (id, pending) in self.client_requests.take_all() {
            if let Some(line) = pending.line.as_ref().filter(|_| eager && pending.method.is(Known::Listen)) {
                self.recovery.repeated_listens.extend((!unsent.contains(&id)).then(|| id.clone()));
                self.recovery.queue(Some(&id), line);
                self.client_requests.insert(id, pending);
                continue;
            }
            self.recovery.repeated_listens.retain(|repeated| *repeated != id);
            self.fail(cx, Side::Client, &id, &pending, &pending.failure(&refusal, !unsent.contains(&id)));
        }
        // The next server will use these ids again, and must not get the answers meant for this one.
        for (id, _) in self.server_requests.take_all() {
            self.cancel_at_client(cx, &id);
        }
    }
}
