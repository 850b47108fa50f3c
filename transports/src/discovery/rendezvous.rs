//! The rendezvous: where guests leave punch requests for a host that they cannot dial.
//!
//! It is one BEP 44 item, the mailbox, of which each of a few nodes holds its own copy. Every guest can sign
//! it, so guests add their requests to the list that is there. Only the host can read a request. The keys
//! come from the record and not from a ticket, so one rendezvous serves any number of tickets, and
//! replacing the keys shuts out whoever can no longer read the record.

use std::net::{SocketAddr, SocketAddrV4};

use curve25519_dalek::MontgomeryPoint;
use ed25519_dalek::SigningKey;
use mainline::MutableItem;
use snow::Builder;

use super::fields;
use crate::nat::HOP_LIMITS;
use crate::ticket::derive_key;
use crate::{Mapping, random};

/// Enough that two can fail and two still agree on a guest's address.
pub(crate) const MAX_NODES: usize = 4;
pub(crate) const MAX_GUEST_ADDRESSES: usize = 8;
/// With a node's other fields, a mailbox of this size still fits in one packet.
const MAX_MAILBOX: usize = 700;

/// One message to a known key, which is all that a request is.
const PATTERN: &str = "Noise_N_25519_AESGCM_SHA256";
/// An ephemeral key and a tag.
const SEAL_OVERHEAD: usize = 48;

const ADDRESS: u8 = 1;
const MAPPING: u8 = 2;

/// A random name for one guest's attempt to connect. It ties the guest's probes to its punch request.
pub(crate) type GuestId = [u8; 8];

/// What a record says of the rendezvous.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rendezvous {
    pub keys: Keys,
    pub nodes: Vec<SocketAddrV4>,
}

/// The keys that guests get.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Keys {
    /// The mailbox's signing key and the probes' keys derive from this.
    pub shared: [u8; 32],
    /// The X25519 key that requests are encrypted to.
    pub host: [u8; 32],
}

/// The keys that the host keeps.
pub(crate) struct HostKeys {
    pub public: Keys,
    secret: [u8; 32],
}

/// A guest's request to be probed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PunchRequest {
    pub guest: GuestId,
    /// The `seq` of the record that the guest read. That is a reading of the host's clock, so it dates the
    /// request without the two clocks having to agree.
    pub record_seq: i64,
    /// The guest's public IPv4 addresses: one for each of its sockets, from the lowest hop limit up.
    pub mappings: Vec<Mapping>,
    /// Its own LAN and IPv6 addresses.
    pub addresses: Vec<SocketAddr>,
}

/// An encrypted [`PunchRequest`].
pub(crate) type Sealed = Vec<u8>;

impl Rendezvous {
    pub(super) fn encode(&self) -> Vec<u8> {
        let nodes = self.nodes.iter().flat_map(|node| fields::encode_address(*node));
        self.keys.shared.into_iter().chain(self.keys.host).chain(nodes).collect()
    }

    pub(super) fn decode(value: &[u8]) -> Option<Self> {
        let (shared, rest) = value.split_first_chunk()?;
        let (host, nodes) = rest.split_first_chunk()?;
        let nodes = nodes.chunks(6).take(MAX_NODES).map(fields::decode_ipv4).collect::<Option<_>>()?;
        Some(Self { keys: Keys { shared: *shared, host: *host }, nodes })
    }
}

impl Keys {
    pub fn secret(&self, label: &str) -> [u8; 32] {
        derive_key(&self.shared, label)
    }

    pub fn mailbox_key(&self) -> SigningKey {
        SigningKey::from_bytes(&self.secret("mailbox"))
    }

    /// `None` if the host's key is not a valid one.
    pub fn seal(&self, request: &PunchRequest) -> Option<Sealed> {
        let mut noise = self.noise()?.remote_public_key(&self.host).ok()?.build_initiator().ok()?;
        let plain = request.encode();
        let mut sealed = vec![0; plain.len() + SEAL_OVERHEAD];
        noise.write_message(&plain, &mut sealed).ok().map(|_| sealed)
    }

    fn noise(&self) -> Option<Builder<'_>> {
        Builder::new(PATTERN.parse().ok()?).prologue(&self.shared).ok()
    }
}

impl HostKeys {
    pub fn generate() -> Self {
        let secret = random();
        let host = MontgomeryPoint::mul_base_clamped(secret).to_bytes();
        Self { public: Keys { shared: random(), host }, secret }
    }

    pub fn open(&self, sealed: &[u8]) -> Option<PunchRequest> {
        let mut noise = self.public.noise()?.local_private_key(&self.secret).ok()?.build_responder().ok()?;
        let mut plain = vec![0; sealed.len()];
        let length = noise.read_message(sealed, &mut plain).ok()?;
        PunchRequest::decode(&plain[..length])
    }
}

impl PunchRequest {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = [self.guest, self.record_seq.to_be_bytes()].concat();
        for mapping in &self.mappings {
            fields::put(&mut out, MAPPING, &fields::encode_mapping(*mapping));
        }
        for address in &self.addresses {
            fields::put(&mut out, ADDRESS, &fields::encode_address(*address));
        }
        out
    }

    pub fn decode(input: &[u8]) -> Option<Self> {
        let (guest, rest) = input.split_first_chunk()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let (mut mappings, mut addresses) = (Vec::new(), Vec::new());
        for (kind, value) in fields::split(rest)? {
            match kind {
                MAPPING if mappings.len() < HOP_LIMITS.len() => mappings.push(fields::decode_mapping(value)?),
                ADDRESS if addresses.len() < MAX_GUEST_ADDRESSES => {
                    addresses.push(fields::decode_address(value)?)
                }
                _ => {}
            }
        }
        Some(Self { guest: *guest, record_seq: i64::from_be_bytes(*seq), mappings, addresses })
    }
}

/// The mailbox that holds as many of `requests` as fit. Each has a 16-bit length, and a zero length ends
/// the list.
pub(crate) fn write_mailbox(key: &SigningKey, seq: i64, requests: &[Sealed]) -> MutableItem {
    let mut value = Vec::new();
    for request in requests {
        if value.len() + request.len() + 4 <= MAX_MAILBOX {
            value.extend((request.len() as u16).to_be_bytes().iter().chain(request));
        }
    }
    value.extend([0, 0]);
    MutableItem::new(key.clone(), &value, seq, None)
}

/// The requests in a mailbox, newest first.
pub(crate) fn read_mailbox(mut value: &[u8]) -> Vec<Sealed> {
    let mut requests = Vec::new();
    while let Some((length, rest)) = value.split_first_chunk()
        && let Some((request, rest)) = rest.split_at_checked(u16::from_be_bytes(*length).into())
        && request.len() >= SEAL_OVERHEAD
    {
        requests.push(request.to_vec());
        value = rest;
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Nat;

    #[test]
    fn only_the_host_reads_a_request_and_a_full_mailbox_keeps_the_newest() {
        let mapping = Mapping { address: "192.0.2.1:4000".parse().unwrap(), nat: Nat::Stable };
        let largest = |record_seq| PunchRequest {
            guest: [7; 8],
            record_seq,
            mappings: vec![mapping; HOP_LIMITS.len()],
            addresses: vec!["[2001:db8::1]:9".parse().unwrap(); MAX_GUEST_ADDRESSES],
        };
        let host = HostKeys::generate();
        let sealed = Vec::from_iter((0..9).map(|seq| host.public.seal(&largest(seq)).unwrap()));
        let kept = read_mailbox(write_mailbox(&host.public.mailbox_key(), 1, &sealed).value());
        assert_eq!(Vec::from_iter(kept.iter().map(|it| host.open(it).unwrap())), [largest(0), largest(1)]);
        let other_guest = HostKeys { public: host.public, secret: host.public.shared };
        assert_eq!(other_guest.open(&kept[0]), None);
    }
}
