//! Calls that answer with a handle, and whose output is fetched later.
//!
//! A server may keep its tasks in a store that its other processes and users share. So we remember which tasks a
//! principal's own calls made, across its connections, and let it reach no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::output::Asked;
use crate::record::{Message, MessageKind, Outcome};
use crate::upstream::MAX_REQUESTS;
use crate::wire::json::Value;
use crate::wire::message::{Known, has_task_failed, short_text};

/// How long a spent budget waits for a task that nobody asks about.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// Past this many, a task is forgotten for each new one: a finished one if there is any, and the least recently used.
const MAX_TASKS: usize = 4 * MAX_REQUESTS;

#[derive(Debug, Default)]
pub(crate) struct Tasks(BTreeMap<Arc<str>, Task>);

#[derive(Debug)]
struct Task {
    /// The tool whose call started it.
    tool: Option<Arc<str>>,
    /// Whether a response has told of its failure.
    has_failed: bool,
    /// Whether the client has yet to get its output.
    is_owed: bool,
    last_used: Duration,
    /// The keys of the `inputRequests` that the client was last shown.
    asked: Vec<String>,
    /// Whether its output has to be fetched with `tasks/result`, as in 2025-11-25.
    has_separate_result: bool,
}

impl Tasks {
    /// Notes the task that a call's `result` stands for, if it does.
    pub fn start(
        &mut self,
        now: Duration,
        call: &Asked,
        result: Value<'_>,
        asked: Vec<String>,
        is_owed: bool,
    ) {
        let [nested, kind] = result.get_each(["task", "resultType"]);
        let state = nested.or(kind.filter(|kind| kind.is("task")).map(|_| result));
        let Some((state, id)) = state.zip(state.and_then(task_id)) else { return };
        if self.0.len() >= MAX_TASKS
            && let Some((oldest, _)) = self.0.iter().min_by_key(|(_, task)| (task.is_owed, task.last_used))
        {
            self.0.remove(&oldest.clone());
        }
        let (tool, has_failed, has_separate_result) =
            (call.subject.clone(), has_task_failed(state), nested.is_some());
        self.0.insert(id, Task { tool, has_failed, is_owed, last_used: now, asked, has_separate_result });
    }

    /// Ties the record of a server's `response` to the tool whose task was `asked` about, if one was.
    pub fn attribute(&mut self, asked: &Asked, response: Message) -> Message {
        let id = asked.subject.as_ref().filter(|_| asked.method.is_about_a_task());
        let Some(task) = id.and_then(|id| self.0.get_mut(id)) else { return response };
        let has_failed = match response.kind {
            MessageKind::Response { outcome: Outcome::ToolError, .. } => true,
            // Only `tasks/result` answers with the call's own error. Any other error is that of the request.
            MessageKind::Response { outcome: Outcome::Error(_), .. } => asked.method.is(Known::TaskResult),
            _ => false,
        };
        let repeated = has_failed && std::mem::replace(&mut task.has_failed, true);
        Message { tool: task.tool.clone(), repeated, ..response }
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Notes what the client was told of a task's state.
    pub fn update(&mut self, now: Duration, state: Value<'_>, asked: Vec<String>) {
        let Some(task) = task_id(state).and_then(|id| self.0.get_mut(&id)) else { return };
        task.asked = asked;
        match state.get("status").and_then(Value::as_str).as_deref() {
            Some("completed" | "failed") if task.has_separate_result => {}
            Some("completed" | "failed" | "cancelled") => task.is_owed = false,
            _ => task.last_used = now,
        }
    }

    /// Notes that a task's output was fetched, or that it was cancelled.
    pub fn finish(&mut self, id: &str) {
        self.0.get_mut(id).into_iter().for_each(|task| task.is_owed = false);
    }

    /// The keys of the input that a task has asked its client for.
    pub fn asked(&self, id: &str) -> &[String] {
        self.0.get(id).map_or(&[], |task| &task.asked)
    }

    /// Until when a client may come back for a task's output.
    pub fn owed_until(&self) -> Option<Duration> {
        self.0.values().filter(|task| task.is_owed).map(|task| task.last_used + IDLE_TIMEOUT).max()
    }
}

pub(super) fn task_id(holder: Value<'_>) -> Option<Arc<str>> {
    short_text(holder.get("taskId")?)
}
