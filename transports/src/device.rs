//! The guest's device key, by which a host binds an invitation to one machine.

use std::{fmt, io};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::Ticket;
use crate::link::DeviceProof;
use crate::ticket::derive_key;

/// Keeps the secret from which a guest's device keys derive. It is asked only when a host shows that the
/// ticket is an invitation.
pub trait DeviceStore: fmt::Debug + Send + Sync {
    /// The same seed every time. A new one must be on disk before this returns, since a host may bind an
    /// invitation to it. It may block.
    fn seed(&self) -> io::Result<[u8; 32]>;
}

/// One device's key for one ticket. Two hosts cannot tell from theirs that they have the same guest.
pub(crate) struct DeviceKey(SigningKey);

impl DeviceKey {
    pub fn new(seed: &[u8; 32], ticket: &Ticket) -> Self {
        Self(SigningKey::from_bytes(&derive_key(seed, &format!("device {}", hex::encode(ticket.0)))))
    }

    /// A proof that holds on the one connection whose handshake has this hash.
    pub fn prove(&self, handshake_hash: &[u8; 32]) -> DeviceProof {
        let signature = self.0.sign(&challenge(handshake_hash)).to_bytes();
        DeviceProof { key: self.0.verifying_key().to_bytes(), signature }
    }
}

/// The device's public key, if `proof` was made for this handshake.
pub(crate) fn verify(proof: &DeviceProof, handshake_hash: &[u8; 32]) -> Option<[u8; 32]> {
    let (key, signature) = (VerifyingKey::from_bytes(&proof.key).ok()?, Signature::from(proof.signature));
    key.verify_strict(&challenge(handshake_hash), &signature).ok().map(|()| proof.key)
}

fn challenge(handshake_hash: &[u8; 32]) -> Vec<u8> {
    [b"mcpwire device", &handshake_hash[..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;

    #[test]
    fn a_key_belongs_to_one_seed_and_ticket_and_a_proof_to_one_handshake() {
        let (one, other) = (Identity::generate().ticket(), Identity::generate().ticket());
        let prove = |seed, ticket| DeviceKey::new(&[seed; 32], ticket).prove(&[7; 32]);
        let proof = prove(1, &one);
        assert_eq!(verify(&proof, &[7; 32]), Some(prove(1, &one).key));
        assert_eq!(verify(&proof, &[8; 32]), None);
        assert!(proof.key != prove(2, &one).key && proof.key != prove(1, &other).key);
    }
}
