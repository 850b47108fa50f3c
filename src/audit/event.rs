//! One thing that happened, in the flat form that is stored, printed and exported.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use mcpwire_engine::record::Cause;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};

/// A secret's plain hash, which stays in memory.
pub type Digest = [u8; 32];

pub const CANCELLATION: &str = "notifications/cancelled";

/// A row of the `entries` table. `docs/reference/record.md` describes each column.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event<'a> {
    /// Microseconds since the Unix epoch.
    pub at: i64,
    pub kind: Kind,
    pub guest: Option<i64>,
    /// The name on the guest's invitation.
    pub guest_name: Option<&'a str>,
    pub server: Option<&'a str>,
    pub fingerprint: Option<&'a str>,
    pub direction: Option<Direction>,
    pub message_id: Option<&'a str>,
    pub method: Option<&'a str>,
    pub tool: Option<&'a str>,
    pub verdict: Option<Verdict>,
    pub rule: Option<&'a str>,
    pub outcome: Option<Outcome>,
    pub error_code: Option<i64>,
    pub latency_us: Option<i64>,
    pub size: Option<i64>,
    pub listed: Option<i64>,
    /// Secrets kept from the client.
    pub redactions: u32,
    pub redacted_kinds: Option<Cow<'a, str>>,
    /// Secrets kept from the log.
    pub masked: u32,
    /// How many of those the client was given. `None` unless this went to the client and was looked through.
    pub revealed: Option<u32>,
    /// The hashes of the generated ones. Only their fingerprints are stored.
    pub secrets: &'a [Digest],
    pub truncated: bool,
    /// Why a message was blocked or failed; the text of anything that is not a message.
    pub detail: Option<Cow<'a, str>>,
    pub preview: Option<&'a str>,
    pub payload: Option<Cow<'a, str>>,
    /// The same for a request, its response, its cancellation and its later rounds. Unique in a session.
    pub call: Option<i64>,
    /// Who approved or denied it, if it needed approval.
    pub decided_by: Option<&'a str>,
    /// Whether it tells of a task's failure that an earlier response has told of.
    pub repeated: bool,
    /// Whether it starts a tool call that runs. Only the session's total of these is stored.
    pub counted: bool,
}

/// Declares an enum whose variants are stored and exported under these names.
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident { $($(#[$attribute:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
        pub enum $enum {
            $($(#[$attribute])* #[serde(rename = $name)] $variant,)*
        }

        impl $enum {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn from_name(name: &[u8]) -> Option<Self> {
                [$(Self::$variant,)*].into_iter().find(|variant| variant.name().as_bytes() == name)
            }
        }

        impl ToSql for $enum {
            fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
                self.name().to_sql(parameter)
            }
        }

        impl FromSql for $enum {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Self::from_name(value.as_bytes()?).ok_or(FromSqlError::InvalidType)
            }
        }
    };
}

named! {
    /// What sort of thing happened.
    #[derive(Default)]
    Kind {
        Request = "request",
        Response = "response",
        Notification = "notification",
        Unreadable = "unreadable",
        Joined = "joined",
        Path = "path",
        Silent = "silent",
        Left = "left",
        Refused = "refused",
        Stdout = "stdout",
        Stderr = "stderr",
        Exited = "exited",
        Network = "network",
        #[default]
        Notice = "notice",
        Warning = "warning",
        Omitted = "omitted",
        Gap = "gap",
        Ended = "ended",
    }
}

named! {
    /// Which way a message went.
    Direction {
        ToServer = "client_to_server",
        ToClient = "server_to_client",
    }
}

named! {
    /// What became of a message.
    Verdict {
        Forwarded = "forwarded",
        Redacted = "redacted",
        Blocked = "blocked",
        Own = "own",
    }
}

named! {
    /// How a request fared.
    Outcome {
        Ok = "ok",
        ToolError = "tool_error",
        Error = "error",
    }
}

impl Kind {
    pub fn is_message(self) -> bool {
        matches!(self, Self::Request | Self::Response | Self::Notification | Self::Unreadable)
    }
}

impl Event<'_> {
    pub fn new(at: i64, kind: Kind) -> Self {
        Self { at, kind, ..Self::default() }
    }

    /// Whether it says that its call was given up: a cancellation, or a request that was cancelled while held.
    pub fn cancels(&self) -> bool {
        match self.verdict {
            Some(Verdict::Blocked) => self.rule == Some(Cause::Cancelled.name()),
            _ => self.kind == Kind::Notification && self.method == Some(CANCELLATION),
        }
    }

    /// Whether it is a response with an error, or with `isError`.
    pub fn failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::ToolError | Outcome::Error))
    }
}

/// The time since the Unix epoch.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

/// A count with its thousands set apart, as in `2,847`.
pub fn grouped(count: i64) -> impl std::fmt::Display {
    std::fmt::from_fn(move |formatter| {
        let mut scale = 1;
        while count / scale >= 1000 {
            scale *= 1000;
        }
        write!(formatter, "{}", count / scale)?;
        while scale > 1 {
            scale /= 1000;
            write!(formatter, ",{:03}", count / scale % 1000)?;
        }
        Ok(())
    })
}
