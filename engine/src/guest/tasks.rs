//! Calls that answer with a handle, and whose output is fetched later.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{MAX_HELD_REQUESTS, rounds};
use crate::json::{Edits, Value};
use crate::message::MAX_NAME;

/// How long a spent budget waits for a task that nobody asks about.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Tasks {
    running: BTreeMap<String, Task>,
}

#[derive(Debug)]
struct Task {
    until: Duration,
    /// The keys of the `inputRequests` that the client was last shown.
    asked: Vec<String>,
    /// Whether its output has to be fetched with `tasks/result`, as in 2025-11-25.
    has_separate_result: bool,
}

impl Tasks {
    /// Notes the task that a call's `result` stands for, if it does.
    pub fn start(&mut self, now: Duration, result: Value<'_>, asked: Vec<String>) {
        let nested = result.get("task");
        let flat = || result.get("resultType").is_some_and(|kind| kind.is("task")).then_some(result);
        let Some(id) = nested.or_else(flat).and_then(task_id) else { return };
        if self.running.len() >= MAX_HELD_REQUESTS
            && let Some(oldest) =
                self.running.iter().min_by_key(|(_, task)| task.until).map(|(id, _)| id.clone())
        {
            self.running.remove(&oldest);
        }
        self.running.insert(id, Task { until: now + PATIENCE, asked, has_separate_result: nested.is_some() });
    }

    /// Notes what the client was told of a task's state.
    pub fn update(&mut self, now: Duration, state: Value<'_>, asked: Vec<String>) {
        let Some(id) = task_id(state) else { return };
        let Some(task) = self.running.get_mut(&id) else { return };
        task.asked = asked;
        match state.get("status").and_then(Value::as_str).as_deref() {
            Some("completed" | "failed") if task.has_separate_result => {}
            Some("completed" | "failed" | "cancelled") => drop(self.running.remove(&id)),
            _ => task.until = now + PATIENCE,
        }
    }

    /// Forgets the task that a request with these `params` has fetched or cancelled.
    pub fn finish(&mut self, params: Value<'_>) {
        if let Some(id) = task_id(params) {
            self.running.remove(&id);
        }
    }

    pub fn keep_asked_responses(&self, params: Value<'_>, edits: &mut Edits) {
        let task = task_id(params).and_then(|id| self.running.get(&id));
        rounds::keep_asked_responses(params, task.map_or(&[], |task| &task.asked), edits);
    }

    pub fn running_until(&self) -> Option<Duration> {
        self.running.values().map(|task| task.until).max()
    }
}

fn task_id(holder: Value<'_>) -> Option<String> {
    Some(holder.get("taskId").filter(|id| id.raw().len() <= MAX_NAME)?.as_str()?.into_owned())
}
