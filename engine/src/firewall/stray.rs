//! Answers that a server wrote in a form which no client would read: behind other text, over several lines, or broken.
//!
//! Left alone, such a call would hang until the client's own timeout. But a server may also log a reply on its
//! stdout just before it sends the real one, so the request is failed only after a short grace.

use std::time::Duration;

use bytes::Bytes;

use super::Context;
use crate::record::Stream;
use crate::upstream::MAX_REQUESTS;
use crate::wire::Id;
use crate::wire::message::StrayLines;

const ANSWER_GRACE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Strays {
    pub client_lines: StrayLines,
    server_lines: StrayLines,
    /// The requests whose answers seem to have been lost, each with the time to fail it, earliest first.
    doubtful: Vec<(Id, Duration)>,
}

impl Strays {
    /// Takes a line of the server's that is no message.
    pub fn server_line(&mut self, cx: &mut Context<'_>, line: &Bytes) {
        cx.log(Stream::Stdout, line);
        // Without rules we step in only for what is plainly JSON-RPC, and not for a log entry with an id and an error.
        let reply = self.server_lines.feed(line).filter(|reply| reply.has_version || !cx.is_transparent());
        let Some(id) = reply.and_then(|reply| reply.id).map(|id| cx.upstream.pending.meant_by(&id)) else {
            return;
        };
        let is_awaited = cx.upstream.pending.get(&id).is_some() || cx.out.own_call(&id).is_some();
        if is_awaited
            && self.doubtful.len() < 2 * MAX_REQUESTS
            && self.doubtful.iter().all(|(other, _)| *other != id)
        {
            self.doubtful.push((id, cx.out.now() + ANSWER_GRACE));
        }
    }

    /// Notes a proper answer of the server's.
    pub fn answered(&mut self, id: Option<&Id>) {
        self.server_lines.reset();
        self.doubtful.retain(|(doubtful, _)| Some(doubtful) != id);
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.doubtful.first().map(|&(_, at)| at)
    }

    /// The requests to fail now.
    pub fn take_due(&mut self, now: Duration) -> Vec<Id> {
        self.doubtful.extract_if(.., |(_, at)| *at <= now).map(|(id, _)| id).collect()
    }
}
