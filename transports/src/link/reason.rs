//! Why a session ends.

use bytes::{Buf, BufMut};

/// The longest body of any frame but data. A list of servers is what needs it.
pub(super) const MAX_CONTROL_BODY: usize = 8192;
const MAX_TEXT: usize = 1000;

/// Why a session ended, or was refused. The text is written for the guest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CloseReason {
    /// The guest is done.
    #[error("the guest left")]
    Goodbye,
    /// The share's time ran out.
    #[error("the share has expired: ask the host to share again")]
    Expired,
    /// The share's calls ran out.
    #[error("the share has used up its budget of calls: ask the host to share again")]
    BudgetSpent,
    /// The host stopped sharing.
    #[error("the host stopped sharing: {}", if *may_return { "this ticket will work again once it restarts" } else { "ask for a new ticket" })]
    Stopped {
        /// The host keeps its key, so the ticket is worth dialling again.
        may_return: bool,
    },
    /// The host sent this guest away.
    #[error("the host disconnected this guest: ask the host before joining again")]
    Disconnected,
    /// The share has all the guests that it takes.
    #[error("the share is full: try again later, or ask the host to raise --max-guests")]
    Full,
    /// The share takes no new guests.
    #[error("the share is locked against new guests: ask the host to unlock it")]
    Locked,
    /// The guest's server process ended, as described.
    #[error("the shared server ended ({0}): the host's terminal may say more")]
    ServerEnded(String),
    /// The resume window passed, the guest was evicted while silent, or the host does not know the session.
    #[error(
        "the link was lost and the session could not be resumed: check the network, and that the host is still sharing"
    )]
    SessionLost,
    /// The two ends speak different versions of the link protocol.
    #[error("the host speaks link protocol {host} and the guest {guest}: upgrade mcpwire on the {}", if host < guest { "host" } else { "guest" })]
    Version {
        /// The host's version.
        host: u16,
        /// The guest's version.
        guest: u16,
    },
    /// One end broke the link protocol, as described.
    #[error("the link protocol was broken ({0}): use the same release of mcpwire at both ends")]
    Protocol(String),
    /// The host ended this guest's invitation.
    #[error("the host has revoked this invitation: ask the host for a new one")]
    Revoked,
    /// The invitation's time ran out.
    #[error("this invitation has expired: ask the host for a new one")]
    InvitationExpired,
    /// The invitation is bound to as many devices as it allows, and this is none of them.
    #[error(
        "this invitation is bound to another device: use it there, or ask the host for a new one (--devices allows several)"
    )]
    OtherDevice,
    /// The guest named no server and may see several, or named one that it may not see.
    #[error("{}", choice_of(offered))]
    ChooseServer {
        /// The servers that this guest may see.
        offered: Vec<String>,
    },
    /// The invitation is valid, and leads to no server at present.
    #[error("this invitation's role was removed or has no server: ask the host to restore it")]
    NoServers,
}

fn choice_of(offered: &[String]) -> String {
    match offered {
        [] => "this ticket offers no server by name: leave out --server, or ask the host".into(),
        [only] => format!("this ticket offers only the server {only}: pass --server {only}"),
        several => {
            format!("this ticket offers the servers {}: choose one with --server NAME", several.join(", "))
        }
    }
}

impl CloseReason {
    pub(super) fn encode(&self, out: &mut impl BufMut) {
        let mut with_text = |code, text: &str| {
            out.put_u8(code);
            out.put_slice(&text.as_bytes()[..text.floor_char_boundary(MAX_TEXT)]);
        };
        match self {
            Self::Version { host, guest } => {
                out.put_u8(0);
                out.put_u16(*host);
                out.put_u16(*guest);
            }
            Self::Goodbye => out.put_u8(1),
            Self::Expired => out.put_u8(2),
            Self::BudgetSpent => out.put_u8(3),
            Self::Stopped { may_return } => out.put_slice(&[4, u8::from(*may_return)]),
            Self::Disconnected => out.put_u8(5),
            Self::Full => out.put_u8(6),
            Self::Locked => out.put_u8(7),
            Self::ServerEnded(text) => with_text(8, text),
            Self::SessionLost => out.put_u8(9),
            Self::Protocol(text) => with_text(10, text),
            Self::Revoked => out.put_u8(11),
            Self::InvitationExpired => out.put_u8(12),
            Self::OtherDevice => out.put_u8(13),
            Self::NoServers => out.put_u8(15),
            Self::ChooseServer { offered } => {
                out.put_u8(14);
                let mut room = MAX_CONTROL_BODY - 1;
                for name in offered {
                    let Some(left) = room.checked_sub(name.len() + 1) else { break };
                    room = left;
                    out.put_slice(name.as_bytes());
                    out.put_u8(0);
                }
            }
        }
    }

    pub(super) fn decode(mut body: &[u8]) -> Option<Self> {
        Some(match body.try_get_u8().ok()? {
            0 => Self::Version { host: body.try_get_u16().ok()?, guest: body.try_get_u16().ok()? },
            1 => Self::Goodbye,
            2 => Self::Expired,
            3 => Self::BudgetSpent,
            4 => Self::Stopped { may_return: body.try_get_u8().ok()? != 0 },
            5 => Self::Disconnected,
            6 => Self::Full,
            7 => Self::Locked,
            8 => Self::ServerEnded(harmless(body)),
            9 => Self::SessionLost,
            10 => Self::Protocol(harmless(body)),
            11 => Self::Revoked,
            12 => Self::InvitationExpired,
            13 => Self::OtherDevice,
            14 => {
                let names = body.split(|byte| *byte == 0).filter(|name| !name.is_empty());
                Self::ChooseServer { offered: names.map(harmless).collect() }
            }
            15 => Self::NoServers,
            code => Self::Protocol(format!("unknown close reason {code}")),
        })
    }
}

/// The peer's words end up in error messages, wherever those are shown.
pub(super) fn harmless(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(char::is_control, " ")
}
