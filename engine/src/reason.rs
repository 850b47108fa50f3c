//! Why a run, a connection or an upstream ended.

/// Why a run ended, or a principal's access.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExitReason {
    /// The time limit passed.
    #[error("the time limit expired")]
    Expired,
    /// The call budget was spent.
    #[error("the call budget was spent")]
    BudgetSpent,
    /// The process received SIGINT.
    #[error("stopped by a signal")]
    Interrupted,
    /// The process received SIGTERM, SIGHUP or SIGQUIT.
    #[error("stopped by a signal")]
    Terminated,
    /// The operator asked for it.
    #[error("stopped by the operator")]
    Operator,
    /// The local client closed the connection.
    #[error("the client closed the connection")]
    ClientLeft,
    /// The server or the link to it is gone for good, as described.
    #[error("{0}")]
    ServerGone(String),
    /// Something that a rule depends on could not be stored, as described.
    #[error("{0}")]
    SaveFailed(String),
}

impl ExitReason {
    /// A short, stable name for logs.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Expired => "ttl",
            Self::BudgetSpent => "max-calls",
            Self::Interrupted => "sigint",
            Self::Terminated => "sigterm",
            Self::Operator => "user",
            Self::ClientLeft => "eof",
            Self::ServerGone(_) => "server",
            Self::SaveFailed(_) => "storage",
        }
    }

    /// Whether the run was cut off without anyone deciding that the share is over, so that it may be started again.
    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Interrupted | Self::Terminated | Self::SaveFailed(_))
    }

    /// The part that quotes a peer or the system, for a reader to mask.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        if let Self::ServerGone(text) | Self::SaveFailed(text) = self { Some(text) } else { None }
    }
}

/// Why a connection is closed, or was not admitted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloseReason {
    /// The run is ending, or the quota of this connection's principal is.
    #[error("{0}")]
    Ended(ExitReason),
    /// There are as many connections as there may be.
    #[error("the share is full")]
    Full,
    /// No new connections are admitted.
    #[error("the share is locked")]
    Locked,
    /// The principal has no grant, or no longer has one.
    #[error("access was revoked")]
    Revoked,
    /// The principal's grant has no server at present.
    #[error("its role gives access to no server")]
    NoServers,
    /// The principal is bound to as many devices as it may be, and this is none of them.
    #[error("the invitation is bound to another device, so its ticket may have leaked")]
    OtherDevice,
    /// The principal's grant has no server of the name asked for, or several and none was named.
    #[error("it named no server, or one that it cannot use")]
    UnknownServer {
        /// The names of those that it has.
        offered: Vec<String>,
    },
    /// The operator disconnected it.
    #[error("disconnected by the host")]
    Disconnected,
    /// It was silent, and another needed its place.
    #[error("it had lost its connection, and a new guest needed its place")]
    Evicted,
    /// It held a large message still while others waited for the memory.
    #[error("too slow with a large message while other guests waited for memory (--max-memory)")]
    Stalled,
    /// It kept sending messages that were refused.
    #[error("it kept flooding the host with messages that were refused")]
    Flooding,
    /// Its server ended, as described.
    #[error("{0}")]
    ServerEnded(String),
    /// Its client has left, as described.
    #[error("{0}")]
    ClientLeft(String),
}

impl CloseReason {
    /// The part that quotes a peer or the system, for a reader to mask.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Ended(reason) => reason.text_mut(),
            Self::ServerEnded(text) | Self::ClientLeft(text) => Some(text),
            _ => None,
        }
    }
}

/// How a server, or the link to one, was lost.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct UpstreamError {
    /// What happened.
    pub kind: UpstreamErrorKind,
    /// The same in words, with the cure if there is one, as in `server exited with status 3`.
    pub message: String,
}

/// The ways to lose an upstream. The engine decides from this whether to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpstreamErrorKind {
    /// The server could not be started or reached, or its host would not admit us for now.
    Unavailable,
    /// The server ended, or the link to it did.
    Lost,
    /// The share's time ran out.
    Expired,
    /// The share's calls ran out.
    BudgetSpent,
    /// The host ended the share for good.
    Stopped,
    /// The host turned us away for good, or speaks another protocol.
    Rejected,
}

impl UpstreamError {
    /// An error of this kind.
    pub fn new(kind: UpstreamErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The server or the link ended.
    pub fn lost(message: impl Into<String>) -> Self {
        Self::new(UpstreamErrorKind::Lost, message)
    }

    /// Whether another attempt could succeed.
    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self.kind, UpstreamErrorKind::Unavailable | UpstreamErrorKind::Lost)
    }

    pub(crate) fn exit_reason(&self) -> ExitReason {
        match self.kind {
            UpstreamErrorKind::Expired => ExitReason::Expired,
            UpstreamErrorKind::BudgetSpent => ExitReason::BudgetSpent,
            UpstreamErrorKind::Stopped => ExitReason::Operator,
            _ => ExitReason::ServerGone(self.message.clone()),
        }
    }
}
