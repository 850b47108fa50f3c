//! What goes into the engine.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::action::ApprovalId;
use crate::reason::{ExitReason, UpstreamError};
use crate::record::{ConnectionId, RecordKind};
use crate::rules::{Device, Grant, Principal};
use crate::wire::Side;

/// A client that wants in. See [`Engine::admit`](crate::Engine::admit).
#[derive(Clone, Debug, Default)]
pub struct Arrival {
    /// Whom it has proved to be.
    pub principal: Principal,
    /// The device that it has proved to be on, if any.
    pub device: Option<Device>,
    /// The server that it asks for. It need not say if its grant has only one. The empty name asks which there are.
    pub server: Option<Arc<str>>,
    /// A short name for its session, for the record.
    pub fingerprint: String,
    /// How it is connected, for the record.
    pub path: String,
}

/// Something that happened outside the engine.
#[derive(Clone, Debug)]
pub enum Event {
    /// Something happened to one connection's client or server.
    Connection(ConnectionId, ConnectionEvent),
    /// This principal may connect, under these rules. An earlier grant is replaced at once: held calls are judged
    /// again, and connections to a server that is no longer granted are closed. What it has used still counts.
    Grant(Principal, Grant),
    /// This principal may no longer connect, and its connections are closed.
    Revoke(Principal),
    /// The server of this name is now another one. Connections to it are closed, so that their clients come again,
    /// and what was allowed for always is asked about anew.
    Restart(Arc<str>),
    /// The operator answered an [`Action::Prompt`](crate::Action::Prompt).
    Answered(ApprovalId, Answer),
    /// There is nobody to ask any more, so every call that needs the operator's approval is denied.
    OperatorLeft,
    /// Refuse new connections, or admit them again.
    Lock(bool),
    /// The last [`Action::Save`](crate::Action::Save) failed, as described. Report this before taking another
    /// action: the messages that depended on it are then taken back, and the run ends.
    SaveFailed(String),
    /// The record takes no more, or does again. Meanwhile the calls of clients that are not trusted are refused.
    RecordFull(bool),
    /// Something happened that only the record needs to know of. It is rationed as the engine's own records are.
    Report(RecordKind),
    /// End everything.
    Stop(ExitReason),
    /// The time given by [`Engine::poll_timeout`](crate::Engine::poll_timeout) has come.
    Timeout,
}

/// Something that happened to one connection's client or server.
#[derive(Clone, Debug)]
pub enum ConnectionEvent {
    /// Bytes from one side, cut anywhere.
    Bytes(Side, Bytes),
    /// Bytes from the server's stderr, cut anywhere.
    Stderr(Bytes),
    /// The server runs in a sandbox. Its errors are passed on with what this makes of them.
    Confined(Explainer),
    /// The client will send no more, but still reads its answers.
    ClientFinished,
    /// The client is gone, as described.
    ClientLeft(String),
    /// The link is up by this path, or has fallen silent (`None`) and may come back.
    Path(Option<String>),
    /// The link's round trip was measured.
    RoundTrip(Duration),
    /// The operator wants this connection closed.
    Disconnect,
    /// The upstream was dialled, and has admitted us. See [`Settings::reconnect`](crate::Settings::reconnect).
    ///
    /// Before this, it is sent at most one message, which is harmless to repeat and has to be the session's first.
    Connected {
        /// The host's limit on one message.
        max_message: usize,
    },
    /// The server has ended or could not be reached, and all its output has been handed in.
    ServerEnded(UpstreamError),
}

/// The operator's answer about a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Run this call.
    Yes,
    /// Refuse this call.
    No,
    /// Refuse this call, and tell the client why. The first 1,024 bytes are sent. A blank reason is the same as `No`.
    NoBecause(Arc<str>),
    /// Run this call, and every later call of this tool by the same principal.
    Always,
}

/// Given the text of a server's error, says what its sandbox refused it, if anything.
#[derive(Clone)]
pub struct Explainer(pub Arc<Explain>);

type Explain = dyn Fn(&str) -> Option<String> + Send + Sync;

impl std::fmt::Debug for Explainer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Explainer")
    }
}
