//! Why a request to a remote server was not answered, in words for its owner and for a guest.

use std::sync::Arc;

use hyper::StatusCode;
use mcpwire_transports::ConnectError;
use serde_json::{Value, json};

use super::Audience;
use crate::agent::SendError;
use crate::oauth::OauthError;

/// The JSON-RPC code for a request that failed on its way over HTTP.
pub const FAILED: i64 = -31010;
/// The JSON-RPC code for a request that needs a login, or a wider one.
pub const LOGIN_NEEDED: i64 = -31011;
/// The engine's code for a call that was sent and never answered.
const MAY_HAVE_RUN: i64 = -31007;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("it answered {status}{detail}")]
    Status { status: StatusCode, detail: String },
    #[error("it answered with {0:?} and not with MCP; check the URL")]
    NotMcp(String),
    #[error("its answer is longer than the limit of {0} bytes (--max-message)")]
    TooLarge(usize),
    #[error("it ended its response without an answer")]
    NoAnswer,
    #[error("it sent an error: {0}")]
    Error(String),
    #[error("it did not answer in time")]
    Timeout,
    #[error("it asked for messages to be sent to another origin, which is not allowed")]
    ForeignEndpoint,
    #[error("its session expired, and {0}")]
    NotRenewed(String),
    #[error("it needs a login. Run: {0}")]
    Login(String),
    #[error("the login does not cover this request. Run: {0}")]
    Scope(String),
    #[error("it refuses the Authorization header that it was given (401); check that value")]
    HeaderRefused,
    #[error("the login could not be refreshed: {0}")]
    Refresh(#[from] Arc<OauthError>),
}

impl Failure {
    /// Whether the server may have acted on the request.
    fn may_have_run(&self) -> bool {
        match self {
            Self::Status { status, .. } => status.is_server_error(),
            Self::Send(error) => matches!(error, SendError::Cut(_) | SendError::SeeOther(_)),
            Self::Error(_) | Self::NoAnswer | Self::NotMcp(_) | Self::Timeout | Self::TooLarge(_) => true,
            _ => false,
        }
    }

    fn is_about_credentials(&self) -> bool {
        matches!(self, Self::Login(_) | Self::Scope(_) | Self::HeaderRefused | Self::Refresh(_))
    }

    /// Whether another attempt could succeed with nothing changed at our end.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Status { status, .. } => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429)
            }
            Self::Send(error) => {
                matches!(error, SendError::Connect(_) | SendError::ConnectTimeout | SendError::Cut(_))
            }
            other => matches!(other, Self::NoAnswer | Self::Timeout | Self::Refresh(_)),
        }
    }

    /// The `error` member of the response to a request that failed so.
    pub fn to_json(&self, audience: Audience, is_posted_call: bool) -> Value {
        let cause = match audience {
            Audience::Owner => format!("The remote server failed: {self}"),
            Audience::Guests => format!("The host's remote server failed: {}", self.for_guests()),
        };
        let (code, warning) = match audience {
            _ if is_posted_call && self.may_have_run() => {
                (MAY_HAVE_RUN, ". The call may have run, and was not repeated.")
            }
            Audience::Owner if self.is_about_credentials() => (LOGIN_NEEDED, ""),
            _ => (FAILED, ""),
        };
        json!({ "code": code, "message": format!("[MCPWire] {cause}{warning}") })
    }

    /// The cause without the host's addresses, and with nothing that could start a login at the guest's end.
    fn for_guests(&self) -> String {
        match self {
            _ if self.is_about_credentials() => {
                "the host's access to it is missing, expired or insufficient; tell the host".into()
            }
            Self::Status { status, .. } => format!("it answered {status}"),
            Self::Error(_) => "it sent an error".into(),
            Self::Send(SendError::Connect(ConnectError::UnknownIssuer | ConnectError::Tls(_))) => {
                "TLS with it failed".into()
            }
            Self::Send(SendError::Connect(_)) => "it cannot be reached".into(),
            Self::Send(SendError::ForeignRedirect(_) | SendError::Moved(_)) => "it has moved".into(),
            Self::Send(SendError::SeeOther(_)) => "it points to another address for the answer".into(),
            other => other.to_string(),
        }
    }
}
