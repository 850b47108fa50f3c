//! The person who runs the command: what they see, and what they can do.

use std::task::{Context, Poll};

use bytes::Bytes;
use mcpwire_engine::record::{Ending, Fact, Severity};
use mcpwire_engine::{
    Answer, Approval, ApprovalId, Event, GuestEvent, GuestId, MAX_HELD_BYTES, MAX_HELD_REQUESTS, Record,
};
use smol::channel::{Receiver, Sender, unbounded};

use crate::clock::wall_time;

/// Takes the stream of records. It is called on the data path, so it only queues them.
pub trait Observer {
    /// Takes one record, whether or not there is room.
    fn record(&mut self, record: Record);

    /// Ready while the queue has room. Until then the driver reads no more messages.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<()>;

    /// Takes something that the operator should know, as of now.
    fn notice(&mut self, severity: Severity, text: String) {
        self.record(Record { at: wall_time(), guest: None, fact: Fact::Notice(severity, text) });
    }
}

/// What the driver asks of the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// May this call run?
    Ask(Approval),
    /// That question needs no answer any more.
    Withdraw(ApprovalId),
}

/// What the operator tells the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The answer to a question.
    Answer(ApprovalId, Answer),
    /// End this guest's session for good.
    Disconnect(GuestId),
    /// Refuse new guests, or admit them again.
    Lock(bool),
    /// End the share.
    Stop,
}

impl Order {
    pub(crate) fn into_event(self) -> Event {
        match self {
            Self::Answer(id, answer) => Event::Answered(id, answer),
            Self::Disconnect(guest) => Event::Guest(guest, GuestEvent::Disconnect),
            Self::Lock(locked) => Event::Lock(locked),
            Self::Stop => Event::Stop(Ending::Operator),
        }
    }
}

/// The operator's end of the line to the driver. Once it is dropped, every question is answered no.
pub struct Operator {
    /// Questions, in the order they arose. Closed when the driver has ended.
    pub questions: Receiver<Question>,
    /// Orders to the driver.
    pub orders: Sender<Order>,
}

/// The driver's end of the line to the operator.
pub struct OperatorLine {
    pub(crate) questions: Questions,
    pub(crate) orders: Receiver<Order>,
}

/// The engine bounds the calls that wait. This bounds those that were cancelled while a stalled
/// terminal kept the operator from hearing of it.
pub(crate) struct Questions {
    sender: Sender<Question>,
    /// The arguments of each call that the operator's side still holds.
    unread: Vec<Bytes>,
}

impl Questions {
    /// False if the operator has gone, or is too far behind to be asked.
    pub fn ask(&mut self, approval: Approval) -> bool {
        self.unread.retain(|arguments| !arguments.is_unique());
        let bytes: usize = self.unread.iter().map(Bytes::len).sum();
        if self.unread.len() >= 4 * MAX_HELD_REQUESTS || bytes > 2 * MAX_HELD_BYTES {
            return false;
        }
        self.unread.push(approval.arguments.clone());
        self.sender.try_send(Question::Ask(approval)).is_ok()
    }

    pub fn withdraw(&self, id: ApprovalId) {
        // If the operator has gone, the end of the orders says so.
        let _ = self.sender.try_send(Question::Withdraw(id));
    }
}

impl Operator {
    /// Both ends of a new line.
    pub fn connect() -> (Self, OperatorLine) {
        let (ask, questions) = unbounded();
        let (orders, obey) = unbounded();
        (
            Self { questions, orders },
            OperatorLine { questions: Questions { sender: ask, unread: Vec::new() }, orders: obey },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_who_reads_nothing_is_asked_only_so_much() {
        let (operator, mut line) = Operator::connect();
        let mut ask = |number| {
            let arguments = Bytes::copy_from_slice(b"{}");
            line.questions.ask(Approval {
                id: ApprovalId(number),
                guest: GuestId(1),
                tool: "a".into(),
                arguments,
            })
        };
        assert_eq!((0..10_000).filter(|&number| ask(number)).count(), 4 * MAX_HELD_REQUESTS);
        drop(operator.questions.try_recv());
        assert!(ask(10_000) && !ask(10_001));
    }
}
