//! The person who runs the command: what they see, and what they can do.

use std::task::{Context, Poll};

use mcpwire_engine::record::{Ending, Fact, Severity};
use mcpwire_engine::{Answer, Approval, ApprovalId, Event, GuestEvent, GuestId, Record};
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
    /// Questions to the operator.
    pub questions: Sender<Question>,
    /// The operator's orders.
    pub orders: Receiver<Order>,
}

impl Operator {
    /// Both ends of a new line. The engine's limit on held requests bounds what it can queue.
    pub fn connect() -> (Self, OperatorLine) {
        let (ask, questions) = unbounded();
        let (orders, obey) = unbounded();
        (Self { questions, orders }, OperatorLine { questions: ask, orders: obey })
    }
}
