//! The queue of calls that wait for an answer, and the rule for when a key counts as one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mcpwire_engine::{Approval, ApprovalId};
use mcpwire_runtime_smol::Question;

/// How long a prompt is shown before it takes an answer. A key that comes sooner was meant for
/// something else.
pub const SETTLE: Duration = Duration::from_millis(600);

/// Who asks: `ann`, or `guest 2` on an open ticket.
pub fn asker(approval: &Approval) -> String {
    approval.guest.as_deref().map_or_else(|| format!("guest {}", approval.connection.0), String::from)
}

#[derive(Default)]
pub struct Prompts {
    queue: VecDeque<Approval>,
    /// From when a key answers the first prompt. `None` until that has been drawn.
    ready: Option<Instant>,
    /// The first prompt is not on the screen, which is too small for it or holds a form.
    pub hidden: bool,
}

impl Prompts {
    /// The prompt to show.
    pub fn first(&self) -> Option<&Approval> {
        self.queue.front()
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Queues or withdraws a prompt. Returns the first one, if that was withdrawn.
    pub fn handle(&mut self, question: Question) -> Option<Approval> {
        match question {
            Question::Ask(approval) => self.queue.push_back(approval),
            Question::Withdraw(id) => return self.remove(id),
        }
        None
    }

    /// Removes a prompt, and returns it if it was the first.
    pub fn remove(&mut self, id: ApprovalId) -> Option<Approval> {
        if self.first()?.id == id {
            return self.pop();
        }
        self.queue.retain(|approval| approval.id != id);
        None
    }

    /// Notes that a frame was drawn, which starts the delay of a prompt that is new in it.
    pub fn drawn(&mut self, now: Instant) {
        let shown = self.first().is_some() && !self.hidden;
        self.ready = shown.then(|| self.ready.unwrap_or(now + SETTLE));
    }

    pub fn ready(&self) -> Option<Instant> {
        self.ready
    }

    pub fn is_ready(&self, at: Instant) -> bool {
        self.ready.is_some_and(|ready| ready <= at)
    }

    /// Restarts the [`SETTLE`] delay, so that a held key or continuous typing cannot answer the prompt.
    pub fn unsettle(&mut self, at: Instant) {
        self.ready = self.ready.map(|ready| ready.max(at + SETTLE));
    }

    /// Takes the prompt that a key pressed `at` answers, if it answers one.
    pub fn answer(&mut self, at: Instant) -> Option<Approval> {
        if self.is_ready(at) {
            return self.pop();
        }
        self.unsettle(at);
        None
    }

    fn pop(&mut self) -> Option<Approval> {
        self.ready = None;
        self.queue.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use mcpwire_engine::ConnectionId;

    use super::*;

    fn queue_of(count: u64) -> Prompts {
        let mut prompts = Prompts::default();
        for id in 1..=count {
            let (connection, tool, arguments) = (ConnectionId(1), "write".into(), "{}".into());
            let (id, guest, server) = (ApprovalId(id), None, "files".into());
            prompts.handle(Question::Ask(Approval { id, connection, guest, server, tool, arguments }));
        }
        prompts
    }

    fn answered(prompts: &mut Prompts, at: Instant) -> Option<u64> {
        prompts.answer(at).map(|approval| approval.id.0)
    }

    #[test]
    fn a_prompt_that_was_never_drawn_takes_no_answer() {
        let (mut prompts, start) = (queue_of(1), Instant::now());
        assert_eq!(answered(&mut prompts, start + SETTLE * 9), None);
        prompts.hidden = true;
        prompts.drawn(start);
        assert_eq!(answered(&mut prompts, start + SETTLE * 9), None);
    }

    #[test]
    fn a_key_meant_for_a_withdrawn_prompt_does_not_answer_the_next() {
        let (mut prompts, start) = (queue_of(2), Instant::now());
        prompts.drawn(start);
        prompts.handle(Question::Withdraw(ApprovalId(1)));
        prompts.drawn(start + SETTLE * 5);
        assert_eq!(answered(&mut prompts, start + SETTLE * 5 + SETTLE / 2), None);
        assert_eq!(answered(&mut prompts, start + SETTLE * 7), Some(2));
    }

    #[test]
    fn changes_further_back_in_the_queue_leave_the_first_prompt_ready() {
        let (mut prompts, start) = (queue_of(3), Instant::now());
        prompts.drawn(start);
        prompts.handle(Question::Withdraw(ApprovalId(2)));
        prompts.drawn(start + SETTLE);
        assert_eq!(answered(&mut prompts, start + SETTLE), Some(1));
        assert_eq!(prompts.first().map(|next| next.id), Some(ApprovalId(3)));
    }

    #[test]
    fn a_held_key_answers_one_prompt_only() {
        let (mut prompts, start) = (queue_of(5), Instant::now());
        prompts.drawn(start);
        let answers: Vec<u64> = (0..300)
            .filter_map(|repeat| {
                let at = start + SETTLE + Duration::from_millis(33) * repeat;
                prompts.drawn(at);
                answered(&mut prompts, at)
            })
            .collect();
        assert_eq!(answers, [1]);
    }
}
