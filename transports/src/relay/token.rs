//! Proving the relay's token by SPAKE2, a password-authenticated key exchange.
//!
//! People choose weak tokens. With SPAKE2, neither a recording nor posing as the relay gives anything to test
//! guesses against: each guess costs one live exchange.

use ring::hmac;
use spake2::{Ed25519Group, Identity, Password, Spake2};

use super::message::PakeShare;

const PROOF: &[u8] = b"mcpwire relay token";

/// One side of one exchange.
pub(super) struct Exchange {
    state: Spake2<Ed25519Group>,
    pub share: PakeShare,
}

type Start = fn(&Password, &Identity, &Identity) -> (Spake2<Ed25519Group>, Vec<u8>);

impl Exchange {
    pub fn as_host(token: &str, binding: &[u8], name: &str) -> Self {
        Self::start(Spake2::start_a, token, binding, name)
    }

    pub fn as_relay(token: &str, binding: &[u8], name: &str) -> Self {
        Self::start(Spake2::start_b, token, binding, name)
    }

    /// The keys agree only if the two sides have the same token, connection and name for the relay.
    fn start(start: Start, token: &str, binding: &[u8], name: &str) -> Self {
        let (state, share) =
            start(&Password::new(token), &Identity::new(binding), &Identity::new(name.as_bytes()));
        Self { state, share: share.try_into().expect("a share is a side and a point") }
    }

    /// The host's proof. `None` if `theirs` is not a share.
    pub fn prove(self, theirs: &PakeShare) -> Option<[u8; 32]> {
        hmac::sign(&self.key(theirs)?, PROOF).as_ref().try_into().ok()
    }

    pub fn verify(self, theirs: &PakeShare, proof: &[u8; 32]) -> bool {
        self.key(theirs).is_some_and(|key| hmac::verify(&key, PROOF, proof).is_ok())
    }

    fn key(self, theirs: &PakeShare) -> Option<hmac::Key> {
        Some(hmac::Key::new(hmac::HMAC_SHA256, &self.state.finish(theirs).ok()?))
    }
}
