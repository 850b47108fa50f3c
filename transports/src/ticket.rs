//! The ticket: the host's ed25519 public key, kept secret, and the keys derived from it.

use std::fmt;
use std::str::FromStr;

use curve25519_dalek::Scalar;
use ed25519_dalek::VerifyingKey;
use sha2::{Digest, Sha512};

const DIGITS: usize = 64;

/// The right to reach one host, written `wire://` and 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(pub(crate) [u8; 32]);

/// Why some text is not a ticket. It never repeats the text, which may be most of a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TicketError {
    /// Something other than hex digits.
    #[error("that is not a ticket: expected wire:// and 64 hex digits, as `mcpwire share` prints it")]
    Malformed,
    /// Too few or too many digits.
    #[error("the ticket has {0} hex digits instead of 64: copy all of it again")]
    Length(usize),
    /// The digits are no host's key.
    #[error("the ticket has a wrong digit somewhere: copy it again")]
    Mistyped,
}

/// What a blinded key is for. Nobody can link two of them, or either to the ticket, without the ticket.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Record,
    RelaySlot,
}

impl Ticket {
    /// Only one string in sixteen is a point of the prime-order group, so this catches most typos.
    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Option<Self> {
        let key = VerifyingKey::from_bytes(&bytes).ok()?;
        (!key.is_weak() && key.to_edwards().is_torsion_free()).then_some(Self(bytes))
    }

    /// A secret shared by all who hold the ticket, independent of those under other labels.
    pub(crate) fn secret(&self, label: &str) -> [u8; 32] {
        derive_key(&self.0, label)
    }

    pub(crate) fn key(&self) -> VerifyingKey {
        VerifyingKey::from_bytes(&self.0).expect("a ticket is checked when it is made")
    }

    pub(crate) fn blinding(&self, purpose: Purpose) -> Scalar {
        let label = match purpose {
            Purpose::Record => "record key",
            Purpose::RelaySlot => "relay slot",
        };
        Scalar::from_bytes_mod_order_wide(&derive(&self.0, label))
    }

    /// A public key that any ticket holder can compute, and only the host can sign for.
    pub(crate) fn blinded(&self, purpose: Purpose) -> VerifyingKey {
        (self.blinding(purpose) * self.key().to_edwards()).into()
    }
}

pub(crate) fn derive(key: &[u8; 32], label: &str) -> [u8; 64] {
    Sha512::new().chain_update(key).chain_update("mcpwire ").chain_update(label).finalize().into()
}

/// The first half of [`derive`].
pub(crate) fn derive_key(key: &[u8; 32], label: &str) -> [u8; 32] {
    *derive(key, label).first_chunk().expect("SHA-512 gives 64 bytes")
}

impl FromStr for Ticket {
    type Err = TicketError;

    /// Accepts what chat and mail programs make of a ticket: quotes, brackets, a full stop, wrapped lines.
    fn from_str(pasted: &str) -> Result<Self, TicketError> {
        let is_gap =
            |c: char| c.is_whitespace() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
        let text = pasted.replace(is_gap, "").to_ascii_lowercase();
        let text = text.trim_matches(|c: char| !c.is_alphanumeric());
        let digits = text.strip_prefix("wire:").unwrap_or(text).trim_start_matches('/');
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(TicketError::Malformed);
        }
        let mut bytes = [0; DIGITS / 2];
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| TicketError::Length(digits.len()))?;
        Self::from_bytes(bytes).ok_or(TicketError::Mistyped)
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "wire://{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Ticket(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;

    #[test]
    fn a_ticket_survives_being_pasted() {
        let ticket = Identity::generate().ticket();
        let text = ticket.to_string();
        let forms = [
            text.clone(),
            text.to_uppercase(),
            text[7..].to_owned(),
            format!(" {text}\r\n"),
            format!("\u{feff}“{text}”,"),
            format!("<{text}/>."),
            format!("`{}\n  {}`", &text[..40], &text[40..]),
        ];
        for form in forms {
            assert_eq!(form.parse(), Ok(ticket), "{form}");
        }
        assert!(!format!("{ticket:?}").contains(&text[7..15]));
    }

    #[test]
    fn a_damaged_ticket_is_told_from_something_else() {
        let text = Identity::generate().ticket().to_string();
        assert_eq!(text[..60].parse::<Ticket>(), Err(TicketError::Length(53)));
        assert_eq!("https://example.com".parse::<Ticket>(), Err(TicketError::Malformed));
        assert_eq!("".parse::<Ticket>(), Err(TicketError::Malformed));
        assert_eq!("0".repeat(64).parse::<Ticket>(), Err(TicketError::Mistyped));
    }
}
