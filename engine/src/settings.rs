//! Where an engine stands, which does not change while it runs.

use crate::memory::Shares;
use crate::wire::DEFAULT_MAX_MESSAGE;

/// The default limit on connections at once.
pub const DEFAULT_MAX_CONNECTIONS: usize = 32;

/// Whom an engine trusts, who approves calls, and when the run ends.
///
/// [`share`](Self::share), [`join`](Self::join) and [`wrap`](Self::wrap) give the settings of those commands.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether clients are the user's own. If not, their messages are always read strictly, they reach only their
    /// own tasks, and they may answer only what they were asked.
    pub trust_client: bool,
    /// Whether servers are the user's own. A client's roots reach a server only if both are trusted.
    pub trust_server: bool,
    /// Whether a server may use its client's model.
    pub allow_sampling: bool,
    /// Whether an upstream is a link that has to be dialled, and is dialled again when it is lost. Each success is
    /// then reported with [`ConnectionEvent::Connected`](crate::ConnectionEvent::Connected).
    pub reconnect: bool,
    /// Who is asked about a call that needs approval.
    pub approver: Approver,
    /// What ends the run, besides [`Event::Stop`](crate::Event::Stop).
    pub lifetime: Lifetime,
    /// How many connections at once.
    pub max_connections: usize,
    /// The longest message, in bytes.
    pub max_message: usize,
    /// The memory that all connections' messages may take together. It should be at least eight times
    /// `max_message`. See [`Engine::may_read`](crate::Engine::may_read).
    pub max_memory: Option<usize>,
    /// Whether a log keeps what servers answer, so that a guest can fill it by asking.
    pub records_results: bool,
}

/// Who is asked about a call that needs approval. If they cannot be asked, the call is denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approver {
    /// A person beside the engine, through [`Action::Prompt`](crate::Action::Prompt).
    Operator,
    /// The client's user, through a form. This suits only a trusted client.
    Client,
}

/// What ends a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// The end of its one connection, or of that connection's quota.
    Connection,
    /// The end of a quota. Connections come and go.
    Quota,
    /// Nothing. The end of a quota closes only its principal's connections.
    Unlimited,
}

impl Settings {
    /// Between our client and our server. Without rules, messages pass as they are.
    pub fn wrap() -> Self {
        Self {
            trust_client: true,
            trust_server: true,
            allow_sampling: true,
            reconnect: false,
            approver: Approver::Client,
            lifetime: Lifetime::Connection,
            max_connections: DEFAULT_MAX_CONNECTIONS,
            max_message: DEFAULT_MAX_MESSAGE,
            max_memory: None,
            records_results: false,
        }
    }

    /// Between other people's clients and our server.
    pub fn share() -> Self {
        Self { trust_client: false, approver: Approver::Operator, lifetime: Lifetime::Quota, ..Self::wrap() }
    }

    /// Between our client and someone else's share.
    pub fn join() -> Self {
        Self { trust_server: false, allow_sampling: false, reconnect: true, ..Self::wrap() }
    }

    /// How the memory budget is divided, if there is one.
    pub fn shares(&self) -> Option<Shares> {
        self.max_memory.map(|budget| Shares::new(budget, self.max_connections))
    }

    /// Whether both ends are the user's own.
    pub(crate) fn is_local(&self) -> bool {
        self.trust_client && self.trust_server
    }
}
