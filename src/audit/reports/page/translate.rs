//! Turns a wirelog into a session and its events. What MCPWire's wirelogs omit is inferred where that is certain.

use std::collections::{HashMap, HashSet};

use super::wirelog::{Line, Type, Wirelog};
use crate::audit::event::{Direction, Event, Kind, Outcome, Verdict};
use crate::audit::{SessionRow, SessionSettings};

/// A block this soon after a request for the same tool is the block of that request.
const AT_ONCE_US: i64 = 5_000;

#[derive(Default)]
struct Translator<'a> {
    events: Vec<Event<'a>>,
    /// The guests that are connected, with their fingerprints.
    present: Vec<(i64, Option<&'a str>)>,
    guests_seen: i64,
    /// `redacted` lines that wait for their response.
    redactions: HashMap<(Option<i64>, &'a str), &'a Line>,
    /// The calls that have had their first round.
    started: HashSet<i64>,
    /// By tool: the place of its latest call, until that is answered.
    latest_call: HashMap<&'a str, usize>,
}

pub fn translate(log: &Wirelog) -> (SessionRow, Vec<Event<'_>>) {
    let header = &log.header;
    let end = log.lines.iter().rfind(|line| line.of == Type::End);
    let mut session = SessionRow {
        id: header.session.clone().unwrap_or_default(),
        mode: header.mode.clone().unwrap_or_else(|| "share".into()),
        name: header.name.clone(),
        command: header.command.clone(),
        settings: SessionSettings {
            allow: header.allow.clone(),
            deny: header.deny.clone(),
            confirm: header.confirm,
            redact: header.redact,
            credentials_only: header.credentials_only,
            ttl_ms: header.ttl_ms,
            max_calls: header.max_calls,
            sandbox: header.sandbox,
            read_only: header.read_only,
            from_share_file: header.from_share_file,
            ..SessionSettings::default()
        },
        version: header.version.clone(),
        started_at: header.at,
        last_at: header.at,
        ending: end.and_then(|end| end.label.clone()),
        ending_detail: end.and_then(|end| end.detail.clone()),
        ..SessionRow::default()
    };
    let mut translator = Translator::default();
    log.lines.iter().for_each(|line| translator.take(line));
    translator.events.iter().for_each(|event| session.count(event));
    (session, translator.events)
}

impl<'a> Translator<'a> {
    fn take(&mut self, line: &'a Line) {
        let only_guest = self.present.first().filter(|_| self.present.len() == 1).map(|(guest, _)| *guest);
        let label = line.label.as_deref();
        let mut event = Event {
            guest: line.guest.or(only_guest),
            guest_name: line.name.as_deref(),
            server: line.server.as_deref(),
            message_id: line.id.as_deref(),
            method: line.method.as_deref().or(line.tool.as_ref().map(|_| "tools/call")),
            // A block names the method as its tool where there is no tool.
            tool: line.tool.as_deref().filter(|tool| !tool.is_empty() && line.tool != line.method),
            preview: line.preview.as_deref(),
            detail: line.detail.as_deref().map(Into::into),
            size: line.count,
            call: line.call,
            decided_by: line.decided_by.as_deref(),
            ..Event::new(line.at, Kind::Request)
        };
        match line.of {
            Type::Connected => {
                self.guests_seen += 1;
                let guest = line.guest.unwrap_or(self.guests_seen);
                self.present.push((guest, label));
                (event.kind, event.guest, event.fingerprint) = (Kind::Joined, Some(guest), label);
            }
            Type::Disconnected => {
                let place = (self.present.iter()).position(|&(guest, fingerprint)| {
                    line.guest.map_or(fingerprint == label, |its| its == guest)
                });
                (event.kind, event.guest) = (Kind::Left, place.map(|place| self.present.remove(place).0));
            }
            Type::Request => self.request(&mut event),
            Type::Response => self.response(line, &mut event),
            Type::Redacted => {
                if let Some(id) = event.message_id {
                    self.redactions.insert((line.guest, id), line);
                    return;
                }
                event.kind = Kind::Notification;
                event.direction = Some(Direction::ToClient);
                event.size = None;
                mark_redacted(line, &mut event);
            }
            Type::Blocked => {
                if let Some(call) = self.call_blocked_by(line) {
                    (call.verdict, call.rule, call.counted) = (Some(Verdict::Blocked), label, false);
                    return;
                }
                event.direction = Some(Direction::ToServer);
                (event.verdict, event.rule) = (Some(Verdict::Blocked), label);
            }
            Type::Note => {
                let kind =
                    label.and_then(|kind| Kind::from_name(kind.as_bytes())).filter(|kind| !kind.is_message());
                (event.kind, event.guest) = (kind.unwrap_or(Kind::Notice), line.guest);
                event.listed = line.blocked;
                if event.kind == Kind::Network {
                    (event.verdict, event.rule) = (Some(Verdict::Blocked), Some("net"));
                }
            }
            Type::End => {
                (event.kind, event.guest) = (Kind::Ended, None);
                event.detail = event.detail.or(label.map(Into::into));
            }
        }
        self.events.push(event);
    }

    fn request(&mut self, event: &mut Event<'a>) {
        event.direction = Some(Direction::ToServer);
        event.verdict = Some(Verdict::Forwarded);
        match (event.message_id, event.tool) {
            (None, _) => event.kind = Kind::Notification,
            (_, Some(tool)) => {
                event.counted = event.call.is_none_or(|call| self.started.insert(call));
                self.latest_call.insert(tool, self.events.len());
            }
            _ => {}
        }
    }

    fn response(&mut self, line: &'a Line, event: &mut Event<'a>) {
        event.kind = Kind::Response;
        event.direction = Some(Direction::ToClient);
        event.verdict = Some(Verdict::Forwarded);
        event.latency_us = line.latency_us;
        event.error_code = line.code;
        event.repeated = line.repeated;
        event.outcome = Some(match (line.failed, line.is_tool_error) {
            (_, true) => Outcome::ToolError,
            (true, _) => Outcome::Error,
            _ => Outcome::Ok,
        });
        if let Some(redacted) = event.message_id.and_then(|id| self.redactions.remove(&(line.guest, id))) {
            mark_redacted(redacted, event);
        }
        if let Some(tool) = event.tool
            && self
                .latest_call
                .get(tool)
                .is_some_and(|&call| self.events[call].message_id == event.message_id)
        {
            self.latest_call.remove(tool);
        }
    }

    /// MCPWire's `blocked` names no request.
    fn call_blocked_by(&mut self, line: &Line) -> Option<&mut Event<'a>> {
        let tool = line.tool.as_deref().filter(|_| line.id.is_none() && line.guest.is_none())?;
        let call = &mut self.events[self.latest_call.remove(tool)?];
        (line.at - call.at <= AT_ONCE_US || line.label.as_deref() == Some("hitl")).then_some(call)
    }
}

fn mark_redacted<'a>(redacted: &'a Line, event: &mut Event<'a>) {
    event.verdict = Some(Verdict::Redacted);
    event.redactions = redacted.count.and_then(|count| count.try_into().ok()).unwrap_or(1);
    event.redacted_kinds = redacted.label.as_deref().map(Into::into);
}
