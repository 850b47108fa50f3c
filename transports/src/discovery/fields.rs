//! The encoding that records and punch requests share: fields of a kind byte, a length byte and a value.

use std::net::{IpAddr, SocketAddr, SocketAddrV4};

use crate::{Mapping, Nat};

/// Appends a field, unless its value is too long for one.
pub(super) fn put(out: &mut Vec<u8>, kind: u8, value: &[u8]) {
    if let Ok(length) = u8::try_from(value.len()) {
        out.extend([kind, length].iter().chain(value));
    }
}

/// Each field's kind and value. `None` if the last one is cut short.
pub(super) fn split(mut input: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut fields = Vec::new();
    while let Some((&[kind, length], rest)) = input.split_first_chunk() {
        let value;
        (value, input) = rest.split_at_checked(length.into())?;
        fields.push((kind, value));
    }
    Some(fields)
}

pub(super) fn encode_address(address: impl Into<SocketAddr>) -> Vec<u8> {
    let address = address.into();
    match address.ip() {
        IpAddr::V4(ip) => [&address.port().to_be_bytes()[..], &ip.octets()].concat(),
        IpAddr::V6(ip) => [&address.port().to_be_bytes()[..], &ip.octets()].concat(),
    }
}

pub(super) fn decode_address(value: &[u8]) -> Option<SocketAddr> {
    let (port, ip) = value.split_first_chunk()?;
    let v4 = <[u8; 4]>::try_from(ip).map(IpAddr::from);
    let ip = v4.or_else(|_| <[u8; 16]>::try_from(ip).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

pub(super) fn decode_ipv4(value: &[u8]) -> Option<SocketAddrV4> {
    if let SocketAddr::V4(address) = decode_address(value)? { Some(address) } else { None }
}

pub(super) fn encode_mapping(mapping: Mapping) -> Vec<u8> {
    [encode_address(mapping.address), vec![mapping.nat as u8]].concat()
}

pub(super) fn decode_mapping(value: &[u8]) -> Option<Mapping> {
    let (code, address) = value.split_last()?;
    let nat = [Nat::Stable, Nat::Random].into_iter().find(|nat| *nat as u8 == *code);
    Some(Mapping { address: decode_ipv4(address)?, nat: nat.unwrap_or(Nat::Unknown) })
}
