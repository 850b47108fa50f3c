//! The line between the driver and the person who runs the command.

use mcpwire_engine::{Answer, Approval, ApprovalId, ConnectionEvent, ConnectionId, Event, ExitReason};
use smol::channel::{Receiver, Sender, unbounded};

/// What the driver asks of the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// May this call run?
    Ask(Approval),
    /// That question needs no answer any more.
    Withdraw(ApprovalId),
}

/// What the operator tells the driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// The answer to a question.
    Answer(ApprovalId, Answer),
    /// End this guest's session for good.
    Disconnect(ConnectionId),
    /// Refuse new guests, or admit them again.
    Lock(bool),
    /// End the share.
    Stop,
}

impl Order {
    pub(crate) fn into_event(self) -> Event {
        match self {
            Self::Answer(id, answer) => Event::Answered(id, answer),
            Self::Disconnect(connection) => Event::Connection(connection, ConnectionEvent::Disconnect),
            Self::Lock(locked) => Event::Lock(locked),
            Self::Stop => Event::Stop(ExitReason::Operator),
        }
    }
}

/// The operator's end of the line to the driver. Once it is dropped, every question is answered no.
pub struct Operator {
    /// Questions, in the order they arose. Closed when the driver has ended. The engine bounds how many wait here.
    pub questions: Receiver<Question>,
    /// Orders to the driver.
    pub orders: Sender<Order>,
}

/// The driver's end of the line to the operator.
pub struct OperatorLine {
    pub(crate) questions: Sender<Question>,
    pub(crate) orders: Receiver<Order>,
}

impl Operator {
    /// Both ends of a new line.
    pub fn connect() -> (Self, OperatorLine) {
        let (ask, questions) = unbounded();
        let (orders, obey) = unbounded();
        (Self { questions, orders }, OperatorLine { questions: ask, orders: obey })
    }
}
