//! The host's secret key.

use std::fmt;

use ed25519_dalek::SigningKey;
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign};
use sha2::Sha512;

use crate::ticket::{Purpose, derive};
use crate::{Ticket, random};

/// What makes a host the host of its ticket.
#[derive(Clone)]
pub struct Identity {
    key: SigningKey,
}

impl Identity {
    /// A new identity, and so a new ticket.
    pub fn generate() -> Self {
        Self::from_seed(&random())
    }

    /// The identity that has this [`seed`](Self::seed).
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self { key: SigningKey::from_bytes(seed) }
    }

    /// The secret from which all its keys come. Keeping it keeps the ticket.
    pub fn seed(&self) -> &[u8; 32] {
        self.key.as_bytes()
    }

    /// What guests need in order to reach this host.
    pub fn ticket(&self) -> Ticket {
        Ticket(self.key.verifying_key().to_bytes())
    }

    pub(crate) fn noise_key(&self) -> [u8; 32] {
        self.key.to_scalar_bytes()
    }

    /// A signature that verifies under [`Ticket::blinded`].
    pub(crate) fn sign_blinded(&self, purpose: Purpose, message: &[u8]) -> [u8; 64] {
        let ticket = self.ticket();
        let public = ticket.blinded(purpose);
        // The nonce must come from the seed: anyone who could compute it could solve for the key.
        let prefix = derive(self.key.as_bytes(), &hex::encode(public.as_bytes()));
        let secret = ExpandedSecretKey {
            scalar: ticket.blinding(purpose) * self.key.to_scalar(),
            hash_prefix: *prefix.first_chunk().expect("SHA-512 gives 64 bytes"),
        };
        raw_sign::<Sha512>(&secret, message, &public).to_bytes()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Identity(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blinded_signature_holds_for_its_own_purpose_only() {
        let identity = Identity::generate();
        let signature = identity.sign_blinded(Purpose::Record, b"text").into();
        let verify = |purpose| identity.ticket().blinded(purpose).verify_strict(b"text", &signature);
        assert!(verify(Purpose::Record).is_ok());
        assert!(verify(Purpose::RelaySlot).is_err());
    }
}
