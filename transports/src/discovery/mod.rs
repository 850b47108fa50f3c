//! Finding a host through the BitTorrent mainline DHT.
//!
//! The `mainline` crate searches the DHT and publishes there ([`client`]). What is published is the host's
//! [`record`]. The record names a few nodes, the [`rendezvous`], at which guests leave punch requests.
//! Those nodes are asked directly ([`krpc`]), from the socket that is to be punched: `mainline` can neither
//! share its socket nor ask one node, and a whole search for each poll would cost 30 times the traffic.
//! Invitations' own records, of which there may be hundreds, are stored by a [`walk`] from that socket too.

pub(crate) mod bencode;
pub(crate) mod cache;
pub(crate) mod client;
pub(crate) mod direct_put;
mod fields;
pub(crate) mod krpc;
pub(crate) mod record;
pub(crate) mod rendezvous;
pub(crate) mod walk;

use ed25519_dalek::VerifyingKey;
use mainline::{Id, MutableItem};

/// Where the DHT keeps the item that is signed under `key`.
pub(crate) fn target(key: &VerifyingKey) -> Id {
    MutableItem::target_from_key(key.as_bytes(), None)
}

/// The bytes that an item's signature covers (BEP 44).
fn signable(seq: i64, value: &[u8]) -> Vec<u8> {
    [format!("3:seqi{seq}e1:v{}:", value.len()).as_bytes(), value].concat()
}

/// The item of these parts, if it was signed under `key`.
pub(crate) fn verify(key: &VerifyingKey, seq: i64, value: &[u8], signature: &[u8]) -> Option<MutableItem> {
    let signature = signature.try_into().ok()?;
    key.verify_strict(&signable(seq, value), &ed25519_dalek::Signature::from_bytes(&signature)).ok()?;
    Some(MutableItem::new_signed_unchecked(key.to_bytes(), signature, value, seq, None))
}
