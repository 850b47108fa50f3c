//! What a host publishes: encrypted for ticket holders, and signed under a key that only the host has.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};

use bytes::{Buf, BufMut};
use mainline::MutableItem;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::RendezvousKey;
use crate::ticket::Purpose;
use crate::{Identity, Mapping, Nat, Ticket, random};

/// With the longest relay name, that is well within the 996 bytes that nodes store.
pub(crate) const MAX_ADDRESSES: usize = 16;

const ADDRESS: u8 = 1;
const PUNCH: u8 = 2;
const RELAY: u8 = 3;

/// The ways to a host. On the wire each is a kind, a length and a value, and unknown kinds are skipped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub addresses: Vec<SocketAddr>,
    pub punch: Option<Punch>,
    pub relay: Option<String>,
}

/// How to get through the host's NAT.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Punch {
    pub mapping: Mapping,
    /// Random, and changed often, so that old knocks do not crowd out new ones.
    pub door: RendezvousKey,
}

impl Record {
    /// The BEP 44 item. Nodes keep the one with the highest `sequence`.
    pub fn seal(&self, identity: &Identity, sequence: i64) -> MutableItem {
        let (ticket, nonce) = (identity.ticket(), random::<NONCE_LEN>());
        let mut sealed = self.encode();
        key(&ticket)
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
            .expect("a record is far below the cipher's limit");
        let value = [&nonce[..], &sealed].concat();
        let signed = [format!("3:seqi{sequence}e1:v{}:", value.len()).as_bytes(), &value].concat();
        let signature = identity.sign_blinded(Purpose::Record, &signed);
        MutableItem::new_signed_unchecked(
            ticket.blinded(Purpose::Record).to_bytes(),
            signature,
            &value,
            sequence,
            None,
        )
    }

    /// Reads the value of an item whose signature the DHT client has checked.
    pub fn open(ticket: &Ticket, value: &[u8]) -> Option<Self> {
        let (nonce, sealed) = value.split_first_chunk()?;
        let mut sealed = sealed.to_vec();
        Self::decode(
            key(ticket)
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut sealed)
                .ok()?,
        )
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut put = |kind, parts: &[&[u8]]| {
            let value = parts.concat();
            if let Ok(length) = u8::try_from(value.len()) {
                out.put_slice(&[kind, length]);
                out.put_slice(&value);
            }
        };
        for address in self.addresses.iter().take(MAX_ADDRESSES) {
            match address.ip() {
                IpAddr::V4(ip) => put(ADDRESS, &[&address.port().to_be_bytes(), &ip.octets()]),
                IpAddr::V6(ip) => put(ADDRESS, &[&address.port().to_be_bytes(), &ip.octets()]),
            }
        }
        if let Some(Punch { mapping: Mapping { address, nat }, door }) = self.punch {
            put(PUNCH, &[&address.port().to_be_bytes(), &address.ip().octets(), &[nat as u8], &door]);
        }
        if let Some(relay) = &self.relay {
            put(RELAY, &[relay.as_bytes()]);
        }
        out
    }

    pub fn decode(mut input: &[u8]) -> Option<Self> {
        let mut record = Self::default();
        while let Some((&[kind, length], rest)) = input.split_first_chunk() {
            let mut value;
            (value, input) = rest.split_at_checked(length.into())?;
            match kind {
                ADDRESS if record.addresses.len() < MAX_ADDRESSES => {
                    let port = value.try_get_u16().ok()?;
                    let v4 = <[u8; 4]>::try_from(value).map(IpAddr::from);
                    let ip = v4.or_else(|_| <[u8; 16]>::try_from(value).map(IpAddr::from)).ok()?;
                    record.addresses.push(SocketAddr::new(ip, port));
                }
                PUNCH => {
                    let port = value.try_get_u16().ok()?;
                    let address = SocketAddrV4::new(Ipv4Addr::from(value.try_get_u32().ok()?), port);
                    let code = value.try_get_u8().ok()?;
                    let nat = [Nat::Stable, Nat::Random].into_iter().find(|nat| *nat as u8 == code);
                    let mapping = Mapping { address, nat: nat.unwrap_or(Nat::Unknown) };
                    record.punch = Some(Punch { mapping, door: *value.first_chunk()? });
                }
                RELAY => {
                    let relay = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                    record.relay =
                        relay.filter(crate::RelayAddress::suits_a_record).map(|relay| relay.to_string());
                }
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

    fn largest() -> Record {
        let mapping = Mapping { address: "192.0.2.1:4000".parse().unwrap(), nat: Nat::Random };
        Record {
            addresses: vec!["[2001:db8::1]:9".parse().unwrap(); MAX_ADDRESSES],
            punch: Some(Punch { mapping, door: [7; 20] }),
            relay: Some("r".repeat(253) + ":1"),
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
}
