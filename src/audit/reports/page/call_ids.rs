//! Call ids for events that were stored without them, by mcpwire 0.1.0 or by MCPWire.
//!
//! Those have only the JSON-RPC id, which a client may use again, and which several guests use at once.

use std::collections::HashMap;

use serde_json::value::RawValue;

use crate::audit::event::{CANCELLATION, Direction, Event, Kind, Verdict};

/// How many unanswered requests with one id are remembered.
const MAX_WAITING: usize = 32;

/// The guest or else the tool, whether the client asked, and the JSON-RPC id.
type Key = (Option<i64>, Option<String>, bool, Option<String>);

#[derive(Default)]
pub struct CallIds {
    /// MCPWire does not say which guest made a call, so there the tool tells requests apart.
    knows_guests: bool,
    /// The call id and the time of each request that has no answer yet.
    waiting: HashMap<Key, Vec<(i64, i64)>>,
    /// Our refusal directly follows the message that was blocked.
    last_blocked: Option<i64>,
    /// Inferred ids are negative, so that none is a stored one.
    last_inferred: i64,
}

impl CallIds {
    pub fn new(knows_guests: bool) -> Self {
        Self { knows_guests, ..Self::default() }
    }

    /// The call that `event` belongs to. Events must come in the order of their recording.
    pub fn of(&mut self, event: &Event<'_>) -> Option<i64> {
        if event.call.is_some() || !event.kind.is_message() {
            return event.call;
        }
        let from_client = event.direction == Some(Direction::ToServer);
        self.last_inferred -= 1;
        match event.kind {
            _ if event.verdict == Some(Verdict::Blocked) => {
                Some(*self.last_blocked.insert(self.last_inferred))
            }
            Kind::Response if event.rule.is_some() => self.last_blocked.take(),
            Kind::Response => {
                let key = self.key(event, !from_client, event.message_id);
                let mut waiting = self.waiting.remove(&key)?;
                let asked_at = event.at.saturating_sub(event.latency_us.unwrap_or(0));
                let nearest = (0..waiting.len()).min_by_key(|&index| waiting[index].1.abs_diff(asked_at))?;
                let (call, _) = waiting.remove(nearest);
                self.waiting.extend((!waiting.is_empty()).then_some((key, waiting)));
                Some(call)
            }
            Kind::Request => {
                let key = self.key(event, from_client, event.message_id);
                let waiting = self.waiting.entry(key).or_default();
                waiting.push((self.last_inferred, event.at));
                waiting.drain(..waiting.len().saturating_sub(MAX_WAITING));
                Some(self.last_inferred)
            }
            _ if event.method == Some(CANCELLATION) => {
                let key = self.key(event, from_client, Some(&cancelled_id(event.preview?)?));
                self.waiting.get(&key)?.last().map(|(call, _)| *call)
            }
            _ => None,
        }
    }

    fn key(&self, event: &Event<'_>, client_asked: bool, id: Option<&str>) -> Key {
        let tool = event.tool.filter(|_| !self.knows_guests).map(String::from);
        (event.guest.filter(|_| self.knows_guests), tool, client_asked, id.map(String::from))
    }
}

/// The `requestId` in a preview, which a long `reason` may have cut short.
fn cancelled_id(preview: &str) -> Option<String> {
    let (_, rest) = preview.split_once("\"requestId\"")?.1.split_once(':')?;
    let id: &RawValue = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
    Some(id.get().into())
}
