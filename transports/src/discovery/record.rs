//! What a host publishes: encrypted for ticket holders, and signed under a key that only the host has.

use std::net::SocketAddr;

use mainline::MutableItem;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::rendezvous::Rendezvous;
use super::{fields, signable};
use crate::ip::Scope;
use crate::ticket::Purpose;
use crate::{CloseReason, Identity, Mapping, RelayAddress, Ticket, random};

/// With the longest relay name, that is well within the 996 bytes that nodes store.
pub(crate) const MAX_ADDRESSES: usize = 16;

const ADDRESS: u8 = 1;
const RELAY: u8 = 3;
const MAPPING: u8 = 4;
const RENDEZVOUS: u8 = 5;
const ENDED: u8 = 6;
const LINK_VERSION: u8 = 7;
const POINTER: u8 = 8;
const REFUSAL: u8 = 9;

/// The ways to a host. Fields of an unknown kind are skipped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub addresses: Vec<SocketAddr>,
    pub mapping: Option<Mapping>,
    pub rendezvous: Option<Rendezvous>,
    pub relay: Option<String>,
    /// Set in the last record of a share.
    pub ended: Option<Ended>,
    /// Lets a guest name a mismatch even when it cannot reach the host. Version 1 did not say.
    pub link_version: Option<u16>,
    /// Alone in a live invitation's record: the ticket of the record that has the rest.
    pub pointer: Option<Ticket>,
    /// Alone in an ended invitation's record.
    pub refusal: Option<Refusal>,
}

/// Why an invitation admits nobody.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    Revoked = 0,
    Expired = 1,
}

impl Refusal {
    pub fn of(reason: &CloseReason) -> Self {
        if *reason == CloseReason::InvitationExpired { Self::Expired } else { Self::Revoked }
    }

    pub fn reason(self) -> CloseReason {
        if self == Self::Expired { CloseReason::InvitationExpired } else { CloseReason::Revoked }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ended {
    /// The host keeps its key, so a newer record may follow.
    pub may_return: bool,
}

impl Record {
    /// The BEP 44 item. Nodes keep the one with the highest `seq`.
    pub fn seal(&self, identity: &Identity, seq: i64) -> MutableItem {
        let (ticket, nonce) = (identity.ticket(), random::<NONCE_LEN>());
        let mut sealed = self.encode();
        key(&ticket)
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
            .expect("a record is far below the cipher's limit");
        let value = [&nonce[..], &sealed].concat();
        let signature = identity.sign_blinded(Purpose::Record, &signable(seq, &value));
        let key = ticket.blinded(Purpose::Record).to_bytes();
        MutableItem::new_signed_unchecked(key, signature, &value, seq, None)
    }

    /// Reads the value of an item whose signature has been checked.
    pub fn open(ticket: &Ticket, value: &[u8]) -> Option<Self> {
        let (nonce, sealed) = value.split_first_chunk()?;
        let (nonce, mut sealed) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        Self::decode(key(ticket).open_in_place(nonce, Aad::empty(), &mut sealed).ok()?)
    }

    /// Drops every address that a guest in `scope` must not be sent to. A relay's name is checked again
    /// when it is resolved.
    pub fn confine(mut self, scope: Scope) -> Self {
        self.addresses.retain(|address| scope.allows_peer(*address));
        self.mapping.take_if(|mapping| !scope.contains(*mapping.address.ip()));
        if let Some(rendezvous) = &mut self.rendezvous {
            rendezvous.nodes.retain(|node| scope.allows_node(*node));
        }
        self.rendezvous.take_if(|rendezvous| rendezvous.nodes.is_empty());
        // Even looking up another machine's name would leave this one.
        let is_local = |relay: &str| relay.parse().is_ok_and(|relay: RelayAddress| relay.is_loopback());
        self.relay.take_if(|relay| is_local(relay) != (scope == Scope::Loopback));
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        let addresses = self.addresses.iter().take(MAX_ADDRESSES);
        let addresses = addresses.map(|address| (ADDRESS, Some(fields::encode_address(*address))));
        let others = [
            (RELAY, self.relay.clone().map(String::into_bytes)),
            (MAPPING, self.mapping.map(fields::encode_mapping)),
            (RENDEZVOUS, self.rendezvous.as_ref().map(Rendezvous::encode)),
            (ENDED, self.ended.map(|ended| vec![ended.may_return.into()])),
            (LINK_VERSION, self.link_version.map(|version| version.to_be_bytes().into())),
            (POINTER, self.pointer.map(|ticket| ticket.0.into())),
            (REFUSAL, self.refusal.map(|refusal| vec![refusal as u8])),
        ];
        let mut out = Vec::new();
        for (kind, value) in addresses.chain(others) {
            value.inspect(|value| fields::put(&mut out, kind, value));
        }
        out
    }

    pub fn decode(input: &[u8]) -> Option<Self> {
        let mut record = Self::default();
        for (kind, value) in fields::split(input)? {
            match kind {
                ADDRESS if record.addresses.len() < MAX_ADDRESSES => {
                    record.addresses.push(fields::decode_address(value)?);
                }
                RELAY => {
                    let relay = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                    record.relay = relay.filter(RelayAddress::suits_a_record).map(|relay| relay.to_string());
                }
                MAPPING => record.mapping = Some(fields::decode_mapping(value)?),
                RENDEZVOUS => record.rendezvous = Some(Rendezvous::decode(value)?),
                ENDED => record.ended = Some(Ended { may_return: *value.first()? != 0 }),
                LINK_VERSION => record.link_version = Some(u16::from_be_bytes(*value.first_chunk()?)),
                POINTER => record.pointer = Some(Ticket::from_bytes(*value.first_chunk()?)?),
                REFUSAL if value == [Refusal::Expired as u8] => record.refusal = Some(Refusal::Expired),
                REFUSAL => record.refusal = Some(Refusal::Revoked),
                _ => {}
            }
        }
        Some(record)
    }
}

fn key(ticket: &Ticket) -> LessSafeKey {
    let key = UnboundKey::new(&CHACHA20_POLY1305, &ticket.secret("record cipher"));
    LessSafeKey::new(key.expect("the key has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Nat;
    use crate::discovery::rendezvous::{Keys, MAX_NODES};

    fn largest() -> Record {
        let nodes = vec!["192.0.2.9:6881".parse().unwrap(); MAX_NODES];
        Record {
            addresses: vec!["[2001:db8::1]:9".parse().unwrap(); MAX_ADDRESSES],
            mapping: Some(Mapping { address: "192.0.2.1:4000".parse().unwrap(), nat: Nat::Random }),
            rendezvous: Some(Rendezvous { keys: Keys { shared: [1; 32], host: [2; 32] }, nodes }),
            relay: Some("r".repeat(253) + ":1"),
            ended: Some(Ended { may_return: true }),
            link_version: Some(2),
            pointer: Some(Identity::from_seed(&[3; 32]).ticket()),
            refusal: Some(Refusal::Expired),
        }
    }

    #[test]
    fn only_a_ticket_holder_reads_a_record_and_nodes_see_nothing_of_the_ticket() {
        let identity = Identity::generate();
        let item = largest().seal(&identity, 5);
        assert!(item.value().len() <= 996);
        assert_eq!(Record::open(&identity.ticket(), item.value()), Some(largest()));
        assert_eq!(Record::open(&Identity::generate().ticket(), item.value()), None);
        let public = [item.key(), &item.signature()[..], item.value()].concat();
        assert!(!public.windows(8).any(|part| part == &identity.ticket().0[..8] || part == b"rrrrrrrr"));
    }

    #[test]
    fn entries_of_a_later_release_are_skipped() {
        let encoded = [&[200, 3, 1, 2, 3], &largest().encode()[..]].concat();
        assert_eq!(Record::decode(&encoded), Some(largest()));
    }

    #[test]
    fn a_record_may_name_a_web_relay_only_under_tls() {
        for (relay, is_kept) in [("wss://relay.example/mcpwire", true), ("ws://192.168.1.1/reboot", false)] {
            let record = Record { relay: Some(relay.into()), ..Record::default() };
            assert_eq!(Record::decode(&record.encode()).unwrap().relay.is_some(), is_kept);
        }
    }

    #[test]
    fn a_relay_name_cannot_steer_a_terminal() {
        let record = Record { relay: Some("\x1b[2Jrelay:1".into()), ..Record::default() };
        assert_eq!(Record::decode(&record.encode()), Some(Record::default()));
    }

    #[test]
    fn a_record_cannot_lead_a_guest_out_of_its_scope() {
        // Whether the address survives as the host's own, as its mapping, and as a rendezvous node.
        let kept = |scope, text: &str| {
            let (mut record, address) = (largest(), text.parse::<SocketAddr>().unwrap());
            record.addresses = vec![address];
            let SocketAddr::V4(address) = address else {
                return [!record.confine(scope).addresses.is_empty(); 3];
            };
            record.mapping = Some(Mapping { address, nat: Nat::Stable });
            record.rendezvous.as_mut().unwrap().nodes = vec![address];
            let record = record.confine(scope);
            [!record.addresses.is_empty(), record.mapping.is_some(), record.rendezvous.is_some()]
        };
        let local = "127.0.0.1:9 127.9.9.9:9 0.0.0.0:9 169.254.0.1:9 224.0.0.1:9 255.255.255.255:9 \
            [::1]:9 [::]:9 [::ffff:127.0.0.1]:9 [fe80::1]:9 [ff02::1]:9";
        for address in local.split_whitespace() {
            assert_eq!(
                [kept(Scope::Public, address), kept(Scope::Private, address)],
                [[false; 3]; 2],
                "{address}"
            );
        }
        for (scope, relay) in [(Scope::Public, "localhost:9"), (Scope::Loopback, "relay.example:9")] {
            assert_eq!(Record { relay: Some(relay.into()), ..largest() }.confine(scope).relay, None);
        }
        assert_eq!(kept(Scope::Public, "192.168.1.1:9"), [true, false, false]);
        assert_eq!(kept(Scope::Private, "192.168.1.1:9"), [true; 3]);
        assert_eq!(kept(Scope::Loopback, "192.0.2.1:9"), [false; 3]);
        assert_eq!(kept(Scope::Loopback, "127.0.0.1:9"), [true; 3]);
    }
}
