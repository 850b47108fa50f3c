//! Which stream each of the server's messages goes on.

use std::collections::VecDeque;

use bytes::Bytes;
use mcpwire_engine::Label;
use mcpwire_engine::wire::{META_SUBSCRIPTION, compose};
use serde_json::json;

use super::{Kind, MAX_UNROUTED, MAX_UNROUTED_BYTES, Router, StreamId};
use crate::message::{CANCELLED, CANCELLED_ID, Message};

const REPORTED_TOKEN: &[&str] = &["params", "progressToken"];
const SUBSCRIPTION: &[&str] = &["params", "_meta", META_SUBSCRIPTION];
const ENDED_SUBSCRIPTION: &[&str] = &["result", "_meta", META_SUBSCRIPTION];

impl Router {
    /// Takes a line from the engine.
    pub fn handle_outgoing(&mut self, label: Label, line: Bytes) {
        match (self.kind, label) {
            (Kind::Old, _) => self.push(self.standalone, line),
            (Kind::Session, Label::Response(id, _)) => self.finish(&id, Some(line)),
            (Kind::Session, _) => {
                Message::read_line(line).into_iter().flatten().for_each(|it| self.route(it))
            }
            (Kind::Stateless, _) => {
                Message::read_line(line).into_iter().flatten().for_each(|it| self.route_stateless(it))
            }
        }
    }

    fn route(&mut self, message: Message) {
        let Some(method) = &message.method else {
            return message.id.iter().for_each(|id| self.finish(id, Some(message.line.clone())));
        };
        let token = message.id_at(REPORTED_TOKEN);
        let owner = self.requests.values().find(|waiting| token.is_some() && waiting.token == token);
        let own = self.open_posts().find(|stream| owner.is_some_and(|owner| owner.stream == *stream));
        let post = own.or(self.open_posts().next_back());
        let is_news = method.ends_with("/list_changed") || method == "notifications/resources/updated";
        match if is_news { self.standalone.or(post) } else { post.or(self.standalone) } {
            None => self.keep(&message.line),
            stream => self.push(stream, message.line),
        }
    }

    fn keep(&mut self, line: &[u8]) {
        // A copy, because a slice would keep alive all of the buffer that it was read into.
        self.unrouted.push_back(Bytes::copy_from_slice(line));
        let size = |kept: &VecDeque<Bytes>| kept.iter().map(Bytes::len).sum::<usize>();
        while self.unrouted.len() > MAX_UNROUTED || size(&self.unrouted) > MAX_UNROUTED_BYTES {
            self.unrouted.pop_front();
        }
    }

    fn route_stateless(&mut self, mut message: Message) {
        if let Some(id) = message.request_id() {
            let error = json!({ "code": -32601, "message": "[MCPWire] A client of the stateless protocol cannot be sent requests." });
            return self.for_engine.push_back(compose::error(Some(id), &error));
        }
        let named =
            || [SUBSCRIPTION, REPORTED_TOKEN, CANCELLED_ID].iter().find_map(|keys| message.id_at(keys));
        let Some(known_as) = message.id.clone().or_else(named) else {
            let is_certain = message.is("notifications/message") && self.open_posts().nth(1).is_none();
            let stream = self.open_posts().next().filter(|_| is_certain);
            return self.push(stream, message.line);
        };
        let Some(waiting) = self.requests.get(&known_as) else { return };
        if waiting.lists_tools {
            // A client hides a tool whose annotations are invalid, so those need no check.
            message.find(|root| {
                root.at(&["result", "tools"])?.items().for_each(|tool| _ = self.parameters.learn(tool));
                Some(())
            });
        }
        let (id, token) = (&waiting.id, waiting.token.as_ref().unwrap_or(&waiting.id));
        message.replace_ids(&[
            (&["id"], id),
            (SUBSCRIPTION, id),
            (ENDED_SUBSCRIPTION, id),
            (CANCELLED_ID, id),
            (REPORTED_TOKEN, token),
        ]);
        // A server cancels only to end a subscription.
        if message.method.is_none() || message.is(CANCELLED) {
            self.finish(&known_as, Some(message.line));
        } else {
            self.push(Some(waiting.stream), message.line);
        }
    }

    /// The streams of requests that can take another message before their answer, oldest first.
    fn open_posts(&self) -> impl DoubleEndedIterator<Item = StreamId> {
        let open = self.streams.iter().filter(|(_, stream)| stream.takes_others && stream.unanswered > 0);
        open.map(|(id, _)| *id).filter(|id| Some(*id) != self.standalone)
    }

    fn push(&mut self, id: Option<StreamId>, line: Bytes) {
        if let Some(stream) = id.and_then(|id| self.streams.get_mut(&id)) {
            stream.queue.push_back(line);
            self.ready.extend(id);
        }
    }
}
