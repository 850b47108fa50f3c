//! Storing an item on known nodes, in two round trips and with no search.

use std::net::{SocketAddr, SocketAddrV4};
use std::time::Instant;

use mainline::MutableItem;

use super::krpc::{Krpc, Query};
use crate::nat::{SocketId, Transmit};

#[derive(PartialEq)]
enum Tag {
    GetToken,
    Put,
}

pub(crate) struct DirectPut {
    pub item: MutableItem,
    krpc: Krpc<Tag>,
    asked: usize,
    stored: usize,
}

impl DirectPut {
    pub fn new(item: MutableItem) -> Self {
        Self { item, krpc: Krpc::new(), asked: 0, stored: 0 }
    }

    pub fn store_on(&mut self, now: Instant, node: SocketAddrV4) {
        if self.krpc.is_awaiting(node, &Tag::GetToken) {
            return;
        }
        let query = Query::Get { target: *self.item.target(), newer_than: Some(self.item.seq()) };
        self.krpc.send(now, SocketId::MAIN, node, query, Tag::GetToken);
        self.asked += 1;
    }

    /// Whether most of the nodes have the item, or the others have run out of time.
    pub fn is_done(&self) -> bool {
        self.stored * 3 > self.asked * 2 || self.krpc.poll_timeout().is_none()
    }

    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        match self.krpc.handle_datagram(from, datagram) {
            Some((Tag::GetToken, node, reply)) if let Some(token) = reply.token() => {
                let query = Query::Put { item: &self.item, token, replacing: None };
                self.krpc.send(now, SocketId::MAIN, node, query, Tag::Put);
            }
            Some((Tag::Put, _, reply)) if reply.is_success() => self.stored += 1,
            _ => {}
        }
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.krpc.handle_timeout(now);
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.krpc.poll_timeout()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.krpc.poll_transmit()
    }
}
