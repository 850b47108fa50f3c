//! The host's secret key.

use std::collections::BTreeSet;
use std::fmt;

use ed25519_dalek::SigningKey;
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign};
use sha2::Sha512;

use crate::ticket::{Purpose, derive, derive_key};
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

    /// The key pair of the invitation `id`. Its ticket says nothing of this identity's, or of another
    /// invitation's.
    pub fn derive(&self, id: &[u8]) -> Self {
        Self::from_seed(&derive_key(self.seed(), &format!("invitation {}", hex::encode(id))))
    }

    /// The key pair of the record that just these tickets share. Another set has another, so no ticket that
    /// is dropped can read on, and nothing need be stored for a restart to find the same one.
    pub(crate) fn shared_by(&self, tickets: impl Iterator<Item = Ticket>) -> Self {
        let tickets = BTreeSet::from_iter(tickets.map(|ticket| hex::encode(ticket.0)));
        Self::from_seed(&derive_key(self.seed(), &format!("shared record {}", String::from_iter(tickets))))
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

    /// The values are those of release 0.1.0. If one changes, old and new peers cannot find each other.
    #[test]
    fn every_key_is_derived_as_in_the_first_release() {
        let seed = hex::FromHex::from_hex("0943ac7d36ec5c45e2ffa17731b9ff108a79523ae835dc686650f89c941c462e");
        let identity = Identity::from_seed(&seed.unwrap());
        let ticket = identity.ticket();
        assert_eq!(
            ticket.to_string(),
            "wire://744a134a012b14689159b6e0ac2ebcb3cca3bad437033bd12680a0813632a71c"
        );
        let known = [
            (identity.noise_key(), "ee75b2671efa9663db1d0a264c367916959587de379d94084c7edebaffe9577d"),
            (
                ticket.blinded(Purpose::Record).to_bytes(),
                "3ed8560af3722d15e64a532ba86f7da529ae5818e6600a3fc6ea21384a6e0b75",
            ),
            (
                ticket.blinded(Purpose::RelaySlot).to_bytes(),
                "0d8956565d7109bfac2df0a9dd217a05204c9de766ea5724c5a674bd35ed2b4b",
            ),
            (ticket.secret("noise psk"), "137edacb5bf8b1592471897127ff4a8e6d6c32af284972f2a99cf857bc1dd528"),
            (
                ticket.secret("record cipher"),
                "982872b614b7a6fc4ee82bb6ad8552a4b6cdde079a4e49458da3ba1e08da87a9",
            ),
        ];
        for (key, expected) in known {
            assert_eq!(hex::encode(key), expected);
        }
        assert_eq!(
            hex::encode(identity.sign_blinded(Purpose::Record, b"text")),
            "8a9f3f39adab11fe0418696323be845a389593def386f5e80f30b39385d63687\
             35346d1ba07963a13d041a706478cb3cf8267a611463def48b07cb1719a26e00"
        );
    }

    #[test]
    fn a_blinded_signature_holds_for_its_own_purpose_only() {
        let identity = Identity::generate();
        let signature = identity.sign_blinded(Purpose::Record, b"text").into();
        let verify = |purpose| identity.ticket().blinded(purpose).verify_strict(b"text", &signature);
        assert!(verify(Purpose::Record).is_ok());
        assert!(verify(Purpose::RelaySlot).is_err());
    }
}
