//! Learning a socket's public address from DHT nodes, which tell each asker how it looks (BEP 42).

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use super::{Mapping, Nat};

/// What nodes have said about one socket. Any one of them may be wrong, or lying.
#[derive(Debug)]
pub(crate) struct Reflections {
    local_port: u16,
    views: BTreeMap<SocketAddrV4, SocketAddrV4>,
    mapping: Option<Mapping>,
    /// Set on a private DHT of one node, where there is nobody else to ask.
    pub trust_one: bool,
}

impl Reflections {
    pub fn new(local_port: u16) -> Self {
        Self { local_port, views: BTreeMap::new(), mapping: None, trust_one: false }
    }

    /// The latest verdict. It stands until nodes agree on another.
    pub fn mapping(&self) -> Option<Mapping> {
        self.mapping
    }

    /// Returns whether `node` has changed its view. Our address may then have changed, so the views of the
    /// others no longer count, and they should be asked again.
    pub fn observe(&mut self, node: SocketAddrV4, seen_as: SocketAddrV4) -> bool {
        let has_changed = self.views.get(&node).is_some_and(|old| *old != seen_as);
        if has_changed {
            self.views.clear();
        }
        self.views.insert(node, seen_as);
        self.mapping = self.classify().or(self.mapping);
        has_changed
    }

    pub fn retain(&mut self, keep: impl Fn(SocketAddrV4) -> bool) {
        self.views.retain(|node, _| keep(*node));
    }

    /// Whether the view of `node` fits the verdict.
    pub fn is_confirmed(&self, node: SocketAddrV4) -> bool {
        self.views.get(&node).zip(self.mapping).is_some_and(|(view, mapping)| match mapping.nat {
            Nat::Stable => *view == mapping.address,
            Nat::Random | Nat::Unknown => view.ip() == mapping.address.ip(),
        })
    }

    fn classify(&self) -> Option<Mapping> {
        let seeing = |ip: Ipv4Addr| self.views.values().filter(move |view| *view.ip() == ip);
        let ip = self
            .views
            .values()
            .map(|view| *view.ip())
            .find(|ip| seeing(*ip).count() * 2 > self.views.len())?;
        let views = Vec::from_iter(seeing(ip).copied());
        if views.len() < 2 && !self.trust_one {
            return None;
        }
        // Among many random ports two may be equal, or one the local port, but most will differ.
        let is_usual = |view: &SocketAddrV4| {
            views.iter().filter(|other| *other == view).count() > (views.len() / 2).max(1)
        };
        let preserved =
            || views.iter().copied().find(|view| view.port() == self.local_port && views.len() <= 2);
        Some(match (views.iter().copied().find(is_usual).or_else(preserved), &views[..]) {
            (Some(address), _) => Mapping { address, nat: Nat::Stable },
            (None, [address]) => Mapping { address: *address, nat: Nat::Unknown },
            (None, _) => Mapping { address: SocketAddrV4::new(ip, 0), nat: Nat::Random },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each view is the last byte of an IP address, and a port.
    fn verdict(trust_one: bool, views: &[(u8, u16)]) -> Option<(Nat, u8, u16)> {
        let mut reflections = Reflections { trust_one, ..Reflections::new(5000) };
        for (node, (ip, port)) in (1..).zip(views) {
            let node = SocketAddrV4::new([198, 51, 100, node].into(), 6881);
            reflections.observe(node, SocketAddrV4::new([192, 0, 2, *ip].into(), *port));
        }
        reflections.mapping().map(|it| (it.nat, it.address.ip().octets()[3], it.address.port()))
    }

    #[test]
    fn two_views_of_a_socket_tell_the_kind_of_nat() {
        assert_eq!(verdict(false, &[(1, 6000), (1, 6000)]), Some((Nat::Stable, 1, 6000)));
        assert_eq!(verdict(false, &[(1, 6000), (1, 7000)]), Some((Nat::Random, 1, 0)));
        assert_eq!(verdict(false, &[(1, 6000), (1, 6000), (1, 5000), (1, 8000)]), Some((Nat::Random, 1, 0)));
        assert_eq!(verdict(true, &[(1, 5000)]), Some((Nat::Stable, 1, 5000)));
        assert_eq!(verdict(true, &[(1, 6000)]), Some((Nat::Unknown, 1, 6000)));
    }

    #[test]
    fn one_node_is_not_believed() {
        assert_eq!(verdict(false, &[(9, 5000)]), None);
        assert_eq!(verdict(false, &[(9, 5000), (1, 6000)]), None);
        assert_eq!(verdict(false, &[(9, 5000), (1, 6000), (1, 6000)]), Some((Nat::Stable, 1, 6000)));
        assert_eq!(verdict(false, &[(1, 5000), (1, 6000), (1, 6000)]), Some((Nat::Stable, 1, 6000)));
    }
}
